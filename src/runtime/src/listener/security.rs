//! The TLS of a listener's connection, and the settings under which its client was accepted.

use crate::Snapshot;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use xmitq_core::config::{ListenerDef, Protocol};
use xmitq_net::tls::{self, PeerCertificate, Tls};
use xmitq_net::transport::{FailedHandshake, Stream};

/// Records how a client was authenticated, so that a reload can tell whether that is still valid.
pub struct ConnectionSecurity {
    pub from: IpAddr,
    /// This is the user that the client's certificate names.
    pub certificate_user: Option<String>,
    /// This is the user that the client became by giving no credentials.
    pub anonymous_user: Option<String>,
    protocol: Protocol,
    tls: Option<Arc<Tls>>,
    has_certificate: bool,
}

impl ConnectionSecurity {
    pub fn new(protocol: Protocol, from: IpAddr, snapshot: &Snapshot) -> Self {
        Self {
            from,
            certificate_user: None,
            anonymous_user: None,
            protocol,
            tls: snapshot.certificates.listeners.get(&protocol).cloned(),
            has_certificate: false,
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Makes the TLS handshake, if the listener has TLS. A failure comes with the socket, which
    /// must stay open for a moment so that the client receives the alert.
    pub async fn accept_tls(
        &mut self,
        tcp: TcpStream,
        def: &ListenerDef,
    ) -> Result<Box<dyn Stream>, (String, TcpStream)> {
        let Some(tls) = &self.tls else { return Ok(Box::new(tcp)) };
        let server = if def.require_certificate { &tls.server } else { &tls.for_clients };
        let accepting = TlsAcceptor::from(server.clone()).accept(tcp).into_fallible();
        let (accepted, refused) = tls::handshake(accepting).await;
        let stream =
            accepted.map_err(|(error, tcp)| (explain(error, refused, self.protocol), tcp))?;
        if let Some(identity) = tls::identity(stream.get_ref().1)
            && identity.certificate.is_some()
        {
            self.has_certificate = true;
            self.certificate_user = identity.subject.names.into_iter().next();
        }
        Ok(Box::new(stream))
    }

    /// Describes the change in a reload that must end this connection, if there is one. Replacing
    /// the agent's own certificate ends no connection.
    pub fn invalidating_change(&self, snapshot: &Snapshot) -> Option<String> {
        let Some(def) = snapshot.config.listeners.get(&self.protocol) else {
            return Some(format!("removed [{}]", self.protocol));
        };
        let old_tls = self.tls.as_ref();
        let new_tls = snapshot.certificates.listeners.get(&self.protocol);
        let has_same_trust =
            || old_tls.zip(new_tls).is_some_and(|(old, new)| old.has_same_trust(new));
        let change = if new_tls.is_some() && old_tls.is_none() {
            "turned TLS on"
        } else if def.require_certificate && !self.has_certificate {
            "set `require_certificate`"
        } else if self.anonymous_user.is_some() && self.anonymous_user != def.anonymous {
            "changed `anonymous`"
        } else if self.has_certificate && !has_same_trust() {
            "changed `ca` or `crl`"
        } else {
            return None;
        };
        Some(change.into())
    }
}

/// Explains a client's failed TLS handshake. The usual explanation is written for channels, and
/// would send the operator to the log of a partner.
fn explain(error: io::Error, refused: Option<Box<PeerCertificate>>, protocol: Protocol) -> String {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::AlertReceived(alert)) => format!(
            "the client refused this agent's certificate ({alert:?}); the client must trust the \
             agent's CA, and must connect to a host name that is in the certificate (set with \
             `xmitq cert issue --host`)"
        ),
        Some(rustls::Error::NoCertificatesPresented) => {
            format!(
                "the client presented no certificate, but [{protocol}] has `require_certificate` \
                 set"
            )
        }
        _ => FailedHandshake::new(error, refused).to_string(),
    }
}
