//! What agents and clients both need to reach another host: TCP, TLS, the handshake, and threads for exits.

pub mod exits;
pub mod frames;
pub mod greet;
pub mod tls;
pub mod transport;
pub mod tunnel;

/// Held by whatever its owner should wait for before it exits.
pub type Work = Option<tokio::sync::mpsc::Sender<()>>;

/// Milliseconds since 1970.
pub fn wall_clock() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
