//! Which rows of the status tell of a caller that was turned away.

use super::Current;
use xmitq_core::config::{CertSubject, ChannelDef};
use xmitq_core::message::Name;
use xmitq_core::wire::Hello;
use xmitq_net::transport::TransportError;

/// What a caller has said of itself. None of it is proved.
#[derive(Default)]
pub struct Claims {
    channel: Option<Name>,
    manager: Option<Name>,
    certificate: Option<CertSubject>,
}

impl Claims {
    pub fn of_hello(hello: &Hello) -> Self {
        let (channel, manager) = (Some(hello.channel.clone()), Some(hello.manager.clone()));
        Self { channel, manager, certificate: None }
    }

    pub fn of_failure(error: TransportError) -> Self {
        let TransportError::Tls(failure) = error else { return Self::default() };
        let certificate = failure.certificate.map(|shown| shown.bearer);
        Self { channel: failure.channel, manager: None, certificate }
    }

    fn are_empty(&self) -> bool {
        self.channel.is_none() && self.manager.is_none() && self.certificate.is_none()
    }

    fn fit(&self, def: &ChannelDef) -> bool {
        let is_partners = |bearer: &CertSubject| {
            bearer.check_name(def.partner.as_str(), &def.partner_cert_name).is_ok()
        };
        self.manager.as_ref() == Some(&def.partner)
            || (self.channel.as_ref() == Some(&def.name) && !def.is_one_of_many)
            || (self.certificate.as_ref().is_some_and(is_partners) && !def.dials())
    }

    /// Adds `why` to the rows of the channels that the caller may have meant.
    pub fn show(&self, why: &str, current: &Current) {
        let rows = current.channels.iter().map(|channel| &channel.board);
        if self.are_empty() {
            // It could be anyone, so it is only a hint, and only where just one partner calls.
            let answering: Vec<_> = rows.filter(|board| !board.def().dials()).collect();
            let has_one_partner = current.vacancies.is_empty()
                && answering.windows(2).all(|two| two[0].def().partner == two[1].def().partner);
            for board in answering.into_iter().filter(|_| has_one_partner) {
                board.turned_away_unknown(why);
            }
            return;
        }
        let vacancies = current.vacancies.iter();
        let vacancies = vacancies.filter(|it| self.channel.as_ref() == Some(it.template.name()));
        for board in rows.filter(|board| self.fit(&board.def())) {
            board.turned_away(why);
        }
        for vacancy in vacancies {
            vacancy.board.turned_away(why);
        }
    }
}
