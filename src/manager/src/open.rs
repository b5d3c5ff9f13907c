//! Starting a queue manager on a store: matching the definitions to what is stored.

use super::made::Stale;
use super::records::{Progress, StoredQueue};
use super::*;
use xmitq_core::config::QueueDef;
use xmitq_core::message::text::count;
use xmitq_core::message::{DynamicQueueKind, QueueId};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "the data directory belongs to {stored} and holds its messages, but this agent is named {name}; \
         restore the name and empty its queues first, or give {name} a `data_dir` of its own"
    )]
    Renamed { stored: Name, name: Name },
    #[error(
        "{name} holds {}, but is no longer defined as a {kind} queue; \
         define {} as before, and change it once it is empty: `xmitq queue move` and `xmitq queue clear` empty it",
        count(*depth, "message"),
        if name.dynamic_kind() == Some(DynamicQueueKind::Cluster) { "[cluster]" } else { "it" }
    )]
    Undefined { name: Name, kind: String, depth: u64 },
}

impl Manager {
    /// Also returns the channels that an operator has stopped. A new run is synced
    /// before this returns.
    pub fn open(
        store: &mut dyn Store,
        definitions: &Queues,
        mut random: Random,
        now: Now,
    ) -> std::result::Result<(Self, StoppedChannels), OpenError> {
        let last_n = records::load_counter(store)?;
        let (runs, new_run) = Runs::open(store, RunId(random()), last_n)?;
        let mut manager = Self {
            name: definitions.manager.clone(),
            queues: BTreeMap::new(),
            definitions: definitions.clone(),
            random,
            opening: runs.current(),
            openings: Default::default(),
            clock: clock::Clock::load(store, now)?,
            runs,
            stops: records::load_stops(store)?,
            inhibited: records::load_inhibits(store)?,
            repairs: BTreeMap::new(),
            watchers: Vec::new(),
            lapse_due: Some(now.instant),
            handouts: handouts::Handouts::new(store.cache_id()),
            stage: Stage::new(last_n, now),
            refused: BTreeSet::new(),
            consumers: BTreeMap::new(),
            last_reader: readers::ReaderId(0),
            topics: topics::Topics::load(store)?,
            cluster: Default::default(),
            outbound: BTreeMap::new(),
            inbound: BTreeMap::new(),
            reads: VecDeque::new(),
            waiting: Vec::new(),
            stale: Vec::new(),
            unfinished: true,
            warnings: BTreeSet::new(),
        };
        // Before the first commit, which ends the store's memory of it.
        manager.hear_findings(store);
        manager.stage.push_synced(new_run);
        manager.open_queues(store, definitions)?;
        let is_restored = manager.doubt_all_if_restored(store)?;
        manager.recall_handouts(store, is_restored)?;
        manager.check_all_watches(store)?;
        manager.start_all_subscription_timeouts();
        manager.claim_name(store)?;
        manager.advertise();
        manager.flush(store)?;
        manager.hear_findings(store);
        let stops = manager.stops.clone();
        Ok((manager, stops))
    }

    pub(super) fn hear_findings(&mut self, store: &mut dyn Store) {
        store.take_findings().iter().for_each(|finding| self.warn_once(&finding.to_string()));
    }

    /// Takes over the warnings of the manager that had the store before it failed, and one on that failure.
    pub fn succeed(&mut self, mut earlier: Self, warning: Option<String>) {
        self.warnings.append(&mut earlier.warnings);
        if let Some(warning) = warning {
            self.keep_warning(&warning);
        }
    }

    /// Logs it, and it stays in the status until the next start.
    pub(super) fn warn(&mut self, warning: String) {
        tracing::warn!("{warning}");
        self.keep_warning(&warning);
    }

    /// For what a partner can cause with every message.
    pub(super) fn warn_once(&mut self, warning: &str) {
        if self.keep_warning(warning) {
            tracing::warn!("{warning}");
        }
    }

    /// For what has been logged. Says whether it is new.
    pub fn keep_warning(&mut self, warning: &str) -> bool {
        self.warnings.insert(format!("{warning} (shown until the agent restarts)"))
    }

    /// The original went on after the backup, and may have sent any of its messages. Returns
    /// whether the store is a backup that has not run before.
    fn doubt_all_if_restored(&mut self, store: &mut dyn Store) -> Result<bool> {
        let Some(change) = records::take_backup_mark(store)? else { return Ok(false) };
        self.stage.push(change);
        for queue in self.queues.values_mut().filter(|queue| queue.is_transmission()) {
            queue.progress.doubt_all(self.stage.last_n());
        }
        if self
            .queues
            .values()
            .any(|it| it.name.dynamic_kind() == Some(DynamicQueueKind::Cluster) && it.depth() > 0)
        {
            self.warn("the store is from a backup, so a message for the cluster that was rerouted since will arrive twice".into());
        }
        tracing::warn!("the store is from a backup: what happened on it since then is lost");
        Ok(true)
    }

