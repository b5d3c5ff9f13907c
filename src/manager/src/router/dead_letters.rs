//! What becomes of messages that are undeliverable, damaged or expired.

use super::Router;
use crate::outcome::Checked;
use crate::queue::Item;
use crate::queue_set::{DEAD_LETTER_RESERVE, Load, Removal};
use crate::request::Undelivered;
use xmitq_core::message::text::{count, timestamp};
use xmitq_core::message::{DeadLetter, Message, Name, Reason, report};
use xmitq_history::{Fate, IdDigest, Source};
use xmitq_store::{Result, Span, Store};

impl Router<'_> {
    /// Makes the message a dead letter, or drops it if it asks for that. Fails if the dead-letter
    /// queue cannot take it, unless an operator has skipped it.
    pub fn give_up(
        &mut self,
        message: Message,
        dead: DeadLetter,
        source: Source,
    ) -> Checked<Undelivered> {
        let why = dead.why.clone();
        // A message that an exit has stopped may be forged, and so may its request to be discarded.
        let is_suspect = matches!(why.reason, Reason::RejectedByExit | Reason::Skipped);
        // A message that only needs a missing exit is delivered as soon as the exit is added.
        let lacks_exit = matches!(why.reason, Reason::Encrypted | Reason::Compressed);
        if message.content.report() & report::DISCARD != 0 && !is_suspect && !lacks_exit {
            self.report_exception(&message, &dead);
            self.base.stage.record_drop(source, &message.content, why.reason.as_str());
            return Ok(Undelivered::Dropped(why));
        }
        if why.reason != Reason::Skipped
            && let Err(cause) = self.admit_dead_letter(Load::from_contents([&message.content]))
        {
            let detail =
                format!("{why}; the refused message cannot become a dead letter, because {cause}");
            return Err(Reason::NoDeadLetterQueue.because(detail));
        }
        self.report_exception(&message, &dead);
        self.set_aside(message, dead, source);
        Ok(Undelivered::DeadLetter(why))
    }

    /// Checks that the dead-letter queue can take the load. The error is a phrase that says why
    /// not.
    pub(super) fn admit_dead_letter(&mut self, load: Load) -> std::result::Result<(), String> {
        let manager = self.base.catalog.name();
        let Some(queue) = self.base.catalog.definitions().dead_letter.clone() else {
            return Err(format!("{manager} has `dead_letter_queue = false`"));
        };
        if self.base.stage.free_space().is_some_and(|free| free < DEAD_LETTER_RESERVE + load.bytes)
        {
            return Err(format!("the disk of {manager} is full"));
        }
        self.admit_to(&queue, load).map_err(|refusal| refusal.detail)
    }

    /// Makes a dead letter whatever the limits, for a message that can neither stay nor wait.
    pub fn set_aside(&mut self, mut message: Message, dead: DeadLetter, source: Source) {
        let base = &mut *self.base;
        let time = Some(base.stage.wall());
        message.envelope.dead_letter = Some(Box::new(DeadLetter { time, ..dead }));
        let queue = &base.catalog.definitions().set_aside_queue;
        base.stage.push_content(&message.content);
        base.queues.add(&mut base.stage, queue, &message.content, &message.envelope, source);
    }

    /// Takes a message off its queue and sets it aside, in one commit.
    pub fn move_aside(&mut self, from: &Name, item: Item, dead: DeadLetter) {
        self.base.queues.remove(&mut self.base.stage, from, item.lane, item.span, Removal::Moved);
        let source = Source::moved(item.n());
        if IdDigest::of(&item.message.content).is_none() {
            // A damaged message has lost its id, so the history cannot follow it any further.
            self.base.stage.record_all_left((from, item.lane), item.span, Fate::Damaged);
        }
        self.set_aside(*item.message, dead, source);
    }

    /// Sets the damaged messages aside, and removes the others as expired.
    pub fn remove_unusable(
        &mut self,
        store: &mut dyn Store,
        name: &Name,
        items: Vec<Item>,
    ) -> Result<()> {
        let mut damaged = Vec::new();
        let mut expired = Vec::new();
        for mut item in items {
            let Some(mut damage) = item.damage.take() else {
                expired.push(item);
                continue;
            };
            // The time of arrival may be the only way left to identify a damaged message.
            let lane = self.base.queues.existing(name).key(item.lane);
            if let Some(head) = store.heads(lane, Span::only(item.n()), 1)?.pop() {
                damage.detail +=
                    &format!("; it arrived on the queue at {}", timestamp(head.arrived));
            }
            damaged.push((item, *damage));
        }
        if let Some((_, first)) = damaged.first() {
            let all = count(damaged.len(), "damaged message");
            let aside = &self.base.catalog.definitions().set_aside_queue;
            tracing::error!(
                "moved {all} to the dead-letter queue {aside}, keeping the bytes that could be \
                 read; first error: {}",
                first.detail
            );
        }
        for (item, damage) in damaged {
            self.move_aside(name, item, damage.into());
        }
        self.remove_expired(name, expired);
        Ok(())
    }

    /// Removes and reports expired messages. The removals are synced before any later message is
    /// handed out.
    pub fn remove_expired(&mut self, name: &Name, items: Vec<Item>) {
        if !items.is_empty() {
            tracing::info!("{} expired on queue {name}", count(items.len(), "message"));
        }
        for item in items {
            let removal = Removal::Ended(Fate::Expired, IdDigest::of(&item.message.content));
            self.base.queues.remove(&mut self.base.stage, name, item.lane, item.span, removal);
            self.report_expiry(&item.message, name);
        }
    }
}
