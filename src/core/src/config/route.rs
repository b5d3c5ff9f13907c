//! What the definitions make of an address.

use super::{QueueKind, Queues};
use crate::message::text::{joined, suggestion};
use crate::message::{Address, DynamicQueueKind, Name, Reason, Refusal};

use std::collections::BTreeSet;

/// The most queues that one put may go to.
pub const MAX_TARGETS: usize = 10_000;
const MAX_ALIASES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// A queue that holds messages, unless it `publishes`.
    pub queue: Name,
    /// It is a topic queue.
    pub publishes: bool,
    /// Where it goes from there, if `queue` is a transmission queue.
    pub onward: Option<Address>,
    /// The aliases and remote queues that led here.
    pub via: Vec<Name>,
    pub spread: Spread,
}

/// Whether the cluster has a say in where a message goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    No,
    /// `queue` is a name in the cluster, and each message is still to be given one of its hosts.
    Open,
    Chosen,
}

/// The names that the cluster gives a meaning.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub members: BTreeSet<Name>,
    pub queues: BTreeSet<Name>,
}

impl Target {
    pub fn local(queue: Name) -> Self {
        Self { queue, publishes: false, onward: None, via: Vec::new(), spread: Spread::No }
    }

    pub fn distinct(mut targets: Vec<Self>) -> Vec<Self> {
        if targets.len() > 1 {
            let mut seen = BTreeSet::new();
            targets.retain(|target| seen.insert(target.destination()));
        }
        targets
    }

    pub fn is_open(&self) -> bool {
        self.spread == Spread::Open
    }

    pub fn destination(&self) -> Address {
        self.onward.clone().unwrap_or_else(|| self.queue.clone().into())
    }
}

struct Walk<'a> {
    queues: &'a Queues,
    directory: Option<&'a Directory>,
    via: Vec<Name>,
    targets: Vec<Target>,
}

type Step = Result<(), Refusal>;

impl Queues {
    /// At least one. A list may lead to one place twice. In a cluster, a name that is not defined is
    /// taken to be the cluster's, since only the queue manager knows those.
    pub fn resolve(&self, address: &Address) -> Result<Vec<Target>, Refusal> {
        self.walk(address, None)
    }

    /// A queue that is named twice gets the message once.
    pub fn resolve_in(
        &self,
        directory: &Directory,
        address: &Address,
    ) -> Result<Vec<Target>, Refusal> {
        self.walk(address, Some(directory)).map(Target::distinct)
    }

    fn walk(
        &self,
        address: &Address,
        directory: Option<&Directory>,
    ) -> Result<Vec<Target>, Refusal> {
        let mut walk = Walk { queues: self, directory, via: Vec::new(), targets: Vec::new() };
        walk.address(address).map(|()| walk.targets)
    }

    /// The address at which other agents reach what this one calls `address`.
    pub fn reply_address(&self, address: &Address) -> Address {
        match (&address.manager, self.kind(&address.queue)) {
            (None, Some(QueueKind::Remote { queue: Some(queue), manager, .. })) => {
                Address::new(queue.clone(), manager.clone())
            }
            _ => address.on(&self.manager),
        }
    }

    fn kind(&self, name: &Name) -> Option<&QueueKind> {
        self.by_name.get(name).map(|def| &def.kind)
    }
}

