//! Subscriptions. One that a program makes is a queue of its own, and one in the file names a queue.

mod expiry;
mod notes;
mod publish;
mod retained;
mod stamps;
mod tree;

pub use publish::Publication;

use super::records::Subscription;
use super::*;
use retained::Retained;
use tree::Tree;
use xmitq_core::config::{QueueDef, check_subscription_name};
use xmitq_core::message::text::{count, duration};
use xmitq_core::message::{DynamicQueueKind, Filter, Topic};
use xmitq_core::wire::command::{PutOptions, Subscribe};
use xmitq_core::wire::status::SubscriptionStatus;

/// Those that programs make.
const MAX_SUBSCRIPTIONS: usize = 10_000;

#[derive(Default)]
pub struct Topics {
    by_queue: BTreeMap<Name, Subscription>,
    queue_by_name: BTreeMap<String, Name>,
    made: Tree<Name>,
    /// By their places in the definitions.
    defined: Tree<usize>,
    retained: Retained,
    stamper: stamps::Stamper,
}

pub fn removed() -> Refusal {
    Reason::UnknownSubscription.because("the subscription has been removed")
}

impl Topics {
    pub fn load(store: &mut dyn Store) -> Result<Self> {
        let mut topics = Self { retained: Retained::load(store)?, ..Self::default() };
        Subscription::load_all(store)?.into_iter().for_each(|durable| topics.add(durable));
        Ok(topics)
    }

    /// Takes up the subscriptions of the file. Returns the queues that it needs besides theirs.
    pub fn define(&mut self, definitions: &Queues) -> Vec<(Name, QueueDef)> {
        self.defined = Tree::default();
        for (index, def) in definitions.topics.subscriptions.iter().enumerate() {
            self.defined.insert(&def.topic, index);
        }
        let own =
            self.by_queue.keys().map(|queue| (queue.clone(), definitions.topics.queue.clone()));
        own.chain([(Name::retained(), QueueDef::without_limits())]).collect()
    }

    /// Whatever their selectors say.
    pub fn subscribers(&self, topic: &Topic) -> usize {
        self.made.matches(topic).count() + self.defined.matches(topic).count()
    }

    /// Whether the queue belongs to a subscription that is not durable.
    pub fn is_plain_subscription(&self, queue: &Name) -> bool {
        self.by_queue.get(queue).is_some_and(|subscription| !subscription.durable)
    }

    fn add(&mut self, subscription: Subscription) {
        let queue = subscription.queue.clone();
        self.made.insert(&subscription.topic, queue.clone());
        self.queue_by_name.insert(subscription.name.clone(), queue.clone());
        self.by_queue.insert(queue, subscription);
    }

    fn remove(&mut self, queue: &Name) -> Option<Subscription> {
        let subscription = self.by_queue.remove(queue)?;
        self.queue_by_name.remove(&subscription.name);
        self.made.remove(&subscription.topic, queue);
        Some(subscription)
    }

    fn named(&self, name: &str) -> Option<&Subscription> {
        self.by_queue.get(self.queue_by_name.get(name)?)
    }
}

impl Manager {
    /// Opens a reader on the subscription, which is made if it is not there.
    pub(super) fn subscribe(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        (number, user): (u32, String),
        asked: &Subscribe,
    ) -> Result<Checked> {
        let queue =
            match self.check_new_reader(session, number).and_then(|()| self.find(asked, &user)) {
                Ok(Some(queue)) => queue,
                Ok(None) => match self
                    .retained_for(store, asked)?
                    .and_then(|it| self.check_target(session, asked, it))
                {
                    Ok(retained) => self.make_subscription(asked, &user, retained),
                    Err(refusal) => return Ok(Err(refusal)),
                },
                Err(refusal) => return Ok(Err(refusal)),
            };
        self.set_subscription_expiry(&queue, asked.expiry);
        self.add_reader(session, (number, user), None, queue, Filter::default());
        Ok(Ok(()))
    }

    /// The queue of the subscription that is there to be joined. None if one may be made.
    fn find(&self, asked: &Subscribe, user: &str) -> Checked<Option<Name>> {
        match &asked.name {
            Some(name) => {
                check_subscription_name(name).map_err(|why| Reason::BadRequest.because(why))?;
                // It goes on collecting even if the file has since taken its name.
                if let Some(known) = self.topics.named(name) {
                    if self.is_replaced(known, asked, user) {
                        return Ok(None);
                    }
                    return self.check_join(known, asked, user).map(|()| Some(known.queue.clone()));
                }
                self.check_undefined(name)?;
            }
            None if asked.durable || asked.shared => {
                return Err(
                    Reason::BadRequest.because("a durable or shared subscription needs a name")
                );
            }
            None => {}
        }
        if self.topics.by_queue.len() >= MAX_SUBSCRIPTIONS {
            let detail =
                format!("{} has {MAX_SUBSCRIPTIONS} subscriptions, which is the limit", self.name);
            return Err(Reason::TooBig.because(detail));
        }
        Ok(None)
    }

