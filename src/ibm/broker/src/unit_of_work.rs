//! What the broker collects for one commit.

use std::time::Duration;
use xmitq_core::message::{Address, Content};
use xmitq_core::wire::command::{NewMessage, PutOptions};
use xmitq_platform::wall_clock;

pub type Put = (PutOptions, Vec<NewMessage>);

/// The puts and dead letters of one commit. Either all of them take effect, or none does.
#[derive(Default)]
pub struct UnitOfWork {
    pub puts: Vec<Put>,
    /// These leased messages become dead letters, each given by its `n` and its reason.
    pub rejected: Vec<(u64, String)>,
}

/// Returns the time that is left until `expiry`, which is in milliseconds since 1970.
pub fn time_until(expiry: u64) -> Duration {
    Duration::from_millis(expiry.saturating_sub(wall_clock()))
}

pub fn new_put(queue: &Address, content: Content, expires_at: Option<u64>) -> Put {
    let expiry = expires_at.map(time_until);
    (PutOptions { to: vec![queue.clone()], expiry, ..PutOptions::default() }, vec![content.into()])
}
