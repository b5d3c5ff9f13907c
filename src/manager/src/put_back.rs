//! Telling a consumer that puts a message back from a producer that repeats its put.
//!
//! The consumer goes on to remove the original. If its put were taken for a repeat, no copy of the
//! message would be left.

use super::leases::Lease;
use super::records::{Key, KeyUse, Watch};
use super::{Checked, Manager, SessionId};
use std::collections::BTreeSet;
use xmitq_core::message::{Content, Name, Reason};
use xmitq_core::wire::command::TakenFrom;
use xmitq_store::{Result, Store};

/// A put whose dedupe key is already known.
pub struct KnownPut<'a> {
    pub key: Key,
    pub used: &'a KeyUse,
    pub content: &'a Content,
    /// The queues of this agent that it would go on.
    pub queues: &'a BTreeSet<Name>,
}

impl Manager {
    /// Refuses the put if it cannot be told, since either guess could do harm.
    pub(super) fn is_put_back(
        &self,
        store: &mut dyn Store,
        session: SessionId,
        taken_from: Option<&TakenFrom>,
        put: &KnownPut,
    ) -> Result<Checked<bool>> {
        let is_put_back = match taken_from {
            None => false,
            // A program that forwards a message twice copies one that is older than its first put.
            Some(TakenFrom::Delivery(n)) => *n > put.used.latest_after,
            Some(TakenFrom::Lease { n, id }) => self.is_put_back_by_command(store, *n, id, put)?,
            Some(TakenFrom::Session(holder)) => self.holds(store, SessionId(*holder), put)?,
            Some(TakenFrom::PerhapsSessions(holders)) => {
                for holder in holders {
                    if self.holds(store, SessionId(*holder), put)? {
                        return Ok(Err(Reason::InUse.because(
                            "this user holds the message with that key; to put it back, name its \
                             lease with `lease`, and otherwise repeat this once the lease has ended",
                        )));
                    }
                }
                false
            }
        };
        Ok(Ok(is_put_back || self.holds(store, session, put)?))
    }

    fn holds(&self, store: &mut dyn Store, session: SessionId, put: &KnownPut) -> Result<bool> {
        let Some(consumer) = self.consumers.get(&session) else { return Ok(false) };
        let checksum = crc32fast::hash(put.content.body());
        for (&n, lease) in consumer.leases.range(put.used.positions.after.saturating_add(1)..) {
            if self.is_message_of(store, n, lease, put, checksum)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A command that fails after its put is run again, and must not put the message back twice.
    /// It may also be putting to another agent, where `n` is some other message.
    fn is_put_back_by_command(
        &self,
        store: &mut dyn Store,
        n: u64,
        id: &str,
        put: &KnownPut,
    ) -> Result<bool> {
        let lease = self.consumers.values().find_map(|consumer| consumer.leases.get(&n));
        let Some(lease) = lease.filter(|_| !put.used.has_put_after(n)) else { return Ok(false) };
        let held_id = self.read_leased(store, lease)?.and_then(|held| held.content.headers().id);
        Ok(held_id.is_none_or(|held| held.to_string() == id)
            && self.is_message_of(store, n, lease, put, crc32fast::hash(put.content.body()))?)
    }

    /// A message that has been moved, as to the dead-letter queue and back, is no longer watched.
    /// It is then known by its body, and by being put to the queue that it belongs on.
    fn is_message_of(
        &self,
        store: &mut dyn Store,
        n: u64,
        lease: &Lease,
        put: &KnownPut,
        body_checksum: u32,
    ) -> Result<bool> {
        let is_alike = lease.body_checksum == body_checksum && put.queues.contains(lease.home());
        let may_be_watched = n <= put.used.positions.through;
        match self.queues.get(&lease.queue).filter(|_| is_alike || may_be_watched) {
            Some(queue) => {
                let watched = Watch::key_at(store, queue.key(lease.lane), n)?;
                Ok(watched.map_or(is_alike, |key| key == put.key))
            }
            None => Ok(false),
        }
    }
}
