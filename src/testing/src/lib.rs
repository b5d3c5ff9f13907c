//! Helpers for the unit tests.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1414), failure_persistence: None, ..Config::default() }
}

/// Checks each specimen, and then copies in which a few bytes are changed, added or taken out.
pub fn mutate(specimens: &[Vec<u8>], check: fn(&[u8])) {
    specimens.iter().for_each(|specimen| check(specimen));
    let byte = prop_oneof![any::<u8>(), select(&[0, 1, 0x7f, 0x80, 0xff][..])];
    let edit = (any::<Index>(), 0..3usize, prop::collection::vec(byte, 0..3));
    let cases = (select(specimens.to_vec()), prop::collection::vec(edit, 1..4));
    let outcome = TestRunner::new(seeded(3000)).run(&cases, |(mut input, edits)| {
        for (at, taken, given) in edits {
            let at = at.index(input.len() + 1);
            input.splice(at..input.len().min(at + taken), given);
        }
        check(&input);
        Ok(())
    });
    outcome.unwrap();
}
