//! `[ibm]`: the names that programs for IBM MQ rely on.

use super::table::{Item, Table};
use super::{ConfigError, QueueKind, Queues};
use crate::message::{Address, Name, Topic};
use std::collections::{BTreeMap, BTreeSet};

const KEYS: &[&str] = &["broker", "streams", "model_queues", "topic"];

pub const CONTROL_QUEUE: &str = "SYSTEM.BROKER.CONTROL.QUEUE";
pub const DEFAULT_STREAM: &str = "SYSTEM.BROKER.DEFAULT.STREAM";
pub const DEFAULT_MODEL: &str = "SYSTEM.DEFAULT.MODEL.QUEUE";
/// It stands for no level at all.
pub const BASE_TOPIC: &str = "SYSTEM.BASE.TOPIC";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IbmDefs {
    pub broker: Option<BrokerDef>,
    model_queues: BTreeSet<Name>,
    topics: BTreeMap<Name, Topic>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BrokerDef {
    pub control: Name,
    pub default_stream: Name,
    /// The default one too.
    pub streams: BTreeSet<Name>,
}

impl IbmDefs {
    pub(super) fn read(root: &Table) -> Result<Self, ConfigError> {
        let Some(table) = root.map("ibm", |item| item.table(KEYS))? else {
            return Ok(Self::default());
        };
        let mut topics = BTreeMap::new();
        for topic in table.tables("topic", &["name", "topic"])? {
            let name: Name = topic.need("name", "name = \"FRUIT\"")?.parse()?;
            let text = topic.need("topic", "topic = \"Price/Fruit\"")?.parse()?;
            if topics.insert(name.clone(), text).is_some() {
                let problem = format!("topic {name} is defined twice");
                return Err(topic.error_at("name", problem, "remove or rename one of the two"));
            }
        }
        let model_queues = table.each("model_queues", Item::parse)?.into_iter().collect();
        Ok(Self { broker: BrokerDef::read(&table)?, model_queues, topics })
    }

    /// The broker's, which need no table of their own.
    pub fn queues(&self) -> impl Iterator<Item = &Name> {
        self.broker.iter().flat_map(|broker| broker.streams.iter().chain([&broker.control]))
    }

    pub(super) fn check(&self, root: &Table, queues: &Queues) -> Result<(), ConfigError> {
        let is_unfit = |name: &&Name| {
            **name == queues.set_aside
                || queues.by_name.get(name).is_some_and(|def| def.kind != QueueKind::Local)
        };
        let problem = match (
            self.queues().find(is_unfit),
            self.model_queues.iter().find(|name| queues.by_name.contains_key(name)),
        ) {
            (Some(name), _) => {
                format!("the broker reads {name}, which must be a local queue of its own")
            }
            (_, Some(name)) => format!("{name} is both a queue and in `model_queues`"),
            _ => return Ok(()),
        };
        Err(root.error_at("ibm", problem, "remove or rename one of the two"))
    }

    pub fn is_model(&self, address: &Address, here: &Name) -> bool {
        address.manager.iter().all(|manager| manager == here)
            && (address.queue.as_str() == DEFAULT_MODEL
                || self.model_queues.contains(&address.queue))
    }

    /// What a topic object stands for. Empty for the base.
    pub fn prefix(&self, object: &Name) -> Option<&str> {
        self.topics.get(object).map(Topic::as_str).or((object.as_str() == BASE_TOPIC).then_some(""))
    }

    /// `text` as a part of that. None if there is no such object.
    pub fn under(&self, object: &Name, text: &str) -> Option<String> {
        let prefix = self.prefix(object)?;
        Some([prefix, text].join(if prefix.is_empty() || text.is_empty() { "" } else { "/" }))
    }
}

impl BrokerDef {
    fn read(table: &Table) -> Result<Option<Self>, ConfigError> {
        let mut streams = BTreeSet::from_iter(table.each("streams", super::queue::own_name)?);
        if table.map("broker", Item::flag)? != Some(true) {
            let idle =
                table.error_at("streams", "nothing would read `streams`", "add broker = true");
            return if streams.is_empty() { Ok(None) } else { Err(idle) };
        }
        let (control, default_stream) = (Name::known(CONTROL_QUEUE), Name::known(DEFAULT_STREAM));
        if streams.contains(&control) {
            return Err(table.error_at("streams", format!("{control} is no stream"), "remove it"));
        }
        streams.insert(default_stream.clone());
        Ok(Some(Self { control, default_stream, streams }))
    }
}
