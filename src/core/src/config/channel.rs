//! One end of a channel with one partner, and the keys of `[[channel]]` that describe it.

use super::access::user_name;
use super::table::{Item, Table};
use super::{CertName, ConfigError, DEFAULT_MAX_MESSAGE_SIZE, Endpoint, ExitDefs, exit};
use crate::message::{AddressPattern, MAX_BODY, Name};
use std::fmt;
use std::time::Duration;

const COMMON_KEYS: &[&str] = &["name", "type", "tls", "heartbeat"];
const PARTNER_KEYS: &[&str] = &[
    "partner",
    "partner_cert_name",
    "listed_only",
    "start",
    "idle_disconnect",
    "batch_size",
    "window",
    "max_message_size",
];
const CLIENT_KEYS: &[&str] = &["require_certificate", "max_connections"];
const DIALLING_KEYS: &[&str] = &["connect", "reconnect_min", "reconnect_max"];
const SENDING_KEYS: &[&str] = &["transmission_queue"];
pub(super) const RECEIVING_KEYS: &[&str] =
    &["allow_queues", "user", "put_authority", "put_retries", "put_retry_interval", "retry_exit"];

/// Those of both ends that `[cluster]` takes.
pub(super) const CLUSTER_KEYS: &[&str] = &[
    "tls",
    "heartbeat",
    "partner_cert_name",
    "idle_disconnect",
    "batch_size",
    "window",
    "max_message_size",
    "reconnect_min",
    "reconnect_max",
];

pub(super) fn keys() -> Vec<&'static str> {
    [
        COMMON_KEYS,
        PARTNER_KEYS,
        CLIENT_KEYS,
        DIALLING_KEYS,
        SENDING_KEYS,
        RECEIVING_KEYS,
        exit::KEYS,
    ]
    .concat()
}

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub struct ChannelDef {
    pub name: Name,
    pub channel_type: ChannelType,
    pub partner: Name,
    /// Its table has other partners too, or may have.
    pub is_one_of_many: bool,
    /// Nothing in the configuration names its partner: only a `*` admits that.
    pub is_by_wildcard: bool,
    /// It is made from `[cluster]`.
    pub is_clustered: bool,
    pub role: Role,
    /// Tried in order. Empty unless this end dials, which need not be the end that sends.
    pub connect: Vec<Endpoint>,
    /// Whether the agent has a port for calls.
    pub listens: bool,
    pub tls: bool,
    /// What the partner's certificate may bear in place of the partner's name.
    pub partner_cert_name: Vec<CertName>,
    pub start: Start,
    pub idle_disconnect: Option<Duration>,
    pub batch_size: usize,
    pub window: usize,
    pub max_message_size: usize,
    pub heartbeat: Duration,
    pub reconnect_min: Duration,
    pub reconnect_max: Duration,
    /// None for every local queue but the dead-letter queue and the broker's.
    pub allow_queues: Option<Vec<AddressPattern>>,
    pub user: Option<String>,
    pub put_authority: PutAuthority,
    pub put_retries: Option<u64>,
    pub put_retry_interval: Duration,
    pub exits: ExitDefs,
}

/// Tells a channel from all others of its agent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelKey {
    pub name: Name,
    /// Set if the definition has many.
    pub partner: Option<Name>,
}

impl fmt::Display for ChannelKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name)?;
        self.partner.iter().try_for_each(|partner| write!(f, " ({partner})"))
    }
}

impl ChannelKey {
    /// A certificate's name ignores letter case, so a stopped partner could come back in another.
    pub fn is_like(&self, other: &Self) -> bool {
        let partners = self.partner.as_ref().zip(other.partner.as_ref());
        self.name == other.name && partners.map_or(self == other, |(a, b)| a.is_like(b))
    }

    /// As a `channel` command takes it.
    pub fn arguments(&self) -> String {
        let partner = self.partner.as_ref().map(|partner| format!(" --partner {partner}"));
        format!("{}{}", self.name, partner.unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelType {
    Sender,
    Receiver,
    Server,
    Requester,
    /// At the agent, and at the program that calls it.
    Client,
}

impl ChannelType {
    pub fn word(self) -> &'static str {
        match self {
            Self::Sender => "sender",
            Self::Receiver => "receiver",
            Self::Server => "server",
            Self::Requester => "requester",
            Self::Client => "client",
        }
    }

    /// Also refuses the keys that the type has no use for.
    pub(super) fn read(table: &Table) -> Result<Self, ConfigError> {
        let all = [Self::Sender, Self::Receiver, Self::Server, Self::Requester, Self::Client];
        let example = "type = \"sender\", \"receiver\", \"server\", \"requester\" or \"client\"";
        let kind = table.need("type", example)?.keyword(&all.map(|kind| (kind.word(), kind)))?;
        if kind == Self::Client {
            let mut others =
                [PARTNER_KEYS, DIALLING_KEYS, SENDING_KEYS, RECEIVING_KEYS, &["message_exits"]]
                    .concat();
            others.retain(|key| *key != "user");
            return table.forbid(&others, "a client channel").map(|()| kind);
        }
        let what = format!("a {}", kind.word());
        table.forbid(CLIENT_KEYS, &what)?;
        table.forbid(if kind.sends() { RECEIVING_KEYS } else { SENDING_KEYS }, &what)?;
        match kind {
            Self::Sender => drop(table.need("connect", "connect = \"paris.example:1414\"")?),
            Self::Receiver => table.forbid(DIALLING_KEYS, &what)?,
            _ if table.get("connect").is_some() => {}
            _ => table.forbid(DIALLING_KEYS, &format!("{what} with no `connect`"))?,
        }
        Ok(kind)
    }

    fn sends(self) -> bool {
        matches!(self, Self::Sender | Self::Server)
    }
}

/// Which way messages go at this end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Sends { transmission_queue: Name },
    Receives,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Auto,
    /// An end that dials does so when it has messages. One that answers expects no call before.
    OnMessage,
    Manual,
}

/// Whose `[[access]]` an arriving message needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PutAuthority {
    Channel,
    /// The user in its context, as well as the channel's.
    Message,
}

