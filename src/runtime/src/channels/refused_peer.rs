//! Choosing the rows of the status that should mention a peer which was refused.

use crate::Snapshot;
use xmitq_core::config::{CertSubject, ChannelDef};
use xmitq_core::message::Name;
use xmitq_core::wire::Hello;
use xmitq_net::transport::TransportError;

/// What a peer has said about itself. None of it is proved.
#[derive(Default)]
pub(super) struct PeerClaims {
    channel: Option<Name>,
    agent: Option<Name>,
    certificate: Option<CertSubject>,
}

impl PeerClaims {
    pub fn from_hello(hello: &Hello) -> Self {
        Self {
            channel: Some(hello.channel.clone()),
            agent: Some(hello.manager.clone()),
            certificate: None,
        }
    }

    pub fn from_error(error: TransportError) -> Self {
        let TransportError::Tls(failure) = error else { return Self::default() };
        let certificate = failure.certificate.map(|certificate| certificate.subject);
        Self { channel: failure.channel, agent: None, certificate }
    }

    /// Adds `why` to the rows of the channels that the peer may have meant.
    pub fn show_refusal(&self, why: &str, snapshot: &Snapshot) {
        if self.channel.is_none() && self.agent.is_none() && self.certificate.is_none() {
            return show_stranger_refusal(why, snapshot);
        }
        for channel in &snapshot.channels {
            if self.could_be_for_channel(&channel.def()) {
                channel.status.note_refused_partner(why);
            }
        }
        for placeholder in &snapshot.placeholders {
            if self.channel.as_ref() == Some(placeholder.template.name()) {
                placeholder.status.note_refused_partner(why);
            }
        }
    }

    fn could_be_for_channel(&self, def: &ChannelDef) -> bool {
        let names_partner = |subject: &CertSubject| {
            subject.check_name(def.partner.as_str(), &def.partner_cert_name).is_ok()
        };
        self.agent.as_ref() == Some(&def.partner)
            || (self.channel.as_ref() == Some(&def.name) && !def.has_other_partners)
            || (self.certificate.as_ref().is_some_and(names_partner) && !def.dials())
    }
}

/// A peer that claims nothing could be anyone, so it is mentioned only if just one partner is
/// expected to connect.
fn show_stranger_refusal(why: &str, snapshot: &Snapshot) {
    let accepting: Vec<_> =
        snapshot.channels.iter().filter(|channel| !channel.def().dials()).collect();
    let has_one_partner = snapshot.placeholders.is_empty()
        && accepting.windows(2).all(|pair| pair[0].def().partner == pair[1].def().partner);
    if has_one_partner {
        for channel in accepting {
            channel.status.note_refused_stranger(why);
        }
    }
}