impl Walk<'_> {
    fn hint(&self, name: &Name, names_a_manager: bool) -> String {
        let known =
            self.queues.by_name.iter().filter(|(_, def)| def.kind.is_manager() == names_a_manager);
        let known = known.map(|(name, _)| name).filter(|name| !self.via.contains(name));
        let others =
            self.directory.map(|it| if names_a_manager { &it.members } else { &it.queues });
        let hint =
            suggestion(name.as_str(), known.chain(others.into_iter().flatten()).map(Name::as_str));
        let cluster = self.queues.cluster.as_ref().map(|cluster| match names_a_manager {
            true => format!(", and knows no such member of {}", cluster.name),
            false => format!(", and knows no member of {} that offers it", cluster.name),
        });
        cluster.unwrap_or_default() + &hint
    }

    fn is_clustered(&self, queue: &Name) -> bool {
        let may_be = || self.queues.cluster.is_some() && queue.dynamic_kind().is_none();
        self.directory.map_or_else(may_be, |directory| directory.queues.contains(queue))
    }

    fn is_member(&self, manager: &Name) -> bool {
        let may_be = || self.queues.cluster.is_some() && self.queues.default_transmission.is_none();
        self.directory.map_or_else(may_be, |directory| directory.members.contains(manager))
    }

    fn spread(&mut self, name: &Name) -> Step {
        self.arrive(name, None)?;
        self.targets.last_mut().into_iter().for_each(|target| target.spread = Spread::Open);
        Ok(())
    }

    fn address(&mut self, address: &Address) -> Step {
        match &address.manager {
            Some(manager) if *manager != self.queues.manager => {
                self.towards(manager, &address.queue)
            }
            None if self
                .queues
                .by_name
                .get(&address.queue)
                .is_some_and(|it| it.weight.is_some()) =>
            {
                self.spread(&address.queue)
            }
            _ => self.here(&address.queue),
        }
    }

    fn here(&mut self, name: &Name) -> Step {
        match self.queues.kind(name) {
            Some(QueueKind::Local | QueueKind::Topic(_)) => self.arrive(name, None),
            // Only the queue manager knows whether it is still there.
            None if name.dynamic_kind() == Some(DynamicQueueKind::Temporary) => {
                self.arrive(name, None)
            }
            Some(QueueKind::Alias(targets)) => self
                .through(name, |walk| targets.iter().try_for_each(|target| walk.address(target))),
            Some(QueueKind::Remote { queue: Some(queue), manager, transmission_queue }) => {
                self.through(name, |walk| walk.remote(queue, manager, transmission_queue))
            }
            Some(kind) => Err(Reason::WrongType.because(format!(
                "{name} is a {}; name the queue at the far end too, as in INBOX@{name}",
                if *kind == QueueKind::Transmission {
                    "transmission queue"
                } else {
                    "manager's alias"
                }
            ))),
            None if self.is_clustered(name) => self.spread(name),
            None => Err(Reason::UnknownQueue.because(format!(
                "{} has no queue {name}{}",
                self.queues.manager,
                self.hint(name, false)
            ))),
        }
    }

    fn towards(&mut self, name: &Name, queue: &Name) -> Step {
        let address = Address::new(queue.clone(), name.clone());
        match (self.queues.kind(name), &self.queues.default_transmission) {
            (Some(QueueKind::Transmission), _) => self.arrive(name, Some(address)),
            (Some(QueueKind::Remote { queue: None, manager, transmission_queue }), _) => {
                self.through(name, |walk| walk.remote(queue, manager, transmission_queue))
            }
            _ if self.is_member(name) => self.arrive(&name.cluster_queue(), Some(address)),
            (_, Some(default)) => self.arrive(default, Some(address)),
            (_, None) => Err(Reason::UnknownManager.because(format!(
                "{} has no transmission queue {name}, so it has no route to {address}{}",
                self.queues.manager,
                self.hint(name, true)
            ))),
        }
    }

    fn remote(&mut self, queue: &Name, manager: &Name, transmission: &Option<Name>) -> Step {
        let address = Address::new(queue.clone(), manager.clone());
        match transmission {
            Some(transmission) => self.arrive(transmission, Some(address)),
            None => self.address(&address),
        }
    }

    fn through(&mut self, name: &Name, step: impl FnOnce(&mut Self) -> Step) -> Step {
        let is_endless = self.via.contains(name) || self.via.len() == MAX_ALIASES;
        self.via.push(name.clone());
        if is_endless {
            return Err(Reason::TooManyHops.because(format!(
                "the definitions on {} go in a circle, or over {MAX_ALIASES} deep: {}",
                self.queues.manager,
                joined(&self.via, ", ")
            )));
        }
        step(self).inspect(|()| drop(self.via.pop()))
    }

    fn arrive(&mut self, queue: &Name, onward: Option<Address>) -> Step {
        if self.targets.len() == MAX_TARGETS {
            return Err(
                Reason::TooBig.because(format!("a list may have up to {MAX_TARGETS} queues"))
            );
        }
        // A member would take it for the word of the agent that has passed it on.
        if onward.as_ref().is_some_and(|address| address.queue == Name::notices()) {
            let detail = format!("{} is for the cluster's own notices", Name::notices());
            return Err(Reason::NotAuthorized.because(detail));
        }
        let publishes = matches!(self.queues.kind(queue), Some(QueueKind::Topic(_)));
        self.targets.push(Target {
            queue: queue.clone(),
            publishes,
            onward,
            via: self.via.clone(),
            spread: Spread::No,
        });
        Ok(())
    }
}
