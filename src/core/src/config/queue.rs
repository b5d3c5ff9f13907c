//! Reads the definition of one queue from a `[[queue]]` table.

use super::key::{
    self, ALIAS_QUEUE_KEYS, FINAL_QUEUE_KEYS, LOCAL_QUEUE_KEYS, PUT_QUEUE_KEYS, REMOTE_QUEUE_KEYS,
    STORING_QUEUE_KEYS, TOPIC_QUEUE_KEYS,
};
use super::table::{Item, Table};
use super::{ConfigError, DEFAULT_MAX_MESSAGE_SIZE, MAX_WEIGHT};
use crate::message::{Address, MAX_BODY, Name, TopicPattern};

/// The definition of one queue. The default is a local queue with the default limits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueDef {
    pub kind: QueueKind,
    pub max_depth: Option<u64>,
    pub max_deliveries: Option<u64>,
    /// For a transmission queue, the partner of the channel that reads it.
    pub partner: Option<Name>,
    /// For a queue that is offered to the cluster, its share of the messages that are put to its
    /// name.
    pub weight: Option<u32>,
    pub dedupe_scope: DedupeScope,
    /// The queue's consumers accept messages that are still encrypted or compressed.
    pub allow_encoded: bool,
    pub(super) max_message_size: Option<usize>,
}

/// Whether each user has dedupe keys of their own, or all users share them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DedupeScope {
    #[default]
    User,
    Shared,
}

impl DedupeScope {
    /// Reads `dedupe_scope`. `shared` is this table's word for [`Self::Shared`].
    pub(super) fn read(table: &Table, shared: &str) -> Result<Self, ConfigError> {
        let words = [("user", Self::User), (shared, Self::Shared)];
        Ok(table.optional(key::DEDUPE_SCOPE, |item| item.keyword(&words))?.unwrap_or_default())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum QueueKind {
    #[default]
    Local,
    Transmission,
    /// A queue on another agent. With no `queue`, this is an alias for that agent itself.
    Remote {
        queue: Option<Name>,
        manager: Name,
        transmission_queue: Option<Name>,
    },
    /// Another name for a queue. With several targets, this is a distribution list.
    Alias(Vec<Address>),
    /// Republishes what another agent has published, if one of the patterns matches its topic.
    Topic(Vec<TopicPattern>),
}

impl QueueKind {
    /// Returns the value of `type` in the configuration.
    pub fn as_str(&self) -> &'static str {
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

    /// Whether the queue's name is used after the `@` in an address.
    pub(crate) fn names_manager(&self) -> bool {
        matches!(self, Self::Transmission | Self::Remote { queue: None, .. })
    }
}

impl QueueDef {
    pub fn max_message_size(&self) -> usize {
        self.max_message_size.unwrap_or(DEFAULT_MAX_MESSAGE_SIZE)
    }

    /// Returns a local queue that accepts any number of messages, of any size.
    pub fn without_limits() -> Self {
        Self { max_message_size: Some(MAX_BODY), ..Self::default() }
    }

    pub(super) fn read(table: &Table) -> Result<Self, ConfigError> {
        type ReadKind = fn(&Table) -> Result<QueueKind, ConfigError>;
        let kinds: [(&str, ReadKind); 5] = [
            ("local", read_local),
            ("transmission", read_transmission),
            ("remote", read_remote),
            ("alias", read_alias),
            ("topic", read_topic),
        ];
        let read_kind =
            table.optional(key::TYPE, |item| item.keyword(&kinds))?.unwrap_or(read_local);
        Ok(Self {
            kind: read_kind(table)?,
            weight: read_weight(table)?,
            dedupe_scope: DedupeScope::read(table, "queue")?,
            allow_encoded: table.flag(key::ALLOW_ENCODED)?,
            ..Self::read_limits(table)?
        })
    }

    /// Returns a local queue with the limits that the table gives.
    pub(super) fn read_limits(table: &Table) -> Result<Self, ConfigError> {
        Ok(Self {
            max_depth: table.optional(key::MAX_DEPTH, |item| item.count(1..=i64::MAX as u64))?,
            max_deliveries: table
                .optional(key::MAX_DELIVERIES, |item| item.count(1..=u32::MAX.into()))?,
            max_message_size: table
                .optional(key::MAX_MESSAGE_SIZE, |item| item.size(1..=MAX_BODY))?,
            ..Self::default()
        })
    }
}

/// Returns `None` for a queue that is not offered to the cluster.
fn read_weight(table: &Table) -> Result<Option<u32>, ConfigError> {
    let weight = table.optional(key::WEIGHT, |item| item.count(1..=MAX_WEIGHT))?;
    if table.flag(key::CLUSTER)? {
        return Ok(Some(weight.unwrap_or(1) as u32));
    }
    if weight.is_some() {
        let problem = "`weight` applies only to a queue that is offered to a cluster";
        return Err(table.error_at(
            key::WEIGHT,
            problem,
            "add `cluster = true`, or remove `weight`",
        ));
    }
    Ok(None)
}

fn read_local(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[REMOTE_QUEUE_KEYS, ALIAS_QUEUE_KEYS, TOPIC_QUEUE_KEYS].concat(),
        "a local queue",
    )?;
    Ok(QueueKind::Local)
}

fn read_transmission(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[
            LOCAL_QUEUE_KEYS,
            REMOTE_QUEUE_KEYS,
            ALIAS_QUEUE_KEYS,
            TOPIC_QUEUE_KEYS,
            FINAL_QUEUE_KEYS,
        ]
        .concat(),
        "a transmission queue",
    )?;
    Ok(QueueKind::Transmission)
}

