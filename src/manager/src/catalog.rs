//! What names mean on this agent, and whether puts and gets are allowed on each.

use crate::outcome::Checked;
use crate::records;
use crate::stage::Stage;
use std::collections::BTreeMap;
use xmitq_core::config::{QueueKind, Queues};
use xmitq_core::message::text::joined;
use xmitq_core::message::{Address, Content, DynamicQueueKind, Name, Reason, Refusal};
use xmitq_core::routing::{Directory, MAX_TARGETS, Target};
use xmitq_core::wire::admin::Inhibits;
use xmitq_core::wire::command::PutOptions;
use xmitq_store::{Result, Store};

/// One atomic put may make this many entries, counting one for each message on each queue. This
/// bounds the memory of its commit.
pub const MAX_ENTRIES: usize = 500_000;

pub struct Catalog {
    name: Name,
    definitions: Queues,
    /// The names that the cluster adds to the definitions.
    directory: Directory,
    inhibits: BTreeMap<Name, Inhibits>,
}

impl Catalog {
    pub fn load(store: &mut dyn Store, definitions: &Queues) -> Result<Self> {
        Ok(Self {
            name: definitions.manager.clone(),
            definitions: definitions.clone(),
            directory: Directory::default(),
            inhibits: records::load_inhibits(store)?,
        })
    }

    /// The name of this agent.
    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn definitions(&self) -> &Queues {
        &self.definitions
    }

    /// Returns the old definitions.
    pub fn replace_definitions(&mut self, definitions: Queues) -> Queues {
        std::mem::replace(&mut self.definitions, definitions)
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn set_directory(&mut self, directory: Directory) {
        self.directory = directory;
    }

    /// Returns the queues that each get a copy of a message for this address. Either all of them
    /// take the message, or none does.
    pub fn resolve(&self, address: &Address) -> Checked<Vec<Target>> {
        self.definitions.resolve_in(&self.directory, address)
    }

    /// The targets of a program's put of `count` messages. A publication has none.
    pub fn put_targets(&self, options: &PutOptions, count: usize) -> Checked<Vec<Target>> {
        let is_publication = options.topic.is_some();
        let names_queues = !options.to.is_empty();
        if names_queues == is_publication || (options.retain && !is_publication) {
            return Err(Reason::BadRequest.because(
                "the put has an invalid combination of options: it must name either queues or a \
                 topic, but not both; also, only a publication to a topic can be retained",
            ));
        }
        self.resolve_for_put(&options.to, count)
    }

    /// Like [`Catalog::resolve`], but with the limits of a program's put of `count` messages.
    pub fn resolve_for_put(&self, addresses: &[Address], count: usize) -> Checked<Vec<Target>> {
        let mut targets = Vec::new();
        for address in addresses {
            targets.extend(self.resolve(address)?);
            if targets.len() > MAX_TARGETS || targets.len() * count > MAX_ENTRIES {
                return Err(Reason::TooBig.because(format!(
                    "the put is too large: a put can go to at most {MAX_TARGETS} queues, and can \
                     create at most {MAX_ENTRIES} message copies; split it into smaller puts"
                )));
            }
        }
        match targets.iter().find(|target| target.publishes) {
            Some(target) => Err(self.topic_queue_refusal(&target.queue)),
            None => Ok(Target::distinct(targets)),
        }
    }

    /// Checks that a topic queue may publish this message.
    pub fn check_topic_queue(&self, target: &Target, content: &Content) -> Checked {
        let name = &target.queue;
        self.check_aliases_allow_put(target)?;
        self.check_put_allowed(name)?;
        let patterns = match self.definitions.by_name.get(name).map(|def| &def.kind) {
            Some(QueueKind::Topic(patterns)) => &patterns[..],
            // An operator's repair may have chosen its targets before a reload.
            _ => &[],
        };
        match content.headers().topic {
            Some(topic) if patterns.iter().any(|pattern| pattern.matches(&topic)) => Ok(()),
            Some(topic) => Err(Reason::NotAuthorized.because(format!(
                "topic queue {name} on {} does not accept the topic {topic}, because the queue has \
                 `topic` = {}",
                self.name,
                joined(patterns, ", ")
            ))),
            None => Err(self.topic_queue_refusal(name)),
        }
    }

    pub fn topic_queue_refusal(&self, name: &Name) -> Refusal {
        Reason::WrongType.because(format!(
            "{name} on {} is a topic queue, which programs cannot use directly; it only \
             republishes messages that arrive from a subscription on another agent; use `xmitq \
             publish` and `xmitq subscribe` instead",
            self.name
        ))
    }

    pub fn unknown_queue_refusal(&self, name: &Name) -> Refusal {
        let cause = match name.dynamic_kind() {
            Some(DynamicQueueKind::Temporary) => {
                "; it was a temporary queue, and the program that created it has deleted it or \
                 disconnected"
            }
            Some(DynamicQueueKind::Subscription) => {
                "; the queue belonged to a subscription that has ended"
            }
            Some(DynamicQueueKind::Retained) => {
                " that accepts puts; use `xmitq publish --retain` to retain a publication"
            }
            Some(DynamicQueueKind::Cluster) | None => "",
        };
        Reason::UnknownQueue.because(format!("{} has no queue {name}{cause}", self.name))
    }

    pub fn inhibits(&self, name: &Name) -> Inhibits {
        self.inhibits.get(name).copied().unwrap_or_default()
    }

    /// Inhibits or allows the operations in `which`, and leaves any other operation unchanged.
    pub fn set_inhibits(
        &mut self,
        stage: &mut Stage,
        name: Name,
        which: Inhibits,
        inhibited: bool,
    ) {
        let mut inhibits = self.inhibits(&name);
        if which.puts {
            inhibits.puts = inhibited;
        }
        if which.gets {
            inhibits.gets = inhibited;
        }
        stage.push_synced(records::save_inhibits(&name, inhibits));
        self.inhibits.insert(name, inhibits);
    }

    /// Forgets the inhibits of queues that are not in `definitions`, so that a later queue of the
    /// same name does not begin inhibited.
    pub fn prune_inhibits(&mut self, stage: &mut Stage, definitions: &Queues) {
        let undefined =
            self.inhibits.extract_if(.., |name, _| !definitions.by_name.contains_key(name));
        for (name, _) in undefined {
            stage.push(records::save_inhibits(&name, Inhibits::default()));
        }
    }

    pub fn check_put_allowed(&self, name: &Name) -> Checked {
        if self.inhibits(name).puts {
            return Err(self.inhibited_refusal(Reason::PutInhibited, "puts", name));
        }
        Ok(())
    }

    /// Checks the aliases and remote queues that led to the target.
    pub fn check_aliases_allow_put(&self, target: &Target) -> Checked {
        target.via.iter().try_for_each(|name| self.check_put_allowed(name))
    }

    /// `path` holds the aliases on the way, and then the queue.
    pub fn check_get_allowed(&self, path: &[Name]) -> Checked {
        match path.iter().find(|name| self.inhibits(name).gets) {
            Some(name) => Err(self.inhibited_refusal(Reason::GetInhibited, "gets", name)),
            None => Ok(()),
        }
    }

    fn inhibited_refusal(&self, reason: Reason, what: &str, name: &Name) -> Refusal {
        reason.because(format!(
            "an operator has inhibited {what} on queue {name} at {0}; to allow them again, run \
             `xmitq queue allow {name}` on {0}",
            self.name
        ))
    }
}
