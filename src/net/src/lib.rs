//! What agents and clients both need to reach another host: TCP, proxies, TLS, the handshake's
//! driver, and the threads on which exits run.

mod dial;
pub mod exits;
pub mod frames;
pub mod handshake;
pub mod proxy;
pub mod tls;
pub mod transport;
pub mod tunnel;
mod worker;

pub use dial::dial;

/// A token that a task or thread holds while it runs. The process waits for every clone to be
/// dropped before it exits.
pub type ShutdownGuard = Option<tokio::sync::mpsc::Sender<()>>;
