//! What the definitions make of an address.

use super::{QueueKind, Queues};
use crate::message::text::{joined, suggestion};
use crate::message::{Address, Made, Name, Reason, Refusal};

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
}

impl Target {
    pub fn local(queue: Name) -> Self {
        Self { queue, publishes: false, onward: None, via: Vec::new() }
    }

    pub fn destination(&self) -> Address {
        self.onward.clone().unwrap_or_else(|| self.queue.clone().into())
    }
}

struct Walk<'a> {
    queues: &'a Queues,
    via: Vec<Name>,
    targets: Vec<Target>,
}

type Step = Result<(), Refusal>;

impl Queues {
    /// At least one. A list may lead to one place twice.
    pub fn resolve(&self, address: &Address) -> Result<Vec<Target>, Refusal> {
        let mut walk = Walk { queues: self, via: Vec::new(), targets: Vec::new() };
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
        suggestion(name.as_str(), known.map(Name::as_str))
    }

    fn address(&mut self, address: &Address) -> Step {
        match &address.manager {
            Some(manager) if *manager != self.queues.manager => {
                self.towards(manager, &address.queue)
            }
            _ => self.here(&address.queue),
        }
    }

    fn here(&mut self, name: &Name) -> Step {
        match self.queues.kind(name) {
            Some(QueueKind::Local | QueueKind::Topic(_)) => self.arrive(name, None),
            // Only the queue manager knows whether it is still there.
            None if name.made() == Some(Made::Temporary) => self.arrive(name, None),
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
        let publishes = matches!(self.queues.kind(queue), Some(QueueKind::Topic(_)));
        self.targets.push(Target {
            queue: queue.clone(),
            publishes,
            onward,
            via: self.via.clone(),
        });
        Ok(())
    }
}