    /// Partners keep their marks under this name, so messages must not change hands.
    fn claim_name(&mut self, store: &mut dyn Store) -> std::result::Result<(), OpenError> {
        let holds_messages = self.queues.values().any(|queue| queue.depth() > 0);
        match records::load_manager(store)? {
            Some(stored) if stored != self.name && holds_messages => {
                return Err(OpenError::Renamed { stored, name: self.name.clone() });
            }
            Some(stored) if stored != self.name => {
                self.queues.values_mut().for_each(|queue| queue.progress = Progress::default());
            }
            _ => {}
        }
        self.stage.push(records::manager(&self.name));
        Ok(())
    }

    /// Leaves alone those that are open already.
    pub(super) fn open_queues(
        &mut self,
        store: &mut dyn Store,
        definitions: &Queues,
    ) -> std::result::Result<(), OpenError> {
        self.forget_inhibits(definitions);
        let stored = definitions.by_name.iter().filter(|(_, def)| def.kind.holds_messages());
        let stored = stored.map(|(name, def)| (name.clone(), def.clone()));
        let mut wanted: BTreeMap<_, _> = stored.chain(self.topics.define(definitions)).collect();
        let (mut ids, mut for_members) = (BTreeMap::new(), self.load_cluster(store, definitions)?);
        for stored in StoredQueue::load_all(store)? {
            wanted.extend(for_members.remove_entry(&stored.name));
            if !self.queues.contains_key(&stored.name) {
                let (name, id, depths) = (stored.name.clone(), stored.id, store.depths(stored.id)?);
                self.take_over(stored, wanted.get(&name), &depths)?;
                ids.insert(name, (id, depths));
            }
        }
        for (name, def) in wanted {
            if let Some(open) = self.queues.get_mut(&name) {
                open.def = def;
                continue;
            }
            let (id, depths) =
                ids.remove(&name).unwrap_or_else(|| (QueueId((self.random)()), Vec::new()));
            self.open_queue(store, Queue::new(id, name, def), &depths)?;
        }
        Ok(())
    }

    /// Non-persistent messages end with their run, and a queue that was made for a session with that.
    fn take_over(
        &mut self,
        stored: StoredQueue,
        def: Option<&QueueDef>,
        depths: &[(Lane, u64)],
    ) -> std::result::Result<(), OpenError> {
        let (kept, lost): (Vec<_>, Vec<_>) = depths.iter().partition(|(lane, _)| lane.persistent);
        let is_fleeting =
            stored.name.dynamic_kind().is_some_and(|made| made != DynamicQueueKind::Cluster);
        if def.is_none() && (depths.is_empty() || is_fleeting) {
            if let depth @ 1.. = depths.iter().map(|(_, depth)| depth).sum::<u64>() {
                let dropped = count(depth, "message");
                tracing::warn!("dropped {dropped} with {}, whose reader has gone", stored.name);
            }
            self.discard(stored, depths.iter().map(|(lane, _)| *lane).collect());
            return Ok(());
        }
        let depth = kept.iter().map(|(_, depth): &(Lane, u64)| depth).sum();
        if depth > 0 && def.is_none_or(|def| def.kind.word() != stored.kind) {
            return Err(OpenError::Undefined { name: stored.name, kind: stored.kind, depth });
        }
        if let dropped @ 1.. = lost.iter().map(|(_, depth)| depth).sum::<u64>() {
            let dropped = count(dropped, "non-persistent message");
            tracing::warn!("dropped {dropped} from {}, as a restart does", stored.name);
        }
        let stale =
            |(lane, _)| Stale::Entries(LaneKey { queue: stored.id, lane }, self.stage.last_n());
        self.stale.extend(lost.into_iter().map(stale));
        Ok(())
    }

    fn open_queue(
        &mut self,
        store: &mut dyn Store,
        mut queue: Queue,
        depths: &[(Lane, u64)],
    ) -> Result<()> {
        self.stage.push(StoredQueue::of(&queue).save());
        let last_n = self.stage.last_n();
        for &(lane, depth) in depths {
            let state = queue.lane_mut(lane);
            if lane.persistent {
                (state.depth, state.newest) = (depth, last_n);
            } else {
                (state.floor, state.cursor) = (last_n, last_n);
                queue.dropped += depth;
            }
        }
        if queue.is_transmission() {
            queue.progress = Progress::load(store, queue.id)?;
            // A horizon runs ahead of the counter. What is put from now on was not sent before.
            queue.progress.horizon.iter_mut().for_each(|horizon| *horizon = last_n.min(*horizon));
            self.stage.progressed(&queue);
        }
        if queue.depth() > 0 {
            self.stage.sweeps.advance(&queue.name, 0);
        }
        self.queues.insert(queue.name.clone(), queue);
        Ok(())
    }
}
