//! How a command fails: with a message, and with an exit status that scripts rely on.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use xmitq_client::Error;
use xmitq_core::config::ConfigError;
use xmitq_core::message::Reason;
use xmitq_core::message::text::printable;
use xmitq_manager::OpenError;
use xmitq_runtime::AgentError;

pub type Outcome<T = ()> = Result<T, Failure>;

/// The exit statuses of a failed command, as `--help` lists them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitStatus {
    Failed = 1,
    Usage = 2,
    Unreachable = 3,
    NoMessage = 4,
    Unknown = 5,
}

#[derive(Debug)]
pub struct Failure {
    status: ExitStatus,
    /// Control characters in the text are escaped already.
    text: String,
}

impl ExitStatus {
    pub fn because(self, why: impl Display) -> Failure {
        let prefix = if self == Self::NoMessage { "" } else { "error: " };
        Failure { status: self, text: format!("{prefix}{}", printable(&why.to_string())) }
    }
}

impl Failure {
    pub fn from_errors(errors: &[ConfigError]) -> Self {
        Self::from_reports(&errors.iter().map(ConfigError::report).collect::<Vec<_>>())
    }

    /// The reports must be safe to print already.
    pub fn from_reports(reports: &[String]) -> Self {
        Self { status: ExitStatus::Usage, text: reports.join("\n\n") }
    }

    /// Adds a line to the message.
    pub fn with_note(self, note: impl Display) -> Self {
        Self { text: format!("{}\n{}", self.text, printable(&note.to_string())), ..self }
    }

    pub fn with_status(self, code: ExitStatus) -> Self {
        Self { status: code, ..self }
    }

    /// Returns the message without its `error:` label.
    pub fn cause(&self) -> &str {
        self.text.strip_prefix("error: ").unwrap_or(&self.text)
    }

    /// Whether the command could succeed once the agent has started or taken over.
    pub fn is_agent_unavailable(&self) -> bool {
        self.status == ExitStatus::Unreachable
    }

    /// Writes the message to the log, which leaves only the status to report.
    pub fn logged(self) -> Self {
        tracing::error!("{}", self.cause());
        Self { text: String::new(), ..self }
    }

    pub fn report(self) -> ExitCode {
        if !self.text.is_empty() {
            // If standard error is closed, the status is all that can be reported.
            let _ = writeln!(io::stderr(), "{}", self.text);
        }
        ExitCode::from(self.status as u8)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::from_errors(&[error])
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Invalid(_) => ExitStatus::Usage,
            Error::Refused { reason, .. }
                if ![Reason::StoreUnavailable.as_str(), Reason::NotActive.as_str()]
                    .contains(&reason.as_str()) =>
            {
                ExitStatus::Failed
            }
            Error::Unknown(_) => ExitStatus::Unknown,
            _ => ExitStatus::Unreachable,
        };
        code.because(error)
    }
}

impl From<AgentError> for Failure {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Config(error) => error.into(),
            AgentError::Store(OpenError::Renamed { .. } | OpenError::Undefined { .. }) => {
                ExitStatus::Usage.because(error)
            }
            _ => ExitStatus::Failed.because(error),
        }
    }
}

/// Returns a function for `map_err` that makes the failure "cannot `what`: error".
pub fn cannot<E: Display>(what: impl Display) -> impl FnOnce(E) -> Failure {
    move |error| ExitStatus::Failed.because(format_args!("cannot {what}: {error}"))
}

/// Makes the failure for a reply of the wrong kind from the agent.
pub fn unexpected_reply() -> Failure {
    Error::unexpected_reply().into()
}
