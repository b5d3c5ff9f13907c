//! `[[queue]]` tables, and the keys of the agent that the queue manager works by.

use super::table::{Item, Table};
use super::{
    Access, ChannelDef, ClusterDef, ConfigError, DEFAULT_MAX_MESSAGE_SIZE, MAX_CLUSTERED,
    MAX_WEIGHT, Target, TopicDefs,
};
use crate::message::text::nearest;
use crate::message::{Address, Content, MAX_BODY, Name, Refusal, TopicPattern};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Holds what can neither stay where it is nor be dropped, when there is no dead-letter queue.
const SET_ASIDE: &str = "SYSTEM.SET.ASIDE";

const STORED_KEYS: &[&str] = &["max_depth", "max_message_size"];
const LOCAL_KEYS: &[&str] = &["max_deliveries", "cluster", "weight"];
const REMOTE_KEYS: &[&str] = &["remote_queue", "remote_manager", "transmission_queue"];
const ALIAS_KEYS: &[&str] = &["target"];
const TOPIC_KEYS: &[&str] = &["topic"];
/// For the types that programs put to, which are all but topic queues.
const PUT_KEYS: &[&str] = &["dedupe_scope"];
/// For the types at which a message's journey ends.
const ARRIVAL_KEYS: &[&str] = &["allow_encoded"];

pub(super) fn keys() -> Vec<&'static str> {
    [
        &["name", "type"],
        STORED_KEYS,
        LOCAL_KEYS,
        REMOTE_KEYS,
        ALIAS_KEYS,
        TOPIC_KEYS,
        PUT_KEYS,
        ARRIVAL_KEYS,
    ]
    .concat()
}

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub struct Queues {
    pub manager: Name,
    pub by_name: BTreeMap<Name, QueueDef>,
    pub dead_letter: Option<Name>,
    /// The dead-letter queue, or a stand-in when there is none.
    pub set_aside: Name,
    /// The control queue and the streams of the MQRFH broker, if that is on.
    pub broker: BTreeSet<Name>,
    /// For every manager that has no transmission queue and no alias.
    pub default_transmission: Option<Name>,
    pub max_hops: u32,
    /// How long a dedupe key outlasts its message.
    pub dedupe_window: Duration,
    pub access: Access,
    pub topics: TopicDefs,
    pub cluster: Option<ClusterDef>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueDef {
    pub kind: QueueKind,
    pub max_depth: Option<u64>,
    pub max_deliveries: Option<u64>,
    /// Of the channel that reads it.
    pub partner: Option<Name>,
    /// If the cluster knows it, its share of what is put to its name.
    pub weight: Option<u32>,
    pub dedupe_scope: DedupeScope,
    /// Its readers want messages that are still encrypted or compressed.
    pub allow_encoded: bool,
    pub(super) max_message_size: Option<usize>,
}

/// Whose puts can repeat each other.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DedupeScope {
    #[default]
    User,
    Shared,
}

impl DedupeScope {
    /// `shared` is the word for keys that all users share.
    pub(super) fn read(table: &Table, shared: &str) -> Result<Self, ConfigError> {
        let words = [("user", Self::User), (shared, Self::Shared)];
        Ok(table.map("dedupe_scope", |item| item.keyword(&words))?.unwrap_or_default())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum QueueKind {
    #[default]
    Local,
    Transmission,
    /// With no `queue`, it is an alias for a manager.
    Remote {
        queue: Option<Name>,
        manager: Name,
        transmission_queue: Option<Name>,
    },
    /// With several, it is a distribution list.
    Alias(Vec<Address>),
    /// Publishes what another agent has published, if one of these matches its topic.
    Topic(Vec<TopicPattern>),
}

impl QueueKind {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Transmission => "transmission",
            Self::Remote { .. } => "remote",
            Self::Alias(_) => "alias",
            Self::Topic(_) => "topic",
        }
    }

    pub fn holds_messages(&self) -> bool {
        matches!(self, Self::Local | Self::Transmission)
    }

