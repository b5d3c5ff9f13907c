//! Helpers that the unit tests of several crates share.

use proptest::collection::vec;
use proptest::prelude::{any, prop_oneof};
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Returns a proptest configuration that generates the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1414), failure_persistence: None, ..Config::default() }
}

/// Checks each specimen, and then copies in which a few bytes are changed, added or removed.
pub fn mutate(specimens: &[Vec<u8>], check: fn(&[u8])) {
    for specimen in specimens {
        check(specimen);
    }
    let byte = prop_oneof![any::<u8>(), select(&[0, 1, 0x7f, 0x80, 0xff][..])];
    let edit = (any::<Index>(), 0..3usize, vec(byte, 0..3));
    let cases = (select(specimens.to_vec()), vec(edit, 1..4));
    let outcome = TestRunner::new(seeded(3000)).run(&cases, |(mut input, edits)| {
        for (place, removed_len, inserted) in edits {
            let start = place.index(input.len() + 1);
            let end = input.len().min(start + removed_len);
            input.splice(start..end, inserted);
        }
        check(&input);
        Ok(())
    });
    outcome.unwrap();
}
