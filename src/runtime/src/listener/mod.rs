//! The TCP ports on which the agent accepts connections.
//!
//! A front end with a port of its own implements [`ConnectionHandler`], and wraps that in a
//! [`ListenerService`], which binds the port, moves it at a reload and reports on it.

mod connection_limiter;
mod handshake_limiter;
mod port;
mod security;
mod service;

pub use connection_limiter::{ConnectionLimiter, Permit};
pub use handshake_limiter::HandshakeProgress;
pub(crate) use port::Port;
pub use port::{ConnectionHandler, Incoming};
pub use security::ConnectionSecurity;
pub use service::ListenerService;
