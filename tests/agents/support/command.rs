//! Running the `xmitq` command, and checking its result.

use super::checks::assert_has;
use serde_json::Value as Json;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Starts `xmitq` in a folder, with pipes for all three streams, and does not wait for it.
pub fn spawn(dir: &Path, args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xmitq"));
    command.args(args).current_dir(dir).env_remove("XMITQ_CONFIG");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Runs `xmitq` in a folder, with `input` as its standard input, and waits for it to exit.
pub fn xmitq(dir: &Path, args: &[&str], input: &[u8]) -> CommandResult {
    let mut child = spawn(dir, args);
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // A command that fails need not read all of its input.
        scope.spawn(move || stdin.write_all(input).ok());
        CommandResult::wait_for(child)
    })
}

pub struct CommandResult {
    /// This is `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl CommandResult {
    pub fn wait_for(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Asserts that the command has succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    /// Asserts the exit status, and that standard error contains every one of the parts.
    #[track_caller]
    pub fn fails(self, code: i32, parts: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert_has(&self.stderr, parts);
        self
    }

    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.ok().stdout).unwrap()
    }

    /// Asserts success, and parses each line of standard output as JSON.
    #[track_caller]
    pub fn json(self) -> Vec<Json> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
