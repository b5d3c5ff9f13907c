//! The subscriptions' part of the status.

use super::{Topics, has_reader};
use crate::base::Base;
use crate::records::Subscription;
use std::time::Duration;
use xmitq_core::message::text::{count, duration};
use xmitq_core::wire::status::SubscriptionStatus;
use xmitq_store::{Result, Store};

impl Topics {
    pub fn status(&self, store: &mut dyn Store, base: &Base) -> Result<Vec<SubscriptionStatus>> {
        let mut rows = Vec::new();
        for def in &base.catalog.definitions().topics.subscriptions {
            rows.push(SubscriptionStatus {
                name: def.name.clone(),
                kind: "defined".into(),
                topic: def.topic.to_string(),
                selector: def.selector.as_ref().map(ToString::to_string),
                queue: def.queue.to_string(),
                ..SubscriptionStatus::default()
            });
        }
        for subscription in self.by_queue.values() {
            let queue = base.queues.existing(&subscription.queue);
            rows.push(SubscriptionStatus {
                name: subscription.name.clone(),
                kind: subscription.kind().into(),
                topic: subscription.topic.to_string(),
                selector: subscription.selector.as_ref().map(ToString::to_string),
                queue: subscription
                    .target
                    .as_ref()
                    .map_or(queue.name.to_string(), ToString::to_string),
                user: Some(subscription.user.clone()),
                depth: Some(queue.depth()),
                oldest_age_s: queue.oldest_age(store, base.stage.wall())?,
                consumers: Some(queue.reader_count() as u64),
            });
        }
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    /// Warns of durable subscriptions that nobody reads. A durable subscription has no limit by
    /// default, so one whose subscriber never returns would fill the disk.
    pub fn abandoned_warning(&self, base: &Base, rows: &[SubscriptionStatus]) -> Option<String> {
        let limits = &base.catalog.definitions().topics;
        let age =
            |row: &SubscriptionStatus| Duration::from_secs(row.oldest_age_s.unwrap_or(0.0) as u64);
        // The broker always has a reader on the subscriptions that it keeps, which have notes.
        let may_be_abandoned = |subscription: &Subscription| {
            subscription.durable
                && (subscription.note.is_some() || !has_reader(&base.queues, subscription))
        };
        let mut abandoned = rows.iter().filter(|row| {
            self.named(&row.name).is_some_and(may_be_abandoned)
                && (row.depth >= Some(limits.warn_depth) || age(row) >= limits.warn_age)
        });
        let first = abandoned.next()?;
        let others = match abandoned.count() {
            0 => String::new(),
            more => format!(", and the same is true of {}", count(more, "other subscription")),
        };
        Some(format!(
            "nobody is reading the durable subscription {}, which contains {} (the oldest is {} \
             old){others}; if its subscriber is permanently gone, remove the subscription with \
             `xmitq subscription remove`",
            first.name,
            count(first.depth.unwrap_or(0), "message"),
            duration(age(first)),
        ))
    }

    pub fn full_warning(&self, base: &Base) -> Option<String> {
        let mut full = self.by_queue.values().filter(|subscription| {
            let queue = base.queues.existing(&subscription.queue);
            queue.def.max_depth.is_some_and(|max| queue.depth() >= max)
        });
        let first = &full.next()?.name;
        let others = match full.count() {
            0 => String::new(),
            more => format!(", and the same is true of {}", count(more, "other subscription")),
        };
        Some(format!(
            "subscription {first} is full: it has reached `max_depth` in [topics]{others}"
        ))
    }
}
