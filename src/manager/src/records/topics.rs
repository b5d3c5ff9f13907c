//! The records of durable subscriptions and retained publications.

use super::{RETAINED, SUBSCRIPTIONS, load_all, read_n, remove, set};
use std::time::Duration;
use xmitq_core::message::fields::{Malformed, WriteFields};
use xmitq_core::message::{Address, DynamicQueueKind, Lane, Name, Selector, Topic, TopicPattern};
use xmitq_core::wire::command::SubscriptionExpiry;
use xmitq_store::{Change, Result, Store};

/// A subscription that a program has made. Only a durable one is stored.
pub struct Subscription {
    pub name: String,
    pub queue: Name,
    pub user: String,
    pub topic: TopicPattern,
    pub selector: Option<Selector>,
    pub durable: bool,
    pub shared: bool,
    /// The subscription takes nothing from the publisher with this name.
    pub ignores: Option<String>,
    /// If this is set, publications go here instead of to `queue`.
    pub target: Option<Address>,
    /// The user's permissions are checked again for each delivery to `target`.
    pub is_restricted: bool,
    pub note: Option<Note>,
    pub expiry: Option<SubscriptionExpiry>,
}

/// What a part of the agent, such as the broker, stores with a subscription that it keeps for a
/// program.
#[derive(Clone, Debug)]
pub struct Note {
    /// The queue manager does not interpret this.
    pub text: String,
    /// The subscription takes only those publications that also match one of these.
    pub topics: Vec<TopicPattern>,
}

impl Note {
    pub fn wants(&self, topic: &Topic) -> bool {
        self.topics.iter().any(|pattern| pattern.matches(topic))
    }
}

impl Subscription {
    pub fn kind(&self) -> &'static str {
        match (self.durable, self.shared) {
            (false, false) => "plain",
            (false, true) => "shared",
            (true, false) => "durable",
            (true, true) => "durable_shared",
        }
    }

    pub fn load_all(store: &mut dyn Store) -> Result<Vec<Self>> {
        load_all(store, SUBSCRIPTIONS, |record| {
            let queue = record
                .text::<Name>(2)?
                .filter(|name| name.dynamic_kind() == Some(DynamicQueueKind::Subscription));
            let topics =
                record.all(10).map(|field| field.text()).collect::<std::result::Result<_, _>>()?;
            let timeout = record.get(11).map(|ms| ms.number().map(Duration::from_millis));
            let waits_for_connection = record.flag(12)?;
            let expiry = |timeout| SubscriptionExpiry { waits_for_connection, timeout };
            Ok(Self {
                expiry: timeout.transpose()?.map(expiry),
                name: record.required(1, "name")?.text()?,
                queue: queue.ok_or(Malformed::Invalid(2))?,
                user: record.required(3, "user")?.text()?,
                topic: record.required(4, "topic")?.text()?,
                selector: record.text(5)?,
                durable: true,
                shared: record.flag(6)?,
                ignores: record.text(7)?,
                target: record.text(8)?,
                is_restricted: record.flag(13)?,
                note: record.text(9)?.map(|text| Note { text, topics }),
            })
        })
    }

    pub fn save(&self) -> Change {
        set(SUBSCRIPTIONS, &self.name, |out| {
            out.field(1, &self.name);
            out.field(2, &self.queue);
            out.field(3, &self.user);
            out.field(4, self.topic.as_str());
            out.optional(5, self.selector.as_ref().map(Selector::to_string));
            out.nonzero(6, self.shared);
            out.optional(7, self.ignores.as_ref());
            if let Some(target) = &self.target {
                target.write(8, out);
            }
            out.nonzero(13, self.is_restricted);
            if let Some(expiry) = self.expiry {
                out.number(11, expiry.timeout.as_millis() as u64);
                out.nonzero(12, expiry.waits_for_connection);
            }
            if let Some(Note { text, topics }) = &self.note {
                out.field(9, text);
                for topic in topics {
                    out.field(10, topic.as_str());
                }
            }
        })
    }

    pub fn forget(&self) -> Change {
        remove(SUBSCRIPTIONS, &self.name)
    }
}

/// Stores the `n` and lane of a topic's retained publication. `None` removes the record.
pub fn save_retained(topic: &Topic, place: Option<(u64, Lane)>) -> Change {
    let Some((n, lane)) = place else { return remove(RETAINED, topic.as_str()) };
    set(RETAINED, topic.as_str(), |out| {
        out.field(1, topic.as_str());
        out.number(2, n);
        out.number(3, lane);
    })
}

pub fn load_retained(store: &mut dyn Store) -> Result<Vec<(Topic, (u64, Lane))>> {
    load_all(store, RETAINED, |record| {
        Ok((
            record.required(1, "topic")?.text()?,
            (read_n(record, 2)?, record.required(3, "lane")?.number()?),
        ))
    })
}
