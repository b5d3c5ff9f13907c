//! The exits in Python, JavaScript and Java that do nothing, for `xmitq bench exits`.

use crate::commands::exit::projects::JAVA_SDK;
use std::process::Command;
use std::{fs, io};
use xmitq_exit_host::Language;

const PYTHON: &str = include_str!("../../../../../../exits/examples/pass.py");
const JAVASCRIPT: &str = include_str!("../../../../../../exits/examples/pass.mjs");
const JAVA: &str = include_str!("../../../../../../exits/examples/Pass.java");
const MANIFEST: &str = "Main-Class: xmitq.exit.Host\nXmitq-Exit: Pass\n";

/// Returns a command that the language's exit needs, if that command does not run on this host.
pub fn missing_command(language: Language) -> Option<&'static str> {
    let builders: &[&str] = if language == Language::Java { &["javac", "jar"] } else { &[] };
    let runs = |command: &str| {
        Command::new(command).arg("--version").output().is_ok_and(|output| output.status.success())
    };
    [&[language.usual_command()], builders].concat().into_iter().find(|command| !runs(command))
}

/// Returns the contents of the exit's file.
pub fn build(language: Language) -> io::Result<Vec<u8>> {
    match language {
        Language::Python => Ok(PYTHON.into()),
        Language::JavaScript => Ok(JAVASCRIPT.into()),
        Language::Java => build_jar(),
    }
}

fn build_jar() -> io::Result<Vec<u8>> {
    let dir = tempfile::tempdir()?;
    let sources = [JAVA_SDK, &[("src/Pass.java", JAVA)]].concat();
    fs::create_dir_all(dir.path().join("src/xmitq/exit"))?;
    for (path, text) in sources.iter().chain(&[("manifest", MANIFEST)]) {
        fs::write(dir.path().join(path), text)?;
    }
    let run = |command: &mut Command| match command.current_dir(&dir).status()? {
        status if status.success() => Ok(()),
        status => Err(io::Error::other(status.to_string())),
    };
    run(Command::new("javac").args(["-d", "classes"]).args(sources.iter().map(|(path, _)| path)))?;
    run(Command::new("jar").args(["cfm", "pass.jar", "manifest", "-C", "classes", "."]))?;
    fs::read(dir.path().join("pass.jar"))
}
