//! Subscriptions. One that a program makes has a queue of its own, and one in the configuration
//! file names a queue.

mod copies;
mod status;
mod timeouts;
mod tree;

pub use copies::{Subscriber, SubscriberCopy};

use crate::base::Base;
use crate::catalog::Catalog;
use crate::outcome::Checked;
use crate::queue_set::QueueSet;
use crate::records::{Note, Subscription};
use crate::request::SessionId;
use crate::stage::Stage;
use crate::timers::Timers;
use std::collections::{BTreeMap, BTreeSet};
use tree::Tree;
use xmitq_core::config::{QueueDef, Queues, check_subscription_name};
use xmitq_core::message::{DynamicQueueKind, Name, Reason, Selector, TopicPattern};
use xmitq_core::wire::command::Subscribe;
use xmitq_store::{Result, Store};

/// The most subscriptions that programs may make.
const MAX_SUBSCRIPTIONS: usize = 10_000;

#[derive(Default)]
pub struct Topics {
    /// The subscriptions that programs have made. The queue of each is open.
    by_queue: BTreeMap<Name, Subscription>,
    queue_by_name: BTreeMap<String, Name>,
    /// The queues of those subscriptions, by pattern.
    dynamic: Tree<Name>,
    /// The indexes of the configuration file's subscriptions, by pattern.
    defined: Tree<usize>,
    /// When each subscription that nobody reads is to end.
    timeouts: Timers,
    /// The subscriptions whose timeouts begin when a session ends.
    timeouts_after_session: BTreeMap<SessionId, BTreeSet<Name>>,
}

impl Topics {
    pub fn load(store: &mut dyn Store) -> Result<Self> {
        let mut topics = Self::default();
        for subscription in Subscription::load_all(store)? {
            topics.insert(subscription);
        }
        Ok(topics)
    }

    /// Indexes the subscriptions of the configuration file. Returns the queues that publishing
    /// needs besides the defined ones.
    pub fn define(&mut self, definitions: &Queues) -> Vec<(Name, QueueDef)> {
        self.defined = Tree::default();
        for (index, def) in definitions.topics.subscriptions.iter().enumerate() {
            self.defined.insert(&def.topic, index);
        }
        let queues =
            self.by_queue.keys().map(|queue| (queue.clone(), definitions.topics.queue.clone()));
        queues.chain([(Name::retained(), QueueDef::without_limits())]).collect()
    }

    pub fn name_for_queue(&self, queue: &Name) -> Option<String> {
        Some(self.by_queue.get(queue)?.name.clone())
    }

    pub fn named(&self, name: &str) -> Option<&Subscription> {
        self.by_queue.get(self.queue_by_name.get(name)?)
    }

    /// Returns the queue of the subscription that these options join, or None if they may make a
    /// new one.
    pub fn find_to_join(
        &self,
        base: &Base,
        options: &Subscribe,
        user: &str,
    ) -> Checked<Option<Name>> {
        if let Some(name) = &options.name {
            check_subscription_name(name).map_err(|why| Reason::BadRequest.because(why))?;
            // A subscription goes on collecting even if the configuration has since taken its name.
            if let Some(known) = self.named(name) {
                let has_reader = has_reader(&base.queues, known);
                if !has_reader && should_replace(known, options, user) {
                    return Ok(None);
                }
                check_join(known, options, user, has_reader)?;
                return Ok(Some(known.queue.clone()));
            }
            check_not_defined(&base.catalog, name)?;
        } else if options.durable || options.shared {
            return Err(Reason::BadRequest.because(
                "the subscription has no name, but a durable or shared subscription needs a name",
            ));
        }
        if self.by_queue.len() >= MAX_SUBSCRIPTIONS {
            return Err(Reason::TooBig.because(format!(
                "{} has reached its limit of {MAX_SUBSCRIPTIONS} subscriptions; remove unused ones \
                 with `xmitq subscription remove`",
                base.catalog.name()
            )));
        }
        Ok(None)
    }

    /// Makes a subscription and its queue, and returns the queue's name.
    pub fn create(&mut self, base: &mut Base, options: &Subscribe, user: &str) -> Name {
        let def = base.catalog.definitions().topics.queue.clone();
        let queue = base.queues.create_dynamic(
            &mut base.stage,
            &mut base.ids,
            DynamicQueueKind::Subscription,
            def,
        );
        queue.ends_with_run = !options.durable;
        let subscription = Subscription {
            name: options.name.clone().unwrap_or_else(|| queue.name.to_string()),
            queue: queue.name.clone(),
            user: user.into(),
            topic: options.topic.clone(),
            selector: options.selector.clone(),
            durable: options.durable,
            shared: options.shared,
            ignores: options.ignores.clone(),
            target: options.queue.clone(),
            is_restricted: options.is_restricted,
            note: None,
            expiry: options.expiry,
        };
        if subscription.durable {
            base.stage.push_synced(subscription.save());
        }
        self.insert(subscription);
        queue.name.clone()
    }

