//! Mutual TLS between agents, and TLS for clients and databases.
//!
//! This module only checks that a certificate comes from a trusted CA. The handshake checks that it
//! has the partner's name, once the hello has named the channel.

mod alpn;
mod certificates;
mod explain;
mod health;
mod load;
mod refused;
mod validity;
mod verify;

pub(crate) use alpn::{alpn, parse_alpn};
pub use certificates::Certificates;
pub(crate) use explain::explain;
pub use load::{Tls, connector, for_database, unverified};
pub use refused::{PeerCertificate, handshake};
pub use validity::{Validity, expiry, notice};

use xmitq_core::config::CertSubject;
use xmitq_handshake::Identity;

const EXPORTER_LABEL: &[u8] = b"EXPORTER-xmitq-binding";

/// Returns what a connection has proved about its peer, once its TLS handshake is complete.
pub fn identity<D>(connection: &rustls::ConnectionCommon<D>) -> Option<Identity> {
    let chain = connection.peer_certificates().unwrap_or_default();
    Some(Identity {
        subject: CertSubject::from_chain(chain),
        exporter: connection.export_keying_material([0; 32], EXPORTER_LABEL, None).ok()?,
        certificate: chain.first().map(|der| der.to_vec().into()),
    })
}
