//! The parsers, as targets that take any bytes. `fuzz/run` drives them with libFuzzer, and the tests
//! here with seeded mutations. A target panics if it finds a fault.

use crate::{channel, cli, exit, message, queue, wire};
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
    ($($name:ident $module:ident,)*) => {
        $(pub const $name: Target = Target { check: $module::fuzz::check, specimens: $module::fuzz::specimens };)*

        #[cfg(test)]
        mod survives_mutations {
            $(#[test]
            fn $module() {
                crate::testing::mutate(&(super::$name.specimens)(), super::$name.check);
            })*
        }
    };
}

targets! {
    MESSAGE message,
    WIRE wire,
    TEXT cli,
    EXITS exit,
    LINK channel,
    RECORDS queue,
}
