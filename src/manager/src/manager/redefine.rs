//! Changing the definitions of a queue manager that is running.

use super::Manager;
use crate::cluster::Cluster;
use crate::outcome::{Checked, OpenError};
use xmitq_core::config::Queues;
use xmitq_core::message::{DynamicQueueKind, Name, Reason};
use xmitq_store::{Store, StoreError};

impl Manager {
    pub(super) fn redefine(
        &mut self,
        store: &mut dyn Store,
        definitions: Queues,
        dry_run: bool,
    ) -> xmitq_store::Result<Checked> {
        match self.try_redefine(store, definitions, dry_run) {
            Ok(()) => Ok(Ok(())),
            Err(OpenError::Store(error)) => Err(error),
            Err(error) => Ok(Err(Reason::InUse.because(error.to_string()))),
        }
    }

    /// A queue that changes its type is closed and opened again, just as a restart would do it.
    fn try_redefine(
        &mut self,
        store: &mut dyn Store,
        definitions: Queues,
        dry_run: bool,
    ) -> Result<(), OpenError> {
        let closing = self.queues_to_close(&definitions)?;
        if dry_run || definitions == *self.definitions() {
            return Ok(());
        }
        for queue in &closing {
            let why = Reason::UnknownQueue.because(format!(
                "a configuration reload has removed queue {queue} or changed its type"
            ));
            self.readers.refuse_gets_on(&mut self.base, queue, &why);
            self.senders.close_queue(&mut self.base, queue);
        }
        self.flush(store)?;
        self.base.queues.close(&closing);
        // From here on the reload cannot be undone. A refusal would mean that the store disagrees
        // with the depths in memory, so the store must be opened again.
        self.open_queues(store, &definitions).map_err(|error| match error {
            OpenError::Store(error) => error,
            other => StoreError::Damaged(other.to_string()),
        })?;
        self.base.stage.require_commit(true);
        self.flush(store)?;

        self.base.stage.recorder().set_enabled(definitions.history.is_some());
        let old = self.base.catalog.replace_definitions(definitions);
        if self.definitions().dedupe_window != old.dedupe_window {
            self.dedupe.forget_soon(self.base.stage.instant());
        }
        self.cluster.advertise(&mut self.base);
        if self.definitions().cluster != old.cluster {
            self.cluster.ask_repositories(&mut self.base);
        }
        self.readers.redirect_gets(&mut self.base);
        self.base.queues.announce_room(&mut self.base.stage);
        Ok(())
    }

    /// The queues that the definitions remove or give another type. All of them must be empty.
    fn queues_to_close(&self, definitions: &Queues) -> Result<Vec<Name>, OpenError> {
        let leaves_cluster = !Cluster::is_same_cluster(self.definitions(), definitions);
        let mut closing = Vec::new();
        for queue in self.base.queues.iter() {
            let must_close = match queue.name.dynamic_kind() {
                Some(kind) => kind == DynamicQueueKind::Cluster && leaves_cluster,
                None => definitions
                    .by_name
                    .get(&queue.name)
                    .is_none_or(|def| def.kind != queue.def.kind),
            };
            if !must_close {
                continue;
            }
            let name = queue.name.clone();
            if queue.depth() > 0 {
                return Err(OpenError::Undefined {
                    name,
                    kind: queue.def.kind.as_str().into(),
                    depth: queue.depth(),
                });
            }
            closing.push(name);
        }
        Ok(closing)
    }
}
