//! Drives the fuzz targets with libFuzzer. Each target lives in the crate of the parser that it
//! tests, as a module with a function `check` and a function `specimens`.

use std::path::Path;

/// Adds valid inputs to a corpus, for the fuzzer to start from.
pub fn seed(corpus: &Path, specimens: Vec<Vec<u8>>) -> std::io::Result<()> {
    std::fs::create_dir_all(corpus)?;
    for (index, bytes) in specimens.into_iter().enumerate() {
        std::fs::write(corpus.join(format!("specimen-{index}")), bytes)?;
    }
    Ok(())
}

/// Makes a program of one target's module.
#[macro_export]
macro_rules! drive {
    ($($module:ident)::+) => {
        const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/", env!("CARGO_BIN_NAME"));
        libfuzzer_sys::fuzz_target!(
            init: $crate::seed(CORPUS.as_ref(), $($module)::+::specimens()).unwrap(),
            |input: &[u8]| $($module)::+::check(input)
        );
    };
}
