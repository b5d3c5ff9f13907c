//! The parsers, as targets that take any bytes. `fuzz/run` drives them with libFuzzer, and the tests
//! here with seeded mutations. A target panics if it finds a fault.

use crate::{amqp, channel, cli, exit, message, queue, wire};
use std::path::Path;

pub struct Target {
    pub check: fn(&[u8]),
    /// Valid inputs to start from.
    specimens: fn() -> Vec<Vec<u8>>,
}

impl Target {
    pub fn seed(&self, corpus: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(corpus)?;
        let write =
            |(index, bytes)| std::fs::write(corpus.join(format!("specimen-{index}")), bytes);
        (self.specimens)().into_iter().enumerate().try_for_each(write)
    }
}

macro_rules! targets {
    ($($name:ident $test:ident $($module:ident)::+,)*) => {
        $(pub const $name: Target = Target { check: $($module)::+::check, specimens: $($module)::+::specimens };)*

        #[cfg(test)]
        mod survives_mutations {
            $(#[test]
            fn $test() {
                crate::testing::mutate(&(super::$name.specimens)(), super::$name.check);
            })*
        }
    };
}

targets! {
    MESSAGE message message::fuzz,
    WIRE wire wire::fuzz,
    TEXT text cli::fuzz,
    EXITS exits exit::fuzz,
    LINK link channel::fuzz,
    RECORDS records queue::fuzz,
    AMQP amqp amqp::fuzz,
    FRAMES frames amqp::fuzz::decoding,
}
