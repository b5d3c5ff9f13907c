//! Starting a queue manager on a store.

use super::Manager;
use crate::base::Base;
use crate::catalog::Catalog;
use crate::clock::{Clock, Now};
use crate::dedupe::Dedupe;
use crate::ids::{Ids, Random};
use crate::openings::Openings;
use crate::outcome::OpenError;
use crate::queue::Queue;
use crate::queue_set::QueueSet;
use crate::readers::Readers;
use crate::records::{self, Progress};
use crate::senders::Senders;
use crate::stage::Stage;
use crate::stops::StoppedChannels;
use crate::topics::Topics;
use crate::warnings::Warnings;
use std::collections::BTreeMap;
use xmitq_core::config::Queues;
use xmitq_core::message::DynamicQueueKind;
use xmitq_store::Store;

impl Manager {
    /// Opens the queue manager, and returns it with the channels that an operator has stopped. A
    /// new run is synced before this returns.
    pub fn open(
        store: &mut dyn Store,
        definitions: &Queues,
        random: Random,
        now: Now,
    ) -> Result<(Self, StoppedChannels), OpenError> {
        let mut manager = Self::load(store, definitions, random, now)?;
        // The store forgets the damage that it found while opening at its first commit, so the
        // findings are collected now.
        manager.base.warnings.collect_findings(store);
        manager.open_queues(store, definitions)?;
        let is_restored = manager.doubt_all_if_restored(store)?;
        manager.readers.recall_handouts(store, &mut manager.base, is_restored)?;
        Dedupe::recheck_watches(store, &mut manager.base)?;
        manager.topics.start_all_timeouts(now.wall);
        manager.check_and_save_name(store)?;
        manager.cluster.advertise(&mut manager.base);
        manager.flush(store)?;
        manager.base.warnings.collect_findings(store);
        let stops = manager.stops.clone();
        Ok((manager, stops))
    }

    /// Takes over the warnings of the `earlier` manager, whose store has failed. `warning`
    /// describes the failure.
    pub fn take_over_from(&mut self, earlier: Self, warning: Option<String>) {
        self.base.warnings.merge(earlier.base.warnings);
        if let Some(warning) = warning {
            self.keep_warning(&warning);
        }
    }

    /// Shows a warning in the status until the agent restarts, and returns whether it is new. The
    /// caller logs it.
    pub fn keep_warning(&mut self, warning: &str) -> bool {
        self.base.warnings.keep(warning)
    }

    /// Loads each part's records, and stages the start of a new run.
    fn load(
        store: &mut dyn Store,
        definitions: &Queues,
        random: Random,
        now: Now,
    ) -> xmitq_store::Result<Self> {
        let last_n = records::load_counter(store)?;
        let mut ids = Ids::new(random);
        let mut stage = Stage::new(last_n, now);
        stage.recorder().set_enabled(definitions.history.is_some());
        let (senders, new_run) = Senders::load(store, &mut ids, last_n)?;
        stage.push_synced(new_run);
        Ok(Self {
            base: Base {
                catalog: Catalog::load(store, definitions)?,
                queues: QueueSet::load(store)?,
                stage,
                clock: Clock::load(store, now)?,
                ids,
                warnings: Warnings::default(),
            },
            cluster: Default::default(),
            topics: Topics::load(store)?,
            dedupe: Dedupe::new(now.instant),
            history: xmitq_history::Log::load(store)?,
            readers: Readers::new(store),
            openings: Openings::new(senders.current_run()),
            senders,
            receivers: Default::default(),
            stops: StoppedChannels::load(store)?,
            refused_puts: Default::default(),
            repairs: Default::default(),
            rerouter: Default::default(),
            depth_watchers: Default::default(),
            postponed: Default::default(),
            deferred: Default::default(),
            browses_awaiting_room: Default::default(),
            read_room: usize::MAX,
        })
    }

    /// Opens every queue that the definitions, the subscriptions and the cluster need.
    pub(super) fn open_queues(
        &mut self,
        store: &mut dyn Store,
        definitions: &Queues,
    ) -> Result<(), OpenError> {
        let base = &mut self.base;
        base.catalog.prune_inhibits(&mut base.stage, definitions);
        let mut defs = BTreeMap::new();
        for (name, def) in definitions.by_name.iter().filter(|(_, def)| def.kind.holds_messages()) {
            defs.insert(name.clone(), def.clone());
        }
        defs.extend(self.topics.define(definitions));
        let member_queues = self.cluster.define(store, base, definitions)?;
        base.queues.open_all(store, &mut base.stage, &mut base.ids, defs, member_queues)
    }

    /// If the store is a backup that has not run before, puts all its transmission messages in
    /// doubt and returns true. The original store kept running after the backup, and may have sent
    /// any of them.
    fn doubt_all_if_restored(&mut self, store: &mut dyn Store) -> xmitq_store::Result<bool> {
        let Some(change) = records::backup_label_removal(store)? else { return Ok(false) };
        let base = &mut self.base;
        base.stage.push(change);
        for queue in base.queues.iter_mut().filter(|queue| queue.is_transmission()) {
            queue.progress.doubt_all(base.stage.last_n());
        }
        let waits_for_member = |queue: &Queue| {
            queue.name.dynamic_kind() == Some(DynamicQueueKind::Cluster) && queue.depth() > 0
        };
        if base.queues.iter().any(waits_for_member) {
            base.warnings.warn(
                "the store was restored from a backup that has messages waiting for other cluster \
                 members; if a waiting message was rerouted to a different member after the backup \
                 was taken, that message will be delivered twice",
            );
        }
        tracing::warn!(
            "the store was restored from a backup, so all changes since the backup are lost: \
             messages that were put since then are missing, and messages that were consumed since \
             then are back on their queues; see docs/runbooks/restore.md"
        );
        Ok(true)
    }

    /// Stores the agent's name. Partners keep their marks under that name, so only an empty store
    /// may be renamed.
    fn check_and_save_name(&mut self, store: &mut dyn Store) -> Result<(), OpenError> {
        let base = &mut self.base;
        let name = base.catalog.name();
        if let Some(stored) = records::load_agent_name(store)?.filter(|stored| stored != name) {
            if base.queues.iter().any(|queue| queue.depth() > 0) {
                return Err(OpenError::Renamed { stored, name: name.clone() });
            }
            for queue in base.queues.iter_mut() {
                queue.progress = Progress::default();
            }
        }
        base.stage.push(records::save_agent_name(name));
        Ok(())
    }
}
