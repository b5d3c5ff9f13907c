//! The front end for xmitq's own clients: the commands, the Rust library and the MQI.
//!
//! They connect through the local socket, or from other hosts through a client channel. After the
//! hello, both kinds speak the same commands.

mod client_channel;
mod command_stream;
mod connection;
mod local_socket;
mod puts;
mod readers;

pub use client_channel::RemoteClients;
pub use local_socket::LocalSocket;
