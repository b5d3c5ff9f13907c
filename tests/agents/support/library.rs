//! Compiling the C libraries that tests load, as exits or with `LD_PRELOAD`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

/// The test exits: `libraries/probe.c`, and the examples in C from `exits/examples`.
pub const EXIT_NAMES: [&str; 6] = ["probe", "allowlist", "checksum", "pass", "schedule", "stamp"];

/// Runs the C compiler. `source` is relative to the root of the project.
pub fn compile(source: &str, flags: &[&str], to: &Path) {
    let mut cc = Command::new("cc");
    cc.current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["-fPIC", "-Iexits/include", "-o"])
        .arg(to)
        .arg(source)
        .args(flags);
    let output = cc.output().expect("the tests need a C compiler named cc");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Compiles `libraries/faulty.c`. `faults` are the macros that choose how it goes wrong.
pub fn compile_faulty_exit(faults: &[&str], to: &Path) {
    let flags: Vec<_> = faults.iter().flat_map(|fault| ["-D", fault]).chain(["-shared"]).collect();
    compile("tests/agents/libraries/faulty.c", &flags, to);
}

/// Returns the library for one of [`EXIT_NAMES`]. Each is compiled once for all tests.
pub fn compiled_exit(name: &str) -> Vec<u8> {
    static BUILT: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let build = || {
        let folder = if name == "probe" { "tests/agents/libraries" } else { "exits/examples" };
        let dir = tempfile::tempdir().unwrap();
        compile(&format!("{folder}/{name}.c"), &["-shared"], &dir.path().join("out"));
        std::fs::read(dir.path().join("out")).unwrap()
    };
    BUILT.lock().unwrap().entry(name.into()).or_insert_with(build).clone()
}
