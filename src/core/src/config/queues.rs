//! Collects all the queues of an agent, and checks that their definitions agree with each other.

use super::forwarding::Forwarding;
use super::key;
use super::queue::read_definable_name;
use super::table::{Item, Table};
use super::{
    Access, ChannelDef, ClusterDef, ConfigError, DAY, HistoryDef, MAX_CLUSTER_QUEUES, QueueDef,
    QueueKind, TopicDefs,
};
use crate::message::text::nearest;
use crate::message::{Address, MAX_BODY, Name};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const DEFAULT_DEAD_LETTER_QUEUE: &str = "DLQ";
/// Without a dead-letter queue, this holds the messages that can neither stay nor be dropped.
const SET_ASIDE_QUEUE: &str = "SYSTEM.SET.ASIDE";

/// The queues, and the other parts of the configuration that the queue manager uses.
#[derive(Clone, Debug, PartialEq)]
pub struct Queues {
    /// The name of this agent.
    pub manager: Name,
    pub by_name: BTreeMap<Name, QueueDef>,
    pub dead_letter: Option<Name>,
    /// The dead-letter queue, or a stand-in when there is none.
    pub set_aside_queue: Name,
    /// The control queue and the streams of the MQRFH broker, if that is on.
    pub broker: BTreeSet<Name>,
    /// The queues from which folders receive files.
    pub folders: BTreeSet<Name>,
    pub(super) forwarding: Vec<Forwarding>,
    /// The transmission queue for every agent that has none of its own and no alias.
    pub default_transmission: Option<Name>,
    pub max_hops: u32,
    /// How long a dedupe key outlasts its message.
    pub dedupe_window: Duration,
    /// This is `None` if no history is kept.
    pub history: Option<HistoryDef>,
    pub access: Access,
    pub topics: TopicDefs,
    pub cluster: Option<ClusterDef>,
}

/// The local queues that other tables name, and that need no `[[queue]]` table.
pub(super) struct ImpliedQueues {
    pub broker: BTreeSet<Name>,
    pub folders: BTreeSet<Name>,
}

impl Queues {
    /// Whether this is the dead-letter queue or one of the broker's queues.
    pub fn is_agents_own(&self, name: &Name) -> bool {
        *name == self.set_aside_queue || self.broker.contains(name)
    }

    /// Reads the `[[queue]]` tables.
    pub(super) fn read(
        root: &Table,
        tables: &[Table],
        ImpliedQueues { broker, folders }: ImpliedQueues,
        manager: &Name,
        cluster: Option<ClusterDef>,
        access: Access,
    ) -> Result<Self, ConfigError> {
        let mut by_name = BTreeMap::new();
        let mut defined = Vec::new();
        for table in tables {
            let name = read_definable_name(table.required(key::NAME, "`name = \"ORDERS\"`")?)?;
            if by_name.insert(name.clone(), QueueDef::read(table)?).is_some() {
                let problem = format!("queue {name} is defined twice");
                return Err(table.error_at(
                    key::NAME,
                    problem,
                    "remove or rename one of the two definitions",
                ));
            }
            defined.push((name, table));
        }
        for name in broker.iter().chain(&folders).chain([&Name::file_receipts()]) {
            by_name.entry(name.clone()).or_default();
        }
        let dead_letter = read_dead_letter_name(root)?;
        let set_aside_queue =
            dead_letter.clone().unwrap_or_else(|| Name::from_static(SET_ASIDE_QUEUE));
        prepare_dead_letter_queue(
            &set_aside_queue,
            by_name.entry(set_aside_queue.clone()).or_default(),
            root,
        )?;
        let window = |item: &Item| item.duration(Duration::from_secs(1)..=DAY * 3650);
        let queues = Self {
            manager: manager.clone(),
            by_name,
            dead_letter,
            set_aside_queue,
            broker,
            folders,
            forwarding: Vec::new(),
            default_transmission: root.optional(key::DEFAULT_TRANSMISSION_QUEUE, Item::parse)?,
            max_hops: root.optional(key::MAX_HOPS, |item| item.count(1..=64))?.unwrap_or(16) as u32,
            dedupe_window: root.optional(key::DEDUPE_WINDOW, window)?.unwrap_or(DAY),
            history: HistoryDef::read(root)?,
            access,
            topics: TopicDefs::default(),
            cluster,
        };
        queues.check_clustered(&defined)?;
        if let Some(name) = &queues.default_transmission {
            queues.check_transmission(name, root.already_read(key::DEFAULT_TRANSMISSION_QUEUE))?;
        }
        // Aliases come last, so that a mistake in a remote queue is blamed on that queue and not
        // on an alias for it.
        defined.sort_by_key(|(_, table)| table.has(key::TARGET));
        for (name, table) in &defined {
            queues.check_route(name, table)?;
        }
        Ok(queues)
    }

    fn check_clustered(&self, defined: &[(Name, &Table)]) -> Result<(), ConfigError> {
        let clustered = defined.iter().filter(|(name, _)| self.by_name[name].weight.is_some());
        for (index, (name, table)) in clustered.enumerate() {
            let refuse = |reason: &str, remedy: &str| {
                let problem = format!("queue {name} cannot be offered to a cluster: {reason}");
                Err(table.error_at(key::CLUSTER, problem, remedy))
            };
            if self.cluster.is_none() {
                return refuse(
                    "this agent is not a member of a cluster",
                    "add a [cluster] table, or remove `cluster = true` from the queue",
                );
            }
            if *name == self.set_aside_queue {
                return refuse(
                    "the queue stores this agent's dead letters",
                    "remove `cluster = true` from the queue",
                );
            }
            if index >= MAX_CLUSTER_QUEUES {
                let reason = format!("a member can offer at most {MAX_CLUSTER_QUEUES} queues");
                return refuse(&reason, "remove `cluster = true` from some queues");
            }
        }
        Ok(())
    }

