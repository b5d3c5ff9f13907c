//! The puts and transactions of programs.

mod put_back;

use crate::dedupe::{KeySpace, NewMessages, PendingKeys};
use crate::outcome::{Checked, or_refuse};
use crate::queue_set::Load;
use crate::readers::Readers;
use crate::request::{Reply, SessionId};
use crate::router::{Plan, Router, needs_plan};
use crate::rules::Rule;
use put_back::is_put_back;
use std::collections::BTreeSet;
use std::slice::Chunks;
use std::time::Duration;
use xmitq_core::message::{Envelope, Message, Reason, Refusal, Retention};
use xmitq_core::routing::Target;
use xmitq_core::wire::command::{NewMessage, PutOptions, Stored};
use xmitq_history::Source;
use xmitq_store::{Result, Store};

/// Dedupe keys are read for this many messages at a time, so that few are read in vain when the
/// stage fills.
const PART_LEN: usize = 512;

/// Returns the refusal for a put that continues an earlier, refused put.
pub fn follow_on_refusal() -> Refusal {
    Reason::BadRequest.because(
        "the message was not stored, because an earlier message in the same series of puts was \
         refused",
    )
}

/// Keeps a session's messages in order when one of its puts is refused.
#[derive(Default)]
pub struct RefusedPuts {
    /// The sessions whose last put was refused.
    sessions: BTreeSet<SessionId>,
}

impl RefusedPuts {
    pub fn close_session(&mut self, session: SessionId) {
        self.sessions.remove(&session);
    }
}

/// A put, which may take several turns unless it is atomic.
pub struct PendingPut {
    pub options: PutOptions,
    pub messages: Vec<NewMessage>,
    /// What has been stored so far.
    pub stored: Stored,
    pub reply: Reply<Stored>,
}

impl PendingPut {
    pub fn is_finished(&self) -> bool {
        self.stored.refusal.is_some() || self.stored.count as usize == self.messages.len()
    }
}

/// Borrows what one session's put or transaction needs.
pub struct Putter<'a> {
    pub store: &'a mut dyn Store,
    pub router: Router<'a>,
    pub readers: &'a mut Readers,
    pub session: SessionId,
}

