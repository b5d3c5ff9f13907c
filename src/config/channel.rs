//! `[[channel]]` tables.

use super::table::{Item, Table};
use super::{ConfigError, DEFAULT_MAX_MESSAGE_SIZE, ExitDefs, Queues, exit};
use crate::message::{MAX_BODY, Name};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

const COMMON_KEYS: &[&str] = &[
    "name",
    "type",
    "partner",
    "tls",
    "start",
    "batch_size",
    "window",
    "max_message_size",
    "heartbeat",
];
const SENDER_KEYS: &[&str] = &["connect", "transmission_queue", "reconnect_min", "reconnect_max"];
const RECEIVER_KEYS: &[&str] = &["put_retries", "put_retry_interval", "retry_exit"];

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, PartialEq)]
pub struct ChannelDef {
    pub name: Name,
    pub channel_type: ChannelType,
    pub partner: Name,
    pub role: Role,
    /// Set on the end that dials, which need not be the end that sends.
    pub connect: Option<Endpoint>,
    pub tls: bool,
    pub start: Start,
    pub batch_size: usize,
    pub window: usize,
    pub max_message_size: usize,
    pub heartbeat: Duration,
    pub reconnect_min: Duration,
    pub reconnect_max: Duration,
    pub put_retries: Option<u64>,
    pub put_retry_interval: Duration,
    pub exits: ExitDefs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelType {
    Sender,
    Receiver,
}

impl ChannelType {
    pub fn word(self) -> &'static str {
        match self {
            Self::Sender => "sender",
            Self::Receiver => "receiver",
        }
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
    Manual,
}

/// What a channel's definition is checked against.
pub(super) struct Agent<'a> {
    pub name: &'a Name,
    pub listens: bool,
    pub has_tls: bool,
}

pub(super) fn read_all(
    root: &Table,
    agent: &Agent,
    queues: &mut Queues,
) -> Result<Vec<ChannelDef>, ConfigError> {
    let keys = [COMMON_KEYS, SENDER_KEYS, RECEIVER_KEYS, exit::KEYS].concat();
    let mut channels: Vec<ChannelDef> = Vec::new();
    for table in root.tables("channel", &keys)? {
        let channel = ChannelDef::read(&table, queues)?;
        channel.check_agent(&table, agent)?;
        channels.iter().try_for_each(|earlier| channel.check_clash(earlier, &table))?;
        // So that a put is refused, rather than accepted and then dead-lettered.
        if let Some(def) =
            channel.transmission_queue().and_then(|name| queues.by_name.get_mut(name))
        {
            def.default_size_to(channel.max_message_size);
        }
        channels.push(channel);
    }
    Ok(channels)
}

impl ChannelDef {
    pub fn transmission_queue(&self) -> Option<&Name> {
        match &self.role {
            Role::Sends { transmission_queue } => Some(transmission_queue),
            Role::Receives => None,
        }
    }

    pub fn sends(&self) -> bool {
        self.role != Role::Receives
    }