fn read_remote(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[
            STORING_QUEUE_KEYS,
            LOCAL_QUEUE_KEYS,
            ALIAS_QUEUE_KEYS,
            TOPIC_QUEUE_KEYS,
            FINAL_QUEUE_KEYS,
        ]
        .concat(),
        "a remote queue",
    )?;
    Ok(QueueKind::Remote {
        queue: table.optional(key::REMOTE_QUEUE, Item::parse)?,
        manager: table.required(key::REMOTE_MANAGER, "`remote_manager = \"PARIS\"`")?.parse()?,
        transmission_queue: table.optional(key::TRANSMISSION_QUEUE, Item::parse)?,
    })
}

fn read_alias(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[
            STORING_QUEUE_KEYS,
            LOCAL_QUEUE_KEYS,
            REMOTE_QUEUE_KEYS,
            TOPIC_QUEUE_KEYS,
            FINAL_QUEUE_KEYS,
        ]
        .concat(),
        "an alias",
    )?;
    let targets = table
        .required(key::TARGET, "`target = \"ORDERS\"`, or a `target` that lists several queues")?;
    targets.non_empty_list(Item::parse).map(QueueKind::Alias)
}

fn read_topic(table: &Table) -> Result<QueueKind, ConfigError> {
    table.forbid(
        &[
            STORING_QUEUE_KEYS,
            LOCAL_QUEUE_KEYS,
            REMOTE_QUEUE_KEYS,
            ALIAS_QUEUE_KEYS,
            PUT_QUEUE_KEYS,
        ]
        .concat(),
        "a topic queue",
    )?;
    table
        .required(key::TOPIC, "`topic = \"Sport/#\"`")?
        .non_empty_list(Item::parse)
        .map(QueueKind::Topic)
}

/// Reads a queue's name, and refuses those that the agent keeps for its dynamic queues.
pub(super) fn read_definable_name(item: &Item) -> Result<Name, ConfigError> {
    match item.parse::<Name>()? {
        name if name.dynamic_kind().is_some() || name.is_file_receipts() => {
            Err(item.place().error(
                format!("the name {name} is reserved for queues that the agent creates itself"),
                "choose another name",
            ))
        }
        name => Ok(name),
    }
}
