//! Who is at the other end of a connection, and whether that may be the channel's partner.

use crate::close::fault;
use bytes::Bytes;
use std::net::SocketAddr;
use xmitq_core::config::{CertRole, CertSubject, ChannelDef, ChannelType};
use xmitq_core::message::Name;
use xmitq_core::message::text::joined;
use xmitq_core::wire::CloseReason;

/// What is known of the other end of a connection before it has sent anything.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    /// This is `None` on a connection without TLS.
    pub identity: Option<Identity>,
}

/// What TLS has proved about the other end.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate in DER. Only a client may connect without one.
    pub certificate: Option<Bytes>,
    pub subject: CertSubject,
    /// A secret that TLS exports to both ends. It ties the security exits' proofs to this session.
    pub exporter: [u8; 32],
}

impl Peer {
    /// Checks that the peer uses TLS if and only if the channel does, and that its certificate names
    /// the partner. The CA signs the certificates of many agents, so only the name says which agent
    /// this is.
    pub fn check(&self, manager: &Name, def: &ChannelDef) -> Result<(), CloseReason> {
        let channel = &def.name;
        match (&self.identity, def.tls) {
            (None, false) => Ok(()),
            (None, true) => Err(fault(format!(
                "channel {channel} requires TLS on {manager}, but the connection does not use TLS; \
                 remove `tls = false` at the connecting end"
            ))),
            (Some(_), false) => Err(fault(format!(
                "channel {channel} has `tls = false` on {manager}, but the connection uses TLS; \
                 use the same `tls` setting at both ends"
            ))),
            // A client's certificate names a user, whose permissions are looked up later.
            (Some(_), true) if def.channel_type == ChannelType::Client && !def.dials() => Ok(()),
            (Some(identity), true) => self.check_is_partner(&identity.subject, manager, def),
        }
    }

    fn check_is_partner(
        &self,
        subject: &CertSubject,
        manager: &Name,
        def: &ChannelDef,
    ) -> Result<(), CloseReason> {
        let ChannelDef { name: channel, partner, .. } = def;
        let Err(mismatch) = subject.check_agent(partner.as_str(), &def.partner_cert_name) else {
            return Ok(());
        };
        let ip = self.address.ip();
        if subject.role() == Some(CertRole::User) {
            return Err(fault(format!(
                "the certificate from {ip} {mismatch}; issue an agent certificate for {partner} \
                 with `xmitq cert issue`"
            )));
        }
        let (expected, name_keys) = match &def.partner_cert_name[..] {
            [] => (partner.to_string(), "`partner` or `partner_cert_name`"),
            names => (joined(names, " or "), "`partner_cert_name`"),
        };
        let address_keys =
            if def.is_clustered { "`repositories`, each member's `address`" } else { "`connect`" };
        Err(fault(format!(
            "the certificate from {ip} {mismatch}, but {manager} expects {expected} on channel \
             {channel}; check {name_keys}, {address_keys}, and which certificate the other agent \
             uses"
        )))
    }
}
