//! Noticing that two copies of a partner's store are running.
//!
//! A store never goes back to an earlier opening. A process that has since died may still have one
//! call on its way, and the live one comes back after each such call. So only when two openings have
//! each come back twice are both alive.

use super::*;
use xmitq_core::config::{ChannelDef, ChannelKey};
use xmitq_core::message::StoreId;

const REMEMBERED: usize = 8;

/// The latest last.
#[derive(Default)]
pub struct Openings(BTreeMap<ChannelKey, Vec<Seen>>);

struct Seen {
    store: StoreId,
    opening: RunId,
    returns: u32,
}

impl Openings {
    pub fn meet(&mut self, def: &ChannelDef, store: StoreId, opening: Option<RunId>) -> Checked {
        let (Some(opening), key) = (opening, def.key()) else { return Ok(()) };
        let recent = self.0.entry(key.clone()).or_default();
        recent.retain(|seen| seen.store == store);
        if recent.last().is_some_and(|seen| seen.opening == opening) {
            return Ok(());
        }
        let earlier = recent.extract_if(.., |seen| seen.opening == opening).next();
        let returns = earlier.map_or(0, |seen| seen.returns.saturating_add(1));
        if returns >= 2 && recent.last().is_some_and(|seen| seen.returns >= 2) {
            self.0.remove(&key);
            return Err(Reason::TwoCopies.because(format!(
                "two copies of store {store} are running as {}, and keep replacing each other; \
                 stop one for good, then run `xmitq channel start {}` at their partner",
                def.partner,
                key.arguments()
            )));
        }
        recent.drain(..recent.len().saturating_sub(REMEMBERED));
        recent.push(Seen { store, opening, returns });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At which of these calls, each from the opening with that number, it is sure.
    fn alarm(openings: &[u8]) -> Option<usize> {
        let def = crate::tests::config().channels.known.remove(0);
        let mut seen = Openings::default();
        openings
            .iter()
            .position(|&n| seen.meet(&def, StoreId([0; 16]), Some(RunId([n; 16]))).is_err())
    }

    #[test]
    fn late_calls_from_dead_processes_are_no_second_copy() {
        assert_eq!(alarm(&[1, 2, 1, 2, 2, 2]), None);
        assert_eq!(alarm(&[1, 2, 3, 4, 1, 4, 2, 4, 3, 4]), None);
        assert_eq!(alarm(&[1, 2, 1, 2, 1, 2]), Some(5));
        assert_eq!(alarm(&[1, 2, 3, 1, 2, 3, 1, 2]), Some(7));
    }
}
