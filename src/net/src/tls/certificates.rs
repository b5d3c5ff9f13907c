//! All of an agent's certificates, and which of them each channel and listener uses.

use super::load::Tls;
use super::validity::Validity;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use xmitq_core::config::{ClusterDef, Config, ConfigError, Protocol, TlsFiles};
use xmitq_core::message::Name;

/// The loaded `tls` tables of one configuration.
#[derive(Default)]
pub struct Certificates {
    /// The key is the channel that has the table, or `None` for the agent's own `[tls]`.
    by_channel: BTreeMap<Option<Name>, Arc<Tls>>,
    /// The cluster, and the name of its receiving channel. All of the cluster's channels use that
    /// channel's certificates.
    cluster: Option<(ClusterDef, Name)>,
    /// Whether the agent has a client channel.
    pub(crate) has_clients: bool,
    pub listeners: BTreeMap<Protocol, Arc<Tls>>,
}

impl PartialEq for Certificates {
    fn eq(&self, other: &Self) -> bool {
        (&self.by_channel, &self.listeners) == (&other.by_channel, &other.listeners)
    }
}

impl Certificates {
    pub fn load(config: &Config) -> Result<Self, ConfigError> {
        let default = config.tls.iter().map(|files| (None, files));
        let own = config.channels.own_tls.iter().map(|(name, files)| (Some(name.clone()), files));
        let listeners =
            config.listeners.iter().filter_map(|(&key, def)| Some((key, def.tls.as_ref()?)));
        let cluster = config.queues.cluster.as_ref();
        Ok(Self {
            by_channel: load_each(default.chain(own))?,
            cluster: cluster.map(|cluster| (cluster.clone(), cluster.channel_to(&config.name))),
            has_clients: !config.channels.clients.is_empty(),
            listeners: load_each(listeners)?,
        })
    }

    /// Returns the certificates that a channel uses.
    pub fn for_channel(&self, channel: &Name) -> Option<&Arc<Tls>> {
        let channel = match &self.cluster {
            Some((cluster, receiving)) if cluster.has_channel(channel) => receiving,
            _ => channel,
        };
        self.by_channel.get(&Some(channel.clone())).or(self.by_channel.get(&None))
    }

    /// Returns the certificates for an incoming connection. A connection that names no known
    /// channel gets the first certificates that the agent has, so that TLS can complete and the
    /// peer can be told what is wrong.
    pub(crate) fn for_incoming(&self, channel: Option<&Name>) -> Option<&Arc<Tls>> {
        channel.and_then(|name| self.for_channel(name)).or(self.by_channel.values().next())
    }

    /// Whether other channels have their own certificates and this one does not. A mistake in its
    /// name could then explain why a peer was shown the wrong certificate.
    pub(crate) fn has_own_for_other_channels(&self, channel: &Name) -> bool {
        self.by_channel.keys().any(Option::is_some)
            && !self.by_channel.contains_key(&Some(channel.clone()))
    }

    /// Whether no channel has certificates. Those of listeners do not count.
    pub fn is_empty(&self) -> bool {
        self.by_channel.is_empty()
    }

    /// Returns why partners would refuse these certificates. The `bool` with each error is true if
    /// `old` has the same certificates for that `tls` table.
    pub fn errors(&self, config: &Config, old: &Self) -> Vec<(ConfigError, bool)> {
        let defs = config.channels.one_per_name();
        let mut errors = Vec::new();
        for (key, tls) in &self.by_channel {
            let uses = |name| self.for_channel(name).is_some_and(|used| Arc::ptr_eq(used, tls));
            let channels: Vec<_> = defs.iter().filter(|def| def.tls && uses(&def.name)).collect();
            if let Some(error) = tls.find_error(&config.name, &channels) {
                errors.push((error, old.by_channel.get(key) == Some(tls)));
            }
        }
        errors
    }

    /// Returns warnings about certificates that partners may refuse, depending on how those
    /// partners are configured.
    pub fn warnings(&self, manager: &Name) -> BTreeSet<String> {
        let about_own = self.by_channel.values().flat_map(|tls| tls.warnings(manager));
        let about_lists = self.all().flat_map(|tls| tls.unknown_issuer_warnings());
        about_own.chain(about_lists).collect()
    }

    /// Returns a warning for each certificate that expires soon, and each revocation list that is
    /// stale.
    pub fn expiry_warnings(&self) -> BTreeSet<String> {
        self.validities().filter_map(Validity::warning).collect()
    }

    /// Returns the validity of every certificate and revocation list.
    pub fn validities(&self) -> impl Iterator<Item = &Validity> {
        self.all().flat_map(|tls| &tls.validities)
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Tls>> {
        self.by_channel.values().chain(self.listeners.values())
    }
}

fn load_each<'a, K: Ord>(
    all: impl Iterator<Item = (K, &'a TlsFiles)>,
) -> Result<BTreeMap<K, Arc<Tls>>, ConfigError> {
    all.map(|(key, files)| Ok((key, Arc::new(Tls::load(files)?)))).collect()
}
