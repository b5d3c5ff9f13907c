//! xmitq moves each message once from a transmission queue to a queue on another host.
//!
//! The product is the `xmitq` command, its configuration, and the C interface of its
//! exits. This crate exports nothing but the command's entry point. `docs/design.md`
//! describes the modules, whose imports run down this list:
//! `cli`; `agent`, `client`; `channel`, `queue`, `exit`; `wire`, `store`; `config`, `message`.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod agent;
mod channel;
mod cli;
mod client;
mod config;
mod exit;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod message;
mod queue;
#[cfg(test)]
mod sim;
mod store;
#[cfg(test)]
mod testing;
mod wire;

pub use cli::main;
