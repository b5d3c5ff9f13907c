//! Deciding when a subscription that nobody reads any more is to end.

use super::{Topics, has_reader};
use crate::base::Base;
use crate::records::Subscription;
use crate::request::SessionId;
use crate::stage::Stage;
use xmitq_core::message::Name;
use xmitq_core::wire::command::SubscriptionExpiry;

impl Topics {
    /// Call this when a reader of this session has left any queue. Returns whether the queue belongs
    /// to a subscription that must end now.
    #[must_use]
    pub fn reader_left(&mut self, base: &Base, session: SessionId, queue: &Name) -> bool {
        let Some(subscription) = self.by_queue.get(queue) else { return false };
        if has_reader(&base.queues, subscription) {
            return false;
        }
        if !subscription.durable {
            return true;
        }
        if subscription.expiry.is_some_and(|expiry| expiry.waits_for_connection) {
            self.timeouts_after_session.entry(session).or_default().insert(queue.clone());
        } else {
            self.start_timeout(queue, base.stage.wall());
        }
        false
    }

    pub fn close_session(&mut self, session: SessionId, now: u64) {
        for queue in self.timeouts_after_session.remove(&session).unwrap_or_default() {
            self.start_timeout(&queue, now);
        }
    }

    /// Call this at a start, since a restart has ended every link and connection.
    pub fn start_all_timeouts(&mut self, now: u64) {
        let queues: Vec<_> = self.by_queue.keys().cloned().collect();
        for queue in queues {
            self.start_timeout(&queue, now);
        }
    }

    /// Call this when a reader joins. The latest reader decides when a durable subscription ends.
    pub fn set_expiry(
        &mut self,
        stage: &mut Stage,
        queue: &Name,
        expiry: Option<SubscriptionExpiry>,
    ) {
        self.timeouts.remove(queue);
        let subscription =
            self.by_queue.get_mut(queue).expect("the subscription has just been found or made");
        let has_changed = std::mem::replace(&mut subscription.expiry, expiry) != expiry;
        if has_changed && subscription.durable {
            stage.push_synced(subscription.save());
        }
    }

    pub fn next_timeout(&self) -> Option<u64> {
        self.timeouts.next()
    }

    /// Returns a subscription whose time is up and that still has no reader. The caller must end it.
    pub fn take_timed_out(&mut self, base: &Base) -> Option<&Subscription> {
        loop {
            let queue = self.timeouts.take_due(base.stage.wall())?;
            let subscription =
                self.by_queue.get(&queue).expect("a timeout ends with its subscription");
            if !has_reader(&base.queues, subscription) {
                return Some(subscription);
            }
        }
    }

    /// Does nothing if the subscription has no expiry, or has ended meanwhile.
    fn start_timeout(&mut self, queue: &Name, now: u64) {
        if let Some(expiry) = self.by_queue.get(queue).and_then(|subscription| subscription.expiry)
        {
            self.timeouts.set(queue, now.saturating_add(expiry.timeout.as_millis() as u64));
        }
    }
}