    /// Returns the retained publications, if the queue that it names takes them.
    fn check_target(
        &mut self,
        session: SessionId,
        asked: &Subscribe,
        retained: Vec<Message>,
    ) -> Checked<Vec<Message>> {
        let Some(to) = &asked.queue else { return Ok(retained) };
        let targets =
            self.targets(&PutOptions { to: vec![to.clone()], ..PutOptions::default() }, 1)?;
        let mut here = targets.iter().filter(|target| target.onward.is_none());
        here.try_for_each(|target| self.check_maker(session, &target.queue))?;
        if asked.durable
            && targets
                .iter()
                .any(|target| target.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary))
        {
            return Err(
                Reason::WrongType.because("a durable subscription would outlast a temporary queue")
            );
        }
        if !retained.is_empty() {
            self.admit(&targets, put::Load::of(retained.iter().map(|it| &it.content)))?;
        }
        Ok(retained)
    }

    fn targets_of(&self, subscription: &Subscription) -> Checked<Vec<Target>> {
        let own = || Ok(vec![Target::local(subscription.queue.clone())]);
        subscription.target.as_ref().map_or_else(own, |to| self.lead(to))
    }

    fn check_undefined(&self, name: &str) -> Checked {
        let def = self.definitions.topics.subscriptions.iter().find(|def| def.name == name);
        def.map_or(Ok(()), |def| {
            Err(Reason::WrongType.because(format!(
                "subscription {name} is in the file of {}, and is changed there; it delivers to {}",
                self.name, def.queue
            )))
        })
    }

    /// Only for a caller that asks, since its messages are lost.
    fn is_replaced(&self, known: &Subscription, asked: &Subscribe, user: &str) -> bool {
        asked.replaces
            && (&*known.user, known.durable, known.shared) == (user, asked.durable, asked.shared)
            && !wants_the_same(known, asked)
            && !self.is_read(known)
    }

    fn check_join(&self, known: &Subscription, asked: &Subscribe, user: &str) -> Checked {
        let Subscription { name, topic, selector, .. } = known;
        check_owner(known, user)?;
        if asked.replaces && !wants_the_same(known, asked) && self.is_read(known) {
            let detail = format!(
                "subscription {name} has a reader, so it cannot be changed; ask for the same"
            );
            return Err(Reason::InUse.because(detail));
        }
        if !wants_the_same(known, asked)
            || (known.durable, known.shared) != (asked.durable, asked.shared)
        {
            let selector =
                selector.as_ref().map_or("no selector".into(), |it| format!("the selector {it}"));
            let way = known
                .target
                .as_ref()
                .map(|to| format!(", and delivers to {to}"))
                .unwrap_or_default();
            return Err(Reason::InUse.because(format!(
                "subscription {name} is {}, to {topic}, with {selector}{way}; ask for the same, \
                 or first run `xmitq subscription remove` on it",
                known.word()
            )));
        }
        if !known.shared && self.is_read(known) {
            return Err(Reason::InUse.because(format!(
                "subscription {name} has a reader, and is not shared; one that has lost its link \
                 is dropped after 2.5 heartbeats"
            )));
        }
        Ok(())
    }

    fn is_read(&self, subscription: &Subscription) -> bool {
        self.queues.get(&subscription.queue).is_some_and(|queue| queue.readers() > 0)
    }

    fn make_subscription(&mut self, asked: &Subscribe, user: &str, retained: Vec<Message>) -> Name {
        if let Some(old) = asked.name.as_ref().and_then(|name| self.topics.named(name)) {
            let (name, queue) = (old.name.clone(), old.queue.clone());
            let lost = count(self.end_subscription(&queue), "message");
            tracing::info!(
                "{user} has changed subscription {name}, which removes the {lost} that it had"
            );
        }
        let queue =
            self.make_queue(DynamicQueueKind::Subscription, self.definitions.topics.queue.clone());
        let Subscribe { name, topic, selector, durable, shared, ignores, queue: target, .. } =
            asked.clone();
        let (name, user) = (name.unwrap_or(queue.to_string()), user.into());
        let subscription = Subscription {
            name,
            queue: queue.clone(),
            user,
            topic,
            selector,
            durable,
            shared,
            ignores,
            target,
            is_restricted: asked.is_restricted,
            note: None,
            expiry: asked.expiry,
        };
        if durable {
            self.stage.push_synced(subscription.save());
        }
        let targets = self.targets_of(&subscription).unwrap_or_default();
        self.topics.add(subscription);
        retained.iter().for_each(|it| self.enter(&targets, &it.envelope, &it.content));
        queue
    }

    fn subscription(&self, name: &str) -> Checked<&Subscription> {
        let Some(known) = self.topics.named(name) else {
            self.check_undefined(name)?;
            let detail = format!("{} has no subscription {name:.300}", self.name);
            return Err(Reason::UnknownSubscription.because(detail));
        };
        Ok(known)
    }

    pub(super) fn find_subscription(&self, name: &str, user: &str) -> Checked<Subscribe> {
        let known = self.subscription(name)?;
        check_owner(known, user).map(|()| Subscribe {
            name: Some(known.name.clone()),
            selector: known.selector.clone(),
            durable: known.durable,
            shared: known.shared,
            ignores: known.ignores.clone(),
            queue: known.target.clone(),
            expiry: known.expiry,
            ..known.topic.clone().into()
        })
    }

    /// `user` is None for an operator. Returns how many messages go with it.
    pub(super) fn unsubscribe(
        &mut self,
        name: &str,
        user: Option<&str>,
        force: bool,
    ) -> Checked<u64> {
        let known = self.subscription(name)?;
        user.iter().try_for_each(|user| check_owner(known, user))?;
        if !force && self.is_read(known) {
            let detail = format!(
                "subscription {name} has a reader; end that, or run `xmitq subscription remove --force`"
            );
            return Err(Reason::InUse.because(detail));
        }
        Ok(self.end_subscription(&known.queue.clone()))
    }

    fn end_subscription(&mut self, queue: &Name) -> u64 {
        let Some(ended) = self.topics.remove(queue) else { return 0 };
        if ended.durable {
            self.stage.push_synced(ended.forget());
        }
        self.delete_queue(queue, removed())
    }

    pub(super) fn subscription_rows(
        &self,
        store: &mut dyn Store,
    ) -> Result<Vec<SubscriptionStatus>> {
        let mut rows = Vec::new();
        for def in &self.definitions.topics.subscriptions {
            rows.push(SubscriptionStatus {
                name: def.name.clone(),
                kind: "defined".into(),
                topic: def.topic.to_string(),
                selector: def.selector.as_ref().map(ToString::to_string),
                queue: def.queue.to_string(),
                ..SubscriptionStatus::default()
            });
        }
        for (made, queue) in self.made_subscriptions() {
            rows.push(SubscriptionStatus {
                name: made.name.clone(),
                kind: made.word().into(),
                topic: made.topic.to_string(),
                selector: made.selector.as_ref().map(ToString::to_string),
                queue: made.target.as_ref().map_or(queue.name.to_string(), ToString::to_string),
                user: Some(made.user.clone()),
                depth: Some(queue.depth()),
                oldest_age_s: self.oldest_age(store, queue)?,
                consumers: Some(queue.readers() as u64),
            });
        }
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    /// A durable subscription has no limit by default, so one whose subscriber has gone for good
    /// would fill the disk. The broker always has a reader on the subscriptions that it keeps.
    pub(super) fn abandoned_subscriptions(&self, rows: &[SubscriptionStatus]) -> Option<String> {
        let limits = &self.definitions.topics;
        let age =
            |row: &SubscriptionStatus| Duration::from_secs(row.oldest_age_s.unwrap_or(0.0) as u64);
        let mut abandoned = rows.iter().filter(|row| {
            let Some(made) = self.topics.named(&row.name).filter(|made| made.durable) else {
                return false;
            };
            (made.note.is_some() || !self.is_read(made))
                && (row.depth >= Some(limits.warn_depth) || age(row) >= limits.warn_age)
        });
        let first = abandoned.next()?;
        let others = match abandoned.count() {
            0 => String::new(),
            more => format!(", and the same goes for {}", count(more, "other subscription")),
        };
        Some(format!(
            "nobody is reading the durable subscription {}, which holds {} up to {} old{others}; \
             if its subscriber has gone for good, run `xmitq subscription remove`",
            first.name,
            count(first.depth.unwrap_or(0), "message"),
            duration(age(first)),
        ))
    }

    pub(super) fn full_subscriptions(&self) -> impl Iterator<Item = &str> {
        let is_full = |queue: &Queue| queue.def.max_depth.is_some_and(|max| queue.depth() >= max);
        self.made_subscriptions()
            .filter(move |(_, queue)| is_full(queue))
            .map(|(made, _)| &*made.name)
    }

    fn made_subscriptions(&self) -> impl Iterator<Item = (&Subscription, &Queue)> {
        self.topics.by_queue.values().filter_map(|made| Some((made, self.queues.get(&made.queue)?)))
    }
}

fn wants_the_same(known: &Subscription, asked: &Subscribe) -> bool {
    (&known.topic, &known.selector, &known.ignores, &known.target)
        == (&asked.topic, &asked.selector, &asked.ignores, &asked.queue)
}

fn check_owner(subscription: &Subscription, user: &str) -> Checked {
    if subscription.user == user {
        return Ok(());
    }
    let Subscription { name, user: owner, .. } = subscription;
    Err(Reason::NotAuthorized.because(format!("subscription {name} belongs to the user {owner}")))
}
