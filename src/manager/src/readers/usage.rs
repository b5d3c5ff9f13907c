//! What each session has open and holds, for the list of connections.

use super::{Consumer, Readers};
use crate::request::SessionId;
use std::collections::BTreeMap;
use xmitq_core::message::Name;
use xmitq_core::wire::connections::QueueUse;

impl Readers {
    /// `subscription_of` names the subscription that a queue belongs to.
    pub fn usage(
        &self,
        subscription_of: impl Fn(&Name) -> Option<String>,
    ) -> BTreeMap<SessionId, Vec<QueueUse>> {
        let usage_of = |consumer: &Consumer| {
            let unused = |queue: &Name| QueueUse {
                queue: queue.clone(),
                subscription: subscription_of(queue),
                consumers: 0,
                leased: 0,
                temporary: consumer.temporaries.contains(queue),
            };
            let mut by_queue: BTreeMap<&Name, QueueUse> =
                consumer.temporaries.iter().map(|queue| (queue, unused(queue))).collect();
            for reader in consumer.readers.values() {
                by_queue
                    .entry(&reader.queue)
                    .or_insert_with_key(|queue| unused(queue))
                    .consumers += 1;
            }
            for lease in consumer.leases.values() {
                by_queue.entry(&lease.queue).or_insert_with_key(|queue| unused(queue)).leased += 1;
            }
            by_queue.into_values().collect()
        };
        self.sessions.iter().map(|(&session, consumer)| (session, usage_of(consumer))).collect()
    }
}
