//! The queue manager's part of the status.

use super::Manager;
use crate::outcome::Checked;
use crate::queue::Queue;
use crate::queue_set::DISK_RESERVE;
use crate::request::Summary;
use std::collections::BTreeMap;
use xmitq_core::message::text::{count, size};
use xmitq_core::message::{DynamicQueueKind, Name};
use xmitq_core::wire::status::{QueueStatus, StrandedStatus, SubscriptionStatus};
use xmitq_store::{Result, Store};

impl Manager {
    pub(super) fn summary(&mut self, store: &mut dyn Store) -> Result<Summary> {
        let queues = self.queue_rows(store)?;
        let mut in_doubt = BTreeMap::new();
        let mut stranded = Vec::new();
        for queue in self.base.queues.iter().filter(|queue| queue.is_transmission()) {
            let count = self.senders.count_in_doubt(store, queue)?;
            in_doubt.insert(queue.name.clone(), count);
            stranded.extend(stranded_row(queue, count));
        }
        let mut backlog_bytes = BTreeMap::new();
        for name in self.senders.streaming_queues() {
            backlog_bytes
                .insert(name.clone(), self.base.queues.existing(name).estimate_bytes(store)?);
        }
        self.base.warnings.collect_findings(store);
        let subscriptions = self.topics.status(store, &self.base)?;
        Ok(Summary {
            last_n: self.base.stage.last_n(),
            stops: self.stops.clone(),
            disk_free: self.base.stage.free_space(),
            warnings: self.warnings(&subscriptions),
            queues,
            subscriptions,
            stranded,
            in_doubt,
            backlog_bytes,
            cluster: self.cluster.status(&self.base),
        })
    }

    /// Returns one queue's status, without the queue's type and the age of its oldest message.
    pub(super) fn queue_status(&self, name: &Name) -> Checked<QueueStatus> {
        let catalog = &self.base.catalog;
        if let Some(queue) = self.base.queues.get(name) {
            Ok(self.row_with_counts(queue))
        } else if catalog.definitions().by_name.contains_key(name)
            || catalog.directory().queues.contains(name)
        {
            Ok(self.row(name))
        } else {
            Err(catalog.unknown_queue_refusal(name))
        }
    }

    fn queue_rows(&self, store: &mut dyn Store) -> Result<Vec<QueueStatus>> {
        let mut rows = Vec::new();
        for queue in self.base.queues.iter() {
            let kind = match queue.name.dynamic_kind() {
                // Subscriptions have rows of their own.
                Some(DynamicQueueKind::Subscription) => continue,
                Some(DynamicQueueKind::Retained) if queue.depth() == 0 => continue,
                None if queue.name.is_file_receipts() && queue.depth() == 0 => continue,
                Some(kind) => kind.as_str(),
                None => queue.def.kind.as_str(),
            };
            let oldest_age_s = queue.oldest_age(store, self.base.stage.wall())?;
            rows.push(QueueStatus {
                kind: kind.into(),
                oldest_age_s,
                ..self.row_with_counts(queue)
            });
        }
        for (name, def) in
            self.definitions().by_name.iter().filter(|(_, def)| !def.kind.holds_messages())
        {
            rows.push(QueueStatus { kind: def.kind.as_str().into(), ..self.row(name) });
        }
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    fn row_with_counts(&self, queue: &Queue) -> QueueStatus {
        QueueStatus {
            depth: queue.depth(),
            consumers: queue.reader_count() as u64
                + u64::from(self.senders.has_sender(&queue.name)),
            max_depth: queue.def.max_depth,
            arrivals: queue.arrivals,
            departures: queue.departures,
            dropped: queue.dropped,
            ..self.row(&queue.name)
        }
    }

    fn row(&self, name: &Name) -> QueueStatus {
        let inhibits = self.base.catalog.inhibits(name);
        QueueStatus {
            name: name.to_string(),
            put_inhibited: inhibits.puts,
            get_inhibited: inhibits.gets,
            ..QueueStatus::default()
        }
    }

    fn warnings(&self, subscriptions: &[SubscriptionStatus]) -> Vec<String> {
        let base = &self.base;
        let mut warnings = base.warnings.to_vec();
        if base.stage.free_space().is_some_and(|free| free < DISK_RESERVE) {
            warnings.push(format!(
                "puts are refused, because less than {} of disk space is free; free some disk \
                 space, and see docs/runbooks/full-disk.md",
                size(DISK_RESERVE)
            ));
        }
        warnings.extend(self.cluster.warnings(base));
        warnings.extend(self.topics.full_warning(base));
        let dead_letter_queue = &self.definitions().set_aside_queue;
        let dead_letters = base.queues.depth(dead_letter_queue);
        if dead_letters > 0 {
            warnings.push(format!(
                "queue {dead_letter_queue} contains {}; run `xmitq dlq list` to see why",
                count(dead_letters, "dead letter")
            ));
        }
        warnings.extend(self.topics.abandoned_warning(base, subscriptions));
        warnings
    }
}

/// Returns a row if the queue has messages in doubt but no channel. No connection can settle those
/// messages, so an operator must.
fn stranded_row(queue: &Queue, in_doubt: u64) -> Option<StrandedStatus> {
    let has_channel = queue.def.partner.is_some() || queue.name.dynamic_kind().is_some();
    let sent_by = queue.progress.sent_by.as_ref();
    (in_doubt > 0 && !has_channel).then(|| StrandedStatus {
        queue: queue.name.clone(),
        in_doubt,
        channel: sent_by.map(|key| key.name.clone()),
        partner: sent_by.and_then(|key| key.partner.clone()),
    })
}
