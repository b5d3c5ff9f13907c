//! How a command fails: a message, and an exit status that scripts rely on.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use xmitq_agent::AgentError;
use xmitq_client::Error;
use xmitq_core::config::ConfigError;
use xmitq_core::message::Reason;
use xmitq_core::message::text::printable;
use xmitq_manager::OpenError;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Failed = 1,
    Usage = 2,
    Unreachable = 3,
    NoMessage = 4,
    Unknown = 5,
}

#[derive(Debug)]
pub struct Failure {
    code: Code,
    /// Fit for a terminal.
    text: String,
}

impl Code {
    pub fn because(self, why: impl Display) -> Failure {
        let lead = if self == Self::NoMessage { "" } else { "error: " };
        Failure { code: self, text: format!("{lead}{}", printable(&why.to_string())) }
    }
}

impl Failure {
    pub fn from_errors(errors: &[ConfigError]) -> Self {
        Self::from_reports(&errors.iter().map(ConfigError::report).collect::<Vec<_>>())
    }

    /// Each is fit for a terminal already.
    pub fn from_reports(reports: &[String]) -> Self {
        Self { code: Code::Usage, text: reports.join("\n\n") }
    }

    /// Adds a line.
    pub fn and(self, note: impl Display) -> Self {
        Self { text: format!("{}\n{}", self.text, printable(&note.to_string())), ..self }
    }

    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    /// Writes it to the log, and leaves only the status to be reported.
    pub fn logged(self) -> Self {
        tracing::error!("{}", self.text.strip_prefix("error: ").unwrap_or(&self.text));
        Self { text: String::new(), ..self }
    }

    pub fn report(self) -> ExitCode {
        if !self.text.is_empty() {
            // With no standard error, the status is all that can be said.
            let _ = writeln!(io::stderr(), "{}", self.text);
        }
        ExitCode::from(self.code as u8)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::from_errors(&[error])
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::Invalid(_) => Code::Usage,
            Error::Refused { reason, .. }
                if ![Reason::StoreUnavailable.as_str(), Reason::NotActive.as_str()]
                    .contains(&reason.as_str()) =>
            {
                Code::Failed
            }
            Error::Unknown(_) => Code::Unknown,
            _ => Code::Unreachable,
        }
        .because(error)
    }
}

impl From<AgentError> for Failure {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Config(error) => error.into(),
            AgentError::Store(OpenError::Renamed { .. } | OpenError::Undefined { .. }) => {
                Code::Usage.because(error)
            }
            _ => Code::Failed.because(error),
        }
    }
}

/// For `map_err`: says what could not be done.
pub fn cannot<E: Display>(what: impl Display) -> impl FnOnce(E) -> Failure {
    move |error| Code::Failed.because(format_args!("cannot {what}: {error}"))
}

/// The agent's answer is not of the kind that was asked for.
pub fn garbled() -> Failure {
    Error::garbled().into()
}
