//! The client of xmitq, a message channel agent.
//!
//! A [`Client`] puts, gets, publishes and subscribes, on its agent's host or over a client channel.
//!
//! ```no_run
//! use std::time::Duration;
//! use xmitq::{Client, Message, Settings};
//!
//! # async fn example() -> Result<(), xmitq::Error> {
//! let client = Client::connect(&Settings::load("xmitq.toml")?).await?;
//! client.put("INBOX", &Message::new("hello").with("shop", 12)).await?;
//! if let Some(delivery) = client.get("INBOX", Duration::from_secs(5)).await? {
//!     println!("{:?}", delivery.text());
//!     delivery.acknowledge().await?;
//! }
//! # Ok(()) }
//! ```
//!
//! `examples/` has whole programs, and `docs/applications.md` the rules that they rely on. With
//! `default-features = false`, the crate is this client alone, without the agent and SQLite.

// Imports run down this list, as `docs/design.md` describes:
// cli; mqi, mqsc; agent, client; amqp, net; channel, queue, exit; ibm, wire, store; config, message; platform.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]
#![warn(missing_docs)]
// The client uses only a part of the modules that it shares with the agent.
#![cfg_attr(not(feature = "agent"), allow(dead_code, unused_imports))]

#[cfg(feature = "agent")]
mod agent;
#[cfg(feature = "agent")]
mod amqp;
mod channel;
#[cfg(feature = "agent")]
mod cli;
mod client;
mod config;
mod exit;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod ibm;
mod message;
#[doc(hidden)]
pub mod mqi;
#[cfg(feature = "agent")]
mod mqsc;
mod net;
mod platform;
mod queue;
#[cfg(test)]
mod sim;
mod store;
#[cfg(test)]
mod testing;
mod wire;

#[cfg(feature = "agent")]
#[doc(hidden)]
pub use cli::main;
pub use client::{
    Browser, Client, Consumer, Delivery, Destination, Error, Message, Receipt, Received, Settings,
    Source, Subscription, TemporaryQueue, Transaction,
};
pub use message::{Body, Context, Id, Value};
