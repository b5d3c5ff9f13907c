//! From a publication to a copy for each subscriber. All share one content.

use super::*;
use crate::plan::Plan;
use xmitq_core::config::{Permission, QueueKind, WhenFull};
use xmitq_core::message::text::{joined, size};
use xmitq_core::message::{
    Address, Content, DeadLetter, DynamicQueueKind, Envelope, Retention, Selector,
};

pub struct Publication {
    /// Each with why it is to be a dead letter instead.
    copies: Vec<(Target, Option<Box<Refusal>>)>,
    retained_for: Option<Topic>,
}

impl Publication {
    pub fn is_unheard(&self) -> bool {
        self.copies.is_empty()
    }
}

/// Where one subscriber's copy goes.
struct Copy {
    subscription: Subscriber,
    target: Target,
    when_full: WhenFull,
    /// Why its queue cannot be found, since a reload.
    lost: Option<Refusal>,
}

enum Subscriber {
    /// With its own queue.
    Made(Name),
    /// Its place in the definitions.
    Defined(usize),
}

impl Manager {
    pub(crate) fn check_topic_queue(&self, target: &Target, content: &Content) -> Checked {
        let (name, manager) = (&target.queue, &self.name);
        target.via.iter().chain([name]).try_for_each(|name| self.check_put_allowed(name))?;
        let patterns = match self.definitions.by_name.get(name).map(|def| &def.kind) {
            Some(QueueKind::Topic(patterns)) => &patterns[..],
            _ => &[],
        };
        match content.headers().topic {
            Some(topic) if patterns.iter().any(|pattern| pattern.matches(&topic)) => Ok(()),
            Some(topic) => Err(Reason::NotAuthorized.because(format!(
                "{name} on {manager} has `topic` = {}, which does not match {topic}",
                joined(patterns, ", ")
            ))),
            None => Err(self.takes_only_publications(name)),
        }
    }

    pub(crate) fn takes_only_publications(&self, name: &Name) -> Refusal {
        Reason::WrongType.because(format!(
            "{name} on {} is a topic queue, which passes on what another agent's subscription \
             sends it; use `xmitq publish` and `xmitq subscribe`",
            self.name
        ))
    }

    pub(crate) fn plan_publication(
        &mut self,
        plan: &mut Plan,
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<Publication> {
        self.check_size(content)?;
        let headers = content.headers();
        let topic =
            headers.topic.clone().ok_or_else(|| Reason::BadRequest.because("it has no topic"))?;
        let takes =
            |selector: &Option<Selector>| selector.iter().all(|it| it.takes(envelope, &headers));
        let (wanted, mut copies) = (self.copies(&topic, &plan.publisher, takes)?, Vec::new());
        for mut copy in wanted {
            let refusal = self.plan_for_subscriber(plan, &mut copy, envelope, content)?;
            copies.push((copy.target, refusal.map(Box::new)));
        }
        let retained_for = (envelope.retention == Retention::Asked).then_some(topic);
        retained_for.iter().try_for_each(|topic| self.plan_retaining(plan, topic))?;
        Ok(Publication { copies, retained_for })
    }

    fn check_size(&self, content: &Content) -> Checked {
        let (len, max) = (content.body().len(), self.definitions.topics.queue.max_message_size());
        if len <= max {
            return Ok(());
        }
        Err(Reason::TooBig.because(format!(
            "the publication has {len} bytes, and {} takes up to {}; raise `max_message_size` in [topics]",
            self.name,
            size(max)
        )))
    }

    /// A queue that several subscriptions name gets one.
    fn copies(
        &self,
        topic: &Topic,
        publisher: &[String],
        takes: impl Fn(&Option<Selector>) -> bool,
    ) -> Checked<Vec<Copy>> {
        let (defs, mut copies, mut named) = (&self.definitions.topics, Vec::new(), BTreeSet::new());
        for &index in self.topics.defined.matches(topic) {
            let def = &defs.subscriptions[index];
            let targets = if takes(&def.selector) { self.lead(&def.queue)? } else { continue };
            let new = targets.into_iter().filter(|target| named.insert(target.destination()));
            copies.extend(new.map(|target| Copy {
                subscription: Subscriber::Defined(index),
                target,
                when_full: def.when_full,
                lost: None,
            }));
        }
        let made =
            self.topics.made.matches(topic).filter_map(|queue| self.topics.by_queue.get(queue));
        let made = made.filter(|made| made.ignores.iter().all(|it| !publisher.contains(it)));
        for made in
            made.filter(|made| made.note.iter().all(|it| it.wants(topic)) && takes(&made.selector))
        {
            let copy = |target| Copy {
                subscription: Subscriber::Made(made.queue.clone()),
                target,
                when_full: defs.when_full,
                lost: None,
            };
            let own = Target::local(made.queue.clone());
            // A temporary queue may be deleted before its subscription is.
            let is_gone = |it: &Target| {
                it.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary)
                    && !self.queues.contains_key(&it.queue)
            };
            match made.target.as_ref().map(|to| (to, self.lead(to))) {
                None => copies.push(copy(own)),
                // Its publishers are not to blame, so they are not held up.
                Some((to, _)) if let Err(why) = self.check_subscriber(made, topic, to) => {
                    let target = Target { onward: Some(to.on(&self.name)), ..own };
                    copies.push(Copy {
                        lost: Some(why),
                        when_full: WhenFull::DeadLetter,
                        ..copy(target)
                    })
                }
                Some((_, Ok(targets))) => copies.extend(
                    targets
                        .into_iter()
                        .filter(|it| !is_gone(it) && named.insert(it.destination()))
                        .map(copy),
                ),
                Some((to, Err(why))) => {
                    let target = Target { onward: Some(to.on(&self.name)), ..own };
                    copies.push(Copy { lost: Some(why), ..copy(target) })
                }
            }
        }
        Ok(copies)
    }

