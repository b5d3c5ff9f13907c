//! Describes a program's exception, for the status and for the log.

use super::language::Language;
use super::protocol::{Exception, ExceptionKind};
use std::cmp::Reverse;
use std::path::Path;
use xmitq_core::config::{ExitDef, Settings};
use xmitq_core::message::text::size;
use xmitq_exit_base::LoadError;
use xmitq_exit_base::helper::{Helper, out_of_memory};
use xmitq_exit_base::sandbox::Rights;

const MAX_TRACEBACK_LINES: usize = 100;
/// The message is cut to this many characters, so that a status still has room for the rest.
const MAX_MESSAGE: usize = 400;
/// Hiding a shorter secret would hide unrelated text, and so give the secret away.
const MIN_HIDDEN_LEN: usize = 4;
/// How the three languages word the errors that the sandbox causes.
const SIGNS_OF_SANDBOX: [&str; 9] = [
    "unable to open database file",
    "Permission denied",
    "Operation not permitted",
    "AccessDeniedException",
    "EACCES",
    "EPERM",
    "failure in name resolution",
    "EAI_AGAIN",
    "UnknownHostException",
];
const SANDBOX_HINT: &str =
    "if the sandbox refused this, `read`, `write` or `network` in `isolate` may grant it";

/// The values of the settings that come from the environment or from files. An exception often
/// quotes the value that caused it, and its text goes to the log, the status and the partner.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(def: &ExitDef, settings: &Settings) -> Self {
        let mut secrets = Vec::new();
        for setting in &def.settings {
            let values = settings.get(&setting.key).iter().zip(setting.written());
            for (value, _) in values.filter(|&(_, is_written)| !is_written) {
                // A language may show a line break as an escape, so each line is hidden by itself.
                let lines = value.lines().map(str::trim);
                secrets.extend(lines.filter(|line| line.len() >= MIN_HIDDEN_LEN).map(String::from));
            }
        }
        // One secret may be part of another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "(secret)"))
    }
}

/// Where a helper's exceptions come from.
pub struct Origin {
    /// The path of the copy that the helper runs, and the path by which the user knows that file.
    copy: String,
    original: String,
    language: Option<Language>,
    /// The limit on memory, which only a confined exit has.
    memory: Option<usize>,
    pub secrets: Secrets,
}

impl Origin {
    pub fn new(copy: &Path, original: &Path, language: Option<Language>, rights: &Rights) -> Self {
        Self {
            copy: copy.display().to_string(),
            original: original.display().to_string(),
            language,
            memory: rights.memory(),
            secrets: Secrets::default(),
        }
    }

    /// Returns the rest of a sentence that begins with the exit's name.
    pub fn describe_in_hook(&self, exception: &Exception, hook: &str) -> String {
        let place = self.place(exception);
        if exception.kind == ExceptionKind::Memory {
            return format!("{} in its {hook} hook{place}", out_of_memory(self.memory));
        }
        let mut text =
            format!("raised an error in its {hook} hook{place}: {}", self.message(exception));
        if self.may_be_sandbox(exception) {
            text = format!("{text}; {SANDBOX_HINT}");
        }
        text
    }

    /// Explains an exception that was raised while the program was being loaded.
    pub fn load_error(&self, exception: &Exception, helper: &Helper) -> LoadError {
        let place = self.place(exception);
        let message = self.message(exception);
        let (problem, remedy) = match exception.kind {
            ExceptionKind::Syntax => {
                (format!("has a syntax error{place}: {message}"), "correct the file".into())
            }
            ExceptionKind::Import => {
                let remedy = self.language.map(Language::remedy_for_missing_import);
                let remedy = remedy.unwrap_or("install what the exit imports");
                (format!("has a missing import{place}: {message}"), remedy.into())
            }
            ExceptionKind::Memory => {
                let more = size(self.memory.unwrap_or(256 << 20).saturating_mul(4));
                let problem = out_of_memory(self.memory);
                let remedy =
                    format!("raise the limit, as in `isolate = {{ memory = \"{more}\" }}`");
                (format!("{problem} while it was being loaded{place}"), remedy)
            }
            ExceptionKind::Other => {
                self.log_traceback(exception, helper);
                let is_sandbox = self.may_be_sandbox(exception);
                let remedy = if is_sandbox { SANDBOX_HINT } else { "correct the exit's code" };
                (
                    format!("raised an error while it was being loaded{place}: {message}"),
                    remedy.into(),
                )
            }
        };
        LoadError::Other { problem, remedy }
    }

    pub fn log_traceback(&self, exception: &Exception, helper: &Helper) {
        let traceback = self.clean(&exception.traceback);
        for line in traceback.lines().take(MAX_TRACEBACK_LINES) {
            helper.log_error(line);
        }
    }

    fn place(&self, exception: &Exception) -> String {
        match (&exception.file, exception.line) {
            (Some(file), Some(line)) => format!(", at {:.200} line {line}", self.clean(file)),
            (Some(file), None) => format!(", in {:.200}", self.clean(file)),
            (None, _) => String::new(),
        }
    }

    fn message(&self, exception: &Exception) -> String {
        let message = self.clean(&exception.message);
        format!("{:.MAX_MESSAGE$}", message.trim().lines().next().unwrap_or_default())
    }

    fn clean(&self, text: &str) -> String {
        let text =
            self.secrets.hide(text).replace(&format!("file://{}", self.copy), &self.original);
        text.replace(&self.copy, &self.original)
    }

    fn may_be_sandbox(&self, exception: &Exception) -> bool {
        let has = |sign| exception.message.contains(sign) || exception.traceback.contains(sign);
        self.memory.is_some() && SIGNS_OF_SANDBOX.into_iter().any(has)
    }
}
