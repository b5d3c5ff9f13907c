//! Deciding where a message that an operator moves may go, and which exits it must pass first.

use super::exit_replay::ExitReplayer;
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, QueueKind, Queues};
use xmitq_core::message::{Address, DeadLetter, DynamicQueueKind, Encoding, Message, Name, Reason};
use xmitq_core::routing::{Directory, Target};
use xmitq_manager::{Checked, IncomingChannel};
use xmitq_platform::wall_clock;
use xmitq_runtime::{Agent, Snapshot};

/// In every method, `to` is the queue that the operator has named. Without one, a message goes to
/// its own destination.
pub(super) struct Mover<'a> {
    agent: &'a Agent,
    snapshot: Arc<Snapshot>,
    directory: Directory,
    /// The messages are on this queue now.
    queue: Name,
    /// This is `None` in a dry run, since an exit may write files. The exits are then assumed to
    /// pass.
    exits: Option<ExitReplayer>,
}

/// A message that is ready to be moved, and the queues that it goes to.
type Move = (Message, Vec<Target>);

impl<'a> Mover<'a> {
    pub fn new(agent: &'a Agent, directory: Directory, queue: Name, dry_run: bool) -> Self {
        let exits = (!dry_run).then(ExitReplayer::default);
        Self { agent, snapshot: agent.snapshot(), directory, queue, exits }
    }

    fn queues(&self) -> &Queues {
        &self.snapshot.config.queues
    }

    /// Makes no check and runs no exit. A message that has expired loses its expiry.
    pub fn force(&self, mut message: Message, to: Option<&Address>) -> Checked<Move> {
        message.envelope.expiry.take_if(|time| *time <= wall_clock());
        let targets = self.targets(&message, to)?;
        Ok((message, targets))
    }

    pub async fn prepare(&mut self, message: Message, to: Option<&Address>) -> Checked<Move> {
        check_movable(&message, to)?;
        let dead_letter = message.envelope.dead_letter.clone();
        let arrival = match &dead_letter {
            Some(dead) => dead.was_arriving.then(|| DeadLetter::clone(dead)),
            None => self.arrival_that_would_decode(&message, to),
        };
        if let Some(arrival) = arrival {
            return self.replay_arrival(message, &arrival, to).await;
        }
        let targets = self.targets(&message, to)?;
        if let Some(dead) = &dead_letter {
            for target in &targets {
                check_pending_exits_remain(dead, &self.outgoing_message_exits(target))?;
            }
        }
        self.queues().check_readable(&message.content, &targets)?;
        Ok((message, targets))
    }

    /// A message on a local queue may still be encrypted or compressed. If a channel from its
    /// partner can undo that, moving the message is treated as the replay of a dead letter.
    fn arrival_that_would_decode(
        &self,
        message: &Message,
        to: Option<&Address>,
    ) -> Option<DeadLetter> {
        let encoding = message.content.encoding().filter(|_| to.is_some())?;
        let partner = message.envelope.received_from.as_ref()?;
        let targets = self.targets(message, to).ok()?;
        let unreadable = self.queues().check_readable(&message.content, &targets).err()?;
        let channels = &self.snapshot.config.channels;
        let def = channels
            .one_per_name()
            .into_iter()
            .filter_map(|def| channels.find(&def.name, partner))
            .find(|def| receives_from(def, partner) && can_decode(def, encoding))?;
        let channel = Some(def.name.clone());
        Some(DeadLetter { channel, was_arriving: true, ..unreadable.into() })
    }

    /// Treats the message as its channel would if it arrived now.
    async fn replay_arrival(
        &mut self,
        mut message: Message,
        dead: &DeadLetter,
        to: Option<&Address>,
    ) -> Checked<Move> {
        let channel = self.arrival_channel(&message, dead);
        let needs_exits = !dead.exits.is_empty()
            || channel.as_ref().is_ok_and(|channel| self.would_decode(channel, &message, to));
        if needs_exits {
            let channel = channel.clone()?;
            check_pending_exits_remain(dead, &channel.def.exits.message_names())?;
            if let Some(exits) = &mut self.exits {
                message = exits.replay(self.agent, &channel, message).await?;
            }
        }
        let mut targets = self.targets(&message, to);
        // The partner chose the message's own destination, so the channel's permissions apply.
        if let (None, Some(destination)) = (to, &message.envelope.destination) {
            let channel = channel?;
            let channel = channel.for_message(&message.envelope);
            let author = channel.author(&message.content);
            targets =
                channel.authorize_targets(self.queues(), destination, targets, author.as_deref());
        }
        let targets = targets?;
        message.envelope.needs_author_permission = None;
        let has_skipped_exits = needs_exits && self.exits.is_none();
        if !has_skipped_exits {
            self.queues().check_readable(&message.content, &targets)?;
        }
        Ok((message, targets))
    }

