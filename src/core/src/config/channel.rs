//! Reads the definition of one end of a channel from a `[[channel]]` table.

use super::access::read_user_name;
use super::key;
use super::table::{Item, Table};
use super::{
    CertName, ConfigError, DAY, DEFAULT_MAX_MESSAGE_SIZE, Endpoint, ExitDefs, NamedFile, ProxyDef,
    TlsFiles, TrafficDef,
};
use crate::message::{AddressPattern, MAX_BODY, Name};
use std::fmt;
use std::time::Duration;

const MAX_BATCH_SIZE: u64 = 4000;

/// This agent's end of a channel with one partner. `docs/reference/configuration.md` describes the
/// keys.
#[derive(Clone, Debug, PartialEq)]
pub struct ChannelDef {
    pub name: Name,
    pub channel_type: ChannelType,
    pub partner: Name,
    /// The channel's table lists several partners, or has a `*` in `partner`.
    pub has_other_partners: bool,
    /// Nothing in the configuration names the partner. Only a `*` admits it.
    pub is_by_wildcard: bool,
    /// The channel is defined by `[cluster]`.
    pub is_clustered: bool,
    pub role: Role,
    /// The addresses to try, in order. The list is empty unless this end opens the connection,
    /// which need not be the end that sends.
    pub connect: Vec<Endpoint>,
    pub proxy: Option<ProxyDef>,
    /// Whether the agent accepts connections from partners.
    pub listens: bool,
    pub tls: bool,
    /// The names that the partner's certificate may have in place of the partner's own.
    pub partner_cert_name: Vec<CertName>,
    pub start: Start,
    pub idle_disconnect: Option<Duration>,
    pub batch_size: usize,
    pub window: usize,
    pub max_message_size: usize,
    pub traffic: TrafficDef,
    pub heartbeat: Duration,
    pub reconnect_min: Duration,
    pub reconnect_max: Duration,
    /// The queues that the partner may put to. `None` allows every local queue but the dead-letter
    /// queue and the broker's.
    pub allow_queues: Option<Vec<AddressPattern>>,
    pub user: Option<String>,
    pub put_authority: PutAuthority,
    pub put_retries: Option<u64>,
    pub put_retry_interval: Duration,
    pub exits: ExitDefs,
}

/// Identifies a channel among all those of its agent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelKey {
    pub name: Name,
    /// This is set only if the channel's table has many partners.
    pub partner: Option<Name>,
}

impl fmt::Display for ChannelKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if let Some(partner) = &self.partner {
            write!(f, " ({partner})")?;
        }
        Ok(())
    }
}

impl ChannelKey {
    /// Compares the keys, ignoring the letter case of the partner. Certificate names ignore case,
    /// so a stopped partner could otherwise come back under another spelling.
    pub fn eq_ignore_case(&self, other: &Self) -> bool {
        match (&self.partner, &other.partner) {
            (Some(ours), Some(theirs)) => self.name == other.name && ours.eq_ignore_case(theirs),
            _ => self == other,
        }
    }

    /// Returns the arguments that name this channel in an `xmitq channel` command.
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
    /// Both ends of a client channel have this type: the agent's and the program's.
    Client,
}

