//! Resolves an address to the queues on which a message for it is put.
//!
//! Resolution follows aliases, distribution lists and remote queues until it reaches a local
//! queue, a topic queue, a transmission queue or a name in the cluster.

use crate::config::{QueueKind, Queues};
use crate::message::text::{joined, suggestion};
use crate::message::{Address, Content, DynamicQueueKind, Name, Priority, Reason, Refusal};
use std::collections::BTreeSet;

/// The most queues that one put may go to.
pub const MAX_TARGETS: usize = 10_000;
/// The longest chain of aliases and remote queues.
const MAX_ALIASES: usize = 8;
/// This leaves room for what exits add to a receipt for a file.
const MAX_RECEIPT_SIZE: usize = 16 << 10;

/// One queue to which an address has been resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// A queue that holds messages, unless it is a topic queue.
    pub queue: Name,
    /// The queue is a topic queue.
    pub publishes: bool,
    /// Where the message goes next, if `queue` is a transmission queue.
    pub onward: Option<Address>,
    /// The aliases and remote queues that led here.
    pub via: Vec<Name>,
    pub host_choice: HostChoice,
}

/// Whether the cluster chooses where a message goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostChoice {
    /// Only the address decides.
    Fixed,
    /// `queue` is a name in the cluster, and a host has yet to be chosen for each message.
    Pending,
    /// The cluster has chosen this target.
    Chosen,
}

/// The members and the queues that the cluster is known to have.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub members: BTreeSet<Name>,
    pub queues: BTreeSet<Name>,
}

impl Target {
    pub fn local(queue: Name) -> Self {
        Self {
            queue,
            publishes: false,
            onward: None,
            via: Vec::new(),
            host_choice: HostChoice::Fixed,
        }
    }

    /// Keeps the first target for each destination.
    pub fn distinct(mut targets: Vec<Self>) -> Vec<Self> {
        if targets.len() > 1 {
            let mut seen = BTreeSet::new();
            targets.retain(|target| seen.insert(target.destination()));
        }
        targets
    }

    /// Whether the cluster has yet to choose a host.
    pub fn needs_host(&self) -> bool {
        self.host_choice == HostChoice::Pending
    }

    /// Whether the message ends its journey on this agent.
    pub fn is_local(&self) -> bool {
        self.onward.is_none() && !self.needs_host()
    }

    /// Returns the address at which the message ends up.
    pub fn destination(&self) -> Address {
        self.onward.clone().unwrap_or_else(|| self.queue.clone().into())
    }
}

impl Queues {
    /// Returns at least one target. A distribution list may lead to the same target twice. In a
    /// cluster, a name that is not defined here is assumed to be the cluster's, because only the
    /// queue manager knows those names.
    pub fn resolve(&self, address: &Address) -> Result<Vec<Target>, Refusal> {
        Resolver::run(self, None, address)
    }

    /// Resolves an address with the names that the cluster is known to have. A queue that is
    /// reached twice is returned once.
    pub fn resolve_in(
        &self,
        directory: &Directory,
        address: &Address,
    ) -> Result<Vec<Target>, Refusal> {
        Resolver::run(self, Some(directory), address).map(Target::distinct)
    }

    /// Refuses a message that would reach a consumer here still encrypted or compressed. A message
    /// that is only passing through is accepted, because an exit at a later hop may decode it.
    pub fn check_readable(&self, content: &Content, targets: &[Target]) -> Result<(), Refusal> {
        let Some(encoding) = content.encoding() else { return Ok(()) };
        let needs_plain_body = |target: &&Target| match self.by_name.get(&target.queue) {
            Some(def) => !def.allow_encoded,
            None => !target.needs_host(),
        };
        let mut final_targets = targets.iter().filter(|target| target.onward.is_none());
        let Some(Target { queue, .. }) = final_targets.find(needs_plain_body) else {
            return Ok(());
        };
        let reason = encoding.reason();
        Err(reason.clone().because(format!(
            "the message would reach queue {queue} on {} while still {reason}; add `{}` to \
             `message_exits` at the receiving end of the channel, then run `xmitq reload` and \
             `xmitq dlq replay`. If the queue should accept {reason} messages, set `allow_encoded \
             = true` on the queue instead",
            self.manager,
            encoding.exit(),
        )))
    }

