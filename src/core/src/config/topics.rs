//! Reads `[topics]` and the `[[subscription]]` tables.

use super::key;
use super::table::{Item, Table};
use super::{ConfigError, DAY, DedupeScope, QueueDef, Queues};
use crate::message::text::is_unprintable;
use crate::message::{Address, Selector, TopicPattern};
use std::collections::BTreeSet;
use std::time::Duration;

const MAX_NAME_LEN: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct TopicDefs {
    /// The definition of the queue of each subscription that a program creates.
    pub queue: QueueDef,
    pub when_full: WhenFull,
    pub dedupe_scope: DedupeScope,
    /// The status warns of a durable subscription with no consumer once it reaches `warn_depth` or
    /// `warn_age`.
    pub warn_depth: u64,
    pub warn_age: Duration,
    pub subscriptions: Vec<SubscriptionDef>,
}

impl Default for TopicDefs {
    fn default() -> Self {
        Self {
            queue: QueueDef::default(),
            when_full: WhenFull::default(),
            dedupe_scope: DedupeScope::default(),
            warn_depth: 10_000,
            warn_age: DAY,
            subscriptions: Vec::new(),
        }
    }
}

/// What happens to a publication that one subscriber cannot accept.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum WhenFull {
    /// Nobody gets it, and the publisher is told.
    #[default]
    Fail,
    /// That subscriber's copy becomes a dead letter.
    DeadLetter,
}

/// A subscription that the configuration defines.
#[derive(Clone, Debug, PartialEq)]
pub struct SubscriptionDef {
    pub name: String,
    pub topic: TopicPattern,
    pub selector: Option<Selector>,
    pub queue: Address,
    pub when_full: WhenFull,
}

/// Checks the name of a subscription. The error says what a name must be.
pub fn check_subscription_name(name: &str) -> Result<(), String> {
    if (1..=MAX_NAME_LEN).contains(&name.len()) && !name.contains(is_unprintable) {
        return Ok(());
    }
    Err(format!(
        "a subscription name must be 1 to {MAX_NAME_LEN} bytes long, and must not contain control \
         characters"
    ))
}

impl TopicDefs {
    pub(super) fn read(
        root: &Table,
        tables: &[Table],
        queues: &Queues,
    ) -> Result<Self, ConfigError> {
        let mut defs = Self::default();
        if let Some(table) = root.optional(key::TOPICS, |item| item.table(key::TOPICS_KEYS))? {
            defs.queue = QueueDef::read_limits(&table)?;
            defs.when_full = read_when_full(&table, defs.when_full)?;
            defs.dedupe_scope = DedupeScope::read(&table, "topic")?;
            let depth = table.optional(key::WARN_DEPTH, |item| item.count(1..=i64::MAX as u64))?;
            defs.warn_depth = depth.unwrap_or(defs.warn_depth);
            let ages = Duration::from_secs(1)..=DAY * 3650;
            defs.warn_age =
                table.optional(key::WARN_AGE, |item| item.duration(ages))?.unwrap_or(DAY);
        }
        let mut names = BTreeSet::new();
        for table in tables {
            let def = SubscriptionDef::read(table, queues, defs.when_full)?;
            if !names.insert(def.name.clone()) {
                let problem = format!("subscription {} is defined twice", def.name);
                return Err(table.error_at(
                    key::NAME,
                    problem,
                    "remove or rename one of the two definitions",
                ));
            }
            defs.subscriptions.push(def);
        }
        Ok(defs)
    }
}

fn read_when_full(table: &Table, default: WhenFull) -> Result<WhenFull, ConfigError> {
    let words = [("fail", WhenFull::Fail), ("dead_letter", WhenFull::DeadLetter)];
    Ok(table.optional(key::WHEN_FULL, |item| item.keyword(&words))?.unwrap_or(default))
}

impl SubscriptionDef {
    fn read(table: &Table, queues: &Queues, default: WhenFull) -> Result<Self, ConfigError> {
        let name = table.required(key::NAME, "`name = \"scores\"`")?.text()?;
        check_subscription_name(name)
            .map_err(|why| table.error_at(key::NAME, "`name` is not valid", why))?;
        let queue = table
            .required(key::QUEUE, "`queue = \"SCORES\"` or `queue = \"SCORES@PARIS\"`")?
            .parse()?;
        let queue_error = |problem, remedy: &str| {
            table.error_at(
                key::QUEUE,
                format!("the subscription's queue {queue} {problem}"),
                remedy,
            )
        };
        let targets = queues
            .resolve(&queue)
            .map_err(|why| queue_error("does not resolve to a valid destination", &why.detail))?;
        if targets.iter().any(|target| target.publishes) {
            let remedy = "set `queue` to a local queue, or to a topic queue on another agent";
            return Err(queue_error(
                "leads to a topic queue (`type = \"topic\"`) on this agent, so each message would \
                 be published here again",
                remedy,
            ));
        }
        Ok(Self {
            name: name.into(),
            topic: table.required(key::TOPIC, "`topic = \"Sport/#\"`")?.parse()?,
            selector: table.optional(key::SELECTOR, Item::parse)?,
            when_full: read_when_full(table, default)?,
            queue,
        })
    }
}
