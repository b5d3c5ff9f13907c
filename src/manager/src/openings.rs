//! Noticing that two copies of a partner's store are running.
//!
//! Each time that a store is opened, it gets a new id: its *opening*. A store never goes back to an
//! earlier one. A process that has died may still have one connection on its way, and the live
//! process comes back after each such connection. So two openings are both alive only if each has
//! come back twice.

use crate::outcome::Checked;
use std::collections::BTreeMap;
use xmitq_core::config::{ChannelDef, ChannelKey};
use xmitq_core::message::{Reason, RunId, StoreId};

/// How many earlier openings are remembered for each channel.
const MAX_REMEMBERED: usize = 8;

pub struct Openings {
    own: RunId,
    /// The partner's recent openings on each channel, with the latest last.
    by_channel: BTreeMap<ChannelKey, Vec<SeenOpening>>,
}

struct SeenOpening {
    store: StoreId,
    opening: RunId,
    /// How often this opening has connected again after another one.
    return_count: u32,
}

impl Openings {
    pub fn new(own: RunId) -> Self {
        Self { own, by_channel: BTreeMap::new() }
    }

    /// The opening of this agent's store.
    pub fn own(&self) -> RunId {
        self.own
    }

    /// Notes a connection of the partner, and refuses it once two copies are certain.
    pub fn observe(&mut self, def: &ChannelDef, store: StoreId, opening: Option<RunId>) -> Checked {
        let Some(opening) = opening else { return Ok(()) };
        let key = def.key();
        let recent = self.by_channel.entry(key.clone()).or_default();
        recent.retain(|seen| seen.store == store);
        if recent.last().is_some_and(|seen| seen.opening == opening) {
            return Ok(());
        }
        let earlier = recent.extract_if(.., |seen| seen.opening == opening).next();
        let return_count = earlier.map_or(0, |seen| seen.return_count.saturating_add(1));
        if return_count >= 2 && recent.last().is_some_and(|seen| seen.return_count >= 2) {
            self.by_channel.remove(&key);
            return Err(Reason::TwoCopies.because(format!(
                "two copies of store {store} are running as agent {0}, and their connections keep \
                 replacing each other; stop one of the two agents permanently, then run `xmitq \
                 channel start {1}` on the partner of {0}",
                def.partner,
                key.arguments()
            )));
        }
        recent.drain(..recent.len().saturating_sub(MAX_REMEMBERED));
        recent.push(SeenOpening { store, opening, return_count });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Connects from each of these openings, and returns the index of the first that is refused.
    fn first_refused(openings: &[u8]) -> Option<usize> {
        let def = crate::tests::config().channels.known.remove(0);
        let mut seen = Openings::new(RunId([0; 16]));
        openings
            .iter()
            .position(|&n| seen.observe(&def, StoreId([0; 16]), Some(RunId([n; 16]))).is_err())
    }

    #[test]
    fn late_connections_from_dead_processes_are_no_second_copy() {
        assert_eq!(first_refused(&[1, 2, 1, 2, 2, 2]), None);
        assert_eq!(first_refused(&[1, 2, 3, 4, 1, 4, 2, 4, 3, 4]), None);
        assert_eq!(first_refused(&[1, 2, 1, 2, 1, 2]), Some(5));
        assert_eq!(first_refused(&[1, 2, 3, 1, 2, 3, 1, 2]), Some(7));
    }
}
