//! Mutual TLS. Here a certificate is traced to a CA; whether it bears the partner's
//! name is for the channel to say, once the hello has named the channel.

mod explain;
mod health;
mod load;
mod verify;

pub use explain::explain;
pub use health::{expiry, notice};

use crate::channel::Identity;
use crate::config::{Bearer, Config, ConfigError, TlsFiles};
use crate::message::Name;
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tokio_rustls::TlsConnector;

const EXPORTER_LABEL: &[u8] = b"EXPORTER-xmitq-binding";
/// A caller names its channel by ALPN, so that the answerer can choose that channel's certificates.
const PROTOCOL: &str = "xmitq/";

pub struct Tls {
    pub server: Arc<ServerConfig>,
    pub connector: TlsConnector,
    chain: Vec<CertificateDer<'static>>,
    authorities: Vec<CertificateDer<'static>>,
    revocations: Vec<CertificateRevocationListDer<'static>>,
    files: TlsFiles,
    /// What this agent would say of its own certificate. Partners may trust other CAs.
    own_verdict: Option<rustls::Error>,
}

/// The key goes with the certificate.
impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        (&self.chain, &self.authorities, &self.revocations)
            == (&other.chain, &other.authorities, &other.revocations)
    }
}

/// By channel. Those of `[tls]` are under None.
#[derive(Default, PartialEq)]
pub struct Certificates(BTreeMap<Option<Name>, Arc<Tls>>);

impl Certificates {
    pub fn load(config: &Config) -> Result<Self, ConfigError> {
        let own = config.channels.own_tls.iter().map(|(name, files)| (Some(name.clone()), files));
        let all = config.tls.iter().map(|files| (None, files)).chain(own);
        all.map(|(key, files)| Ok((key, Arc::new(Tls::load(files)?))))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn of(&self, channel: &Name) -> Option<&Arc<Tls>> {
        self.0.get(&Some(channel.clone())).or(self.0.get(&None))
    }

    /// A caller that names no known channel gets any, so that it can be told what is wrong.
    pub fn for_caller(&self, channel: Option<&Name>) -> Option<&Arc<Tls>> {
        channel.and_then(|name| self.of(name)).or(self.0.values().next())
    }

    /// Whether a slip in this name could be why a caller was shown the wrong certificate.
    pub fn are_for_others(&self, channel: &Name) -> bool {
        self.0.keys().flatten().next().is_some() && !self.0.contains_key(&Some(channel.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each with whether `old` has the same files.
    pub fn flaws(&self, config: &Config, old: &Self) -> Vec<(ConfigError, bool)> {
        let defs = config.channels.one_of_each();
        let flaw = |(key, tls): (&Option<Name>, &Arc<Tls>)| {
            let uses = |name| self.of(name).is_some_and(|used| Arc::ptr_eq(used, tls));
            let users: Vec<_> = defs.iter().filter(|def| def.tls && uses(&def.name)).collect();
            Some((tls.flaw(&config.name, &users)?, old.0.get(key) == Some(tls)))
        };
        self.0.iter().filter_map(flaw).collect()
    }

    pub fn doubts(&self, manager: &Name) -> BTreeSet<String> {
        self.0.values().flat_map(|tls| tls.doubts(manager)).collect()
    }

    pub fn expiries(&self) -> BTreeSet<String> {
        self.0.values().flat_map(|tls| tls.expiries()).collect()
    }
}

pub fn protocol(channel: &Name) -> Vec<u8> {
    format!("{PROTOCOL}{channel}").into()
}

pub fn channel(protocol: &[u8]) -> Option<Name> {
    str::from_utf8(protocol).ok()?.strip_prefix(PROTOCOL)?.parse().ok()
}

/// Of a connection whose handshake is complete.
pub fn identity<D>(connection: &rustls::ConnectionCommon<D>) -> Option<Identity> {
    let certificate = connection.peer_certificates()?.first()?;
    Some(Identity {
        bearer: Bearer::of(certificate),
        exporter: connection.export_keying_material([0; 32], EXPORTER_LABEL, None).ok()?,
        certificate: certificate.to_vec().into(),
    })
}
