//! Who is connected by AMQP.

use crate::agent::clients::desk::Tally;
use crate::agent::log::Throttle;
use crate::amqp::{AmqpError, Error, fault, name_taken};
use crate::config::ListenerDef;
use crate::wire::status::ListenerStatus;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Register {
    pub tally: Tally,
    state: Mutex<State>,
}

struct State {
    connections: u64,
    /// For each container id: how many have it, and whether one of them must be alone.
    containers: BTreeMap<String, (u64, bool)>,
    log: Throttle,
    refusals: Throttle,
}

/// One connection's share of `max_connections`, and its hold on its container id.
pub struct Seat {
    register: Arc<Register>,
    container: String,
}

impl Default for Register {
    fn default() -> Self {
        let state = State {
            connections: 0,
            containers: BTreeMap::new(),
            log: Throttle::for_events(),
            refusals: Throttle::default(),
        };
        Self { tally: Tally::default(), state: state.into() }
    }
}

impl Register {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn log(&self, line: &str) {
        self.state().log.info(line);
    }

    pub fn log_refusal(&self, line: &str) {
        self.state().refusals.info(line);
    }

    pub fn seat(
        self: &Arc<Self>,
        def: &ListenerDef,
        container: &str,
        is_sole: bool,
    ) -> Result<Seat, Error> {
        let mut state = self.state();
        if let Some(why) = state.obstacle(def) {
            return Err(fault(AmqpError::ResourceLimitExceeded, why));
        }
        let (holders, is_exclusive) =
            state.containers.entry(container.into()).or_insert((0, is_sole));
        if *holders > 0 && (*is_exclusive || is_sole) {
            return Err(name_taken(container));
        }
        *holders += 1;
        state.connections += 1;
        Ok(Seat { register: self.clone(), container: container.into() })
    }

    pub fn status(&self, def: &ListenerDef) -> ListenerStatus {
        let (state, (messages, bytes)) = (self.state(), self.tally.read());
        ListenerStatus {
            protocol: "amqp".into(),
            address: def.listen.to_string(),
            tls: def.tls.is_some(),
            connections: state.connections,
            messages,
            bytes,
            reason: state.obstacle(def),
        }
    }
}

impl State {
    fn obstacle(&self, ListenerDef { max_connections: max, .. }: &ListenerDef) -> Option<String> {
        (self.connections >= *max).then(|| format!("[amqp] has its `max_connections` of {max}"))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.register.state();
        state.connections -= 1;
        if let Some((holders, _)) = state.containers.get_mut(&self.container) {
            *holders -= 1;
            if *holders == 0 {
                state.containers.remove(&self.container);
            }
        }
    }
}
