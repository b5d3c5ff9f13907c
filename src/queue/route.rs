//! From a name to the queues that a message goes on.

use super::*;
use crate::message::text::joined;
use crate::message::{Address, Made};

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
    /// A queue that holds messages here.
    pub(super) fn readable(&self, address: &Address) -> Checked<&Queue> {
        self.end_of(&self.path_to(address)?, address)
    }

    pub(super) fn end_of(&self, path: &[Name], address: &Address) -> Checked<&Queue> {
        let queue = path.last().and_then(|name| self.queues.get(name));
        queue.ok_or_else(|| self.no_queue(&address.queue))
    }

    /// The aliases on the way to such a queue, and then the queue.
    pub(super) fn path_to(&self, address: &Address) -> Checked<Vec<Name>> {
        let here = address.manager.as_ref().is_none_or(|manager| *manager == self.name);
        if here && self.queues.contains_key(&address.queue) {
            return Ok(vec![address.queue.clone()]);
        }
        let detail = match &self.resolver.resolve(address)?[..] {
            [Target { queue, publishes: true, .. }] => {
                return Err(self.takes_only_publications(queue));
            }
            [Target { queue, onward: None, via, .. }] => {
                return Ok([via, &[queue.clone()][..]].concat());
            }
            [Target { queue, onward: Some(destination), .. }] => format!(
                "messages for {address} go to {destination}, and are read on that agent; \
                 `browse {queue}` shows those that are still here"
            ),
            all => format!(
                "{address} is a list; read one of its queues, such as {}",
                joined(all.iter().take(3).map(Target::destination), " or ")
            ),
        };
        Err(Reason::WrongType.because(detail))
    }

    pub(super) fn no_queue(&self, name: &Name) -> Refusal {
        let cause = match name.made() {
            Some(Made::Temporary) => "; it was temporary, and its maker has deleted it or gone",
            Some(Made::Subscription) => "; its subscription has ended",
            Some(Made::Retained) => " to put to; `xmitq publish --retain` adds to it",
            None => "",
        };
        Reason::UnknownQueue.because(format!("{} has no queue {name}{cause}", self.name))
    }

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
            let admitted = match target.publishes {
                true => self.check_put_allowed(&target.queue),
                false => self.admit(std::slice::from_ref(&target), put::Load::EMPTY),
            };
            (target, admitted.err())
        };
        targets.map_or_else(Event::Refused, |all| {
            Event::Routed(all.into_iter().map(obstacle).collect())
        })
    }
}