impl ChannelType {
    /// Returns the value of `type` in the configuration.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sender => "sender",
            Self::Receiver => "receiver",
            Self::Server => "server",
            Self::Requester => "requester",
            Self::Client => "client",
        }
    }

    /// Reads `type`, and refuses the keys that do not apply to that type.
    pub(super) fn read(table: &Table) -> Result<Self, ConfigError> {
        let all = [Self::Sender, Self::Receiver, Self::Server, Self::Requester, Self::Client];
        let example = "`type`, with the value \"sender\", \"receiver\", \"server\", \"requester\" \
                       or \"client\"";
        let kind =
            table.required(key::TYPE, example)?.keyword(&all.map(|kind| (kind.as_str(), kind)))?;
        if kind == Self::Client {
            let mut forbidden = [
                key::PARTNER_CHANNEL_KEYS,
                key::CONNECTING_END_KEYS,
                key::SENDING_END_KEYS,
                key::RECEIVING_END_KEYS,
                &[key::MESSAGE_EXITS],
            ]
            .concat();
            forbidden.retain(|&key| key != key::USER);
            table.forbid(&forbidden, "a client channel")?;
            return Ok(kind);
        }
        let what = format!("a {} channel", kind.as_str());
        table.forbid(key::CLIENT_CHANNEL_KEYS, &what)?;
        let other_end_keys =
            if kind.sends() { key::RECEIVING_END_KEYS } else { key::SENDING_END_KEYS };
        table.forbid(other_end_keys, &what)?;
        if let Some(item) = table.get(key::PROXY).filter(|_| !table.has(key::CONNECT)) {
            return Err(item.key_place.error(
                "`proxy` does not apply to a channel that has no `connect`",
                "set `proxy` at the end that opens the connection",
            ));
        }
        if kind == Self::Sender {
            table.required(key::CONNECT, "`connect = \"paris.example:1414\"`")?;
        } else if kind == Self::Receiver {
            table.forbid(key::CONNECTING_END_KEYS, &what)?;
        } else if !table.has(key::CONNECT) {
            table.forbid(key::CONNECTING_END_KEYS, &format!("{what} that has no `connect`"))?;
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

/// When a channel starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Auto,
    /// An end that connects does so when it has messages. An end that accepts expects no connection
    /// until then.
    OnMessage,
    Manual,
}

/// Whose permissions in `[[access]]` an arriving message needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PutAuthority {
    Channel,
    /// The message needs the permissions of the user in its context, as well as those of the
    /// channel's user.
    Message,
}

impl ChannelDef {
    /// Returns a key that is the same for partners that differ only in letter case. A channel may
    /// not have two such partners.
    pub fn case_folded(&self) -> (Name, String) {
        (self.name.clone(), self.partner.as_str().to_ascii_lowercase())
    }

