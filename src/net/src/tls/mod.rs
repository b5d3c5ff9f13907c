//! Mutual TLS. Here a certificate is traced to a CA; whether it bears the partner's
//! name is for the channel to say, once the hello has named the channel.

mod explain;
mod health;
mod load;
mod shown;
mod verify;

pub use explain::explain;
pub use health::{Term, expiry, notice};
pub use load::connector;
pub use load::{for_database, unverified};
pub use shown::{PeerCertificate, handshake};

use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tokio_rustls::TlsConnector;
use xmitq_core::config::{
    CertSubject, ChannelDef, ChannelType, ClusterDef, Config, ConfigError, Protocol, TlsFiles,
};
use xmitq_core::message::Name;
use xmitq_handshake::Identity;

const EXPORTER_LABEL: &[u8] = b"EXPORTER-xmitq-binding";
/// A caller names its channel by ALPN, so that the answerer can choose that channel's certificates.
const PROTOCOL: &str = "xmitq/";
/// From a program, which need not have a certificate.
const CLIENT_PROTOCOL: &str = "xmitq-client/";

pub struct Tls {
    pub server: Arc<ServerConfig>,
    /// It lets in a caller that has no certificate.
    pub for_clients: Arc<ServerConfig>,
    pub connector: TlsConnector,
    chain: Vec<CertificateDer<'static>>,
    authorities: Vec<CertificateDer<'static>>,
    revocations: Vec<CertificateRevocationListDer<'static>>,
    files: TlsFiles,
    terms: Vec<Term>,
    /// What this agent would say of its own certificate. Partners may trust other CAs.
    own_verdict: Option<rustls::Error>,
}

/// The key goes with the certificate.
impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        self.chain == other.chain && self.trusts_as(other)
    }
}

impl Tls {
    pub fn trusts_as(&self, other: &Self) -> bool {
        (&self.authorities, &self.revocations) == (&other.authorities, &other.revocations)
    }
}

#[derive(Default)]
pub struct Certificates {
    /// Those of `[tls]` are under None.
    by_channel: BTreeMap<Option<Name>, Arc<Tls>>,
    /// With the name of its receiving channel, whose certificates all its channels use.
    cluster: Option<(ClusterDef, Name)>,
    /// Whether the agent has a client channel.
    pub has_clients: bool,
    pub listeners: BTreeMap<Protocol, Arc<Tls>>,
}

impl PartialEq for Certificates {
    fn eq(&self, other: &Self) -> bool {
        (&self.by_channel, &self.listeners) == (&other.by_channel, &other.listeners)
    }
}

impl Certificates {
    pub fn load(config: &Config) -> Result<Self, ConfigError> {
        let own = config.channels.own_tls.iter().map(|(name, files)| (Some(name.clone()), files));
        let all = config.tls.iter().map(|files| (None, files)).chain(own);
        let listeners =
            config.listeners.iter().filter_map(|(&key, def)| Some((key, def.tls.as_ref()?)));
        Ok(Self {
            by_channel: load_each(all)?,
            cluster: config
                .queues
                .cluster
                .as_ref()
                .map(|it| (it.clone(), it.channel_to(&config.name))),
            has_clients: !config.channels.clients.is_empty(),
            listeners: load_each(listeners)?,
        })
    }

    pub fn of(&self, channel: &Name) -> Option<&Arc<Tls>> {
        let cluster = self.cluster.as_ref().filter(|(cluster, _)| cluster.has_channel(channel));
        let channel = cluster.map_or(channel, |(_, receiving)| receiving);
        self.by_channel.get(&Some(channel.clone())).or(self.by_channel.get(&None))
    }

    /// A caller that names no known channel gets any, so that it can be told what is wrong.
    pub fn for_caller(&self, channel: Option<&Name>) -> Option<&Arc<Tls>> {
        channel.and_then(|name| self.of(name)).or(self.by_channel.values().next())
    }

    /// Whether a slip in this name could be why a caller was shown the wrong certificate.
    pub fn are_for_others(&self, channel: &Name) -> bool {
        self.by_channel.keys().flatten().next().is_some()
            && !self.by_channel.contains_key(&Some(channel.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.by_channel.is_empty()
    }

    /// Each with whether `old` has the same files.
    pub fn flaws(&self, config: &Config, old: &Self) -> Vec<(ConfigError, bool)> {
        let defs = config.channels.one_of_each();
        let flaw = |(key, tls): (&Option<Name>, &Arc<Tls>)| {
            let uses = |name| self.of(name).is_some_and(|used| Arc::ptr_eq(used, tls));
            let users: Vec<_> = defs.iter().filter(|def| def.tls && uses(&def.name)).collect();
            Some((tls.flaw(&config.name, &users)?, old.by_channel.get(key) == Some(tls)))
        };
        self.by_channel.iter().filter_map(flaw).collect()
    }

    pub fn doubts(&self, manager: &Name) -> BTreeSet<String> {
        let all = self.by_channel.values().chain(self.listeners.values());
        let own = self.by_channel.values().flat_map(|tls| tls.doubts(manager));
        own.chain(all.flat_map(|tls| tls.stray_lists())).collect()
    }

    pub fn expiries(&self) -> BTreeSet<String> {
        self.terms().filter_map(Term::warning).collect()
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.by_channel.values().chain(self.listeners.values()).flat_map(|tls| &tls.terms)
    }
}

fn load_each<'a, K: Ord>(
    all: impl Iterator<Item = (K, &'a TlsFiles)>,
) -> Result<BTreeMap<K, Arc<Tls>>, ConfigError> {
    all.map(|(key, files)| Ok((key, Arc::new(Tls::load(files)?)))).collect()
}

pub fn protocol(channel: &ChannelDef) -> Vec<u8> {
    let prefix =
        if channel.channel_type == ChannelType::Client { CLIENT_PROTOCOL } else { PROTOCOL };
    format!("{prefix}{}", channel.name).into()
}

/// With whether the caller is a client.
pub fn channel(protocol: &[u8]) -> Option<(Name, bool)> {
    let protocol = str::from_utf8(protocol).ok()?;
    let of_client = protocol.strip_prefix(CLIENT_PROTOCOL);
    Some((of_client.or(protocol.strip_prefix(PROTOCOL))?.parse().ok()?, of_client.is_some()))
}

/// Of a connection whose handshake is complete.
pub fn identity<D>(connection: &rustls::ConnectionCommon<D>) -> Option<Identity> {
    let chain = connection.peer_certificates().unwrap_or_default();
    Some(Identity {
        bearer: CertSubject::of_chain(chain),
        exporter: connection.export_keying_material([0; 32], EXPORTER_LABEL, None).ok()?,
        certificate: chain.first().map(|der| der.to_vec().into()),
    })
}
