//! Reads `[ibm]`, which defines the names that programs written for IBM MQ rely on.

use super::key;
use super::queue::read_definable_name;
use super::table::{Item, Table};
use super::{ConfigError, QueueKind, Queues};
use crate::message::{Address, Name, Topic};
use std::collections::{BTreeMap, BTreeSet};

pub const CONTROL_QUEUE: &str = "SYSTEM.BROKER.CONTROL.QUEUE";
pub const DEFAULT_STREAM: &str = "SYSTEM.BROKER.DEFAULT.STREAM";
const DEFAULT_MODEL: &str = "SYSTEM.DEFAULT.MODEL.QUEUE";
/// The topic object that names the root of all topics.
pub const BASE_TOPIC: &str = "SYSTEM.BASE.TOPIC";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IbmDefs {
    pub broker: Option<BrokerDef>,
    model_queues: BTreeSet<Name>,
    topics: BTreeMap<Name, Topic>,
}

/// The queues that the MQRFH publish/subscribe broker reads.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokerDef {
    pub control: Name,
    pub default_stream: Name,
    /// All the streams, including the default one.
    pub streams: BTreeSet<Name>,
}

impl IbmDefs {
    pub(super) fn read(root: &Table) -> Result<Self, ConfigError> {
        let Some(table) = root.optional(key::IBM, |item| item.table(key::IBM_KEYS))? else {
            return Ok(Self::default());
        };
        let mut topics = BTreeMap::new();
        for topic in table.tables(key::TOPIC, key::IBM_TOPIC_KEYS)? {
            let name: Name = topic.required(key::NAME, "`name = \"FRUIT\"`")?.parse()?;
            let text = topic.required(key::TOPIC, "`topic = \"Price/Fruit\"`")?.parse()?;
            if topics.insert(name.clone(), text).is_some() {
                let problem = format!("topic {name} is defined twice in [[ibm.topic]]");
                return Err(topic.error_at(
                    key::NAME,
                    problem,
                    "remove or rename one of the two definitions",
                ));
            }
        }
        let model_queues = table.list(key::MODEL_QUEUES, Item::parse)?.into_iter().collect();
        Ok(Self { broker: BrokerDef::read(&table)?, model_queues, topics })
    }

    /// Returns the broker's queues, which need no `[[queue]]` table.
    pub fn queues(&self) -> impl Iterator<Item = &Name> {
        self.broker.iter().flat_map(|broker| broker.streams.iter().chain([&broker.control]))
    }

    /// Checks that these names do not clash with the agent's queues.
    pub(super) fn check(&self, root: &Table, queues: &Queues) -> Result<(), ConfigError> {
        let is_unusable = |name: &&Name| {
            **name == queues.set_aside_queue
                || queues.by_name.get(name).is_some_and(|def| def.kind != QueueKind::Local)
        };
        let is_defined = |name: &&Name| queues.by_name.contains_key(name);
        let (problem, remedy) = if let Some(name) = self.queues().find(is_unusable) {
            (
                format!(
                    "the publish/subscribe broker (`broker = true`) reads queue {name}, so that \
                     queue must be a local queue, and cannot be the dead-letter queue"
                ),
                "remove or rename the [[queue]] of that name, or change `dead_letter_queue` or \
                 `streams`",
            )
        } else if let Some(name) = self.model_queues.iter().find(is_defined) {
            (
                format!("{name} is defined as a queue, and is also listed in `model_queues`"),
                "remove or rename either the queue or the entry in `model_queues`",
            )
        } else {
            return Ok(());
        };
        Err(root.error_at(key::IBM, problem, remedy))
    }

    /// Whether the address names a model queue on the agent `here`.
    pub fn is_model(&self, address: &Address, here: &Name) -> bool {
        address.manager.as_ref().is_none_or(|manager| manager == here)
            && (address.queue.as_str() == DEFAULT_MODEL
                || self.model_queues.contains(&address.queue))
    }

    /// Returns the topic that a topic object refers to. It is empty for the base topic.
    pub fn prefix(&self, object: &Name) -> Option<&str> {
        self.topics.get(object).map(Topic::as_str).or((object.as_str() == BASE_TOPIC).then_some(""))
    }

    /// Appends `text` to the topic of a topic object. Returns `None` if there is no such object.
    pub fn resolve_topic(&self, object: &Name, text: &str) -> Option<String> {
        let prefix = self.prefix(object)?;
        let separator = if prefix.is_empty() || text.is_empty() { "" } else { "/" };
        Some(format!("{prefix}{separator}{text}"))
    }
}

impl BrokerDef {
    fn read(table: &Table) -> Result<Option<Self>, ConfigError> {
        let mut streams = BTreeSet::from_iter(table.list(key::STREAMS, read_definable_name)?);
        if !table.flag(key::BROKER)? {
            if streams.is_empty() {
                return Ok(None);
            }
            let problem = "`streams` has no effect, because the broker is not enabled";
            return Err(table.error_at(
                key::STREAMS,
                problem,
                "add `broker = true`, or remove `streams`",
            ));
        }
        let control = Name::from_static(CONTROL_QUEUE);
        let default_stream = Name::from_static(DEFAULT_STREAM);
        if streams.contains(&control) {
            return Err(table.error_at(
                key::STREAMS,
                format!("{control} is the broker's control queue, so it cannot be a stream"),
                "remove it from `streams`",
            ));
        }
        streams.insert(default_stream.clone());
        Ok(Some(Self { control, default_stream, streams }))
    }
}
