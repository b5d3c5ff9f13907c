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
//! `examples/` has whole programs, and `docs/reference/rust-client.md` the rules that they rely on.
//! With `default-features = false`, the crate is this client alone, without the agent and SQLite.

#![warn(missing_docs, missing_debug_implementations)]

pub use xmitq_client::{
    Browser, Client, Consumer, Delivery, Destination, Error, Message, Reason, Receipt, Received,
    Report, ReportBody, Settings, Source, Subscription, TemporaryQueue, Transaction,
};
pub use xmitq_core::message::{Body, Context, Id, Value};
