//! Tracks which container ids are in use, so that a client can ask to be the only one with its id.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use xmitq_amqp_protocol::{Error, container_id_in_use_error};

#[derive(Clone, Default)]
pub struct ContainerIds(Arc<Mutex<BTreeMap<String, Usage>>>);

struct Usage {
    connection_count: u64,
    /// The connection that has the id has asked to be the only one.
    is_exclusive: bool,
}

/// Keeps one connection's container id registered until it is dropped.
pub struct ContainerIdGuard {
    ids: ContainerIds,
    id: String,
}

impl ContainerIds {
    /// Fails if the id is in use, and either this connection or the other wants it exclusively.
    pub fn register(&self, id: &str, is_exclusive: bool) -> Result<ContainerIdGuard, Error> {
        let mut ids = self.lock();
        let usage = ids.entry(id.into()).or_insert(Usage { connection_count: 0, is_exclusive });
        if usage.connection_count > 0 && (usage.is_exclusive || is_exclusive) {
            return Err(container_id_in_use_error(id));
        }
        usage.connection_count += 1;
        Ok(ContainerIdGuard { ids: self.clone(), id: id.into() })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Usage>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ContainerIdGuard {
    fn drop(&mut self) {
        let mut ids = self.ids.lock();
        if let Some(usage) = ids.get_mut(&self.id) {
            usage.connection_count -= 1;
            if usage.connection_count == 0 {
                ids.remove(&self.id);
            }
        }
    }
}
