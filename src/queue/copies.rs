//! Noticing that two copies of a partner's store are running.
//!
//! A store never goes back to an earlier opening. One return may be a late call from a process that
//! has since died, but a second cannot be.

use super::*;
use crate::config::{ChannelDef, ChannelKey};
use crate::message::StoreId;

const REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Openings(BTreeMap<ChannelKey, Seen>);

#[derive(Default)]
struct Seen {
    /// The latest last.
    recent: Vec<(StoreId, RunId)>,
    has_returned: bool,
}

impl Openings {
    pub fn meet(&mut self, def: &ChannelDef, store: StoreId, opening: Option<RunId>) -> Checked {
        let (Some(opening), key) = (opening, def.key()) else { return Ok(()) };
        let seen = self.0.entry(key.clone()).or_default();
        if seen.recent.last() == Some(&(store, opening)) {
            return Ok(());
        }
        seen.recent.retain(|(known, _)| *known == store);
        let returns = seen.recent.contains(&(store, opening));
        if std::mem::replace(&mut seen.has_returned, returns) && returns {
            self.0.remove(&key);
            return Err(Reason::TwoCopies.because(format!(
                "two copies of store {store} are running as {}, and keep replacing each other; \
                 stop one for good, then run `xmitq channel start {}` at their partner",
                def.partner,
                key.arguments()
            )));
        }
        seen.recent.drain(..seen.recent.len().saturating_sub(REMEMBERED));
        seen.recent.push((store, opening));
        Ok(())
    }
}
