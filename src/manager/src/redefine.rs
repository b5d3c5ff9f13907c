//! Changing the definitions of a queue manager that is running.

use super::*;
use xmitq_core::message::DynamicQueueKind;

impl Manager {
    pub(super) fn redefine(
        &mut self,
        store: &mut dyn Store,
        definitions: Queues,
        dry_run: bool,
    ) -> Result<Checked<StoppedChannels>> {
        let outcome = self.leaving(&definitions).and_then(|leaving| match dry_run {
            false if definitions != self.definitions => self.replace(store, definitions, &leaving),
            _ => Ok(()),
        });
        match outcome {
            Ok(()) => Ok(Ok(self.stops.clone())),
            Err(OpenError::Store(error)) => Err(error),
            Err(error) => Ok(Err(Reason::InUse.because(error.to_string()))),
        }
    }

    /// The queues that would go or change their type. All must be empty.
    fn leaving(&self, definitions: &Queues) -> std::result::Result<Vec<Name>, OpenError> {
        let leaves = |queue: &&Queue| {
            let def = definitions.by_name.get(&queue.name);
            match queue.name.dynamic_kind() {
                Some(made) => {
                    made == DynamicQueueKind::Cluster && !self.is_in_cluster_of(definitions)
                }
                None => def.is_none_or(|def| def.kind != queue.def.kind),
            }
        };
        let if_empty = |queue: &Queue| match (queue.name.clone(), queue.depth()) {
            (name, 0) => Ok(name),
            (name, depth) => {
                Err(OpenError::Undefined { name, kind: queue.def.kind.word().into(), depth })
            }
        };
        self.queues.values().filter(leaves).map(if_empty).collect()
    }

    /// A queue that changes its type is closed and opened again, just as a restart would do it.
    fn replace(
        &mut self,
        store: &mut dyn Store,
        definitions: Queues,
        leaving: &[Name],
    ) -> std::result::Result<(), OpenError> {
        leaving.iter().for_each(|queue| self.dismiss_readers(queue));
        self.flush(store)?;
        self.queues.retain(|name, _| !leaving.contains(name));
        self.open_queues(store, &definitions)?;
        self.stage.hurry(true);
        self.flush(store)?;
        let old = std::mem::replace(&mut self.definitions, definitions);
        if self.definitions.dedupe_window != old.dedupe_window {
            self.lapse_soon();
        }
        self.advertise();
        if old.cluster != self.definitions.cluster {
            self.ask_repositories();
        }
        self.redirect_gets();
        self.announce_room();
        Ok(())
    }

    /// A channel is told nothing, since the same reload ends or redefines it.
    fn dismiss_readers(&mut self, queue: &Name) {
        let why = Reason::UnknownQueue
            .because(format!("a reload has removed {queue}, or changed its type"));
        self.dismiss(|_, waiter| (waiter.queue == *queue).then(|| Err(why.clone())));
        self.waiting.retain(|waiter| waiter.queue != *queue);
        let sending = self.outbound.iter().find(|(_, outbound)| outbound.queue == *queue);
        if let Some((&session, _)) = sending {
            self.end_sending(session);
        }
    }
}