    /// Applies the rules for a partner's messages that belong to the transfer of a file.
    pub fn check_file_message(
        &self,
        content: &Content,
        to: &Address,
        targets: &[Target],
    ) -> Result<(), Refusal> {
        // A receipt needs no permission, so it must be neither large nor urgent.
        let is_modest = || {
            content.encoded().len() <= MAX_RECEIPT_SIZE
                && content.lane().priority <= Priority::default()
        };
        if to.queue.is_file_receipts() && !is_modest() {
            let detail = format!("{to} takes only the receipts for files, and this is not one");
            return Err(Reason::NotAuthorized.because(detail));
        }
        if !content.is_file_part() {
            return Ok(());
        }
        match targets {
            [only] if only.is_local() => self.check_receives_files(&only.queue),
            [only] if !only.needs_host() => Ok(()),
            // The file's sender would take the first receipt for all of them, and delete its copy
            // too soon.
            _ => Err(Reason::WrongType.because(format!(
                "{to} stands for several queues on {}, but the sender of a file must know each \
                 destination; list the destinations on the sending agent, as QUEUE@AGENT",
                self.manager
            ))),
        }
    }

    /// Keeps the parts of files away from the programs that read ordinary queues.
    pub fn check_receives_files(&self, queue: &Name) -> Result<(), Refusal> {
        if self.folders.contains(queue) {
            return Ok(());
        }
        Err(Reason::WrongType.because(format!(
            "queue {queue} on {} is not for files; send them to a queue that a [[folder]] there \
             names in `receive`",
            self.manager
        )))
    }

    /// Returns the address at which other agents reach what this agent calls `address`.
    pub fn reply_address(&self, address: &Address) -> Address {
        match (&address.manager, self.kind(&address.queue)) {
            (None, Some(QueueKind::Remote { queue: Some(queue), manager, .. })) => {
                Address::new(queue.clone(), manager.clone())
            }
            _ => address.or_manager(&self.manager),
        }
    }

    fn kind(&self, name: &Name) -> Option<&QueueKind> {
        self.by_name.get(name).map(|def| &def.kind)
    }
}

/// The state of one resolution.
struct Resolver<'a> {
    queues: &'a Queues,
    directory: Option<&'a Directory>,
    /// The aliases and remote queues on the way to the name that is being resolved.
    via: Vec<Name>,
    targets: Vec<Target>,
}

