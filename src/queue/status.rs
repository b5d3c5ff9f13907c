//! The queue manager's part of the status.

use super::put::DISK_RESERVE;
use super::*;
use crate::message::text::{count, size};
use crate::wire::status::QueueStatus;

#[derive(Debug, Default)]
pub struct Summary {
    /// The last `n` given out.
    pub last_n: u64,
    pub stops: Stops,
    pub disk_free: Option<u64>,
    pub queues: Vec<QueueStatus>,
    /// For each transmission queue.
    pub in_doubt: BTreeMap<Name, u64>,
    pub warnings: Vec<String>,
}

impl Manager {
    pub(super) fn summary(&mut self, store: &mut dyn Store, now: Now) -> Result<Summary> {
        let (mut queues, mut in_doubt) = (Vec::new(), BTreeMap::new());
        for queue in self.queues.values() {
            let readers =
                self.consumers.values().filter(|consumer| consumer.queues.contains(&queue.name));
            queues.push(QueueStatus {
                depth: queue.depth(),
                oldest_age_s: oldest(store, queue)?
                    .map(|arrived| now.wall.saturating_sub(arrived) as f64 / 1000.0),
                consumers: readers.count() as u64 + u64::from(self.reader(&queue.name).is_some()),
                ..self.row(&queue.name, queue.def.kind.word())
            });
            if queue.is_transmission() {
                in_doubt.insert(queue.name.clone(), self.count_in_doubt(store, queue)?);
            }
        }
        queues.extend(self.resolver.aliases().iter().map(|(name, kind)| self.row(name, kind)));
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        self.hear_findings(store);
        Ok(Summary {
            last_n: self.stage.last_n(),
            stops: self.stops.clone(),
            disk_free: self.stage.free_space(),
            queues,
            in_doubt,
            warnings: self.current_warnings(),
        })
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
        let name = &self.definitions.set_aside;
        if let Some(depth @ 1..) = self.queues.get(name).map(Queue::depth) {
            warnings.push(format!(
                "{name} holds {}; `xmitq dlq list` says why",
                count(depth, "dead letter")
            ));
        }
        warnings
    }
}

fn oldest(store: &mut dyn Store, queue: &Queue) -> Result<Option<u64>> {
    let mut heads = Vec::new();
    for lane in Lane::all() {
        if let Some(span) = queue.occupied(lane, Span::after(0)) {
            heads.extend(store.heads(queue.key(lane), span, 1)?);
        }
    }
    Ok(heads.iter().map(|head| head.arrived).min())
}
