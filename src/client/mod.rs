//! A blocking client of an agent on this host.

mod put;
mod read;
mod socket;

pub use put::{PutError, Putter};
pub use read::{Browser, Reader, Wanted};

use crate::config::{socket_path, with_socket};
use crate::message::Refusal;
use crate::message::text::duration;
use crate::wire::admin::{Answer, Order};
use crate::wire::command::{Command, Reply, VERSION};
use crate::wire::status::Status;
use socket::{Commands, Replies};
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// For the answers that wait for no disk and no partner.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{}", unreachable(socket, cause))]
    Unreachable { socket: PathBuf, cause: io::Error },
    #[error(
        "the agent has not answered in {}; it may be frozen, or starved of memory",
        duration(PATIENCE)
    )]
    Silent,
    #[error("the agent went away or closed its store; its log may say why")]
    Lost,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the agent's reply is not understood; use the agent's own xmitq")]
    Garbled,
}

fn unreachable(socket: &Path, cause: &io::Error) -> String {
    let socket = socket.display();
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            format!(
                "the agent is not running (nothing answers at {socket}); start it with `xmitq run`"
            )
        }
        io::ErrorKind::PermissionDenied => {
            format!(
                "cannot reach the agent at {socket}: {cause}; run this as the agent's user, or as one that has an [[access]] entry"
            )
        }
        _ => format!("cannot reach the agent at {socket}: {cause}"),
    }
}

pub struct Client {
    commands: Commands,
    replies: Replies,
}

impl Client {
    /// `application` goes into the context of what is put.
    pub fn connect(data_dir: &Path, application: &str) -> Result<Self, ClientError> {
        let halves =
            with_socket(data_dir, |path| UnixStream::connect(path)).and_then(socket::split);
        let (commands, replies) = halves
            .map_err(|cause| ClientError::Unreachable { socket: socket_path(data_dir), cause })?;
        let mut client = Self { commands, replies };
        client.ask_briefly(Command::Hello { version: VERSION, application: application.into() })?;
        Ok(client)
    }

    pub fn status(&mut self) -> Result<Status, ClientError> {
        let Answer::Status(status) = answer(self.ask_briefly(Command::Order(Order::Status))?)?
        else {
            return Err(ClientError::Garbled);
        };
        Ok(status)
    }

    /// Returns once it has taken effect, however long that takes.
    pub fn order(&mut self, order: Order) -> Result<Answer, ClientError> {
        answer(self.ask(Command::Order(order))?)
    }

    fn ask(&mut self, command: Command) -> Result<Reply, ClientError> {
        self.commands.push(&command);
        self.commands.flush();
        self.replies.next()
    }

    fn ask_briefly(&mut self, command: Command) -> Result<Reply, ClientError> {
        self.replies.set_patience(Some(PATIENCE));
        let reply = self.ask(command);
        self.replies.set_patience(None);
        reply
    }
}

fn answer(reply: Reply) -> Result<Answer, ClientError> {
    if let Reply::Answer(answer) = reply { Ok(*answer) } else { Err(ClientError::Garbled) }
}
