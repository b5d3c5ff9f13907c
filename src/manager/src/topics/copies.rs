//! Finding where each subscriber's copy of a publication goes.

use super::Topics;
use crate::base::Base;
use crate::catalog::Catalog;
use crate::outcome::Checked;
use crate::records::Subscription;
use std::collections::BTreeSet;
use xmitq_core::config::{Permission, WhenFull};
use xmitq_core::message::{Address, DynamicQueueKind, Name, Refusal, Selector, Topic};
use xmitq_core::routing::Target;

pub struct SubscriberCopy {
    pub subscriber: Subscriber,
    pub target: Target,
    pub when_full: WhenFull,
    /// Why the copy cannot go to the queue that the subscription names, as after a reload.
    pub undeliverable: Option<Refusal>,
}

pub enum Subscriber {
    /// A program has made the subscription, and this is its own queue.
    Dynamic(Name),
    /// The subscription has this index in the configuration file.
    Defined(usize),
}

impl Topics {
    /// A queue that several subscriptions name gets one copy. `publisher` holds the names that the
    /// publisher uses, and `selects` says whether a selector takes the publication.
    pub fn copies(
        &self,
        base: &Base,
        topic: &Topic,
        publisher: &[String],
        selects: impl Fn(&Selector) -> bool,
    ) -> Checked<Vec<SubscriberCopy>> {
        let catalog = &base.catalog;
        let defs = &catalog.definitions().topics;
        let mut copies = Vec::new();
        let mut destinations = BTreeSet::new();
        for &index in self.defined.matches(topic) {
            let def = &defs.subscriptions[index];
            if !def.selector.as_ref().is_none_or(&selects) {
                continue;
            }
            for target in catalog.resolve(&def.queue)? {
                if destinations.insert(target.destination()) {
                    let subscriber = Subscriber::Defined(index);
                    copies.push(SubscriberCopy {
                        subscriber,
                        target,
                        when_full: def.when_full,
                        undeliverable: None,
                    });
                }
            }
        }
        // Damaged records can leave a pattern in the tree after its subscription has ended.
        for subscription in self.dynamic.matches(topic).filter_map(|queue| self.by_queue.get(queue))
        {
            let wants_publication =
                subscription.ignores.as_ref().is_none_or(|name| !publisher.contains(name))
                    && subscription.note.as_ref().is_none_or(|note| note.wants(topic))
                    && subscription.selector.as_ref().is_none_or(&selects);
            if !wants_publication {
                continue;
            }
            let copy = |target| SubscriberCopy {
                subscriber: Subscriber::Dynamic(subscription.queue.clone()),
                target,
                when_full: defs.when_full,
                undeliverable: None,
            };
            let own_queue = Target::local(subscription.queue.clone());
            let Some(to) = &subscription.target else {
                copies.push(copy(own_queue));
                continue;
            };
            let undeliverable = |why| {
                let target = Target { onward: Some(to.or_manager(catalog.name())), ..own_queue };
                SubscriberCopy { undeliverable: Some(why), ..copy(target) }
            };
            if let Err(why) = check_subscriber(catalog, subscription, topic, to) {
                // The publishers are not to blame, so they are not blocked.
                copies
                    .push(SubscriberCopy { when_full: WhenFull::DeadLetter, ..undeliverable(why) });
                continue;
            }
            match catalog.resolve(to) {
                Ok(targets) => {
                    for target in targets {
                        // A temporary queue may be deleted before its subscription is.
                        let is_gone =
                            is_temporary(&target.queue) && !base.queues.contains(&target.queue);
                        if !is_gone && destinations.insert(target.destination()) {
                            copies.push(copy(target));
                        }
                    }
                }
                Err(why) => copies.push(undeliverable(why)),
            }
        }
        Ok(copies)
    }

    /// The name of the subscription that a copy is for.
    pub fn name_of<'a>(&'a self, catalog: &'a Catalog, subscriber: &Subscriber) -> &'a str {
        match subscriber {
            Subscriber::Defined(index) => &catalog.definitions().topics.subscriptions[*index].name,
            Subscriber::Dynamic(queue) => &self.by_queue[queue].name,
        }
    }
}

fn is_temporary(queue: &Name) -> bool {
    queue.dynamic_kind() == Some(DynamicQueueKind::Temporary)
}

/// A subscription that delivers to a queue has no reader that a reload could disconnect, so its
/// user's permissions are checked with each publication.
fn check_subscriber(
    catalog: &Catalog,
    subscription: &Subscription,
    topic: &Topic,
    to: &Address,
) -> Checked {
    if !subscription.is_restricted {
        return Ok(());
    }
    let access = &catalog.definitions().access;
    access.check(&subscription.user, Permission::Subscribe(&topic.clone().into()))?;
    let is_own_queue = to.manager.is_none() && is_temporary(&to.queue);
    if is_own_queue { Ok(()) } else { access.check(&subscription.user, Permission::Put(to)) }
}
