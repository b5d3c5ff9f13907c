//! Matching the defined queues to the stored ones, at a start or a reload.

use super::{Garbage, QueueSet};
use crate::ids::Ids;
use crate::outcome::OpenError;
use crate::queue::Queue;
use crate::records::{Progress, StoredQueue};
use crate::stage::Stage;
use std::collections::BTreeMap;
use xmitq_core::config::QueueDef;
use xmitq_core::message::text::count;
use xmitq_core::message::{DynamicQueueKind, Lane, Name, QueueId};
use xmitq_store::{LaneKey, Store};

impl QueueSet {
    /// Opens each queue of `defs`, and each of `defs_if_stored` that the store has. A queue that is
    /// open already only gets its new definition.
    pub fn open_all(
        &mut self,
        store: &mut dyn Store,
        stage: &mut Stage,
        ids: &mut Ids,
        mut defs: BTreeMap<Name, QueueDef>,
        mut defs_if_stored: BTreeMap<Name, QueueDef>,
    ) -> Result<(), OpenError> {
        let mut found = BTreeMap::new();
        for stored in StoredQueue::load_all(store)? {
            defs.extend(defs_if_stored.remove_entry(&stored.name));
            if !self.contains(&stored.name) {
                let name = stored.name.clone();
                let id = stored.id;
                let depths = store.depths(id)?;
                self.check_stored(stage, stored, defs.get(&name), &depths)?;
                found.insert(name, (id, depths));
            }
        }
        for (name, def) in defs {
            if let Some(queue) = self.get_mut(&name) {
                queue.def = def;
                continue;
            }
            let (id, depths) =
                found.remove(&name).unwrap_or_else(|| (QueueId(ids.random()), Vec::new()));
            self.open(store, stage, Queue::new(id, name, def), &depths)?;
        }
        Ok(())
    }

    /// Forgets empty queues without touching the store, so that [`QueueSet::open_all`] treats them
    /// as a restart would.
    pub fn close(&mut self, names: &[Name]) {
        self.by_name.retain(|name, _| !names.contains(name));
    }

    /// Refuses a stored queue whose messages have no definition, and drops what does not outlast a
    /// restart: non-persistent messages, and queues that were made for a session.
    fn check_stored(
        &mut self,
        stage: &mut Stage,
        stored: StoredQueue,
        def: Option<&QueueDef>,
        depths: &[(Lane, u64)],
    ) -> Result<(), OpenError> {
        let persistent = total_depth(depths, true);
        let non_persistent = total_depth(depths, false);
        let ends_with_session =
            stored.name.dynamic_kind().is_some_and(|kind| kind != DynamicQueueKind::Cluster);
        if def.is_none() && (depths.is_empty() || ends_with_session) {
            if persistent + non_persistent > 0 {
                let dropped = count(persistent + non_persistent, "message");
                tracing::warn!(
                    "dropped {dropped} and deleted queue {}, which belonged to a connection or \
                     subscription that has ended",
                    stored.name
                );
            }
            self.discard(stage, stored, depths.iter().map(|(lane, _)| *lane).collect());
            return Ok(());
        }
        if persistent > 0 && def.is_none_or(|def| def.kind.as_str() != stored.kind) {
            return Err(OpenError::Undefined {
                name: stored.name,
                kind: stored.kind,
                depth: persistent,
            });
        }
        if non_persistent > 0 {
            let dropped = count(non_persistent, "non-persistent message");
            tracing::warn!(
                "dropped {dropped} from queue {}, because non-persistent messages do not survive a \
                 restart",
                stored.name
            );
        }
        for &(lane, _) in depths.iter().filter(|(lane, _)| !lane.persistent) {
            let lane = LaneKey { queue: stored.id, lane };
            self.garbage.push(Garbage::Entries { lane, through: stage.last_n() });
        }
        Ok(())
    }

    fn open(
        &mut self,
        store: &mut dyn Store,
        stage: &mut Stage,
        mut queue: Queue,
        depths: &[(Lane, u64)],
    ) -> Result<(), OpenError> {
        let last_n = stage.last_n();
        for &(lane, depth) in depths {
            let state = queue.lane_mut(lane);
            if lane.persistent {
                state.depth = depth;
                state.newest = last_n;
            } else {
                state.floor = last_n;
                state.cursor = last_n;
                queue.dropped += depth;
            }
        }
        if queue.is_transmission() {
            queue.progress = Progress::load(store, queue.id)?;
            // A horizon runs ahead of the counter. What is put from now on was not sent before.
            for horizon in &mut queue.progress.horizon {
                *horizon = last_n.min(*horizon);
            }
            self.changed_progress.insert(queue.name.clone());
        }
        if queue.depth() > 0 {
            self.expiry_timers.bring_forward(&queue.name, 0);
        }
        self.insert(stage, queue);
        Ok(())
    }
}

fn total_depth(depths: &[(Lane, u64)], persistent: bool) -> u64 {
    depths.iter().filter(|(lane, _)| lane.persistent == persistent).map(|(_, depth)| depth).sum()
}
