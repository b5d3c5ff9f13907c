//! From a name to the queues that a message goes on.

use super::*;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Address, DynamicQueueKind};

impl Manager {
    /// The queues that each get the message. They take it all together, or none does.
    pub(super) fn lead(&self, address: &Address) -> Checked<Vec<Target>> {
        self.definitions.resolve_in(&self.cluster.directory, address)
    }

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
        let detail = match &self.lead(address)?[..] {
            [Target { queue, publishes: true, .. }] => {
                return Err(self.takes_only_publications(queue));
            }
            [target] if target.is_open() && !self.queues.contains_key(&target.queue) => {
                format!("{} is on other members of the cluster, and is read there", target.queue)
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
        let cause = match name.dynamic_kind() {
            Some(DynamicQueueKind::Temporary) => {
                "; it was temporary, and its maker has deleted it or gone"
            }
            Some(DynamicQueueKind::Subscription) => "; its subscription has ended",
            Some(DynamicQueueKind::Retained) => " to put to; `xmitq publish --retain` adds to it",
            Some(DynamicQueueKind::Cluster) | None => "",
        };
        Reason::UnknownQueue.because(format!("{} has no queue {name}{cause}", self.name))
    }

    /// For a message that a partner has sent, and that has crossed `hops` channels.
    pub(super) fn route_arrival(
        &self,
        source: &IncomingChannel,
        to: &Address,
        author: Option<&str>,
        hops: u32,
    ) -> Checked<Vec<Target>> {
        let targets = source.permit(&self.definitions, to, self.lead(to), author)?;
        let max = self.definitions.max_hops;
        if hops >= max && targets.iter().any(|target| target.onward.is_some() || target.is_open()) {
            return Err(Reason::TooManyHops.because(format!(
                "the message has crossed {hops} channels, and {} has `max_hops` = {max}; \
                 `xmitq route {to}` shows if its route is a loop",
                self.name
            )));
        }
        Ok(targets)
    }

    /// Each queue that a message would go on, with what would keep it off that queue now.
    pub(super) fn trace(
        &mut self,
        to: &Address,
        from: Option<TracedArrival>,
    ) -> Checked<Vec<Route>> {
        let targets = match from {
            Some(TracedArrival { source, author, hops }) => {
                self.route_arrival(&source, to, author.as_deref(), hops)
            }
            None => self.lead(to),
        };
        let mut ways = Vec::new();
        for target in targets.iter().flatten() {
            if !target.is_open() {
                ways.push(Route {
                    target: target.clone(),
                    share: None,
                    obstacle: self.obstacle(target),
                });
                continue;
            }
            for (host, share, avoided) in self.shares(target) {
                let why = avoided.or_else(|| self.obstacle(&host));
                ways.push(Route { target: host, share: Some(share), obstacle: why });
            }
        }
        targets.map(|_| ways)
    }

    fn obstacle(&mut self, target: &Target) -> Option<Refusal> {
        match target.publishes {
            true => self.check_put_allowed(&target.queue).err(),
            false => self.admit(std::slice::from_ref(target), put::Load::EMPTY).err(),
        }
    }
}
