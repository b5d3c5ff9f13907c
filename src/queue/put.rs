//! Putting messages on queues.

use super::*;
use crate::config::MAX_TARGETS;
use crate::message::report::Kind;
use crate::message::text::size;
use crate::message::{Address, Content, Envelope};
use crate::wire::command::{Fresh, PutOptions, Stored};

/// Puts are refused below this much free disk, because gets and channels need some
/// room to make more.
pub const DISK_RESERVE: u64 = 64 << 20;
/// Dead letters may use some of that, but not what the store needs to remove messages.
pub const DEAD_LETTER_RESERVE: u64 = 16 << 20;
/// Messages times their queues, in one atomic put. It bounds the memory of its commit.
const MAX_ENTRIES: usize = 500_000;

/// What each target has to take.
#[derive(Clone, Copy)]
pub struct Load {
    pub messages: u64,
    largest_body: usize,
    bytes: u64,
}

impl Load {
    /// One message with nothing in it.
    pub const EMPTY: Self = Self { messages: 1, largest_body: 0, bytes: 0 };

    pub fn of<'a>(contents: impl IntoIterator<Item = &'a Content>) -> Self {
        contents.into_iter().fold(Self { messages: 0, ..Self::EMPTY }, |load, content| Self {
            messages: load.messages + 1,
            largest_body: load.largest_body.max(content.body().len()),
            bytes: load.bytes + content.encoded().len() as u64,
        })
    }
}

impl Manager {
    pub(super) fn put(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        options: &PutOptions,
        messages: &[Fresh],
    ) -> Result<()> {
        let mut stored = Stored::default();
        stored.refusal = match self.targets(session, options, messages.len()) {
            Ok(targets) => self.put_to(store, &targets, options, messages, &mut stored)?.err(),
            Err(refusal) => Some(refusal),
        };
        match stored.refusal {
            None => self.refused.remove(&session),
            Some(_) => self.refused.insert(session),
        };
        self.stage.reply(session, Event::Stored(stored));
        Ok(())
    }

    fn targets(
        &self,
        session: SessionId,
        options: &PutOptions,
        count: usize,
    ) -> Checked<Vec<Target>> {
        if options.follows && self.refused.contains(&session) {
            return Err(Reason::BadRequest.because("an earlier message was refused"));
        }
        if options.to.is_empty() {
            return Err(Reason::BadRequest.because("the put names no queue"));
        }
        let mut targets = Vec::new();
        for address in &options.to {
            targets.extend(self.resolver.resolve(address)?);
            if targets.len() > MAX_TARGETS || targets.len() * count > MAX_ENTRIES {
                return Err(Reason::TooBig.because(format!(
                    "a put may go to {MAX_TARGETS} queues, and an atomic one make {MAX_ENTRIES} copies; split it"
                )));
            }
        }
        Ok(route::distinct(targets))
    }

    fn put_to(
        &mut self,
        store: &mut dyn Store,
        targets: &[Target],
        options: &PutOptions,
        messages: &[Fresh],
        stored: &mut Stored,
    ) -> Result<Checked> {
        let lifetime =
            options.expiry.map(|life| u64::try_from(life.as_millis()).unwrap_or(u64::MAX));
        let expiry = lifetime.map(|life| life.saturating_add(self.stage.wall()));
        let envelope = Envelope { expiry, ..Envelope::default() };
        for together in messages.chunks(if options.atomic { messages.len().max(1) } else { 1 }) {
            let sorted = self.sort_out_repeats(store, &options.to, together)?;
            if !sorted.new.is_empty() {
                let load = Load::of(sorted.new.iter().map(|(content, _)| *content));
                if let Err(refusal) = self.admit(targets, load) {
                    return Ok(Err(refusal));
                }
            }
            for (content, key) in sorted.new {
                self.enter(targets, &envelope, content);
                key.into_iter().for_each(|key| self.remember(key, targets, content));
                self.announce_arrival(targets, &envelope, content);
            }
            stored.count += together.len() as u64;
            stored.repeated += sorted.repeated;
            stored.differing += sorted.differing;
        }
        Ok(Ok(()))
    }

    /// Puts one message on every target, or on none.
    pub(super) fn place(
        &mut self,
        targets: &[Target],
        envelope: &Envelope,
        content: &Content,
    ) -> Checked {
        self.admit(targets, Load::of([content]))?;
        self.enter(targets, envelope, content);
        self.announce_arrival(targets, envelope, content);
        Ok(())
    }

    /// Whatever the limits. The targets share one copy of the content.
    pub(super) fn enter(&mut self, targets: &[Target], envelope: &Envelope, content: &Content) {
        let mut envelope = envelope.clone();
        if !targets.is_empty() {
            self.stage.content(content);
        }
        for target in targets {
            envelope.destination = target.onward.clone();
            if let Some(queue) = self.queues.get_mut(&target.queue) {
                self.stage.add(queue, content.lane(), &envelope);
            }
        }
    }

    pub(super) fn announce_arrival(
        &mut self,
        targets: &[Target],
        envelope: &Envelope,
        content: &Content,
    ) {
        let is_told = |target: &&Target| content.report() != 0 && target.onward.is_none();
        for target in targets.iter().filter(is_told) {
            self.report(
                Kind::Arrival,
                envelope,
                content,
                &Address::from(target.queue.clone()),
                None,
            );
        }
    }

    pub(super) fn admit(&mut self, targets: &[Target], load: Load) -> Checked {
        // Several destinations may wait on one transmission queue.
        let mut copies = BTreeMap::<&Name, u64>::new();
        for target in targets {
            target.via.iter().try_for_each(|name| self.check_put_allowed(name))?;
            let copies = match targets {
                [_] => 1,
                _ => *copies.entry(&target.queue).and_modify(|count| *count += 1).or_insert(1),
            };
            self.admit_to(&target.queue, Load { messages: load.messages * copies, ..load })?;
        }
        self.check_disk(load)
    }

    pub(super) fn admit_to(&mut self, name: &Name, load: Load) -> Checked {
        self.check_put_allowed(name)?;
        let manager = &self.name;
        let Some(queue) = self.queues.get_mut(name) else {
            return Err(Reason::UnknownQueue.because(format!("{manager} has no queue {name}")));
        };
        let (len, max) = (load.largest_body, queue.def.max_message_size());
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
        let Some(max) = queue.def.max_depth.filter(|&max| queue.depth() + load.messages > max)
        else {
            return Ok(());
        };
        queue.turned_away = true;
        Err(Reason::QueueFull.because(match load.messages {
            1 => format!("{name} on {manager} is full at its `max_depth` of {max}"),
            more => format!(
                "{name} on {manager} has no room for {more} more within its `max_depth` of {max}"
            ),
        }))
    }

    pub(super) fn check_disk(&self, load: Load) -> Checked {
        match self.stage.free_space() {
            Some(free) if free < DISK_RESERVE + load.bytes => {
                Err(Reason::DiskFull.because(format!(
                    "the disk of {} is nearly full; a put must leave {} free",
                    self.name,
                    size(DISK_RESERVE)
                )))
            }
            _ => Ok(()),
        }
    }
}
