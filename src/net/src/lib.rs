//! What agents and clients both need to reach another host: TCP, TLS, the handshake, and threads for exits.

pub mod exits;
pub mod frames;
pub mod greet;
pub mod tls;
pub mod transport;
pub mod tunnel;

/// Held by whatever its owner should wait for before it exits.
pub type ShutdownGuard = Option<tokio::sync::mpsc::Sender<()>>;
