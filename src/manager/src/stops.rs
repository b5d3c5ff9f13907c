//! The channels that an operator has stopped until further notice.

use crate::records;
use std::collections::BTreeMap;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::Name;
use xmitq_store::{Change, Result, Store};

/// Whether each channel is stopped. A setting for one partner overrides the setting for all.
#[derive(Clone, Debug, Default)]
pub struct StoppedChannels(BTreeMap<ChannelKey, bool>);

impl StoppedChannels {
    /// Whether the channel is stopped, either for this partner or for all.
    pub fn is_stopped(&self, key: &ChannelKey) -> bool {
        let for_partner =
            self.0.iter().find(|(known, _)| known.eq_ignore_case(key)).map(|(_, stopped)| stopped);
        let all = ChannelKey { name: key.name.clone(), partner: None };
        for_partner.or(self.0.get(&all)).is_some_and(|&stopped| stopped)
    }

    /// The channel and partner of each setting that names a partner, whether it stops or starts.
    pub fn partners(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.keys().filter_map(|key| Some((&key.name, key.partner.as_ref()?)))
    }

    pub(crate) fn load(store: &mut dyn Store) -> Result<Self> {
        records::load_stops(store).map(Self)
    }

    /// Returns the changes that store the setting. A partner that was stopped by name stays stopped
    /// through a stop and a start of all partners.
    pub(crate) fn set(&mut self, key: ChannelKey, stopped: bool) -> Vec<Change> {
        let is_overridden = |known: &ChannelKey, was_stopped: &mut bool| {
            known.eq_ignore_case(&key)
                || (known.name == key.name && key.partner.is_none() && !*was_stopped)
        };
        let overridden = self.0.extract_if(.., is_overridden);
        let mut changes: Vec<_> =
            overridden.map(|(old, _)| records::save_stop(&old, None)).collect();
        if stopped || self.is_stopped(&key) {
            changes.push(records::save_stop(&key, Some(stopped)));
            self.0.insert(key, stopped);
        }
        changes
    }
}