impl Resolver<'_> {
    fn run(
        queues: &Queues,
        directory: Option<&Directory>,
        address: &Address,
    ) -> Result<Vec<Target>, Refusal> {
        let mut resolver = Resolver { queues, directory, via: Vec::new(), targets: Vec::new() };
        resolver.resolve(address)?;
        Ok(resolver.targets)
    }

    fn resolve(&mut self, address: &Address) -> Result<(), Refusal> {
        let Address { queue, manager } = address;
        let is_offered = || self.queues.by_name.get(queue).is_some_and(|def| def.weight.is_some());
        match manager {
            Some(manager) if *manager != self.queues.manager => self.resolve_remote(queue, manager),
            // The cluster may choose another host even though this agent has the queue too.
            None if is_offered() => self.add_target(queue, None, HostChoice::Pending),
            _ => self.resolve_local(queue),
        }
    }

    fn resolve_local(&mut self, name: &Name) -> Result<(), Refusal> {
        match self.queues.kind(name) {
            Some(QueueKind::Local | QueueKind::Topic(_)) => {
                self.add_target(name, None, HostChoice::Fixed)
            }
            Some(QueueKind::Alias(targets)) => self.follow_definition(name, |resolver| {
                targets.iter().try_for_each(|target| resolver.resolve(target))
            }),
            Some(QueueKind::Remote { queue: Some(queue), manager, transmission_queue }) => {
                let address = Address::new(queue.clone(), manager.clone());
                self.follow_remote_queue(name, address, transmission_queue.as_ref())
            }
            Some(kind @ (QueueKind::Transmission | QueueKind::Remote { queue: None, .. })) => {
                let is_transmission = *kind == QueueKind::Transmission;
                let kind =
                    if is_transmission { "a transmission queue" } else { "an alias for an agent" };
                Err(Reason::WrongType.because(format!(
                    "{name} is {kind}, not a destination queue; name the queue on the other agent \
                     too, as in INBOX@{name}"
                )))
            }
            // Only the queue manager knows whether a temporary queue still exists.
            None if name.dynamic_kind() == Some(DynamicQueueKind::Temporary) => {
                self.add_target(name, None, HostChoice::Fixed)
            }
            None if self.is_cluster_queue(name) => self.add_target(name, None, HostChoice::Pending),
            None => Err(Reason::UnknownQueue.because(format!(
                "{} has no queue {name}{}",
                self.queues.manager,
                self.unknown_name_hint(name, false)
            ))),
        }
    }

    /// Resolves `queue@name`, where `name` is not this agent's.
    fn resolve_remote(&mut self, queue: &Name, name: &Name) -> Result<(), Refusal> {
        let address = Address::new(queue.clone(), name.clone());
        match (self.queues.kind(name), &self.queues.default_transmission) {
            (Some(QueueKind::Transmission), _) => self.add_transmission_target(name, address),
            (Some(QueueKind::Remote { queue: None, manager, transmission_queue }), _) => {
                let address = Address::new(queue.clone(), manager.clone());
                self.follow_remote_queue(name, address, transmission_queue.as_ref())
            }
            _ if self.is_cluster_member(name) => {
                self.add_transmission_target(&name.cluster_queue(), address)
            }
            (_, Some(default)) => self.add_transmission_target(default, address),
            (_, None) => Err(Reason::UnknownManager.because(format!(
                "{} has no route to {address}: it has no transmission queue {name}{}",
                self.queues.manager,
                self.unknown_name_hint(name, true)
            ))),
        }
    }

    /// Follows the remote queue `name`, which refers to `address`.
    fn follow_remote_queue(
        &mut self,
        name: &Name,
        address: Address,
        transmission_queue: Option<&Name>,
    ) -> Result<(), Refusal> {
        self.follow_definition(name, |resolver| match transmission_queue {
            Some(transmission_queue) => {
                resolver.add_transmission_target(transmission_queue, address)
            }
            None => resolver.resolve(&address),
        })
    }

    /// Runs `step` with `name` added to `via`, unless that makes a loop or too long a chain.
    fn follow_definition(
        &mut self,
        name: &Name,
        step: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let is_circular_or_too_deep = self.via.contains(name) || self.via.len() == MAX_ALIASES;
        self.via.push(name.clone());
        if is_circular_or_too_deep {
            return Err(Reason::TooManyHops.because(format!(
                "the aliases and remote queues on {} form a loop, or a chain of more than \
                 {MAX_ALIASES} names: {}",
                self.queues.manager,
                joined(&self.via, ", ")
            )));
        }
        step(self)?;
        self.via.pop();
        Ok(())
    }

    fn add_transmission_target(
        &mut self,
        transmission_queue: &Name,
        onward: Address,
    ) -> Result<(), Refusal> {
        self.add_target(transmission_queue, Some(onward), HostChoice::Fixed)
    }

    fn add_target(
        &mut self,
        queue: &Name,
        onward: Option<Address>,
        host_choice: HostChoice,
    ) -> Result<(), Refusal> {
        if self.targets.len() == MAX_TARGETS {
            let detail = format!(
                "the message has too many destinations; a distribution list can have at most \
                 {MAX_TARGETS} queues"
            );
            return Err(Reason::TooBig.because(detail));
        }
        // A member would trust such a message as a notice from the agent that passed it on.
        if onward.as_ref().is_some_and(|address| address.queue.is_notices()) {
            let detail = format!(
                "{} is reserved for cluster updates, so messages cannot be sent to it",
                Name::notices()
            );
            return Err(Reason::NotAuthorized.because(detail));
        }
        let publishes = matches!(self.queues.kind(queue), Some(QueueKind::Topic(_)));
        let via = self.via.clone();
        self.targets.push(Target { queue: queue.clone(), publishes, onward, via, host_choice });
        Ok(())
    }

    /// Without a directory, this is true of any name that might be a queue of the cluster.
    fn is_cluster_queue(&self, queue: &Name) -> bool {
        match self.directory {
            Some(directory) => directory.queues.contains(queue),
            None => self.queues.cluster.is_some() && queue.dynamic_kind().is_none(),
        }
    }

    /// Without a directory, this is true of any name that has no other route.
    fn is_cluster_member(&self, manager: &Name) -> bool {
        match self.directory {
            Some(directory) => directory.members.contains(manager),
            None => self.queues.cluster.is_some() && self.queues.default_transmission.is_none(),
        }
    }

    /// Returns the end of the message about an unknown queue or agent, with any likely spelling.
    fn unknown_name_hint(&self, name: &Name, is_manager: bool) -> String {
        let mut candidates = Vec::new();
        for (known, def) in &self.queues.by_name {
            let is_other = self.via.contains(known) || known.is_file_receipts();
            if def.kind.names_manager() == is_manager && !is_other {
                candidates.push(known.as_str());
            }
        }
        if let Some(directory) = self.directory {
            let names = if is_manager { &directory.members } else { &directory.queues };
            candidates.extend(names.iter().map(Name::as_str));
        }
        let about_cluster = match &self.queues.cluster {
            Some(cluster) if is_manager => {
                format!(", and {name} is not a known member of cluster {}", cluster.name)
            }
            Some(cluster) => {
                format!(", and no known member of cluster {} offers that queue", cluster.name)
            }
            None => String::new(),
        };
        about_cluster + &suggestion(name.as_str(), candidates)
    }
}