    /// Whether its name stands after the `@` in an address.
    pub(super) fn is_manager(&self) -> bool {
        matches!(self, Self::Transmission | Self::Remote { queue: None, .. })
    }
}

impl QueueDef {
    pub fn max_message_size(&self) -> usize {
        self.max_message_size.unwrap_or(DEFAULT_MAX_MESSAGE_SIZE)
    }

    pub fn without_limits() -> Self {
        Self { max_message_size: Some(MAX_BODY), ..Self::default() }
    }

    fn read(table: &Table) -> Result<Self, ConfigError> {
        type ReadKind = fn(&Table) -> Result<QueueKind, ConfigError>;
        let kinds: [(&str, ReadKind); 5] = [
            ("local", local),
            ("transmission", transmission),
            ("remote", remote),
            ("alias", alias),
            ("topic", topic),
        ];
        let read_kind = table.map("type", |item| item.keyword(&kinds))?.unwrap_or(local);
        Ok(Self {
            kind: read_kind(table)?,
            weight: weight(table)?,
            dedupe_scope: DedupeScope::read(table, "queue")?,
            allow_encoded: table.map("allow_encoded", Item::flag)?.unwrap_or(false),
            ..Self::read_limits(table)?
        })
    }

    /// A local queue with the limits that the table gives.
    pub(super) fn read_limits(table: &Table) -> Result<Self, ConfigError> {
        Ok(Self {
            max_depth: table.map("max_depth", |item| item.count(1..=i64::MAX as u64))?,
            max_deliveries: table.map("max_deliveries", |item| item.count(1..=u32::MAX.into()))?,
            max_message_size: table.map("max_message_size", |item| item.size(1..=MAX_BODY))?,
            ..Self::default()
        })
    }
}

fn weight(table: &Table) -> Result<Option<u32>, ConfigError> {
    let weight = table.map("weight", |item| item.count(1..=MAX_WEIGHT))?;
    match (table.map("cluster", Item::flag)?, weight) {
        (Some(true), weight) => Ok(Some(weight.unwrap_or(1) as u32)),
        (_, None) => Ok(None),
        (_, Some(_)) => Err(table.error_at(
            "weight",
            "only a queue of the cluster has a `weight`",
            "add cluster = true, or remove it",
        )),
    }
}

fn local(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(&[REMOTE_KEYS, ALIAS_KEYS, TOPIC_KEYS].concat(), "a local queue")?;
    Ok(QueueKind::Local)
}

fn transmission(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[LOCAL_KEYS, REMOTE_KEYS, ALIAS_KEYS, TOPIC_KEYS, ARRIVAL_KEYS].concat(),
        "a transmission queue",
    )?;
    Ok(QueueKind::Transmission)
}

fn remote(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[STORED_KEYS, LOCAL_KEYS, ALIAS_KEYS, TOPIC_KEYS, ARRIVAL_KEYS].concat(),
        "a remote queue",
    )?;
    Ok(QueueKind::Remote {
        queue: table.map("remote_queue", Item::parse)?,
        manager: table.need("remote_manager", "remote_manager = \"PARIS\"")?.parse()?,
        transmission_queue: table.map("transmission_queue", Item::parse)?,
    })
}

fn alias(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[STORED_KEYS, LOCAL_KEYS, REMOTE_KEYS, TOPIC_KEYS, ARRIVAL_KEYS].concat(),
        "an alias",
    )?;
    let targets = table.need("target", "target = \"ORDERS\", or a list of queues")?;
    targets.some(Item::parse).map(QueueKind::Alias)
}

fn topic(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[STORED_KEYS, LOCAL_KEYS, REMOTE_KEYS, ALIAS_KEYS, PUT_KEYS].concat(),
        "a topic queue",
    )?;
    table.need("topic", "topic = \"Sport/#\"")?.some(Item::parse).map(QueueKind::Topic)
}

pub(super) fn own_name(item: &Item) -> Result<Name, ConfigError> {
    match item.parse::<Name>()? {
        name if name.dynamic_kind().is_some() => Err(item.place().error(
            format!("{name} is kept for a queue that the agent makes"),
            "choose another name",
        )),
        name => Ok(name),
    }
}