    pub fn key(&self) -> ChannelKey {
        let partner = self.has_other_partners.then(|| self.partner.clone());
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

    /// Whether this end opens the connection.
    pub fn dials(&self) -> bool {
        !self.connect.is_empty()
    }

    /// Whether the definitions are the same apart from `traffic`, which can change while a
    /// connection stays open.
    pub fn eq_except_traffic(&self, other: &Self) -> bool {
        *self == Self { traffic: self.traffic.clone(), ..other.clone() }
    }

    /// Reads a `[[channel]]` table. The lists that may contain `{partner}` are left empty, for a
    /// `Template` to fill in.
    pub(super) fn read(table: &Table, partner: Name, listens: bool) -> Result<Self, ConfigError> {
        let name = table.required(key::NAME, "`name = \"LONDON.TO.PARIS\"`")?.parse()?;
        Self::read_as(table, name, ChannelType::read(table)?, partner, listens)
    }

    /// Reads a table that does not give the channel's name and type itself.
    pub(super) fn read_as(
        table: &Table,
        name: Name,
        channel_type: ChannelType,
        partner: Name,
        listens: bool,
    ) -> Result<Self, ConfigError> {
        let transmission_queue =
            table.optional(key::TRANSMISSION_QUEUE, Item::parse)?.unwrap_or(partner.clone());
        let role =
            if channel_type.sends() { Role::Sends { transmission_queue } } else { Role::Receives };
        let duration = |key, min_millis| {
            table.optional(key, |item| item.duration(Duration::from_millis(min_millis)..=DAY))
        };
        let (reconnect_min, reconnect_max) = reconnect_range(
            table,
            duration(key::RECONNECT_MIN, 10)?,
            duration(key::RECONNECT_MAX, 10)?,
        )?;
        let starts =
            [("auto", Start::Auto), ("on_message", Start::OnMessage), ("manual", Start::Manual)];
        let authorities = [("channel", PutAuthority::Channel), ("message", PutAuthority::Message)];
        let uses_tls = |item: &Item| if item.value().is_table() { Ok(true) } else { item.flag() };
        let proxy = table.optional(key::PROXY, |item| ProxyDef::read(item, &partner))?;
        Ok(Self {
            name,
            channel_type,
            partner,
            has_other_partners: false,
            is_by_wildcard: false,
            is_clustered: false,
            role,
            connect: table
                .optional(key::CONNECT, |item| item.non_empty_list(Item::parse))?
                .unwrap_or_default(),
            proxy,
            listens,
            tls: table.optional(key::TLS, uses_tls)?.unwrap_or(true),
            partner_cert_name: Vec::new(),
            start: table.optional(key::START, |item| item.keyword(&starts))?.unwrap_or(Start::Auto),
            idle_disconnect: duration(key::IDLE_DISCONNECT, 100)?,
            batch_size: table
                .optional(key::BATCH_SIZE, |item| item.count(1..=MAX_BATCH_SIZE))?
                .unwrap_or(MAX_BATCH_SIZE) as usize,
            window: table
                .optional(key::WINDOW, |item| item.size(1024..=1 << 30))?
                .unwrap_or(16 << 20),
            max_message_size: table
                .optional(key::MAX_MESSAGE_SIZE, |item| item.size(1..=MAX_BODY))?
                .unwrap_or(DEFAULT_MAX_MESSAGE_SIZE),
            traffic: TrafficDef::read(table)?,
            heartbeat: duration(key::HEARTBEAT, 100)?.unwrap_or(Duration::from_secs(10)),
            reconnect_min,
            reconnect_max,
            allow_queues: None,
            user: table.optional(key::USER, read_user_name)?,
            put_authority: table
                .optional(key::PUT_AUTHORITY, |item| item.keyword(&authorities))?
                .unwrap_or(PutAuthority::Channel),
            put_retries: table
                .optional(key::PUT_RETRIES, |item| item.count(0..=u32::MAX.into()))?,
            put_retry_interval: duration(key::PUT_RETRY_INTERVAL, 1)?
                .unwrap_or(Duration::from_secs(1)),
            exits: ExitDefs::read(table)?,
        })
    }
}

/// Returns `reconnect_min` and `reconnect_max`, with defaults filled in. If only one is configured,
/// the default of the other is adjusted so that the minimum is not above the maximum.
fn reconnect_range(
    table: &Table,
    min: Option<Duration>,
    max: Option<Duration>,
) -> Result<(Duration, Duration), ConfigError> {
    let min = min.unwrap_or(Duration::from_millis(500).min(max.unwrap_or(DAY)));
    let max = max.unwrap_or(Duration::from_secs(10).max(min));
    if min > max {
        let problem = "`reconnect_max` is less than `reconnect_min`";
        return Err(table.error_at(
            key::RECONNECT_MAX,
            problem,
            "increase `reconnect_max`, or decrease `reconnect_min`",
        ));
    }
    Ok((min, max))
}

/// Returns the `tls` key if it is a table of files, and not just true or false.
pub(super) fn own_tls_item<'t, 'a>(table: &'t Table<'a>) -> Option<&'t Item<'a>> {
    table.get(key::TLS).filter(|item| item.value().is_table())
}

/// The agent's own settings, against which each channel's definition is checked.
pub(super) struct AgentContext<'a> {
    pub name: &'a Name,
    pub listens: bool,
    pub tls: Option<&'a TlsFiles>,
}

impl AgentContext<'_> {
    pub fn revocation_lists(&self) -> &[NamedFile] {
        self.tls.map_or(&[], |tls| &tls.crl)
    }

    /// Checks that the agent has the port and the certificates that the channel needs.
    pub fn check(&self, def: &ChannelDef, table: &Table) -> Result<(), ConfigError> {
        let name = &def.name;
        if !def.dials() && !self.listens {
            return Err(table.place().error(
                format!(
                    "channel {name} waits for incoming connections, but this agent does not \
                     listen on a port"
                ),
                "add `listen = \"0.0.0.0:1414\"` at the top of the agent's configuration file",
            ));
        }
        if def.tls && self.tls.is_none() && own_tls_item(table).is_none() {
            return Err(table.place().error(
                format!("channel {name} uses TLS, but the configuration has no [tls] table"),
                "add a [tls] table with `cert`, `key` and `ca`, or set `tls = false` on the \
                 channel at both ends",
            ));
        }
        Ok(())
    }
}
