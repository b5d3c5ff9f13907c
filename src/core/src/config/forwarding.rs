//! Works out from `allow_queues` which partners can send files through this agent, and where to.
//! Receipts are forwarded along those routes in reverse, and nowhere else.

use super::table::{Item, Table};
use super::{PARTNER_PLACEHOLDER, Queues, key};
use crate::message::{Address, Name, Pattern};
use crate::routing::Target;

/// What one channel may forward.
#[derive(Clone, Debug, PartialEq)]
pub struct Forwarding {
    /// The cluster's channels name no partners, and admit any member.
    partners: Option<Vec<Pattern>>,
    to_agents: Vec<Pattern>,
}

impl Forwarding {
    /// Returns `None` if the channel forwards nothing. The code that reads the channel has already
    /// reported any mistake in the table.
    pub(super) fn read(channel: &Table) -> Option<Self> {
        let texts = |item: &Item<'_>| -> Vec<String> {
            item.elements().iter().filter_map(|item| item.text().ok().map(String::from)).collect()
        };
        let agent_of = |address: &String| {
            address.split_once('@')?.1.replace(PARTNER_PLACEHOLDER, "*").parse().ok()
        };
        let allowed = texts(channel.get(key::ALLOW_QUEUES)?);
        let to_agents: Vec<_> = allowed.iter().filter_map(agent_of).collect();
        let partners = channel.get(key::PARTNER).map(texts);
        let partners = partners.map(|texts| texts.iter().flat_map(|text| text.parse()).collect());
        (!to_agents.is_empty()).then_some(Self { partners, to_agents })
    }
}

impl Queues {
    /// Returns the partner to which a message for this target goes next, if it leaves this agent.
    pub fn next_hop<'a>(&'a self, target: &'a Target) -> Option<&'a Name> {
        let onward = target.onward.as_ref()?;
        match self.by_name.get(&target.queue) {
            Some(def) => Some(def.partner.as_ref().unwrap_or(&target.queue)),
            // Only a cluster's transmission queues are not defined.
            None => onward.manager.as_ref(),
        }
    }

    /// Whether the partner `from` may send a message through this agent to the partner `to`, or to
    /// an agent beyond it.
    pub fn may_relay(&self, from: &Name, to: &Name) -> bool {
        let may_lead_there = |agents: &Pattern| {
            // A wildcard may stand for an agent that is beyond any partner.
            let Some(agent) = agents.name() else { return true };
            let targets = self.resolve(&Address::new(Name::file_receipts(), agent));
            targets.iter().flatten().any(|target| self.next_hop(target) == Some(to))
        };
        self.forwarding.iter().any(|rule| {
            let is_its_partner =
                |patterns: &Vec<Pattern>| patterns.iter().any(|it| it.matches(from));
            rule.partners.as_ref().is_none_or(is_its_partner)
                && rule.to_agents.iter().any(may_lead_there)
        })
    }
}
