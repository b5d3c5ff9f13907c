//! The container ids of those who are connected by AMQP.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use xmitq_amqp_protocol::{Error, name_taken};

/// For each id: how many have it, and whether one of them must be alone.
#[derive(Clone, Default)]
pub struct Containers(Arc<Mutex<BTreeMap<String, (u64, bool)>>>);

/// One connection's hold on its id.
pub struct Hold {
    containers: Containers,
    id: String,
}

impl Containers {
    pub fn hold(&self, id: &str, is_sole: bool) -> Result<Hold, Error> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (holders, is_exclusive) = all.entry(id.into()).or_insert((0, is_sole));
        if *holders > 0 && (*is_exclusive || is_sole) {
            return Err(name_taken(id));
        }
        *holders += 1;
        Ok(Hold { containers: self.clone(), id: id.into() })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut all = self.containers.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((holders, _)) = all.get_mut(&self.id) {
            *holders -= 1;
            if *holders == 0 {
                all.remove(&self.id);
            }
        }
    }
}