    /// Records which channel reads a transmission queue. Returns false if another channel already
    /// reads it.
    pub(super) fn assign_channel(&mut self, name: &Name, channel: &ChannelDef) -> bool {
        let def = self.by_name.get_mut(name).expect("`check_transmission` has found the queue");
        // A message that is too big for the channel is then refused at the put, rather than
        // accepted and dead-lettered.
        def.max_message_size.get_or_insert(channel.max_message_size);
        def.partner.replace(channel.partner.clone()).is_none()
    }

    /// Checks that an alias or a remote queue leads to a queue.
    fn check_route(&self, name: &Name, table: &Table) -> Result<(), ConfigError> {
        let (key, address) = match &self.by_name[name].kind {
            QueueKind::Local | QueueKind::Transmission | QueueKind::Topic(_) => return Ok(()),
            QueueKind::Alias(_) => (key::TARGET, name.clone().into()),
            QueueKind::Remote { queue, manager, transmission_queue } => {
                if *manager == self.manager {
                    return check_own_alias(name, queue, table);
                }
                if let Some(transmission_queue) = transmission_queue {
                    let item = table.already_read(key::TRANSMISSION_QUEUE);
                    return self.check_transmission(transmission_queue, item);
                }
                let is_manager_defined = manager != name
                    && self.by_name.get(manager).is_some_and(|def| def.kind.names_manager());
                let has_fallback = self.default_transmission.is_some() || self.cluster.is_some();
                if !is_manager_defined && !has_fallback {
                    return self
                        .check_transmission(manager, table.already_read(key::REMOTE_MANAGER));
                }
                let address = match queue {
                    Some(_) => name.clone().into(),
                    // An alias for an agent is checked by resolving an address on that agent. The
                    // name of the queue in that address does not matter.
                    None => Address::new(self.set_aside_queue.clone(), name.clone()),
                };
                (key::REMOTE_MANAGER, address)
            }
        };
        if let Err(refusal) = self.resolve(&address) {
            return Err(table.error_at(
                key,
                format!("queue {name} does not resolve to a valid destination"),
                refusal.detail,
            ));
        }
        Ok(())
    }

    /// Checks that `name` is a transmission queue. An error points at `item`.
    pub(super) fn check_transmission(&self, name: &Name, item: &Item) -> Result<(), ConfigError> {
        let (problem, remedy) = match self.by_name.get(name).map(|def| &def.kind) {
            Some(QueueKind::Transmission) => return Ok(()),
            Some(kind) => (
                format!("{name} is {}, not a transmission queue", describe_kind(kind)),
                format!(
                    "set `type = \"transmission\"` on queue {name}, or name another queue with \
                     `transmission_queue` here"
                ),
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
                        "{hint}add a [[queue]] with `name = \"{name}\"` and \
                         `type = \"transmission\"`"
                    ),
                )
            }
        };
        Err(item.place().error(problem, remedy))
    }
}

fn describe_kind(kind: &QueueKind) -> String {
    match kind {
        QueueKind::Alias(_) => "an alias".into(),
        kind => format!("a {} queue", kind.as_str()),
    }
}

/// Checks a remote queue whose `remote_manager` is this agent.
fn check_own_alias(name: &Name, queue: &Option<Name>, table: &Table) -> Result<(), ConfigError> {
    if queue.is_some() {
        let problem = format!("`remote_manager` names this agent, so queue {name} is not remote");
        let remedy = "set `remote_manager` to the other agent's name, or define the queue with \
                      `type = \"alias\"` and a `target`";
        return Err(table.error_at(key::REMOTE_MANAGER, problem, remedy));
    }
    table.forbid(&[key::TRANSMISSION_QUEUE], "a remote queue whose `remote_manager` is this agent")
}

/// Returns `None` if `dead_letter_queue` is false.
fn read_dead_letter_name(root: &Table) -> Result<Option<Name>, ConfigError> {
    let default = Name::from_static(DEFAULT_DEAD_LETTER_QUEUE);
    let Some(item) = root.get(key::DEAD_LETTER_QUEUE) else { return Ok(Some(default)) };
    match item.value().as_bool() {
        Some(is_enabled) => Ok(is_enabled.then_some(default)),
        None => read_definable_name(item).map(Some),
    }
}

/// Checks that the queue can store dead letters, and lets it accept any size unless it sets a
/// limit.
fn prepare_dead_letter_queue(
    name: &Name,
    def: &mut QueueDef,
    root: &Table,
) -> Result<(), ConfigError> {
    let error =
        |problem: &str, remedy: &str| root.error_at(key::DEAD_LETTER_QUEUE, problem, remedy);
    if def.kind != QueueKind::Local {
        let problem = format!(
            "{name} is {}, so it cannot be the dead-letter queue",
            describe_kind(&def.kind)
        );
        return Err(error(&problem, "set `dead_letter_queue` to the name of a local queue"));
    }
    if def.max_deliveries.is_some() {
        let problem = format!(
            "queue {name} stores dead letters, so it cannot have `max_deliveries`: there is no \
             other queue to move its messages to"
        );
        return Err(error(&problem, "remove `max_deliveries` from that queue"));
    }
    def.max_message_size.get_or_insert(MAX_BODY);
    Ok(())
}