impl Queues {
    /// The `broker`'s are local queues unless a table says more.
    pub(super) fn read<'a>(
        root: &Table,
        tables: &[Table],
        broker: impl Iterator<Item = &'a Name>,
        (manager, cluster): (&Name, Option<ClusterDef>),
        access: Access,
    ) -> Result<Self, ConfigError> {
        let (mut by_name, mut names) = (BTreeMap::new(), Vec::new());
        for table in tables {
            let name = own_name(table.need("name", "name = \"ORDERS\"")?)?;
            if by_name.insert(name.clone(), QueueDef::read(table)?).is_some() {
                let problem = format!("queue {name} is defined twice");
                return Err(table.error_at("name", problem, "remove or rename one of the two"));
            }
            names.push(name);
        }
        let broker: BTreeSet<_> = broker.cloned().collect();
        for name in &broker {
            by_name.entry(name.clone()).or_default();
        }
        let (set_aside, is_wanted) = dead_letter_queue(&mut by_name, root)?;
        let window = |item: &Item| item.duration(Duration::from_secs(1)..=DAY * 3650);
        let queues = Self {
            manager: manager.clone(),
            by_name,
            dead_letter: is_wanted.then(|| set_aside.clone()),
            set_aside,
            broker,
            default_transmission: root.map("default_transmission_queue", Item::parse)?,
            max_hops: root.map("max_hops", |item| item.count(1..=64))?.unwrap_or(16) as u32,
            dedupe_window: root.map("dedupe_window", window)?.unwrap_or(DAY),
            access,
            topics: TopicDefs::default(),
            cluster,
        };
        queues.check_clustered(names.iter().zip(tables))?;
        root.map("default_transmission_queue", |item| {
            queues.check_transmission(&item.parse()?, item)
        })?;
        // One that is named in a remote queue is blamed there, and not in an alias for that.
        for aliases in [false, true] {
            let all = names
                .iter()
                .zip(tables)
                .filter(|(_, table)| table.get("target").is_some() == aliases);
            all.into_iter().try_for_each(|(name, table)| queues.check_route(name, table))?;
        }
        Ok(queues)
    }

    fn check_clustered<'a>(
        &self,
        all: impl Iterator<Item = (&'a Name, &'a Table<'a>)>,
    ) -> Result<(), ConfigError> {
        let clustered = all.filter(|(name, _)| self.by_name[*name].weight.is_some());
        for (index, (name, table)) in clustered.enumerate() {
            let (problem, remedy) = if self.cluster.is_none() {
                ("this agent is in none".into(), "add [cluster], or remove this key")
            } else if *name == self.set_aside {
                ("it takes this agent's dead letters".into(), "remove this key")
            } else if index >= MAX_CLUSTERED {
                (format!("a member may offer {MAX_CLUSTERED} queues"), "remove this key from some")
            } else {
                continue;
            };
            let problem: String = problem;
            return Err(table.error_at(
                "cluster",
                format!("{name} cannot be in a cluster: {problem}"),
                remedy,
            ));
        }
        Ok(())
    }

    /// Refuses a message that would reach a reader here still encrypted or compressed. One that is
    /// only passing through may be meant for an exit further on.
    pub fn check_readable(&self, content: &Content, targets: &[Target]) -> Result<(), Refusal> {
        let Some(encoding) = content.encoding() else { return Ok(()) };
        let is_unready = |target: &&Target| match self.by_name.get(&target.queue) {
            _ if target.onward.is_some() => false,
            Some(def) => !def.allow_encoded,
            None => !target.is_open(),
        };
        let Some(Target { queue, .. }) = targets.iter().find(is_unready) else { return Ok(()) };
        let reason = encoding.reason();
        Err(reason.clone().because(format!(
            "it would reach {queue} on {} still {reason}; add `{}` to `message_exits` at the receiving \
             end, reload, and replay it, or set `allow_encoded` on the queue",
            self.manager,
            encoding.exit(),
        )))
    }

    /// Notes which channel reads a transmission queue. False if another does.
    pub(super) fn connect(&mut self, name: &Name, channel: &ChannelDef) -> bool {
        self.by_name.get_mut(name).is_some_and(|def| {
            // So that a put is refused, rather than accepted and then dead-lettered.
            def.max_message_size.get_or_insert(channel.max_message_size);
            def.partner.replace(channel.partner.clone()).is_none()
        })
    }

    fn check_route(&self, name: &Name, table: &Table) -> Result<(), ConfigError> {
        let (key, address) = match &self.by_name[name].kind {
            QueueKind::Local | QueueKind::Transmission | QueueKind::Topic(_) => return Ok(()),
            QueueKind::Alias(_) => ("target", name.clone().into()),
            QueueKind::Remote { queue, manager, transmission_queue } => {
                let item = table.need("remote_manager", "")?;
                if *manager == self.manager {
                    return check_own_alias(name, queue, table);
                }
                if let Some(through) = transmission_queue {
                    return self.check_transmission(through, table.need("transmission_queue", "")?);
                }
                let is_alias = |def: &QueueDef| def.kind.is_manager() && manager != name;
                if !self.by_name.get(manager).is_some_and(is_alias)
                    && self.default_transmission.is_none()
                    && self.cluster.is_none()
                {
                    return self.check_transmission(manager, item);
                }
                let through = queue.is_none().then(|| name.clone());
                // Any local queue will do to try a manager's alias with.
                let queue = queue.as_ref().map_or(&self.set_aside, |_| name).clone();
                ("remote_manager", Address { queue, manager: through })
            }
        };
        self.resolve(&address).map(drop).map_err(|refusal| {
            table.error_at(key, format!("{name} leads to no queue"), refusal.detail)
        })
    }

    /// `item` is the line that calls for the queue.
    pub(super) fn check_transmission(&self, name: &Name, item: &Item) -> Result<(), ConfigError> {
        let (problem, remedy) = match self.by_name.get(name).map(|def| &def.kind) {
            Some(QueueKind::Transmission) => return Ok(()),
            Some(kind) => (
                format!("{name} is {}, not a transmission queue", described(kind)),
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

fn described(kind: &QueueKind) -> String {
    match kind {
        QueueKind::Alias(_) => "an alias".into(),
        kind => format!("a {} queue", kind.word()),
    }
}

/// For a remote queue whose `remote_manager` is this agent.
fn check_own_alias(name: &Name, queue: &Option<Name>, table: &Table) -> Result<(), ConfigError> {
    if queue.is_some() {
        let problem = format!("that is this agent, so {name} is not remote");
        let remedy = "name the other agent, or give it type = \"alias\" and a `target`";
        return Err(table.error_at("remote_manager", problem, remedy));
    }
    table.forbid(&["transmission_queue"], "an alias for this agent")
}

/// Adds it if it is not defined. Also says whether it is a real one, and not the stand-in.
fn dead_letter_queue(
    by_name: &mut BTreeMap<Name, QueueDef>,
    root: &Table,
) -> Result<(Name, bool), ConfigError> {
    let error = |problem: &str, remedy: &str| root.error_at("dead_letter_queue", problem, remedy);
    let (name, is_wanted) = match root.get("dead_letter_queue") {
        Some(item) if item.value().as_bool() == Some(false) => (SET_ASIDE, false),
        Some(item) if !item.value().is_bool() => (own_name(item).and(item.text())?, true),
        _ => ("DLQ", true),
    };
    let name = (name.parse::<Name>())
        .map_err(|why| error("`dead_letter_queue` is not valid", &why.to_string()))?;
    let def = by_name.entry(name.clone()).or_default();
    if def.kind != QueueKind::Local {
        let problem = format!("{name} is {}, so it cannot take dead letters", described(&def.kind));
        return Err(error(&problem, "name a local queue as `dead_letter_queue`"));
    }
    if def.max_deliveries.is_some() {
        let problem = format!("{name} takes dead letters, so it has nowhere to move its own");
        return Err(error(&problem, "remove its `max_deliveries`"));
    }
    def.max_message_size.get_or_insert(MAX_BODY);
    Ok((name, is_wanted))
}
