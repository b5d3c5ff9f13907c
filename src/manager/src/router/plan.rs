//! Puts that are made together or not at all: a transaction, or the copies of a publication.
//! All are admitted to a [`Plan`] first, and carrying that out cannot fail.

use super::Router;
use super::publish::Publication;
use crate::catalog::MAX_ENTRIES;
use crate::dedupe::{KeyClaim, NewMessages, PendingKeys};
use crate::outcome::Checked;
use crate::queue_set::Load;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::{Content, Envelope, Name, Reason, Topic};
use xmitq_core::routing::Target;
use xmitq_core::wire::command::{PutOptions, Stored};
use xmitq_history::{Source, reason};

#[derive(Default)]
pub struct Plan {
    puts: Vec<PlannedPut>,
    /// By how much each queue's depth changes.
    growth: BTreeMap<Name, i64>,
    entries: usize,
    bytes: u64,
    pub keys: PendingKeys,
    /// The topics that get their first retained publication.
    pub(super) new_topics: BTreeSet<Topic>,
}

struct PlannedPut {
    envelope: Envelope,
    content: Content,
    targets: Vec<Target>,
    publication: Option<Publication>,
    key: Option<KeyClaim>,
}

impl Plan {
    /// Notes that a message leaves the queue in the same commit, which makes room for another.
    pub fn count_removal(&mut self, queue: &Name) {
        *self.growth.entry(queue.clone()).or_default() -= 1;
    }

    pub(super) fn count_entry(&mut self, queue: &Name) {
        *self.growth.entry(queue.clone()).or_default() += 1;
        self.entries += 1;
    }

    /// Returns the plan's net load on the queue, with `content` added as one more message.
    pub(super) fn load_with(&self, queue: &Name, content: &Content) -> Load {
        let messages = self.growth.get(queue).copied().unwrap_or(0) + 1;
        Load { messages: messages.max(0).cast_unsigned(), ..Load::from_contents([content]) }
    }
}

impl Router<'_> {
    /// Admits the new messages of a program's put, and returns what will have been stored.
    pub fn plan_put(
        &mut self,
        plan: &mut Plan,
        options: &PutOptions,
        envelope: &Envelope,
        new: NewMessages,
    ) -> Checked<Stored> {
        let mut stored = new.stored;
        let targets = self.base.catalog.put_targets(options, stored.count as usize)?;
        let publisher = options.topic.is_some().then_some(&options.publisher[..]);
        for (content, key) in new.messages {
            let put = self.plan_message(plan, &targets, publisher, envelope, content)?;
            if put.publication.as_ref().is_some_and(Publication::has_no_subscriber) {
                stored.unmatched += 1;
            }
            plan.puts.push(PlannedPut { key, ..put });
        }
        Ok(stored)
    }

    /// Admits one message that may have a topic queue or a clustered queue among its targets.
    pub fn plan_arrival(
        &mut self,
        targets: &[Target],
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<Plan> {
        let mut plan = Plan::default();
        let put = self.plan_message(&mut plan, targets, None, envelope, content)?;
        plan.puts.push(put);
        Ok(plan)
    }

    /// Admits one message to the plan. For a program's publication, `publisher` holds the names
    /// that the program uses.
    fn plan_message(
        &mut self,
        plan: &mut Plan,
        targets: &[Target],
        publisher: Option<&[String]>,
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<PlannedPut> {
        let mut is_published = publisher.is_some();
        let mut chosen = Vec::new();
        for target in targets {
            if target.publishes {
                self.base.catalog.check_topic_queue(target, content)?;
                is_published = !self.dedupe.has_published(&self.base.catalog, envelope);
            } else {
                chosen.push(self.plan_copy(plan, target, content)?);
            }
        }
        let publication = if is_published {
            Some(self.plan_publication(plan, publisher.unwrap_or_default(), envelope, content)?)
        } else {
            None
        };
        plan.bytes += content.encoded().len() as u64;
        self.check_disk(Load { bytes: plan.bytes, ..Load::ONE_EMPTY_MESSAGE })?;
        if plan.entries > MAX_ENTRIES {
            let detail = format!(
                "the transaction is too large: a transaction can create at most {MAX_ENTRIES} \
                 message copies; split it into smaller transactions"
            );
            return Err(Reason::TooBig.because(detail));
        }
        Ok(PlannedPut {
            envelope: envelope.clone(),
            content: content.clone(),
            targets: chosen,
            publication,
            key: None,
        })
    }

    /// Admits one copy, and returns its target, with the host if the cluster chooses one.
    pub(super) fn plan_copy(
        &mut self,
        plan: &mut Plan,
        target: &Target,
        content: &Content,
    ) -> Checked<Target> {
        let target = self.cluster.choose(self.base, target, Some(content), Some(&plan.growth))?;
        self.base.catalog.check_aliases_allow_put(&target)?;
        self.admit_to(&target.queue, plan.load_with(&target.queue, content))?;
        plan.count_entry(&target.queue);
        Ok(target)
    }

    pub fn carry_out(&mut self, plan: Plan, source: Source) {
        for PlannedPut { envelope, content, targets, publication, key } in plan.puts {
            let before = self.base.stage.last_n();
            self.enqueue(&targets, &envelope, &content, source);
            let why_no_copy = match publication {
                Some(publication) => {
                    self.publish(
                        publication,
                        &envelope,
                        &content,
                        source.because(reason::PUBLISHED),
                    );
                    reason::NO_SUBSCRIBER
                }
                None => reason::ALREADY_PUBLISHED,
            };
            if self.base.stage.last_n() == before {
                self.base.stage.record_drop(source, &content, why_no_copy);
            }
            if let Some(key) = key {
                self.dedupe.remember_key(self.base, key, before, &targets, &content);
            }
            self.report_arrival(&targets, &envelope, &content);
        }
    }
}
