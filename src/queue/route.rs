//! From a name to the queues that a message goes on.

use super::*;
use crate::message::Address;

/// Anything that gives names a meaning: definitions, topics, a cluster.
pub trait Resolver: Send {
    /// The stored queues that each get the message. They take it all together, or none does.
    fn resolve(&self, address: &Address) -> Checked<Vec<Target>>;

    /// The names that stand for other queues, each with its type, for the status.
    fn aliases(&self) -> Vec<(Name, &'static str)>;
}

impl Resolver for Queues {
    fn resolve(&self, address: &Address) -> Checked<Vec<Target>> {
        Queues::resolve(self, address).map(distinct)
    }

    fn aliases(&self) -> Vec<(Name, &'static str)> {
        let aliases = self.by_name.iter().filter(|(_, def)| !def.kind.holds_messages());
        aliases.map(|(name, def)| (name.clone(), def.kind.word())).collect()
    }
}

/// A queue that is named twice gets the message once.
pub fn distinct(mut targets: Vec<Target>) -> Vec<Target> {
    if targets.len() > 1 {
        let mut seen = BTreeSet::new();
        targets.retain(|target| seen.insert(target.destination()));
    }
    targets
}

impl Manager {
    /// For a message that a partner has sent, and that has crossed `hops` channels.
    pub(super) fn route_arrival(
        &self,
        source: &Source,
        to: &Address,
        author: Option<&str>,
        hops: u32,
    ) -> Checked<Vec<Target>> {
        let targets = source.permit(&self.definitions, to, self.resolver.resolve(to), author)?;
        let max = self.definitions.max_hops;
        if hops >= max && targets.iter().any(|target| target.onward.is_some()) {
            return Err(Reason::TooManyHops.because(format!(
                "the message has crossed {hops} channels, and {} has `max_hops` = {max}; \
                 `xmitq route {to}` shows if its route is a loop",
                self.name
            )));
        }
        Ok(targets)
    }

    /// Each queue that a message would go on, with what would keep it off that queue now.
    pub(super) fn trace(&mut self, to: &Address, from: Option<Visitor>) -> Event {
        let targets = match from {
            Some(Visitor { source, author, hops }) => {
                self.route_arrival(&source, to, author.as_deref(), hops)
            }
            None => self.resolver.resolve(to),
        };
        let obstacle = |target: Target| {
            let refusal = self.admit(std::slice::from_ref(&target), put::Load::EMPTY).err();
            (target, refusal)
        };
        targets.map_or_else(Event::Refused, |all| {
            Event::Routed(all.into_iter().map(obstacle).collect())
        })
    }
}
