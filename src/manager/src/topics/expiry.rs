//! Ending a subscription that nobody reads any more, if its subscriber has asked for that.

use crate::{Manager, SessionId};
use xmitq_core::message::Name;
use xmitq_core::message::text::count;
use xmitq_core::wire::command::SubscriptionExpiry;

impl Manager {
    /// Call it when a reader of this session has left the queue.
    pub(crate) fn end_if_deserted(&mut self, session: SessionId, queue: &Name) {
        let Some(subscription) = self.topics.by_queue.get(queue) else { return };
        match subscription.expiry {
            _ if self.is_read(subscription) => {}
            _ if !subscription.durable => _ = self.end_subscription(queue),
            Some(SubscriptionExpiry { waits_for_connection: true, .. }) => {
                self.consumers.entry(session).or_default().kept_subscriptions.insert(queue.clone());
            }
            _ => self.start_subscription_timeout(queue),
        }
    }

    pub(crate) fn start_subscription_timeout(&mut self, queue: &Name) {
        if let Some(expiry) = self.topics.by_queue.get(queue).and_then(|it| it.expiry) {
            let due = self.stage.wall().saturating_add(expiry.timeout.as_millis() as u64);
            self.stage.subscription_timeouts.set(queue, due);
        }
    }

    /// A restart has ended every link and connection.
    pub(crate) fn start_all_subscription_timeouts(&mut self) {
        for queue in Vec::from_iter(self.topics.by_queue.keys().cloned()) {
            self.start_subscription_timeout(&queue);
        }
    }

    /// The latest reader decides when a durable subscription ends.
    pub(super) fn set_subscription_expiry(
        &mut self,
        queue: &Name,
        expiry: Option<SubscriptionExpiry>,
    ) {
        self.stage.subscription_timeouts.remove(queue);
        if let Some(subscription) = self.topics.by_queue.get_mut(queue)
            && std::mem::replace(&mut subscription.expiry, expiry) != expiry
            && subscription.durable
        {
            self.stage.push_synced(subscription.save());
        }
    }

    pub(crate) fn end_expired_subscriptions(&mut self) {
        while let Some(queue) = self.stage.subscription_timeouts.take_due(self.stage.wall()) {
            let unread = self.topics.by_queue.get(&queue).filter(|it| !self.is_read(it));
            let Some(name) = unread.map(|it| it.name.clone()) else { continue };
            if let lost @ 1.. = self.end_subscription(&queue) {
                let lost = count(lost, "unread message");
                tracing::info!(
                    "subscription {name} has ended with {lost}, as its subscriber asked"
                );
            }
        }
    }
}
