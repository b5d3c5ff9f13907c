//! Putting messages on queues.

use super::plan::Plan;
use super::*;
use xmitq_core::config::MAX_TARGETS;
use xmitq_core::message::report::Kind;
use xmitq_core::message::text::size;
use xmitq_core::message::{Address, Content, Envelope, MAX_BODY, Retention};
use xmitq_core::wire::command::{NewMessage, PutOptions, Stored};

/// Puts are refused below this much free disk, because gets and channels need some
/// room to make more.
pub const DISK_RESERVE: u64 = 64 << 20;
/// Dead letters may use some of that, but not what the store needs to remove messages.
pub const DEAD_LETTER_RESERVE: u64 = 16 << 20;
/// Messages times their queues, in one atomic put. It bounds the memory of its commit.
pub const MAX_ENTRIES: usize = 500_000;

/// What each target has to take.
#[derive(Clone, Copy)]
pub struct Load {
    pub messages: u64,
    pub largest_body: usize,
    pub bytes: u64,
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

/// The messages that are stored all together, or not at all.
fn as_one<'a>(
    options: &PutOptions,
    messages: &'a [NewMessage],
) -> std::slice::Chunks<'a, NewMessage> {
    messages.chunks(if options.atomic { messages.len().max(1) } else { 1 })
}

pub fn after_refusal() -> Refusal {
    Reason::BadRequest.because("an earlier message was refused")
}

impl Manager {
    pub(super) fn put(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        options: &PutOptions,
        messages: &[NewMessage],
    ) -> Result<Stored> {
        self.load_keys(store, [(options, messages)])?;
        let mut stored = Stored::default();
        let outcome = match options.topic {
            _ if options.follows && self.refused.contains(&session) => Err(after_refusal()),
            Some(_) => self.put_by_plan(store, session, options, messages, &mut stored)?,
            None => match self.targets(options, messages.len()) {
                Ok(targets) if targets.iter().any(Target::is_open) => {
                    self.put_by_plan(store, session, options, messages, &mut stored)?
                }
                Ok(targets) => {
                    self.put_to(store, session, &targets, options, messages, &mut stored)?
                }
                Err(refusal) => Err(refusal),
            },
        };
        stored.refusal = outcome.err();
        match stored.refusal {
            None => self.refused.remove(&session),
            Some(_) => self.refused.insert(session),
        };
        Ok(stored)
    }

    /// None for a publication.
    pub(super) fn targets(&self, options: &PutOptions, count: usize) -> Checked<Vec<Target>> {
        if options.to.is_empty() == options.topic.is_none()
            || (options.retain && options.topic.is_none())
        {
            return Err(Reason::BadRequest
                .because("a put names queues or a topic, and only a publication is retained"));
        }
        let mut targets = Vec::new();
        for address in &options.to {
            targets.extend(self.lead(address)?);
            if targets.len() > MAX_TARGETS || targets.len() * count > MAX_ENTRIES {
                return Err(Reason::TooBig.because(format!(
                    "a put may go to {MAX_TARGETS} queues, and an atomic one make {MAX_ENTRIES} copies; split it"
                )));
            }
        }
        match targets.iter().find(|target| target.publishes) {
            Some(target) => Err(self.takes_only_publications(&target.queue)),
            None => Ok(Target::distinct(targets)),
        }
    }

    pub(super) fn vet(&mut self, to: &Address, messages: u64, body: usize) -> Checked {
        let targets =
            self.targets(&PutOptions { to: vec![to.clone()], ..PutOptions::default() }, 1)?;
        // Both are a client's word, and are multiplied and added to.
        let (messages, body) = (messages.min(MAX_ENTRIES as u64), body.min(MAX_BODY + 1));
        self.admit(&targets, Load { messages, largest_body: body, bytes: body as u64 })
    }

    pub(super) fn envelope_for(&self, options: &PutOptions) -> Envelope {
        let after = |span: Duration| {
            u64::try_from(span.as_millis()).unwrap_or(u64::MAX).saturating_add(self.stage.wall())
        };
        let (expiry, delivery_time) = (options.expiry.map(after), options.delay.map(after));
        let retention = if options.retain { Retention::Asked } else { Retention::None };
        Envelope { expiry, delivery_time, retention, ..Envelope::default() }
    }

    /// For messages that may each go to other queues.
    fn put_by_plan(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        options: &PutOptions,
        messages: &[NewMessage],
        stored: &mut Stored,
    ) -> Result<Checked> {
        for together in as_one(options, messages) {
            let mut plan = Plan::default();
            match self.plan_put(store, session, &mut plan, options, together)? {
                Ok(more) => stored.add(more),
                Err(refusal) => return Ok(Err(refusal)),
            }
            self.carry_out(plan);
        }
        Ok(Ok(()))
    }

    fn put_to(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        targets: &[Target],
        options: &PutOptions,
        messages: &[NewMessage],
        stored: &mut Stored,
    ) -> Result<Checked> {
        let envelope = self.envelope_for(options);
        let keys = self.key_space(options, messages);
        for together in as_one(options, messages) {
            let pending = &mut BTreeMap::new();
            let sorted =
                match self.sort_out_repeats(store, session, keys.as_ref(), together, pending)? {
                    Ok(sorted) => sorted,
                    Err(refusal) => return Ok(Err(refusal)),
                };
            if !sorted.new.is_empty() {
                let load = Load::of(sorted.new.iter().map(|(content, _)| *content));
                if let Err(refusal) = self.admit(targets, load) {
                    return Ok(Err(refusal));
                }
            }
            for (content, key) in sorted.new {
                let before = self.stage.last_n();
                self.enter(targets, &envelope, content);
                if let Some(key) = key {
                    self.remember_key(key, before, targets, content);
                }
                self.announce_arrival(targets, &envelope, content);
            }
            stored.add(sorted.stored);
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
        if targets.iter().any(|target| target.publishes || target.is_open()) {
            return self.plan_arrival(targets, envelope, content).map(|plan| self.carry_out(plan));
        }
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
            let chosen = target.is_open().then(|| self.choose(target, Some(content), None));
            let target = chosen.iter().flatten().next().unwrap_or(target);
            self.address(&mut envelope, target, content);
            self.make_cluster_queue(&target.queue);
            if let Some(queue) = self.queues.get_mut(&target.queue) {
                self.stage.add(queue, content, &envelope);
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
            let chosen = target.is_open().then(|| self.choose(target, None, None)).transpose()?;
            let target = chosen.as_ref().unwrap_or(target);
            self.admit_to(&target.queue, Load { messages: load.messages * copies, ..load })?;
        }
        self.check_disk(load)
    }

    pub(super) fn admit_to(&mut self, name: &Name, load: Load) -> Checked {
        self.check_put_allowed(name)?;
        self.make_cluster_queue(name);
        let manager = &self.name;
        let Some(queue) = self.queues.get_mut(name) else {
            return Err(self.no_queue(name));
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
