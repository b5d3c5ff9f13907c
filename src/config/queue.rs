//! `[[queue]]` tables.

use super::table::{Item, Table};
use super::{ConfigError, DEFAULT_MAX_MESSAGE_SIZE};
use crate::message::text::nearest;
use crate::message::{Address, MAX_BODY, Name};
use std::collections::BTreeMap;

/// Holds damaged and already delivered messages when there is no dead-letter queue.
/// They can neither stay where they are nor be dropped.
const SET_ASIDE: &str = "SYSTEM.SET.ASIDE";

const STORED_KEYS: &[&str] = &["max_depth", "max_message_size"];
const REMOTE_KEYS: &[&str] = &["remote_queue", "remote_manager", "transmission_queue"];

#[derive(Clone, Debug, PartialEq)]
pub struct Queues {
    pub by_name: BTreeMap<Name, QueueDef>,
    pub dead_letter: Option<Name>,
    /// The dead-letter queue, or a stand-in when there is none.
    pub set_aside: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueDef {
    pub kind: QueueKind,
    pub max_depth: Option<u64>,
    max_message_size: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueueKind {
    Local,
    Transmission,
    Remote { destination: Address, transmission_queue: Name },
}

impl QueueKind {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Transmission => "transmission",
            Self::Remote { .. } => "remote",
        }
    }
}

impl QueueDef {
    pub fn max_message_size(&self) -> usize {
        self.max_message_size.unwrap_or(DEFAULT_MAX_MESSAGE_SIZE)
    }

    pub(super) fn default_size_to(&mut self, size: usize) {
        self.max_message_size.get_or_insert(size);
    }

    fn read(table: &Table) -> Result<Self, ConfigError> {
        type ReadKind = fn(&Table) -> Result<QueueKind, ConfigError>;
        let kinds: [(&str, ReadKind); 3] = [
            ("local", |table| stored(table, QueueKind::Local)),
            ("transmission", |table| stored(table, QueueKind::Transmission)),
            ("remote", remote),
        ];
        let read_kind = table.map("type", |item| item.keyword(&kinds))?.unwrap_or(kinds[0].1);
        Ok(Self {
            kind: read_kind(table)?,
            max_depth: table.map("max_depth", |item| item.count(1..=i64::MAX as u64))?,
            max_message_size: table.map("max_message_size", |item| item.size(1..=MAX_BODY))?,
        })
    }
}

fn stored(table: &Table, kind: QueueKind) -> Result<QueueKind, ConfigError> {
    table.forbid(REMOTE_KEYS, &format!("a {} queue", kind.word()))?;
    Ok(kind)
}

fn remote(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(STORED_KEYS, "a remote queue, which stores nothing")?;
    let queue = table.need("remote_queue", "remote_queue = \"ORDERS\"")?.parse()?;
    let manager: Name = table.need("remote_manager", "remote_manager = \"PARIS\"")?.parse()?;
    let through = table.map("transmission_queue", Item::parse)?.unwrap_or(manager.clone());
    Ok(QueueKind::Remote { destination: Address::new(queue, manager), transmission_queue: through })
}

impl Queues {
    pub(super) fn read(root: &Table, manager: &Name) -> Result<Self, ConfigError> {
        let tables =
            root.tables("queue", &[&["name", "type"], STORED_KEYS, REMOTE_KEYS].concat())?;
        let mut by_name = BTreeMap::new();
        let mut names = Vec::new();
        for table in &tables {
            let item = table.need("name", "name = \"ORDERS\"")?;
            let name: Name = item.parse()?;
            if by_name.insert(name.clone(), QueueDef::read(table)?).is_some() {
                let problem = format!("queue {name} is defined twice");
                return Err(item.place().error(problem, "remove or rename one of the two"));
            }
            names.push(name);
        }
        let queues = Self::with_dead_letter_queue(by_name, root)?;
        for (name, table) in names.iter().zip(&tables) {
            queues.check_route(name, table, manager)?;
        }
        Ok(queues)
    }

    fn with_dead_letter_queue(
        mut by_name: BTreeMap<Name, QueueDef>,
        root: &Table,
    ) -> Result<Self, ConfigError> {
        let item = root.get("dead_letter_queue");
        let place = item.map_or(root.place().clone(), Item::place);
        let (name, wanted) = match item {
            Some(item) if item.value().as_bool() == Some(false) => (SET_ASIDE, false),
            Some(item) if !item.value().is_bool() => (item.text()?, true),
            _ => ("DLQ", true),
        };
        let name = name
            .parse::<Name>()
            .map_err(|why| place.error("`dead_letter_queue` is not valid", why.to_string()))?;
        let implied = QueueDef { kind: QueueKind::Local, max_depth: None, max_message_size: None };
        let def = by_name.entry(name.clone()).or_insert(implied);
        if def.kind != QueueKind::Local {
            let problem =
                format!("{name} is a {} queue, so it cannot take dead letters", def.kind.word());
            return Err(place.error(problem, "name a local queue as `dead_letter_queue`"));
        }
        def.default_size_to(MAX_BODY);
        Ok(Self { by_name, dead_letter: wanted.then(|| name.clone()), set_aside: name })
    }

    fn check_route(&self, name: &Name, table: &Table, manager: &Name) -> Result<(), ConfigError> {
        let Some(QueueKind::Remote { destination, transmission_queue }) =
            self.by_name.get(name).map(|def| &def.kind)
        else {
            return Ok(());
        };
        let remote_manager = table.need("remote_manager", "")?;
        if destination.manager.as_ref() == Some(manager) {
            let problem = format!("{manager} is this agent, so {name} is not remote");
            return Err(remote_manager
                .place()
                .error(problem, "name the other agent, or make it local"));
        }
        self.check_transmission(
            transmission_queue,
            table.get("transmission_queue").unwrap_or(remote_manager),
        )
    }

    /// `item` is the line that calls for the queue.
    pub(super) fn check_transmission(&self, name: &Name, item: &Item) -> Result<(), ConfigError> {
        let (problem, remedy) = match self.by_name.get(name).map(|def| &def.kind) {
            Some(QueueKind::Transmission) => return Ok(()),
            Some(kind) => (
                format!("{name} is a {} queue, not a transmission queue", kind.word()),
                format!("give {name} type = \"transmission\", or set `transmission_queue` here"),
            ),
            None => {
                let known =
                    self.by_name.iter().filter(|(_, def)| def.kind == QueueKind::Transmission);
                let near = nearest(name.as_str(), known.map(|(name, _)| name.as_str()));
                let hint =
                    near.map(|near| format!("did you mean {near}? If not, ")).unwrap_or_default();
                (
                    format!("there is no transmission queue {name}"),
                    format!(
                        "{hint}add a [[queue]] with name = \"{name}\" and type = \"transmission\""
                    ),
                )
            }
        };
        Err(item.place().error(problem, remedy))
    }
}