    /// Returns the options that would join the user's subscription.
    pub fn options_of(&self, catalog: &Catalog, name: &str, user: &str) -> Checked<Subscribe> {
        let known = self.find(catalog, name)?;
        check_owner(known, user)?;
        Ok(Subscribe {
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

    /// Returns the subscription's queue, if it may be removed. An operator gives no user.
    pub fn find_to_remove(
        &self,
        base: &Base,
        name: &str,
        user: Option<&str>,
        force: bool,
    ) -> Checked<Name> {
        let known = self.find(&base.catalog, name)?;
        if let Some(user) = user {
            check_owner(known, user)?;
        }
        if !force && has_reader(&base.queues, known) {
            return Err(Reason::InUse.because(format!(
                "subscription {name} has an active consumer; stop the consumer first, or use \
                 `xmitq subscription remove --force`"
            )));
        }
        Ok(known.queue.clone())
    }

    /// Ends a subscription. The caller must delete its queue.
    pub fn end(&mut self, stage: &mut Stage, queue: &Name) {
        let ended = self.take(queue);
        self.timeouts.remove(queue);
        if ended.durable {
            stage.push_synced(ended.forget());
        }
    }

    /// Makes a durable subscription that a part of the agent, such as the broker, keeps for a
    /// program, or changes one and keeps its messages. The subscription ignores any publisher that
    /// has the subscription's name.
    pub fn set_note(
        &mut self,
        base: &mut Base,
        name: String,
        user: &str,
        topic: TopicPattern,
        selector: Option<Selector>,
        note: Note,
    ) -> Checked {
        let queue = match self.named(&name).filter(|known| known.note.is_some()) {
            Some(known) => known.queue.clone(),
            None => {
                let options = Subscribe {
                    name: Some(name.clone()),
                    ignores: Some(name),
                    durable: true,
                    ..topic.clone().into()
                };
                if self.find_to_join(base, &options, user)?.is_some() {
                    return Err(Reason::InUse.because(
                        "cannot create the subscription, because a program already has a \
                         subscription with the same name",
                    ));
                }
                self.create(base, &options, user)
            }
        };
        let changed = Subscription { topic, selector, note: Some(note), ..self.take(&queue) };
        base.stage.push_synced(changed.save());
        self.insert(changed);
        Ok(())
    }

    /// The note of the named subscription, or else the notes of all.
    pub fn notes(&self, name: Option<&str>) -> Vec<String> {
        let text =
            |subscription: &Subscription| subscription.note.as_ref().map(|note| note.text.clone());
        match name {
            Some(name) => self.named(name).and_then(text).into_iter().collect(),
            None => self.by_queue.values().filter_map(text).collect(),
        }
    }

    fn find(&self, catalog: &Catalog, name: &str) -> Checked<&Subscription> {
        if let Some(known) = self.named(name) {
            return Ok(known);
        }
        check_not_defined(catalog, name)?;
        Err(Reason::UnknownSubscription
            .because(format!("{} has no subscription {name:.300}", catalog.name())))
    }

    fn insert(&mut self, subscription: Subscription) {
        let queue = subscription.queue.clone();
        self.dynamic.insert(&subscription.topic, queue.clone());
        self.queue_by_name.insert(subscription.name.clone(), queue.clone());
        self.by_queue.insert(queue, subscription);
    }

    fn take(&mut self, queue: &Name) -> Subscription {
        let subscription =
            self.by_queue.remove(queue).expect("the caller has just found the subscription");
        self.queue_by_name.remove(&subscription.name);
        self.dynamic.remove(&subscription.topic, queue);
        subscription
    }
}

fn has_reader(queues: &QueueSet, subscription: &Subscription) -> bool {
    queues.existing(&subscription.queue).reader_count() > 0
}

fn check_not_defined(catalog: &Catalog, name: &str) -> Checked {
    match catalog.definitions().topics.subscriptions.iter().find(|def| def.name == name) {
        Some(def) => Err(Reason::WrongType.because(format!(
            "subscription {name} is defined in the configuration of {}, and can be changed only \
             there; it delivers to queue {}",
            catalog.name(),
            def.queue
        ))),
        None => Ok(()),
    }
}

/// A subscription is replaced only for a program that asks for that, since its messages are lost.
fn should_replace(known: &Subscription, options: &Subscribe, user: &str) -> bool {
    options.replaces
        && known.user == user
        && is_same_kind(known, options)
        && !has_same_settings(known, options)
}

fn check_join(known: &Subscription, options: &Subscribe, user: &str, has_reader: bool) -> Checked {
    let Subscription { name, topic, .. } = known;
    check_owner(known, user)?;
    if options.replaces && !has_same_settings(known, options) && has_reader {
        return Err(Reason::InUse.because(format!(
            "subscription {name} cannot be changed while it has an active consumer; subscribe with \
             its existing settings"
        )));
    }
    if !has_same_settings(known, options) || !is_same_kind(known, options) {
        let selector = match &known.selector {
            Some(selector) => format!("the selector {selector}"),
            None => "no selector".into(),
        };
        let delivery = match &known.target {
            Some(to) => format!(", and delivers to {to}"),
            None => String::new(),
        };
        return Err(Reason::InUse.because(format!(
            "subscription {name} already exists with different settings: it has type {}, topic \
             {topic} and {selector}{delivery}; subscribe with the same settings, or first remove \
             it with `xmitq subscription remove`",
            known.kind()
        )));
    }
    if !known.shared && has_reader {
        return Err(Reason::InUse.because(format!(
            "subscription {name} already has a consumer and is not shared; if that consumer has \
             lost its connection, the agent removes the consumer after 2.5 heartbeat intervals, \
             and you can then subscribe"
        )));
    }
    Ok(())
}

fn is_same_kind(known: &Subscription, options: &Subscribe) -> bool {
    known.durable == options.durable && known.shared == options.shared
}

fn has_same_settings(known: &Subscription, options: &Subscribe) -> bool {
    known.topic == options.topic
        && known.selector == options.selector
        && known.ignores == options.ignores
        && known.target == options.queue
}

fn check_owner(subscription: &Subscription, user: &str) -> Checked {
    let Subscription { name, user: owner, .. } = subscription;
    if owner != user {
        return Err(Reason::NotAuthorized.because(format!(
            "subscription {name} belongs to the user {owner}, and other users cannot use it"
        )));
    }
    Ok(())
}
