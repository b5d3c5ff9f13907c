//! From a name to the queues that a message goes on.

use crate::config::{QueueKind, Queues};
use crate::message::text::suggestion;
use crate::message::{Address, Name, Reason, Refusal};

/// Anything that gives names a meaning: definitions, topics, a cluster.
pub trait Resolver: Send {
    /// The stored queues that each get the message. They take it all together, or none does.
    fn resolve(&self, address: &Address) -> Result<Vec<Target>, Refusal>;

    /// The names that stand for other queues, each with its type, for the status.
    fn aliases(&self) -> Vec<(Name, &'static str)>;
}

#[derive(Debug, PartialEq)]
pub struct Target {
    pub queue: Name,
    /// Where it goes from there, if `queue` is a transmission queue.
    pub onward: Option<Address>,
}

/// The queues in the configuration file.
pub struct Definitions {
    manager: Name,
    queues: Queues,
}

impl Definitions {
    pub fn new(manager: &Name, queues: &Queues) -> Self {
        Self { manager: manager.clone(), queues: queues.clone() }
    }

    fn here(&self, name: &Name) -> Result<Target, Refusal> {
        match self.queues.by_name.get(name).map(|def| &def.kind) {
            Some(QueueKind::Local) => Ok(Target { queue: name.clone(), onward: None }),
            Some(QueueKind::Remote { destination, transmission_queue }) => {
                Ok(Target { queue: transmission_queue.clone(), onward: Some(destination.clone()) })
            }
            Some(QueueKind::Transmission) => Err(Reason::WrongType.because(format!(
                "{name} is a transmission queue; name the queue at the far end too, as in INBOX@{name}"
            ))),
            None => {
                let hint = self.hint(name, |kind| *kind != QueueKind::Transmission);
                Err(Reason::UnknownQueue.because(format!("{} has no queue {name}{hint}", self.manager)))
            }
        }
    }

    fn towards(&self, manager: &Name, address: &Address) -> Result<Target, Refusal> {
        if self.queues.by_name.get(manager).is_some_and(|def| def.kind == QueueKind::Transmission) {
            return Ok(Target { queue: manager.clone(), onward: Some(address.clone()) });
        }
        let hint = self.hint(manager, |kind| *kind == QueueKind::Transmission);
        Err(Reason::UnknownManager.because(format!(
            "{} has no transmission queue {manager}, so it has no route to {address}{hint}",
            self.manager
        )))
    }

    fn hint(&self, name: &Name, fits: impl Fn(&QueueKind) -> bool) -> String {
        let known = self.queues.by_name.iter().filter(|(_, def)| fits(&def.kind));
        suggestion(name.as_str(), known.map(|(name, _)| name.as_str()))
    }
}

impl Resolver for Definitions {
    fn resolve(&self, address: &Address) -> Result<Vec<Target>, Refusal> {
        let target = match &address.manager {
            Some(manager) if *manager != self.manager => self.towards(manager, address),
            _ => self.here(&address.queue),
        };
        Ok(vec![target?])
    }

    fn aliases(&self) -> Vec<(Name, &'static str)> {
        let remote = self
            .queues
            .by_name
            .iter()
            .filter(|(_, def)| matches!(def.kind, QueueKind::Remote { .. }));
        remote.map(|(name, def)| (name.clone(), def.kind.word())).collect()
    }
}
