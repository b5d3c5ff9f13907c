//! Where a message that an operator moves may go, and what it must pass first.

use super::rescreen::Rescreener;
use crate::{Current, Shared, wall_clock};
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, Directory, QueueKind, Target};
use xmitq_core::message::{Address, DeadLetter, DynamicQueueKind, Encoding, Message, Name, Reason};
use xmitq_manager::{Checked, IncomingChannel};

pub struct Passage<'a> {
    shared: &'a Shared,
    current: Arc<Current>,
    directory: Directory,
    /// Where the messages are.
    queue: Name,
    /// None in a dry run, since an exit may write files. It is then taken to pass.
    exits: Option<Rescreener>,
}

type Bound = (Message, Vec<Target>);

impl<'a> Passage<'a> {
    pub fn new(shared: &'a Shared, directory: Directory, queue: Name, dry_run: bool) -> Self {
        Self {
            shared,
            current: shared.current(),
            directory,
            queue,
            exits: (!dry_run).then(Rescreener::default),
        }
    }

    pub fn force(&self, mut message: Message, to: Option<&Address>) -> Checked<Bound> {
        message.envelope.expiry.take_if(|time| *time <= wall_clock());
        self.targets(&message, to).map(|targets| (message, targets))
    }

    pub async fn prepare(&mut self, message: Message, to: Option<&Address>) -> Checked<Bound> {
        check_state(&message, to)?;
        match message.envelope.dead_letter.clone() {
            Some(dead) if dead.was_arriving => self.arrive_again(message, &dead, to).await,
            None if let Some(dead) = self.as_if_just_arrived(&message, to) => {
                self.arrive_again(message, &dead, to).await
            }
            dead => {
                let targets = self.targets(&message, to)?;
                for (dead, target) in
                    dead.iter().flat_map(|dead| targets.iter().map(move |target| (dead, target)))
                {
                    check_exits_are_there(dead, &self.exits_after(target))?;
                }
                self.current.config.queues.check_readable(&message.content, &targets)?;
                Ok((message, targets))
            }
        }
    }

    /// A message may be on a local queue still encrypted or compressed. Moving it runs the exits
    /// of its partner's channel that can undo that, as the replay of a dead letter would.
    fn as_if_just_arrived(&self, message: &Message, to: Option<&Address>) -> Option<DeadLetter> {
        let encoding = message.content.encoding().filter(|_| to.is_some())?;
        let partner = message.envelope.received_from.as_ref()?;
        let why = self
            .current
            .config
            .queues
            .check_readable(&message.content, &self.targets(message, to).ok()?)
            .err()?;
        let channels = &self.current.config.channels;
        let mut defs =
            channels.one_of_each().into_iter().filter_map(|def| channels.find(&def.name, partner));
        let def =
            defs.find(|def| def.partner == *partner && !def.sends() && has_exit(def, encoding))?;
        Some(DeadLetter { channel: Some(def.name.clone()), was_arriving: true, ..why.into() })
    }

    /// As its channel would take it now.
    async fn arrive_again(
        &mut self,
        mut message: Message,
        dead: &DeadLetter,
        to: Option<&Address>,
    ) -> Checked<Bound> {
        let source = self.source(&message, dead);
        let is_screened = !dead.exits.is_empty() || self.can_decode(&source, &message, to);
        if is_screened {
            let source = source.clone()?;
            check_exits_are_there(dead, &source.def.exits.message_names())?;
            if let Some(exits) = &mut self.exits {
                message = exits.screen(self.shared, &source, message).await?;
            }
        }
        let mut targets = self.targets(&message, to);
        if let (None, Some(destination)) = (to, &message.envelope.destination) {
            let (source, queues) = (source?, &self.current.config.queues);
            let source = source.for_message(&message.envelope);
            targets = source.permit(
                queues,
                destination,
                targets,
                source.author(&message.content).as_deref(),
            );
        }
        let targets = targets?;
        message.envelope.needs_authors_authority = None;
        if self.exits.is_some() || !is_screened {
            self.current.config.queues.check_readable(&message.content, &targets)?;
        }
        Ok((message, targets))
    }

