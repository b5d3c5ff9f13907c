//! Remembering what one client reads, so that a reload can revoke its permission while it waits.

use std::collections::BTreeMap;
use xmitq_core::config::Access;
use xmitq_core::message::Reason;
use xmitq_core::wire::command::{MAX_READERS, ReadFrom};
use xmitq_manager::Checked;
use xmitq_session::Principal;
use xmitq_session::consume::authorize_reader;

/// Holds each reader under the number that the client has given it. A reader whose permission has
/// been revoked is replaced by the refusal.
#[derive(Default)]
pub struct Readers(BTreeMap<u32, Checked<ReadFrom>>);

impl Readers {
    pub fn open(
        &mut self,
        number: u32,
        from: &ReadFrom,
        principal: &Principal,
        access: &Access,
    ) -> Checked {
        authorize_reader(principal, access, from)?;
        if self.0.len() >= MAX_READERS || self.0.contains_key(&number) {
            return Err(Reason::BadRequest.because(format!(
                "cannot open consumer number {number}: either the connection already has a \
                 consumer with that number, or it has reached the limit of {MAX_READERS} consumers"
            )));
        }
        self.0.insert(number, Ok(from.clone()));
        Ok(())
    }

    pub fn close(&mut self, number: u32) {
        self.0.remove(&number);
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.0.keys().copied().collect()
    }

    /// Checks a reader's permission again, and records a refusal. A reader that has been refused
    /// once stays refused, since the queue manager has closed it.
    pub fn reauthorize(&mut self, number: u32, principal: &Principal, access: &Access) -> Checked {
        // The queue manager refuses a number that is not open.
        let Some(reader) = self.0.get_mut(&number) else { return Ok(()) };
        let from = reader.as_ref().map_err(Clone::clone)?;
        authorize_reader(principal, access, from).inspect_err(|why| *reader = Err(why.clone()))
    }
}
