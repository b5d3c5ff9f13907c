//! Who is connected to a listener.

use super::desk::Tally;
use crate::log::Throttle;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use xmitq_core::config::ListenerDef;
use xmitq_core::wire::status::ListenerStatus;

pub struct Register {
    pub tally: Tally,
    state: Mutex<State>,
}

struct State {
    connections: u64,
    log: Throttle,
    refusals: Throttle,
}

/// One connection's share of `max_connections`.
pub struct Seat(Arc<Register>);

impl Default for Register {
    fn default() -> Self {
        let state =
            State { connections: 0, log: Throttle::for_events(), refusals: Throttle::default() };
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

    pub fn seat(self: &Arc<Self>, def: &ListenerDef) -> Result<Seat, String> {
        let mut state = self.state();
        state.obstacle(def).map_or(Ok(()), Err)?;
        state.connections += 1;
        Ok(Seat(self.clone()))
    }

    pub fn status(&self, def: &ListenerDef) -> ListenerStatus {
        let (state, (messages, bytes)) = (self.state(), self.tally.read());
        ListenerStatus {
            protocol: def.protocol.to_string(),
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
    fn obstacle(&self, def: &ListenerDef) -> Option<String> {
        let ListenerDef { protocol, max_connections: max, .. } = def;
        (self.connections >= *max)
            .then(|| format!("[{protocol}] has its `max_connections` of {max}"))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.state().connections -= 1;
    }
}