impl Putter<'_> {
    /// Stores messages in order until one is refused, or the stage is full.
    pub fn put(&mut self, refused: &mut RefusedPuts, put: &mut PendingPut) -> Result<()> {
        let PendingPut { options, messages, stored, .. } = put;
        if options.follows && refused.sessions.contains(&self.session) {
            stored.refusal = Some(follow_on_refusal());
            return Ok(());
        }
        refused.sessions.remove(&self.session);
        loop {
            let rest = &messages[stored.count as usize..];
            let part = if options.atomic { rest } else { &rest[..rest.len().min(PART_LEN)] };
            let catalog = &self.router.base.catalog;
            self.router.dedupe.load_keys(self.store, catalog, [(&*options, part)])?;
            stored.refusal = self.put_in_order(options, part, stored)?.err();
            if stored.refusal.is_some() {
                refused.sessions.insert(self.session);
                return Ok(());
            }
            if stored.count as usize == messages.len() || self.router.base.stage.is_full() {
                return Ok(());
            }
        }
    }

    /// Adds what it stores to `stored`, even if it goes on to meet a refusal.
    fn put_in_order(
        &mut self,
        options: &PutOptions,
        messages: &[NewMessage],
        stored: &mut Stored,
    ) -> Result<Checked> {
        if options.topic.is_none() {
            let targets = or_refuse!(self.router.base.catalog.put_targets(options, messages.len()));
            if !needs_plan(&targets) {
                return self.put_directly(&targets, options, messages, stored);
            }
        }
        for unit in atomic_units(options, messages) {
            let mut plan = Plan::default();
            stored.add(or_refuse!(self.plan_put(&mut plan, options, unit)?));
            self.router.carry_out(plan, source_of(options));
            if self.router.base.stage.is_full() {
                break;
            }
        }
        Ok(Ok(()))
    }

    /// This is the fast path, for messages that all go to the same queues.
    fn put_directly(
        &mut self,
        targets: &[Target],
        options: &PutOptions,
        messages: &[NewMessage],
        stored: &mut Stored,
    ) -> Result<Checked> {
        let envelope = self.envelope_for(options);
        let keys = KeySpace::for_put(&self.router.base.catalog, options, messages);
        for unit in atomic_units(options, messages) {
            let new =
                or_refuse!(self.drop_repeats(keys.as_ref(), unit, &mut PendingKeys::new())?);
            let router = &mut self.router;
            if !new.messages.is_empty() {
                let load = Load::from_contents(new.messages.iter().map(|(content, _)| *content));
                or_refuse!(router.admit(targets, load));
            }
            for (content, key) in new.messages {
                let before = router.base.stage.last_n();
                router.enqueue(targets, &envelope, content, source_of(options));
                if let Some(key) = key {
                    router.dedupe.remember_key(router.base, key, before, targets, content);
                }
                router.report_arrival(targets, &envelope, content);
            }
            stored.add(new.stored);
            if router.base.stage.is_full() {
                break;
            }
        }
        Ok(Ok(()))
    }

    /// Makes the puts and removes the leased messages, all or nothing. If it is refused, the session
    /// still holds the leases.
    pub fn commit(
        &mut self,
        puts: &[(PutOptions, Vec<NewMessage>)],
        leases: &BTreeSet<u64>,
        rejected: Vec<(u64, String)>,
    ) -> Result<Checked> {
        let all_puts = puts.iter().map(|(options, messages)| (options, &messages[..]));
        self.router.dedupe.load_keys(self.store, &self.router.base.catalog, all_puts)?;
        let mut plan = Plan::default();
        for &n in leases {
            let Some(lease) = self.readers.lease_of(self.session, n) else {
                return Ok(Err(Reason::BadRequest.because(
                    "cannot acknowledge a message that is not leased to this connection",
                )));
            };
            if !puts.is_empty() {
                plan.count_removal(&lease.queue);
            }
        }
        let mut undelivered = Vec::new();
        for (options, messages) in puts {
            let Err(refusal) = self.plan_put(&mut plan, options, messages)? else { continue };
            if options.dead_letter_if_refused {
                undelivered.push((options, messages, refusal));
                continue;
            }
            if Rule::CommitAsOne.is_broken() {
                self.readers.acknowledge(self.store, &mut self.router, self.session, leases)?;
            }
            return Ok(Err(refusal));
        }
        self.readers.reject(self.store, &mut self.router, self.session, rejected)?;
        self.readers.acknowledge(self.store, &mut self.router, self.session, leases)?;
        // All the puts of a transaction come from one connection, and so from one user.
        let source = puts.first().map_or(Source::AGENT, |(options, _)| source_of(options));
        self.router.carry_out(plan, source);
        for (options, messages, why) in undelivered {
            self.set_aside(options, messages, &why);
        }
        Ok(Ok(()))
    }

    fn set_aside(&mut self, options: &PutOptions, messages: &[NewMessage], why: &Refusal) {
        let destination =
            options.to.first().map(|to| to.or_manager(self.router.base.catalog.name()));
        let envelope = Envelope { destination, ..self.envelope_for(options) };
        for NewMessage { content, .. } in messages {
            let message = Message { envelope: envelope.clone(), content: content.clone() };
            self.router.set_aside(message, why.clone().into(), source_of(options));
        }
    }

    /// Returns what will have been stored. After a refusal, the plan still holds the messages that
    /// came before the refused one.
    fn plan_put(
        &mut self,
        plan: &mut Plan,
        options: &PutOptions,
        messages: &[NewMessage],
    ) -> Result<Checked<Stored>> {
        let keys = KeySpace::for_put(&self.router.base.catalog, options, messages);
        let new = or_refuse!(self.drop_repeats(keys.as_ref(), messages, &mut plan.keys)?);
        let envelope = self.envelope_for(options);
        Ok(self.router.plan_put(plan, options, &envelope, new))
    }

    fn drop_repeats<'m>(
        &mut self,
        keys: Option<&KeySpace>,
        messages: &'m [NewMessage],
        pending: &mut PendingKeys,
    ) -> Result<Checked<NewMessages<'m>>> {
        self.router.dedupe.drop_repeats(keys, messages, pending, |put| {
            is_put_back(self.store, &self.router.base.queues, self.readers, self.session, put)
        })
    }

    fn envelope_for(&self, options: &PutOptions) -> Envelope {
        let now = self.router.base.stage.wall();
        let after = |span: Duration| {
            u64::try_from(span.as_millis()).unwrap_or(u64::MAX).saturating_add(now)
        };
        Envelope {
            expiry: options.expiry.map(after),
            delivery_time: options.delay.map(after),
            retention: if options.retain { Retention::Asked } else { Retention::None },
            ..Envelope::default()
        }
    }
}

fn source_of(options: &PutOptions) -> Source<'_> {
    Source::put(options.user.as_deref())
}

/// Splits a put into the runs of messages that are stored all together, or not at all.
fn atomic_units<'a>(options: &PutOptions, messages: &'a [NewMessage]) -> Chunks<'a, NewMessage> {
    messages.chunks(if options.atomic { messages.len().max(1) } else { 1 })
}
