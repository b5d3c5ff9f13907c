//! From a publication to a copy for each subscriber. All the copies share one content.

use super::{Plan, Router};
use crate::outcome::Checked;
use crate::queue_set::Load;
use crate::topics::{Subscriber, SubscriberCopy};
use xmitq_core::config::WhenFull;
use xmitq_core::message::text::{count, size};
use xmitq_core::message::{
    Address, Content, DeadLetter, Envelope, Filter, MAX_BODY, Message, Name, Reason, Refusal,
    Retention, Selector, Topic,
};
use xmitq_core::routing::Target;
use xmitq_core::wire::command::Subscribe;
use xmitq_history::Source;
use xmitq_store::{Result, Store};

/// This bounds the memory of the index of retained publications.
const MAX_RETAINED_TOPICS: usize = 100_000;

/// A publication that has been admitted.
pub struct Publication {
    /// Each copy's target, with the reason if the copy is to be a dead letter instead.
    copies: Vec<(Target, Option<Box<Refusal>>)>,
    retained_for: Option<Topic>,
}

impl Publication {
    pub fn has_no_subscriber(&self) -> bool {
        self.copies.is_empty()
    }
}

impl Router<'_> {
    pub(super) fn plan_publication(
        &mut self,
        plan: &mut Plan,
        publisher: &[String],
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<Publication> {
        self.check_publication_size(content)?;
        let headers = content.headers();
        let topic = headers.topic.clone().ok_or_else(|| {
            Reason::BadRequest.because(
                "the publication has no topic, so it cannot be delivered to any subscription",
            )
        })?;
        let selects = |selector: &Selector| selector.matches(envelope, &headers);
        let mut copies = Vec::new();
        for copy in self.topics.copies(self.base, &topic, publisher, selects)? {
            match self.plan_subscriber_copy(plan, &copy, envelope, content) {
                Ok(chosen) => copies.push((chosen, None)),
                Err(cause) => {
                    let why = self.plan_dead_letter_copy(plan, &copy, cause, content)?;
                    copies.push((copy.target, Some(Box::new(why))));
                }
            }
        }
        let retained_for = (envelope.retention == Retention::Asked).then_some(topic);
        if let Some(topic) = &retained_for {
            self.plan_retaining(plan, topic)?;
        }
        Ok(Publication { copies, retained_for })
    }

    fn check_publication_size(&self, content: &Content) -> Checked {
        let len = content.body().len();
        let max = self.base.catalog.definitions().topics.queue.max_message_size();
        if len > max {
            return Err(Reason::TooBig.because(format!(
                "the publication's body is {len} bytes, but {} accepts at most {}; raise \
                 `max_message_size` in [topics]",
                self.base.catalog.name(),
                size(max)
            )));
        }
        Ok(())
    }

    fn plan_subscriber_copy(
        &mut self,
        plan: &mut Plan,
        copy: &SubscriberCopy,
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<Target> {
        if let Some(why) = &copy.undeliverable {
            return Err(why.clone());
        }
        let hops = envelope.published_at.len();
        let max = self.base.catalog.definitions().max_hops;
        if copy.target.onward.is_some() && hops >= max as usize {
            return Err(Reason::TooManyHops.because(format!(
                "the publication cannot be forwarded, because it has already been published on {} \
                 and {} has `max_hops` = {max}",
                count(hops, "agent"),
                self.base.catalog.name()
            )));
        }
        self.plan_copy(plan, &copy.target, content)
    }

    /// Admits a refused copy as a dead letter, and returns the dead letter's reason. Refuses the
    /// whole publication if the subscription says so, or if the dead-letter queue cannot take it.
    fn plan_dead_letter_copy(
        &mut self,
        plan: &mut Plan,
        copy: &SubscriberCopy,
        cause: Refusal,
        content: &Content,
    ) -> Checked<Refusal> {
        let Refusal { reason, detail } = cause;
        let remedy = match (&copy.subscriber, &reason) {
            (Subscriber::Dynamic(own_queue), Reason::QueueFull)
                if *own_queue == copy.target.queue =>
            {
                "; consume the subscription's messages, remove the subscription, or change \
                 `max_depth` or `when_full` in [topics]"
            }
            (_, Reason::NotAuthorized) => {
                "; give the subscription's user that permission again, or remove the subscription"
            }
            _ if copy.undeliverable.is_some() => {
                "; define the subscription's queue again, or remove the subscription"
            }
            _ => "",
        };
        let name = self.topics.name_of(&self.base.catalog, &copy.subscriber);
        let why = reason.because(format!(
            "subscription {name} cannot accept the publication: {detail}{remedy}"
        ));
        if copy.when_full == WhenFull::Fail {
            return Err(why);
        }
        let queue = self.base.catalog.definitions().set_aside_queue.clone();
        if let Err(cause) = self.admit_dead_letter(plan.load_with(&queue, content)) {
            let detail = format!(
                "{}; the publication also cannot become a dead letter: {cause}",
                why.detail
            );
            return Err(why.reason.because(detail));
        }
        plan.count_entry(&queue);
        Ok(why)
    }

    fn plan_retaining(&self, plan: &mut Plan, topic: &Topic) -> Checked {
        let retained = self.base.queues.retained();
        let is_new = !retained.contains(topic) && plan.new_topics.insert(topic.clone());
        if is_new && retained.topic_count() + plan.new_topics.len() > MAX_RETAINED_TOPICS {
            return Err(Reason::TooBig.because(format!(
                "{} has reached its limit of {MAX_RETAINED_TOPICS} topics with a retained \
                 publication; delete some with `xmitq retained delete`",
                self.base.catalog.name()
            )));
        }
        Ok(())
    }

    pub(super) fn publish(
        &mut self,
        publication: Publication,
        envelope: &Envelope,
        content: &Content,
        source: Source,
    ) {
        let Publication { copies, retained_for } = publication;
        if let Some(stamp) = envelope.stamp {
            self.dedupe.remember_stamp(&mut self.base.stage, stamp);
        }
        if copies.is_empty() && retained_for.is_none() {
            return;
        }
        self.base.stage.push_content(content);
        let local_envelope = Envelope {
            destination: None,
            retention: Retention::None,
            published_at: Vec::new(),
            stamp: None,
            ..envelope.clone()
        };
        let mut stamp = envelope.stamp;
        for (target, refusal) in copies {
            let mut copy_envelope = if target.onward.is_some() {
                let mut onward = envelope.clone();
                onward.published_at.push(self.base.catalog.name().clone());
                onward.stamp =
                    Some(*stamp.get_or_insert_with(|| self.dedupe.new_stamp(&mut self.base.ids)));
                onward
            } else {
                local_envelope.clone()
            };
            self.cluster.address_and_pin(self.base, &mut copy_envelope, &target, content);
            let queue = match refusal {
                Some(why) => self.mark_as_dead_letter(&mut copy_envelope, target.queue, *why),
                None => target.queue,
            };
            self.base.queues.add(&mut self.base.stage, &queue, content, &copy_envelope, source);
        }
        if let Some(topic) = retained_for {
            self.base.queues.retain(&mut self.base.stage, topic, local_envelope, content, source);
        }
    }

    /// Marks a copy for `queue` as a dead letter, and returns the queue that it now goes on.
    fn mark_as_dead_letter(&self, envelope: &mut Envelope, queue: Name, why: Refusal) -> Name {
        let catalog = &self.base.catalog;
        envelope.destination.get_or_insert(Address::new(queue, catalog.name().clone()));
        envelope.published_at.truncate(catalog.definitions().max_hops as usize);
        let time = Some(self.base.stage.wall());
        envelope.dead_letter = Some(Box::new(DeadLetter { time, ..why.into() }));
        catalog.definitions().set_aside_queue.clone()
    }

    /// Reads the retained publications that a new subscription begins with.
    pub fn retained_for(
        &mut self,
        store: &mut dyn Store,
        options: &Subscribe,
    ) -> Result<Checked<Vec<Message>>> {
        if options.new_only {
            return Ok(Ok(Vec::new()));
        }
        let name = Name::retained();
        let queue = self.base.queues.existing(&name);
        let filter = Filter { selector: options.selector.clone(), ..Filter::default() };
        let mut selected = Vec::new();
        let mut unusable = Vec::new();
        let mut bytes = 0;
        for (n, lane) in self.base.queues.retained().matching(&options.topic) {
            // The index comes from stored records, which may be damaged.
            let Some(item) = queue.read_one(store, lane, n)? else { continue };
            bytes += item.message.content.encoded().len();
            if bytes > MAX_BODY {
                let excess = format!("are larger than {} in total", size(MAX_BODY));
                return Ok(Err(Reason::TooBig.because(too_much_retained_detail(options, &excess))));
            }
            if item.is_unusable(self.base.stage.wall()) {
                unusable.push(item);
            } else if filter.matches(&item.message) {
                selected.push(*item.message);
            }
        }
        self.remove_unusable(store, &name, unusable)?;
        if let Some(max) = self.base.catalog.definitions().topics.queue.max_depth
            && selected.len() as u64 > max
        {
            let excess = format!(
                "exceed the limit of {} set by `max_depth` in [topics]",
                count(max, "message")
            );
            return Ok(Err(Reason::QueueFull.because(too_much_retained_detail(options, &excess))));
        }
        if selected.is_empty() {
            return Ok(Ok(selected));
        }
        let load = Load::from_contents(selected.iter().map(|message| &message.content));
        Ok(self.check_disk(load).map(|()| selected))
    }
}

fn too_much_retained_detail(options: &Subscribe, excess: &str) -> String {
    format!(
        "the retained publications that match {} {excess}; use a narrower topic pattern, or \
         subscribe to new publications only",
        options.topic
    )
}
