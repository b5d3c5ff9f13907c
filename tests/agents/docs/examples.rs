//! Tests that every TOML example loads. Examples that are steps of a walkthrough are loaded there.

use super::page::all_pages;
use crate::support::*;
use std::fs;
use std::path::Path;
use std::process::Command;
use toml::{Table, Value};

/// Edits the `xmitq.toml` in a folder as a reader does with an example. A whole file replaces it.
/// Otherwise each table replaces the table with the same name, or is added.
pub fn apply_example(folder: &Path, example: &str) {
    let path = folder.join("xmitq.toml");
    let example: Table = example.parse().unwrap_or_else(|error| panic!("{error}\n{example}"));
    let is_whole_file = example.contains_key("name") || example.contains_key("connect");
    let mut config = match is_whole_file {
        true => Table::new(),
        false => fs::read_to_string(&path).unwrap().parse().unwrap(),
    };
    for (key, value) in example {
        match (config.get_mut(&key), value) {
            (Some(Value::Array(tables)), Value::Array(new)) if new.iter().all(Value::is_table) => {
                let keys = ["name", "user", "send", "receive"];
                let identity = |table: &Value| keys.iter().find_map(|key| table.get(key)).cloned();
                tables.retain(|old| new.iter().all(|table| identity(table) != identity(old)));
                tables.extend(new);
            }
            (_, value) => drop(config.insert(key, value)),
        }
    }
    fs::write(path, config.to_string()).unwrap();
}

/// Examples cannot show a real hash, so this puts one in the place of the ellipsis.
pub fn with_password_hashes(folder: &Path, example: &str) -> String {
    const PLACEHOLDER: &str = "password_hash = \"…\"";
    if !example.contains(PLACEHOLDER) {
        return example.into();
    }
    example.replace(PLACEHOLDER, xmitq(folder, &["client", "password"], b"secret").text().trim())
}

/// Creates the files that the examples name.
fn add_example_files(pair: &Pair) {
    let london = &pair.london.dir;
    for exit in ["allowlist", "checksum", "stamp"] {
        pair.london.install_exit(exit);
    }
    fs::create_dir(london.join("partners")).unwrap();
    let sampler = london.join("exits/sampler.so");
    compile("mqi/examples/sampler.c", &["-shared", "-Imqi/include"], &sampler);
    for (from, to) in [
        ("london.pem", "mq1.pem"),
        ("london.key", "mq1.key"),
        ("ca.pem", "company-root.pem"),
        ("ca.pem", "bank-root.pem"),
        ("ca.pem", "db-ca.pem"),
    ] {
        fs::copy(london.join("certs").join(from), london.join("certs").join(to)).unwrap();
    }
    let issue = ["cert", "issue", "LONDON", "--host", "mq.example", "--out", "london/listener"];
    xmitq(pair.dir.path(), &issue, b"").ok();
}

#[test]
fn each_toml_example_passes_check() {
    let pair = Pair::new();
    add_example_files(&pair);
    // Nothing listens on PARIS's port, so `check` reaches no database there, and only warns.
    let database = format!("postgres://xmitq@127.0.0.1:{}/xmitq", pair.paris.port);
    let mut checked = 0;
    for page in all_pages() {
        for block in page.blocks().filter(|block| block.language == "toml") {
            if block.has_mark("cargo") {
                assert!(block.text.parse::<Table>().unwrap().contains_key("dependencies"));
                continue;
            }
            // An example that names a program needs an interpreter, so `tests/interop` loads it.
            if block.folder().is_some() || block.has_mark("program") {
                continue;
            }
            let agent = if block.has_mark("paris") { &pair.paris } else { &pair.london };
            let original = agent.config();
            apply_example(&agent.dir, &with_password_hashes(&agent.dir, &block.text));
            let output = Command::new(env!("CARGO_BIN_EXE_xmitq"))
                .args(["check", "--config", "xmitq.toml"])
                .envs([("TOKEN", "x"), ("APP_PASSWORD", "x"), ("DATABASE_URL", &database)])
                .current_dir(&agent.dir)
                .output()
                .unwrap();
            let errors = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{}:\n{}\n{errors}", page.name, block.text);
            agent.replace_config(&original);
            checked += 1;
        }
    }
    assert!(checked > 15, "only {checked} examples were found");
}
