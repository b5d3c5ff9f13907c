//! What the agent runs with now. A reload replaces it, and a new partner adds to it.

use super::board::Board;
use super::clients::Desk;
use super::supervisor::Channel;
use std::collections::BTreeSet;
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, ChannelKey, Config, Contact, Start, Template};
use xmitq_core::message::Name;
use xmitq_core::wire::status::ChannelState;
use xmitq_net::tls::Certificates;

#[derive(Clone)]
pub struct Current {
    pub config: Arc<Config>,
    pub certificates: Arc<Certificates>,
    pub channels: Vec<Channel>,
    pub vacancies: Vec<Vacancy>,
    /// The members of the cluster that there are channels to.
    pub contacts: Vec<Contact>,
    /// The client channels.
    pub desks: Vec<Arc<Desk>>,
}

/// Stands in the status for a definition with a `*` in `partner`, while it has no partner.
#[derive(Clone)]
pub struct Vacancy {
    pub template: Template,
    pub board: Arc<Board>,
}

impl Current {
    pub fn new(
        config: Arc<Config>,
        certificates: Arc<Certificates>,
        channels: Vec<Channel>,
    ) -> Self {
        let vacancy = |template: &Template| {
            let (def, partners) = (template.sample(), template.partners());
            let reason = match def.sends() {
                true => Some(format!(
                    "no transmission queue matches {partners}; define one for each partner"
                )),
                false if def.start == Start::OnMessage => None,
                false => Some(format!("waiting for a partner that matches {partners} to call")),
            };
            let board = Arc::new(Board::new(Arc::new(def)));
            board.show(ChannelState::Inactive, reason, None);
            Vacancy { template: template.clone(), board }
        };
        let vacancies = config.channels.open.iter().map(vacancy).collect();
        Self { config, certificates, channels, vacancies, contacts: Vec::new(), desks: Vec::new() }
    }

    pub fn channel(&self, key: &ChannelKey) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.key == *key)
    }

    pub fn desk(&self, name: &Name) -> Option<&Arc<Desk>> {
        self.desks.iter().find(|desk| desk.channel.def.name == *name)
    }

    /// One for each partner.
    pub fn named<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a Channel> {
        self.channels.iter().filter(move |channel| channel.key.name == *name)
    }

    pub fn reader(&self, queue: &Name) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.def().transmission_queue() == Some(queue))
    }

    /// Those of the partners too.
    pub fn certificate_warnings(&self) -> Vec<String> {
        let flaws = self.certificates.flaws(&self.config, &Certificates::default());
        let partners: BTreeSet<_> =
            self.channels.iter().filter_map(|channel| channel.board.expiry_warning()).collect();
        let flaws = flaws.iter().map(|(flaw, _)| flaw.to_string());
        flaws.chain(self.certificates.expiries()).chain(partners).collect()
    }
}

/// Those of the file, and then those of the partners in `others` that a pattern in it takes.
pub fn definitions<'a>(
    config: &Config,
    others: impl Iterator<Item = (&'a Name, &'a Name)>,
) -> Vec<Arc<ChannelDef>> {
    let mut defs = config.channels.known.clone();
    let mut keys: BTreeSet<_> = defs.iter().map(|def| def.folded()).collect();
    let others = others.filter_map(|(name, partner)| config.channels.find(name, partner));
    defs.extend(others.filter(|def| keys.insert(def.folded())));
    defs
}