    /// The channel that a dead letter came on, as it is defined now.
    fn source(&self, message: &Message, dead: &DeadLetter) -> Checked<IncomingChannel> {
        let named = dead.channel.as_ref().zip(message.envelope.received_from.as_ref());
        let def = named.and_then(|(channel, partner)| {
            self.current
                .config
                .channels
                .find(channel, partner)
                .filter(|def| def.partner == *partner && !def.sends())
        });
        let gone = || {
            Reason::UnknownChannel
                .because("the channel that it came on is gone, so only --force replays it")
        };
        def.map(|def| IncomingChannel { user: dead.user.clone().or(def.user.clone()), def })
            .ok_or_else(gone)
    }

    /// Whether it is for a queue here, and its channel has since been given the exit that it needs.
    fn can_decode(
        &self,
        source: &Checked<IncomingChannel>,
        message: &Message,
        to: Option<&Address>,
    ) -> bool {
        let Some(encoding) = message.content.encoding() else { return false };
        source.as_ref().is_ok_and(|source| has_exit(&source.def, encoding))
            && self
                .targets(message, to)
                .is_ok_and(|all| all.iter().any(|target| target.onward.is_none()))
    }

    fn exits_after(&self, target: &Target) -> Vec<String> {
        self.current
            .reader(&target.queue)
            .map(|channel| channel.def().exits.message_names())
            .unwrap_or_default()
    }

    /// A transmission queue as `to` changes the way, and not the destination.
    fn targets(&self, message: &Message, to: Option<&Address>) -> Checked<Vec<Target>> {
        let (queues, destination) =
            (&self.current.config.queues, message.envelope.destination.as_ref());
        let is_way = |to: &Address| {
            to.manager.is_none()
                && queues
                    .by_name
                    .get(&to.queue)
                    .is_some_and(|def| def.kind == QueueKind::Transmission)
        };
        let targets = match (to, destination) {
            (Some(to), Some(destination)) if is_way(to) => {
                vec![Target {
                    onward: Some(destination.on(&queues.manager)),
                    ..Target::local(to.queue.clone())
                }]
            }
            // No name leads there, since only the agent itself may put to a subscription.
            (None, Some(destination)) if is_for_subscriber(message, &queues.manager) => {
                vec![Target::local(destination.queue.clone())]
            }
            (Some(address), _) | (_, Some(address)) => {
                queues.resolve_in(&self.directory, address)?
            }
            (None, None) => {
                return Err(Reason::BadRequest
                    .because("it has no destination of its own; name a queue for it"));
            }
        };
        if targets.iter().any(|target| target.queue == self.queue) {
            return Err(Reason::BadRequest.because(format!("it would come back to {}", self.queue)));
        }
        Ok(targets)
    }
}

fn is_for_subscriber(Message { envelope, content }: &Message, here: &Name) -> bool {
    let is_own = |to: &Address| {
        to.queue.dynamic_kind() == Some(DynamicQueueKind::Subscription)
            && to.manager.as_ref() == Some(here)
    };
    envelope.destination.as_ref().is_some_and(is_own)
        && envelope.dead_letter.as_ref().is_some_and(|dead| dead.channel.is_none())
        && content.headers().topic.is_some()
}

fn check_state(Message { envelope, .. }: &Message, to: Option<&Address>) -> Checked {
    let (reason, why) = match envelope
        .dead_letter
        .as_ref()
        .map(|dead| (&dead.why.reason, dead.was_arriving))
    {
        Some((Reason::AlreadyDelivered, _)) => (Reason::AlreadyDelivered, "the partner has had it"),
        Some((Reason::Damaged, _)) => (Reason::Damaged, "it is not what was put"),
        Some((Reason::NotAuthorized, false)) if to.is_none() => {
            return Err(Reason::NotAuthorized.because(
                "it is a report that was made without the partner's authority, so only --to or --force moves it",
            ));
        }
        _ if envelope.expiry.is_some_and(|time| time <= wall_clock()) => {
            (Reason::Expired, "it has expired")
        }
        _ => return Ok(()),
    };
    Err(reason.because(format!("{why}, so only --force moves it")))
}

fn has_exit(def: &ChannelDef, encoding: Encoding) -> bool {
    def.exits.message.iter().any(|exit| exit.name == encoding.exit())
}

fn check_exits_are_there(dead: &DeadLetter, exits: &[String]) -> Checked {
    match dead.exits.iter().find(|exit| !exits.contains(exit)) {
        Some(exit) => Err(Reason::RejectedByExit.because(format!(
            "exit {exit} has not passed it, and would not see it again; only --force moves it past that exit"
        ))),
        None => Ok(()),
    }
}
