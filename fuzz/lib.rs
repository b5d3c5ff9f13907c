//! The targets themselves are in `src/fuzz.rs`, where they can reach the parsers.

/// Makes a program of one target. It begins by adding its specimens to its corpus.
#[macro_export]
macro_rules! drive {
    ($target:ident) => {
        const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/", env!("CARGO_BIN_NAME"));
        libfuzzer_sys::fuzz_target!(
            init: xmitq::fuzz::$target.seed(CORPUS.as_ref()).unwrap(),
            |input: &[u8]| (xmitq::fuzz::$target.check)(input)
        );
    };
}
