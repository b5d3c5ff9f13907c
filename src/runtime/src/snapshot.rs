//! The configuration in force, and the channels that run under it.

use crate::channels::{ChannelHandle, ClientChannelState, PatternPlaceholder};
use std::collections::BTreeSet;
use std::sync::Arc;
use xmitq_core::config::{ChannelKey, Config, Contact};
use xmitq_core::message::Name;
use xmitq_net::tls::Certificates;

/// A consistent view of what the agent runs with. It never changes: a reload or a new partner
/// publishes another.
#[derive(Clone)]
pub struct Snapshot {
    pub config: Arc<Config>,
    pub certificates: Arc<Certificates>,
    /// There is one handle for each channel and partner.
    pub channels: Vec<ChannelHandle>,
    pub client_channels: Vec<Arc<ClientChannelState>>,
    /// These are the members of the cluster that have a channel in `channels`.
    pub contacts: Vec<Contact>,
    pub(crate) placeholders: Vec<PatternPlaceholder>,
}

impl Snapshot {
    /// Makes a snapshot in which no channel runs yet.
    pub(crate) fn new(config: Arc<Config>, certificates: Arc<Certificates>) -> Self {
        Self {
            placeholders: config
                .channels
                .wildcard_templates
                .iter()
                .map(PatternPlaceholder::new)
                .collect(),
            config,
            certificates,
            channels: Vec::new(),
            client_channels: Vec::new(),
            contacts: Vec::new(),
        }
    }

    /// Makes a snapshot with a new configuration, in which the same channels still run.
    pub(crate) fn with_config(&self, config: Arc<Config>, certificates: Arc<Certificates>) -> Self {
        Self {
            channels: self.channels.clone(),
            client_channels: self.client_channels.clone(),
            contacts: self.contacts.clone(),
            ..Self::new(config, certificates)
        }
    }

    pub fn channel(&self, key: &ChannelKey) -> Option<&ChannelHandle> {
        self.channels.iter().find(|channel| channel.key == *key)
    }

    pub fn client_channel(&self, name: &Name) -> Option<&Arc<ClientChannelState>> {
        self.client_channels.iter().find(|channel| channel.config.def.name == *name)
    }

    /// Returns a handle for each partner of the channel with this name.
    pub fn channels_named<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a ChannelHandle> {
        self.channels.iter().filter(move |channel| channel.key.name == *name)
    }

    /// Returns the channel that sends from this transmission queue.
    pub fn channel_reading(&self, queue: &Name) -> Option<&ChannelHandle> {
        self.channels.iter().find(|channel| channel.def().transmission_queue() == Some(queue))
    }

    /// Returns what is wrong with this agent's certificates, and with its partners'.
    pub fn certificate_warnings(&self) -> Vec<String> {
        let errors = self.certificates.errors(&self.config, &Certificates::default());
        let errors = errors.iter().map(|(error, _)| error.to_string());
        let partners: BTreeSet<_> =
            self.channels.iter().filter_map(|channel| channel.status.expiry_warning()).collect();
        errors.chain(self.certificates.expiry_warnings()).chain(partners).collect()
    }
}