    /// A subscription that delivers to a queue has no reader whose authority a reload could end.
    fn check_subscriber(&self, made: &Subscription, topic: &Topic, to: &Address) -> Checked {
        if !made.is_restricted {
            return Ok(());
        }
        let access = &self.definitions.access;
        access.check(&made.user, Permission::Subscribe(&topic.clone().into()))?;
        let is_own =
            to.manager.is_none() && to.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary);
        if is_own { Ok(()) } else { access.check(&made.user, Permission::Put(to)) }
    }

    /// Returns why the copy is to be a dead letter, if it is.
    fn plan_for_subscriber(
        &mut self,
        plan: &mut Plan,
        copy: &mut Copy,
        envelope: &Envelope,
        content: &Content,
    ) -> Checked<Option<Refusal>> {
        let (hops, max) = (envelope.published_at.len(), self.definitions.max_hops);
        let planned = match (&copy.lost, &copy.target.onward) {
            (Some(why), _) => Err(why.clone()),
            (_, Some(_)) if hops >= max as usize => Err(Reason::TooManyHops.because(format!(
                "{hops} agents have published it, and {} has `max_hops` = {max}",
                self.name
            ))),
            _ => self.plan_copy(plan, &copy.target, content).map(|chosen| copy.target = chosen),
        };
        let Err(Refusal { reason, detail }) = planned else { return Ok(None) };
        let remedy = match (&copy.subscription, &reason) {
            (Subscriber::Made(own), Reason::QueueFull) if *own == copy.target.queue => {
                "; read or remove it, or change [topics]"
            }
            (_, Reason::NotAuthorized) => "; grant that again, or remove the subscription",
            _ if copy.lost.is_some() => "; define that queue again, or remove the subscription",
            _ => "",
        };
        let why = reason.because(format!(
            "subscription {} cannot take it: {detail}{remedy}",
            self.name_of(copy)
        ));
        if copy.when_full == WhenFull::Fail {
            return Err(why);
        }
        let aside = self.definitions.set_aside.clone();
        self.admit_dead_letter(plan.load(&aside, content)).map_err(|cause| {
            why.reason
                .clone()
                .because(format!("{}, and it cannot become a dead letter: {cause}", why.detail))
        })?;
        plan.count(&aside);
        Ok(Some(why))
    }

    fn name_of(&self, copy: &Copy) -> &str {
        match &copy.subscription {
            Subscriber::Defined(index) => &self.definitions.topics.subscriptions[*index].name,
            Subscriber::Made(queue) => {
                self.topics.by_queue.get(queue).map_or("", |made| &made.name)
            }
        }
    }

    pub(crate) fn publish(
        &mut self,
        publication: Publication,
        envelope: &Envelope,
        content: &Content,
    ) {
        let Publication { copies, retained_for } = publication;
        if let Some(stamp) = envelope.stamp {
            self.remember_stamp(stamp);
        }
        if copies.is_empty() && retained_for.is_none() {
            return;
        }
        self.stage.content(content);
        let staying = Envelope {
            destination: None,
            retention: Retention::None,
            published_at: Vec::new(),
            stamp: None,
            ..envelope.clone()
        };
        let mut stamp = envelope.stamp;
        for (target, refusal) in copies {
            let queue = target.queue.clone();
            let mut own = if target.onward.is_some() { envelope } else { &staying }.clone();
            if target.onward.is_some() {
                own.published_at.push(self.name.clone());
                own.stamp = Some(*stamp.get_or_insert_with(|| self.new_stamp()));
            }
            self.address(&mut own, &target, content);
            let queue = match refusal {
                Some(why) => self.mark_dead(&mut own, queue, *why),
                None => queue,
            };
            if let Some(queue) = self.queues.get_mut(&queue) {
                self.stage.add(queue, content, &own);
            }
        }
        retained_for.into_iter().for_each(|topic| self.retain(topic, staying.clone(), content));
    }

    /// Returns the queue that it now goes on.
    fn mark_dead(&self, envelope: &mut Envelope, queue: Name, why: Refusal) -> Name {
        envelope
            .destination
            .get_or_insert(xmitq_core::message::Address::new(queue, self.name.clone()));
        envelope.published_at.truncate(self.definitions.max_hops as usize);
        envelope.dead_letter =
            Some(Box::new(DeadLetter { time: Some(self.stage.wall()), ..why.into() }));
        self.definitions.set_aside.clone()
    }
}
