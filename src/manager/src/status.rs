//! The queue manager's part of the status.

use super::put::DISK_RESERVE;
use super::*;
use xmitq_core::message::DynamicQueueKind;
use xmitq_core::message::text::{count, size};
use xmitq_core::wire::status::{ClusterStatus, QueueStatus, StrandedStatus, SubscriptionStatus};

#[derive(Debug, Default)]
pub struct Summary {
    /// The last `n` given out.
    pub last_n: u64,
    pub stops: StoppedChannels,
    pub disk_free: Option<u64>,
    pub queues: Vec<QueueStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
    /// For each transmission queue.
    pub in_doubt: BTreeMap<Name, u64>,
    pub stranded: Vec<StrandedStatus>,
    pub cluster: Option<ClusterStatus>,
    pub warnings: Vec<String>,
}

impl Manager {
    pub(super) fn summary(&mut self, store: &mut dyn Store) -> Result<Summary> {
        let (mut queues, mut in_doubt) = (Vec::new(), BTreeMap::new());
        for queue in self.queues.values() {
            let kind = match queue.name.dynamic_kind() {
                Some(DynamicQueueKind::Subscription) => continue,
                Some(DynamicQueueKind::Retained) if queue.depth() == 0 => continue,
                made => made.map_or(queue.def.kind.word(), DynamicQueueKind::word),
            };
            let oldest_age_s = self.oldest_age(store, queue)?;
            queues.push(QueueStatus { oldest_age_s, ..self.full_row(queue, kind) });
            if queue.is_transmission() {
                in_doubt.insert(queue.name.clone(), self.count_in_doubt(store, queue)?);
            }
        }
        let aliases = self.definitions.by_name.iter().filter(|(_, def)| !def.kind.holds_messages());
        queues.extend(aliases.map(|(name, def)| self.row(name, def.kind.word())));
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        self.hear_findings(store);
        let subscriptions = self.subscription_rows(store)?;
        let mut warnings = self.current_warnings();
        warnings.extend(self.abandoned_subscriptions(&subscriptions));
        Ok(Summary {
            last_n: self.stage.last_n(),
            stops: self.stops.clone(),
            disk_free: self.stage.free_space(),
            queues,
            subscriptions,
            stranded: self.stranded(&in_doubt),
            in_doubt,
            cluster: self.cluster_status(),
            warnings,
        })
    }

    /// Only a connection settles doubt, so a queue that has lost its channel needs an operator.
    fn stranded(&self, in_doubt: &BTreeMap<Name, u64>) -> Vec<StrandedStatus> {
        let mut stranded = Vec::new();
        for (name, &in_doubt) in in_doubt.iter().filter(|(_, in_doubt)| **in_doubt > 0) {
            let Some(queue) = self.queues.get(name) else { continue };
            if queue.def.partner.is_none() && name.dynamic_kind().is_none() {
                let sent_by = queue.progress.sent_by.clone();
                stranded.push(StrandedStatus {
                    queue: name.clone(),
                    in_doubt,
                    channel: sent_by.as_ref().map(|key| key.name.clone()),
                    partner: sent_by.and_then(|key| key.partner),
                });
            }
        }
        stranded
    }

    /// Without its type and its age.
    pub(super) fn row_of(&self, name: &Name) -> Checked<QueueStatus> {
        match self.queues.get(name) {
            Some(queue) => Ok(self.full_row(queue, "")),
            None if self.definitions.by_name.contains_key(name) => Ok(self.row(name, "")),
            None if self.cluster.directory.queues.contains(name) => Ok(self.row(name, "")),
            None => Err(self.no_queue(name)),
        }
    }

    fn full_row(&self, queue: &Queue, kind: &str) -> QueueStatus {
        QueueStatus {
            depth: queue.depth(),
            consumers: queue.readers() as u64 + u64::from(self.reader(&queue.name).is_some()),
            max_depth: queue.def.max_depth,
            arrivals: queue.arrivals,
            departures: queue.departures,
            dropped: queue.dropped,
            ..self.row(&queue.name, kind)
        }
    }

    fn row(&self, name: &Name, kind: &str) -> QueueStatus {
        let Inhibits { puts: put_inhibited, gets: get_inhibited } = self.inhibits(name);
        let (name, kind) = (name.to_string(), kind.into());
        QueueStatus { name, kind, put_inhibited, get_inhibited, ..QueueStatus::default() }
    }

    fn current_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.warnings.iter().cloned().collect();
        if self.stage.free_space().is_some_and(|free| free < DISK_RESERVE) {
            warnings.push(format!(
                "puts are refused, because less than {} of disk is free",
                size(DISK_RESERVE)
            ));
        }
        warnings.extend(self.cluster_warnings());
        let mut full = self.full_subscriptions();
        if let Some(first) = full.next() {
            let all = count(1 + full.count(), "subscription");
            warnings.push(format!("`max_depth` in [topics] is reached by {all}, such as {first}"));
        }
        let name = &self.definitions.set_aside;
        if let Some(depth @ 1..) = self.queues.get(name).map(Queue::depth) {
            warnings.push(format!(
                "{name} holds {}; `xmitq dlq list` says why",
                count(depth, "dead letter")
            ));
        }
        warnings
    }

    /// In seconds.
    pub(super) fn oldest_age(&self, store: &mut dyn Store, queue: &Queue) -> Result<Option<f64>> {
        let mut heads = Vec::new();
        for lane in Lane::all() {
            if let Some(span) = queue.occupied(lane, Span::after(0)) {
                heads.extend(store.heads(queue.key(lane), span, 1)?);
            }
        }
        let oldest = heads.iter().map(|head| head.arrived).min();
        Ok(oldest.map(|arrived| self.stage.wall().saturating_sub(arrived) as f64 / 1000.0))
    }
}
