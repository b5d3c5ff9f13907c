//! The TLS of a listener, and the grounds on which a caller was let in.

use crate::current::Current;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use xmitq_core::config::{ListenerDef, Protocol};
use xmitq_net::tls::{self, PeerCertificate, Tls};
use xmitq_net::transport::{FailedHandshake, Stream};

pub struct Proof {
    protocol: Protocol,
    pub from: IpAddr,
    tls: Option<Arc<Tls>>,
    /// The user that its certificate names.
    pub certified: Option<String>,
    has_certificate: bool,
    /// The user that it has become by giving no credentials.
    pub anonymous: Option<String>,
}

impl Proof {
    pub fn new(protocol: Protocol, from: IpAddr, current: &Current) -> Self {
        let tls = current.certificates.listeners.get(&protocol).cloned();
        Self { protocol, from, tls, certified: None, has_certificate: false, anonymous: None }
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Makes the handshake, if the listener has TLS. A failure comes with the socket, which must
    /// linger for the caller to hear the alert.
    pub async fn secure(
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
        let identity = tls::identity(stream.get_ref().1).filter(|it| it.certificate.is_some());
        self.has_certificate = identity.is_some();
        self.certified = identity.and_then(|it| it.bearer.names.into_iter().next());
        Ok(Box::new(stream))
    }

    /// Why it no longer holds, after a reload. A new certificate of the agent's own ends no connection.
    pub fn flaw(&self, current: &Current) -> Option<String> {
        let Some(def) = current.config.listeners.get(&self.protocol) else {
            return Some(format!("removed [{}]", self.protocol));
        };
        let (old, new) = (self.tls.as_ref(), current.certificates.listeners.get(&self.protocol));
        let change = if new.is_some() && old.is_none() {
            "turned TLS on"
        } else if def.require_certificate && !self.has_certificate {
            "set `require_certificate`"
        } else if self.anonymous.is_some() && self.anonymous != def.anonymous {
            "changed `anonymous`"
        } else if self.has_certificate && !old.zip(new).is_some_and(|(old, new)| old.trusts_as(new))
        {
            "changed `ca` or `crl`"
        } else {
            return None;
        };
        Some(change.into())
    }
}

/// An agent's own explanation would send the operator to the log of a partner.
fn explain(error: io::Error, refused: Option<Box<PeerCertificate>>, protocol: Protocol) -> String {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::AlertReceived(alert)) => format!(
            "it has refused this agent's certificate ({alert:?}); it must trust the CA, and call a host \
             that the certificate names, which `xmitq cert issue --host` sets"
        ),
        Some(rustls::Error::NoCertificatesPresented) => {
            format!("it has no certificate, and [{protocol}] has `require_certificate`")
        }
        _ => FailedHandshake::new(error, refused).to_string(),
    }
}
