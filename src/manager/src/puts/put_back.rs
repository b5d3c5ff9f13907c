//! Telling a consumer that puts a message back from a producer that repeats its put.
//!
//! The consumer goes on to remove the original. If its put were taken for a repeat, no copy of the
//! message would be left.

use crate::dedupe::KnownPut;
use crate::outcome::Checked;
use crate::queue_set::QueueSet;
use crate::readers::{Lease, Readers};
use crate::records::Watch;
use crate::request::SessionId;
use xmitq_core::message::Reason;
use xmitq_core::wire::command::TakenFrom;
use xmitq_store::{Result, Store};

/// Returns whether the put comes from a consumer that is putting the message back. Refuses the put
/// if the two cases cannot be told apart, since either guess could do harm.
pub fn is_put_back(
    store: &mut dyn Store,
    queues: &QueueSet,
    readers: &Readers,
    session: SessionId,
    put: &KnownPut,
) -> Result<Checked<bool>> {
    let mut search = LeaseSearch { store, queues, readers, put };
    let is_put_back = match put.taken_from {
        None => false,
        // If the delivered message is older than the key's latest put, the program is forwarding it
        // a second time, which is a repeat.
        Some(TakenFrom::Delivery(n)) => *n > put.key_use.latest_after,
        Some(TakenFrom::Lease { n, id }) => search.is_named_lease(*n, id)?,
        Some(TakenFrom::Session(holder)) => search.is_held_by(SessionId(*holder))?,
        Some(TakenFrom::PerhapsSessions(holders)) => {
            for holder in holders {
                if search.is_held_by(SessionId(*holder))? {
                    return Ok(Err(Reason::InUse.because(
                        "the agent cannot tell whether this put is a duplicate, or is meant to put \
                         a leased message back on the queue, because this user has a lease on a \
                         message with the same dedupe key; to put the leased message back, name \
                         its lease with `lease`; otherwise repeat the put after the lease has \
                         ended",
                    )));
                }
            }
            false
        }
    };
    Ok(Ok(is_put_back || search.is_held_by(session)?))
}

/// Looks among the leases for the original of a put.
struct LeaseSearch<'a> {
    store: &'a mut dyn Store,
    queues: &'a QueueSet,
    readers: &'a Readers,
    put: &'a KnownPut<'a>,
}

impl LeaseSearch<'_> {
    fn is_held_by(&mut self, session: SessionId) -> Result<bool> {
        let mut leases =
            self.readers.leases_after(session, self.put.key_use.positions.after).peekable();
        if leases.peek().is_none() {
            return Ok(false);
        }
        let checksum = crc32fast::hash(self.put.content.body());
        for lease in leases {
            if self.is_original(lease, checksum)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the lease that the put names holds its original. A command that fails after its put
    /// may be run again, and must not put the message back twice. The lease may also be from
    /// another agent, in which case `n` names an unrelated message here.
    fn is_named_lease(&mut self, n: u64, id: &str) -> Result<bool> {
        let Some(lease) = self.readers.find_lease(n) else { return Ok(false) };
        if self.put.key_use.has_put_after(n) {
            return Ok(false);
        }
        let held_id =
            lease.read(self.store, self.queues)?.and_then(|held| held.content.headers().id);
        if held_id.is_some_and(|held| held.to_string() != id) {
            return Ok(false);
        }
        self.is_original(lease, crc32fast::hash(self.put.content.body()))
    }

    /// Whether the leased message is the original of the put. A message that has been moved, as to
    /// the dead-letter queue and back, is no longer watched. It is then known by its body, and by
    /// being put to the queue that it belongs on.
    fn is_original(&mut self, lease: &Lease, body_checksum: u32) -> Result<bool> {
        let is_alike = lease.body_checksum == body_checksum
            && self.put.queues.contains(lease.intended_queue());
        let may_be_watched = lease.n() <= self.put.key_use.positions.through;
        if !is_alike && !may_be_watched {
            return Ok(false);
        }
        let Some(queue) = self.queues.get(&lease.queue) else { return Ok(false) };
        let watched_key = Watch::key_at(self.store, queue.key(lease.lane), lease.n())?;
        Ok(watched_key.map_or(is_alike, |key| key == self.put.key))
    }
}