impl ChannelDef {
    /// The same for partners that differ only in letter case, of which a channel may have just one.
    pub fn folded(&self) -> (Name, String) {
        (self.name.clone(), self.partner.as_str().to_ascii_lowercase())
    }

    pub fn key(&self) -> ChannelKey {
        let partner = self.is_one_of_many.then(|| self.partner.clone());
        ChannelKey { name: self.name.clone(), partner }
    }

    pub fn transmission_queue(&self) -> Option<&Name> {
        match &self.role {
            Role::Sends { transmission_queue } => Some(transmission_queue),
            Role::Receives => None,
        }
    }

    pub fn sends(&self) -> bool {
        self.role != Role::Receives
    }

    pub fn dials(&self) -> bool {
        !self.connect.is_empty()
    }

    /// The lists in which `{partner}` may stand are left empty.
    pub(super) fn read(table: &Table, partner: Name, listens: bool) -> Result<Self, ConfigError> {
        let name = table.need("name", "name = \"LONDON.TO.PARIS\"")?.parse()?;
        Self::read_as(table, name, ChannelType::read(table)?, partner, listens)
    }

    pub(super) fn read_as(
        table: &Table,
        name: Name,
        channel_type: ChannelType,
        partner: Name,
        listens: bool,
    ) -> Result<Self, ConfigError> {
        let queue = table.map("transmission_queue", Item::parse)?.unwrap_or(partner.clone());
        let duration =
            |key, min| table.map(key, |item| item.duration(Duration::from_millis(min)..=DAY));
        let (reconnect_min, reconnect_max) =
            reconnect_range(table, duration("reconnect_min", 10)?, duration("reconnect_max", 10)?)?;
        let starts =
            [("auto", Start::Auto), ("on_message", Start::OnMessage), ("manual", Start::Manual)];
        let authorities = [("channel", PutAuthority::Channel), ("message", PutAuthority::Message)];
        let uses_tls = |item: &Item| if item.value().is_table() { Ok(true) } else { item.flag() };
        Ok(Self {
            name,
            channel_type,
            partner,
            is_one_of_many: false,
            is_by_wildcard: false,
            is_clustered: false,
            role: match channel_type.sends() {
                true => Role::Sends { transmission_queue: queue },
                false => Role::Receives,
            },
            connect: table.map("connect", |item| item.some(Item::parse))?.unwrap_or_default(),
            listens,
            tls: table.map("tls", uses_tls)?.unwrap_or(true),
            partner_cert_name: Vec::new(),
            start: table.map("start", |item| item.keyword(&starts))?.unwrap_or(Start::Auto),
            idle_disconnect: duration("idle_disconnect", 100)?,
            batch_size: table.map("batch_size", |item| item.count(1..=4000))?.unwrap_or(4000)
                as usize,
            window: table.map("window", |item| item.size(1024..=1 << 30))?.unwrap_or(16 << 20),
            max_message_size: table
                .map("max_message_size", |item| item.size(1..=MAX_BODY))?
                .unwrap_or(DEFAULT_MAX_MESSAGE_SIZE),
            heartbeat: duration("heartbeat", 100)?.unwrap_or(Duration::from_secs(10)),
            reconnect_min,
            reconnect_max,
            allow_queues: None,
            user: table.map("user", user_name)?,
            put_authority: table
                .map("put_authority", |item| item.keyword(&authorities))?
                .unwrap_or(PutAuthority::Channel),
            put_retries: table.map("put_retries", |item| item.count(0..=u32::MAX.into()))?,
            put_retry_interval: duration("put_retry_interval", 1)?
                .unwrap_or(Duration::from_secs(1)),
            exits: ExitDefs::read(table)?,
        })
    }
}

/// A default gives way to the bound that was written.
fn reconnect_range(
    table: &Table,
    min: Option<Duration>,
    max: Option<Duration>,
) -> Result<(Duration, Duration), ConfigError> {
    let min = min.unwrap_or(Duration::from_millis(500).min(max.unwrap_or(DAY)));
    let max = max.unwrap_or(Duration::from_secs(10).max(min));
    if min > max {
        let place = table.need("reconnect_max", "")?.place();
        return Err(
            place.error("`reconnect_max` is below `reconnect_min`", "raise one or lower the other")
        );
    }
    Ok((min, max))
}