    /// Returns the channel that a dead letter arrived on, as it is defined now.
    fn arrival_channel(&self, message: &Message, dead: &DeadLetter) -> Checked<IncomingChannel> {
        if let (Some(name), Some(partner)) = (&dead.channel, &message.envelope.received_from)
            && let Some(def) = self.snapshot.config.channels.find(name, partner)
            && receives_from(&def, partner)
        {
            return Ok(IncomingChannel { user: dead.user.clone().or(def.user.clone()), def });
        }
        Err(Reason::UnknownChannel.because(
            "the channel on which the message arrived is no longer defined, so that channel's \
             checks cannot be applied; use `--force` to replay the message anyway",
        ))
    }

    /// Says whether the message is for a local queue, and the channel now has the exit to decode it.
    fn would_decode(
        &self,
        channel: &IncomingChannel,
        message: &Message,
        to: Option<&Address>,
    ) -> bool {
        let has_local = |targets: Vec<Target>| targets.iter().any(|target| target.onward.is_none());
        message.content.encoding().is_some_and(|encoding| can_decode(&channel.def, encoding))
            && self.targets(message, to).is_ok_and(has_local)
    }

    fn outgoing_message_exits(&self, target: &Target) -> Vec<String> {
        let channel = self.snapshot.channel_reading(&target.queue);
        channel.map(|channel| channel.def().exits.message_names()).unwrap_or_default()
    }

    /// Naming a transmission queue as `to` changes the message's route, and keeps its destination.
    fn targets(&self, message: &Message, to: Option<&Address>) -> Checked<Vec<Target>> {
        let queues = self.queues();
        let is_transmission_queue = |to: &Address| {
            let def = queues.by_name.get(&to.queue).filter(|_| to.manager.is_none());
            def.is_some_and(|def| def.kind == QueueKind::Transmission)
        };
        let targets = match (to, message.envelope.destination.as_ref()) {
            (Some(to), Some(destination)) if is_transmission_queue(to) => {
                let onward = Some(destination.or_manager(&queues.manager));
                vec![Target { onward, ..Target::local(to.queue.clone()) }]
            }
            // No name resolves to a subscription's queue, since only the agent may put to one.
            (None, Some(destination)) if is_for_subscriber(message, &queues.manager) => {
                vec![Target::local(destination.queue.clone())]
            }
            (Some(address), _) | (_, Some(address)) => {
                queues.resolve_in(&self.directory, address)?
            }
            (None, None) => {
                return Err(Reason::BadRequest.because(
                    "the message has no destination of its own; add the name of a destination \
                     queue to the command",
                ));
            }
        };
        if targets.iter().any(|target| target.queue == self.queue) {
            return Err(Reason::BadRequest.because(format!(
                "the message would return to the same queue, {}; choose a different destination",
                self.queue
            )));
        }
        Ok(targets)
    }
}

fn receives_from(def: &ChannelDef, partner: &Name) -> bool {
    def.partner == *partner && !def.sends()
}

fn can_decode(def: &ChannelDef, encoding: Encoding) -> bool {
    def.exits.message.iter().any(|exit| exit.name == encoding.exit())
}

/// Says whether this is a publication that a subscription of this agent has made a dead letter.
fn is_for_subscriber(Message { envelope, content }: &Message, agent: &Name) -> bool {
    let is_own_subscription = |to: &Address| {
        to.queue.dynamic_kind() == Some(DynamicQueueKind::Subscription)
            && to.manager.as_ref() == Some(agent)
    };
    envelope.destination.as_ref().is_some_and(is_own_subscription)
        && envelope.dead_letter.as_ref().is_some_and(|dead| dead.channel.is_none())
        && content.headers().topic.is_some()
}

/// Refuses a message that would do harm if it were delivered now.
fn check_movable(Message { envelope, .. }: &Message, to: Option<&Address>) -> Checked {
    let force_required_refusal = |reason: Reason, why| {
        Err(reason.because(format!("{why}; use `--force` to move it anyway")))
    };
    if let Some(dead) = &envelope.dead_letter {
        match dead.why.reason {
            Reason::AlreadyDelivered => {
                return force_required_refusal(
                    Reason::AlreadyDelivered,
                    "the partner has already received the message",
                );
            }
            Reason::Damaged => {
                return force_required_refusal(Reason::Damaged, "the message is damaged");
            }
            Reason::NotAuthorized if !dead.was_arriving && to.is_none() => {
                return Err(Reason::NotAuthorized.because(
                    "the message is a report about a message from a partner, and that partner may \
                     not have permission to put to the report's destination; use `--to` to choose \
                     a queue, or `--force` to move it anyway",
                ));
            }
            _ => {}
        }
    }
    if envelope.expiry.is_some_and(|time| time <= wall_clock()) {
        return force_required_refusal(Reason::Expired, "the message has expired");
    }
    Ok(())
}

/// A dead letter lists the exits that have not passed it. It must not get round any of them.
fn check_pending_exits_remain(dead: &DeadLetter, exits_ahead: &[String]) -> Checked {
    match dead.exits.iter().find(|exit| !exits_ahead.contains(exit)) {
        Some(exit) => Err(Reason::RejectedByExit.because(format!(
            "the message has not passed exit {exit} yet, and this move would bypass that exit; use \
             `--force` to move it anyway"
        ))),
        None => Ok(()),
    }
}
