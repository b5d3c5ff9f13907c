//! Putting messages on queues, the dead-letter queue included.

use super::route::Target;
use super::*;
use crate::message::text::size;
use crate::message::{Address, Content, DeadLetter, Envelope, Message, Refusal};

/// Puts are refused below this much free disk, because gets and channels need some
/// room to make more.
pub const DISK_RESERVE: u64 = 64 << 20;

type Outcome = std::result::Result<(), Refusal>;

impl Manager {
    pub(super) fn put(
        &mut self,
        session: SessionId,
        to: &Address,
        contents: Vec<Content>,
        follows: bool,
    ) {
        let mut count = 0;
        let outcome = if follows && self.refused.contains(&session) {
            Err(Reason::BadRequest.because("an earlier message was refused"))
        } else {
            self.resolver.resolve(to).and_then(|targets| {
                contents.iter().try_for_each(|content| {
                    self.place(&targets, Envelope::default(), content).inspect(|()| count += 1)
                })
            })
        };
        match outcome {
            Ok(()) => self.refused.remove(&session),
            Err(_) => self.refused.insert(session),
        };
        self.stage.reply(session, Event::Stored { count, refusal: outcome.err() });
    }

    /// Puts one message on every target, or on none.
    pub(super) fn place(
        &mut self,
        targets: &[Target],
        mut envelope: Envelope,
        content: &Content,
    ) -> Outcome {
        targets.iter().try_for_each(|target| self.admit(&target.queue, content))?;
        self.check_disk(content)?;
        if !targets.is_empty() {
            self.stage.content(content);
        }
        for target in targets {
            envelope.destination = target.onward.clone();
            if let Some(queue) = self.queues.get_mut(&target.queue) {
                self.stage.add(queue, content.lane(), &envelope);
            }
        }
        Ok(())
    }

    fn admit(&mut self, name: &Name, content: &Content) -> Outcome {
        let manager = &self.name;
        let Some(queue) = self.queues.get_mut(name) else {
            return Err(Reason::UnknownQueue.because(format!("{manager} has no queue {name}")));
        };
        let (len, max) = (content.body().len(), queue.def.max_message_size());
        if len > max {
            return Err(Reason::TooBig.because(format!(
                "the message has {len} bytes, and {name} on {manager} takes up to {}; \
                 raise `max_message_size` on {}",
                size(max),
                if queue.is_transmission() {
                    "both ends of its channel, and on the queue that it is for"
                } else {
                    "the queue"
                },
            )));
        }
        if let Some(max) = queue.def.max_depth.filter(|&max| queue.depth() >= max) {
            queue.turned_away = true;
            let detail = format!("{name} on {manager} is full at its `max_depth` of {max}");
            return Err(Reason::QueueFull.because(detail));
        }
        Ok(())
    }

    pub(super) fn check_disk(&self, content: &Content) -> Outcome {
        match self.stage.free_space() {
            Some(free) if free < DISK_RESERVE + content.encoded().len() as u64 => {
                Err(Reason::DiskFull.because(format!(
                    "the disk of {} is nearly full; puts resume when {} more than the message is free",
                    self.name,
                    size(DISK_RESERVE)
                )))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn dead_letter(
        &mut self,
        message: &Message,
        why: &Refusal,
        channel: &Name,
    ) -> Outcome {
        let unusable = |cause: &str| {
            Reason::NoDeadLetterQueue
                .because(format!("{why}, and it cannot become a dead letter: {cause}"))
        };
        let Some(name) = self.definitions.dead_letter.clone() else {
            return Err(unusable(&format!("{} has `dead_letter_queue = false`", self.name)));
        };
        self.admit(&name, &message.content).map_err(|refusal| unusable(&refusal.detail))?;
        self.set_aside(message.clone(), why.clone(), Some(channel));
        Ok(())
    }

    /// Makes a dead letter whatever the limits, for a message that can neither stay nor wait.
    pub(super) fn set_aside(&mut self, mut message: Message, why: Refusal, channel: Option<&Name>) {
        message.envelope.dead_letter =
            Some(Box::new(DeadLetter { why, channel: channel.cloned() }));
        if let Some(queue) = self.queues.get_mut(&self.definitions.set_aside) {
            self.stage.content(&message.content);
            self.stage.add(queue, message.content.lane(), &message.envelope);
        }
    }
}
