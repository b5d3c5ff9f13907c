//! Finds the command that runs a program, and the files that the command needs.

use super::language::Language;
use std::env;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use xmitq_exit_base::helper::DEFAULT_TIMEOUT;
use xmitq_exit_base::{ExitQuery, LoadError};

/// The parts of an installation that an interpreter reads. The installation's own folder is not
/// granted, because it may be a home folder or the folder of the configuration.
const INSTALLED_PARTS: [&str; 6] = ["bin", "conf", "lib", "lib64", "pyvenv.cfg", "ssl"];
const MAX_PROBE_OUTPUT: u64 = 64 << 10;
const PROBE_POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Interpreter {
    pub executable: PathBuf,
    /// The words of `host` after the first.
    pub arguments: Vec<String>,
    /// What a confined exit must be able to read in order to start.
    pub files: Vec<PathBuf>,
    /// The command as it was found, and the executable. Each has the file that it then led to.
    links: [(PathBuf, Option<PathBuf>); 2],
}

impl Interpreter {
    /// Finds the query's `host`, or else the language's usual command.
    pub fn find(query: &ExitQuery, language: Option<Language>) -> Result<Self, LoadError> {
        let (command, arguments) = match (query.host.split_first(), language) {
            (Some((command, arguments)), _) => (command.as_str(), arguments),
            (None, Some(language)) => (language.usual_command(), &[][..]),
            (None, None) => unreachable!("a file in an unknown language is found only with `host`"),
        };
        let is_path = command.contains('/');
        let found = if is_path {
            Some(query.directory.join(command)).filter(|path| path.is_file())
        } else {
            search_path(command)
        };
        let found = found.ok_or_else(|| missing_error(command, query, language))?;
        let mut executable = found.clone();
        let mut homes = Vec::new();
        // This need not be the exit's language, since a host for one language may be in another.
        if let Some(language) =
            Language::ALL.into_iter().find(|&each| is_interpreter(&executable, each))
        {
            let report = probe(&executable, language, &query.directory).unwrap_or_default();
            let java_home = reported_path(&report, "java.home");
            // Tools such as pyenv put a script on the PATH, which needs their own files and
            // variables. A path in `host` is run as it is, since it may be the user's own wrapper.
            let real = reported_path(&report, "executable")
                .or(java_home.as_ref().map(|home| home.join("bin/java")));
            executable = real.filter(|_| !is_path).unwrap_or(executable);
            homes.extend(java_home.or(reported_path(&report, "home")));
        }
        // In a virtual environment, the command is a link to an installation elsewhere.
        let real = executable.canonicalize().unwrap_or_default();
        homes.extend([&executable, &real].into_iter().filter_map(|path| home_of(path)));
        let mut files: Vec<_> =
            homes.iter().flat_map(|home| INSTALLED_PARTS.map(|part| home.join(part))).collect();
        let named = arguments.iter().map(|argument| query.directory.join(argument));
        files.extend(named.filter(|path| path.is_file()));
        let links =
            [found, executable.clone()].map(|path| (path.clone(), path.canonicalize().ok()));
        Ok(Self { executable, arguments: arguments.to_vec(), files, links })
    }

    /// Returns whether the interpreter is no longer where it was found. An upgrade may install a
    /// new version in another folder.
    pub fn has_moved(&self) -> bool {
        self.links.iter().any(|(path, target)| path.canonicalize().ok() != *target)
    }
}

fn search_path(command: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    let found = env::split_paths(&folders).map(|dir| dir.join(command)).find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

fn missing_error(command: &str, query: &ExitQuery, language: Option<Language>) -> LoadError {
    let problem = if command.contains('/') {
        let path = query.directory.join(command);
        format!("needs the interpreter {}, which was not found", path.display())
    } else {
        format!("needs the interpreter `{command}`, which was not found on the agent's PATH")
    };
    let remedy = match language {
        Some(language) if query.host.is_empty() => format!(
            "install {}, or give the interpreter's path with `host = [\"/path/to/{command}\"]`",
            language.requirement()
        ),
        _ => "install it, or correct `host`; `host` is a list of the command and each of its \
              arguments, and a path in it is relative to the configuration file"
            .into(),
    };
    LoadError::Other { problem, remedy }
}

/// Returns whether a command is named like the language's interpreter, as `python3.12` is. Any
/// other command might take the arguments of a probe for something else.
fn is_interpreter(executable: &Path, language: Language) -> bool {
    let name = executable.file_name().unwrap_or_default().to_string_lossy();
    let is_version = |c: char| c.is_ascii_digit() || c == '.';
    name.trim_end_matches(is_version) == language.usual_command().trim_end_matches(is_version)
}

fn home_of(executable: &Path) -> Option<PathBuf> {
    let folder = executable.parent().filter(|folder| folder.ends_with("bin"))?;
    folder.parent().map(Path::to_owned)
}

/// Returns what an interpreter says about its installation. If it fails to, then starting the exit
/// fails too, and reports why.
fn probe(executable: &Path, language: Language, directory: &Path) -> io::Result<String> {
    let mut output = tempfile::tempfile()?;
    let mut child = Command::new(executable)
        .args(language.probe_arguments())
        .current_dir(directory)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()?;
    let deadline = Instant::now() + DEFAULT_TIMEOUT;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            child.kill()?;
        }
        std::thread::sleep(PROBE_POLL_INTERVAL);
    }
    output.rewind()?;
    let mut report = Vec::new();
    output.take(MAX_PROBE_OUTPUT).read_to_end(&mut report)?;
    Ok(String::from_utf8_lossy(&report).into())
}

/// Finds the line `KEY = PATH` in the output of a probe.
fn reported_path(report: &str, key: &str) -> Option<PathBuf> {
    let mut lines = report.lines().filter_map(|line| line.trim().split_once(" = "));
    lines.find(|(known, _)| *known == key).map(|(_, path)| path.into())
}
