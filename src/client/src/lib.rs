//! The client library, which the crate `xmitq` exports.
//!
//! The public modules and the items marked `#[doc(hidden)]` are not part of that API. The commands
//! and the MQI library use them to send and receive whole batches.

#![warn(missing_docs, missing_debug_implementations)]

mod batch_sizer;
mod browser;
mod client;
pub mod connect;
mod consumer;
mod delivery;
mod destination;
mod error;
pub mod inbox;
pub mod link;
mod message;
mod reason;
mod receipt;
mod report;
mod settings;
mod source;
mod temporary;
mod transaction;

pub use browser::Browser;
pub use client::Client;
pub use consumer::Consumer;
pub use delivery::{Delivery, Received};
pub use destination::Destination;
pub use error::Error;
pub use message::Message;
pub use reason::Reason;
pub use receipt::Receipt;
pub use report::{Report, ReportBody};
pub use settings::Settings;
pub use source::{Source, Subscription};
pub use temporary::TemporaryQueue;
pub use transaction::Transaction;