    fn read(table: &Table, queues: &Queues) -> Result<Self, ConfigError> {
        let name = table.need("name", "name = \"LONDON.TO.PARIS\"")?.parse()?;
        let types = [ChannelType::Sender, ChannelType::Receiver].map(|kind| (kind.word(), kind));
        let channel_type =
            table.need("type", "type = \"sender\" or \"receiver\"")?.keyword(&types)?;
        let partner = table.need("partner", "partner = \"PARIS\", the name of the other agent")?;
        let (role, connect) = match channel_type {
            ChannelType::Sender => {
                table.forbid(RECEIVER_KEYS, "a sender")?;
                let item = table.get("transmission_queue").unwrap_or(partner);
                let transmission_queue = item.parse()?;
                queues.check_transmission(&transmission_queue, item)?;
                let connect = table.need("connect", "connect = \"paris.example:1414\"")?.parse()?;
                (Role::Sends { transmission_queue }, Some(connect))
            }
            ChannelType::Receiver => {
                table.forbid(SENDER_KEYS, "a receiver")?;
                (Role::Receives, None)
            }
        };
        let duration =
            |key, min| table.map(key, |item| item.duration(Duration::from_millis(min)..=DAY));
        let (reconnect_min, reconnect_max) =
            reconnect_range(table, duration("reconnect_min", 10)?, duration("reconnect_max", 10)?)?;
        let starts = [("auto", Start::Auto), ("manual", Start::Manual)];
        Ok(Self {
            name,
            channel_type,
            partner: partner.parse()?,
            role,
            connect,
            tls: table.map("tls", Item::flag)?.unwrap_or(true),
            start: table.map("start", |item| item.keyword(&starts))?.unwrap_or(Start::Auto),
            batch_size: table.map("batch_size", |item| item.count(1..=4000))?.unwrap_or(2000)
                as usize,
            window: table.map("window", |item| item.size(1024..=1 << 30))?.unwrap_or(16 << 20),
            max_message_size: table
                .map("max_message_size", |item| item.size(1..=MAX_BODY))?
                .unwrap_or(DEFAULT_MAX_MESSAGE_SIZE),
            heartbeat: duration("heartbeat", 100)?.unwrap_or(Duration::from_secs(10)),
            reconnect_min,
            reconnect_max,
            put_retries: table.map("put_retries", |item| item.count(0..=u32::MAX.into()))?,
            put_retry_interval: duration("put_retry_interval", 1)?
                .unwrap_or(Duration::from_secs(1)),
            exits: ExitDefs::read(table)?,
        })
    }

    fn check_agent(&self, table: &Table, agent: &Agent) -> Result<(), ConfigError> {
        let (name, place) = (&self.name, table.place());
        if self.partner == *agent.name {
            let problem = format!("the partner of {name} is this agent itself");
            return Err(table
                .need("partner", "")?
                .place()
                .error(problem, "name the agent at the other end"));
        }
        if self.connect.is_none() && !agent.listens {
            let problem = format!("{name} waits for calls, but this agent does not listen");
            return Err(
                place.error(problem, "add listen = \"0.0.0.0:1414\" at the top of the file")
            );
        }
        if self.tls && !agent.has_tls {
            return Err(place.error(
                format!("{name} uses TLS, but there is no [tls] table"),
                "add [tls] with cert, key and ca, or write tls = false on the channel at both ends",
            ));
        }
        Ok(())
    }

    fn check_clash(&self, earlier: &Self, table: &Table) -> Result<(), ConfigError> {
        if self.name == earlier.name {
            let problem = format!("channel {} is defined twice", self.name);
            return Err(table
                .need("name", "")?
                .place()
                .error(problem, "remove or rename one of the two"));
        }
        match self.transmission_queue() {
            Some(queue) if self.role == earlier.role => Err(table.place().error(
                format!("{} and {} both read transmission queue {queue}", earlier.name, self.name),
                "give one of them a `transmission_queue` of its own",
            )),
            _ => Ok(()),
        }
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

/// `HOST:PORT`. The host is looked up when it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "write HOST:PORT, such as \"paris.example:1414\", \"192.0.2.1:1414\" or \"[2001:db8::1]:1414\""
)]
pub struct BadEndpoint;

impl FromStr for Endpoint {
    type Err = BadEndpoint;

    fn from_str(text: &str) -> Result<Self, BadEndpoint> {
        let text = text.trim();
        if let Ok(address) = text.parse::<std::net::SocketAddr>() {
            return Ok(Self { host: address.ip().to_string(), port: address.port() });
        }
        let (host, port) = text.split_once(':').ok_or(BadEndpoint)?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        if host.is_empty() || !host.chars().all(allowed) {
            return Err(BadEndpoint);
        }
        Ok(Self { host: host.to_owned(), port: port.parse().map_err(|_| BadEndpoint)? })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
