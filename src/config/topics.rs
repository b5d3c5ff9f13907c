//! `[topics]` and `[[subscription]]` tables.

use super::table::{Item, Table};
use super::{ConfigError, QueueDef, Queues};
use crate::message::text::is_unprintable;
use crate::message::{Address, Selector, TopicPattern};

const TOPICS_KEYS: &[&str] = &["max_depth", "max_message_size", "max_deliveries", "when_full"];
pub(super) const KEYS: &[&str] = &["name", "topic", "selector", "queue", "when_full"];

const MAX_NAME: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicDefs {
    /// Of each subscription that a program makes.
    pub queue: QueueDef,
    pub when_full: WhenFull,
    pub subscriptions: Vec<SubscriptionDef>,
}

/// What comes of a publication that one subscriber cannot take.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum WhenFull {
    /// Nobody gets it, and the publisher is told.
    #[default]
    Fail,
    /// That subscriber's copy becomes one.
    DeadLetter,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SubscriptionDef {
    pub name: String,
    pub topic: TopicPattern,
    pub selector: Option<Selector>,
    pub queue: Address,
    pub when_full: WhenFull,
}

/// The error says what a name must be.
pub fn check_subscription_name(name: &str) -> Result<(), String> {
    if (1..=MAX_NAME).contains(&name.len()) && !name.contains(is_unprintable) {
        return Ok(());
    }
    Err(format!("a subscription's name has 1 to {MAX_NAME} bytes, and no control character"))
}

impl TopicDefs {
    pub(super) fn read(
        root: &Table,
        tables: &[Table],
        queues: &Queues,
    ) -> Result<Self, ConfigError> {
        let mut defs = Self::default();
        if let Some(table) = root.map("topics", |item| item.table(TOPICS_KEYS))? {
            (defs.queue, defs.when_full) =
                (QueueDef::read(&table)?, when_full(&table, defs.when_full)?);
        }
        let mut names = std::collections::BTreeSet::new();
        for table in tables {
            let def = SubscriptionDef::read(table, queues, defs.when_full)?;
            if !names.insert(def.name.clone()) {
                let problem = format!("subscription {} is defined twice", def.name);
                return Err(table.error_at("name", problem, "remove or rename one of the two"));
            }
            defs.subscriptions.push(def);
        }
        Ok(defs)
    }
}

fn when_full(table: &Table, default: WhenFull) -> Result<WhenFull, ConfigError> {
    let words = [("fail", WhenFull::Fail), ("dead_letter", WhenFull::DeadLetter)];
    Ok(table.map("when_full", |item| item.keyword(&words))?.unwrap_or(default))
}

impl SubscriptionDef {
    fn read(table: &Table, queues: &Queues, default: WhenFull) -> Result<Self, ConfigError> {
        let name = table.need("name", "name = \"scores\"")?.text()?;
        check_subscription_name(name)
            .map_err(|why| table.error_at("name", "`name` is not valid", why))?;
        let queue = table.need("queue", "queue = \"SCORES\", or \"SCORES@PARIS\"")?.parse()?;
        let wrong =
            |problem, remedy: &str| table.error_at("queue", format!("{queue} {problem}"), remedy);
        let targets =
            queues.resolve(&queue).map_err(|why| wrong("leads to no queue", &why.detail))?;
        if targets.iter().any(|target| target.publishes) {
            let remedy = "name a local queue, or a topic queue on another agent";
            return Err(wrong("would publish it here again", remedy));
        }
        Ok(Self {
            name: name.into(),
            topic: table.need("topic", "topic = \"Sport/#\"")?.parse()?,
            selector: table.map("selector", Item::parse)?,
            when_full: when_full(table, default)?,
            queue,
        })
    }
}
