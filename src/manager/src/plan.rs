//! Puts that are made together or not at all: a transaction, or the copies of a publication.
//! All are admitted to a [`Plan`] first, and carrying that out cannot fail.

use super::dedupe::{KeyClaim, PendingKeys};
use super::put::{Load, MAX_ENTRIES};
use super::topics::Publication;
use super::*;
use xmitq_core::message::{Content, Envelope, Message, Topic};
use xmitq_core::wire::command::{NewMessage, PutOptions, Stored};

#[derive(Default)]
pub struct Plan {
    puts: Vec<Planned>,
    /// By how much each queue's depth changes.
    growth: BTreeMap<Name, i64>,
    entries: usize,
    bytes: u64,
    keys: PendingKeys,
    /// Those that get their first retained publication.
    pub new_topics: BTreeSet<Topic>,
    /// Of the put that is being admitted.
    pub publisher: Vec<String>,
}

struct Planned {
    envelope: Envelope,
    content: Content,
    targets: Vec<Target>,
    publication: Option<Publication>,
    key: Option<KeyClaim>,
}

impl Plan {
    pub fn growth(&self, queue: &Name) -> i64 {
        self.growth.get(queue).copied().unwrap_or(0)
    }

    /// What the queue has to take with one more message.
    pub fn load(&self, queue: &Name, content: &Content) -> Load {
        let messages = self.growth(queue) + 1;
        Load { messages: messages.max(0).cast_unsigned(), ..Load::of([content]) }
    }

    pub fn count(&mut self, queue: &Name) {
        *self.growth.entry(queue.clone()).or_default() += 1;
        self.entries += 1;
    }
}

impl Manager {
    /// If it is refused, the session still holds the leases.
    pub(super) fn transact(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        puts: &[(PutOptions, Vec<NewMessage>)],
        leases: BTreeSet<u64>,
        rejected: Vec<(u64, String)>,
    ) -> Result<Checked<u64>> {
        self.load_keys(store, puts.iter().map(|(options, messages)| (options, &messages[..])))?;
        let (mut plan, held) =
            (Plan::default(), &self.consumers.entry(session).or_default().leases);
        if !leases.iter().all(|n| held.contains_key(n)) {
            return Ok(Err(leases::not_held()));
        }
        for lease in leases.iter().filter(|_| !puts.is_empty()).filter_map(|n| held.get(n)) {
            *plan.growth.entry(lease.queue.clone()).or_default() -= 1;
        }
        let mut undelivered = Vec::new();
        for (options, messages) in puts {
            if let Err(refusal) = self.plan_put(store, session, &mut plan, options, messages)? {
                if options.sets_aside {
                    undelivered.push((options, messages, refusal));
                    continue;
                }
                if Rule::CommitAsOne.is_broken() {
                    self.acknowledge(store, session, &leases)?;
                }
                return Ok(Err(refusal));
            }
        }
        self.reject(store, session, rejected)?;
        self.acknowledge(store, session, &leases)?;
        self.carry_out(plan);
        for (options, messages, why) in undelivered {
            let destination = options.to.first().map(|to| to.on(&self.name));
            let envelope = Envelope { destination, ..self.envelope_for(options) };
            for NewMessage { content, .. } in messages {
                let message = Message { envelope: envelope.clone(), content: content.clone() };
                self.set_aside(message, why.clone().into());
            }
        }
        Ok(Ok(leases.len() as u64))
    }

    /// Returns what will have been stored. After a refusal, the plan must be dropped.
    pub(super) fn plan_put(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        plan: &mut Plan,
        options: &PutOptions,
        messages: &[NewMessage],
    ) -> Result<Checked<Stored>> {
        let keys = self.key_space(options, messages);
        let sorted =
            match self.sort_out_repeats(store, session, keys.as_ref(), messages, &mut plan.keys)? {
                Ok(sorted) => sorted,
                Err(refusal) => return Ok(Err(refusal)),
            };
        plan.publisher.clone_from(&options.publisher);
        let (envelope, mut stored) = (self.envelope_for(options), sorted.stored);
        Ok(self.targets(options, messages.len()).and_then(|targets| {
            for (content, key) in sorted.new {
                let put =
                    self.plan_one(plan, &targets, options.topic.is_some(), &envelope, content)?;
                put.key = key;
                stored.unheard +=
                    u64::from(put.publication.as_ref().is_some_and(Publication::is_unheard));
            }
            Ok(stored)
        }))
    }

    /// For a message that has come to a topic queue or a clustered one, among its other targets.
    pub(super) fn plan_arrival(
        &mut self,
        targets: &[Target],
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<Plan> {
        let mut plan = Plan::default();
        self.plan_one(&mut plan, targets, false, envelope, content)?;
        Ok(plan)
    }

    fn plan_one<'a>(
        &mut self,
        plan: &'a mut Plan,
        targets: &[Target],
        mut is_published: bool,
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<&'a mut Planned> {
        let mut chosen = Vec::new();
        for target in targets {
            if target.publishes {
                self.check_topic_queue(target, content)?;
                is_published = !self.has_published(envelope);
            } else {
                chosen.push(self.plan_copy(plan, target, content)?);
            }
        }
        let publication =
            is_published.then(|| self.plan_publication(plan, envelope, content)).transpose()?;
        plan.bytes += content.encoded().len() as u64;
        self.check_disk(Load { bytes: plan.bytes, ..Load::EMPTY })?;
        if plan.entries > MAX_ENTRIES {
            let detail = format!("one transaction may make {MAX_ENTRIES} copies; split it");
            return Err(Reason::TooBig.because(detail));
        }
        let (envelope, content, targets) = (envelope.clone(), content.clone(), chosen);
        Ok(plan.puts.push_mut(Planned { envelope, content, targets, publication, key: None }))
    }

    /// Returns the target, with its host if the cluster chooses one.
    pub(super) fn plan_copy(
        &mut self,
        plan: &mut Plan,
        target: &Target,
        content: &Content,
    ) -> Checked<Target> {
        let target = self.choose(target, Some(content), Some(plan))?;
        target.via.iter().try_for_each(|name| self.check_put_allowed(name))?;
        self.admit_to(&target.queue, plan.load(&target.queue, content))?;
        plan.count(&target.queue);
        Ok(target)
    }

    pub(super) fn carry_out(&mut self, plan: Plan) {
        for Planned { envelope, content, targets, publication, key } in plan.puts {
            let before = self.stage.last_n();
            self.enter(&targets, &envelope, &content);
            if let Some(publication) = publication {
                self.publish(publication, &envelope, &content);
            }
            if let Some(key) = key {
                self.remember_key(key, before, &targets, &content);
            }
            self.announce_arrival(&targets, &envelope, &content);
        }
    }
}
