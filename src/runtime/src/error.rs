//! The errors that keep an agent from starting.

use std::io;
use std::path::PathBuf;
use xmitq_core::config::{ConfigError, Endpoint};
use xmitq_manager::OpenError;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("cannot listen on {address}: {cause}; {}", listen_remedy(cause))]
    Listen { address: Endpoint, cause: io::Error },
    #[error("cannot create the command socket {}: {cause}", path.display())]
    Socket { path: PathBuf, cause: io::Error },
    #[error("cannot create a thread or a signal handler: {0}")]
    System(#[from] io::Error),
}

fn listen_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "stop the program that is using the port, or change `listen`",
        io::ErrorKind::PermissionDenied => "choose a port above 1023 in `listen`",
        _ => "`listen` must be an address of this host, or 0.0.0.0 for all addresses",
    }
}
