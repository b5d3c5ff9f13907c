//! Reads `[amqp]` and `[http]`, the ports on which programs connect with those protocols.

use super::access::read_user_name;
use super::key::{self, Key};
use super::table::{Item, Table};
use super::{ConfigError, DAY, Endpoint, TlsFiles};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Amqp,
    Http,
}

impl Protocol {
    /// Only the protocols in this list have their tables read and their ports opened.
    pub const ALL: [Self; 2] = [Self::Amqp, Self::Http];

    /// Returns the name of the protocol's table.
    pub fn as_str(self) -> &'static str {
        self.key().as_str()
    }

    fn key(self) -> Key {
        match self {
            Self::Amqp => key::AMQP,
            Self::Http => key::HTTP,
        }
    }

    fn usual_port(self) -> u16 {
        match self {
            Self::Amqp => 5671,
            Self::Http => 8443,
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The settings of `[amqp]` or `[http]`.
#[derive(Clone, Debug)]
pub struct ListenerDef {
    pub protocol: Protocol,
    pub listen: Endpoint,
    pub tls: Option<TlsFiles>,
    /// The user that a client without credentials acts as.
    pub anonymous: Option<String>,
    pub require_certificate: bool,
    pub max_connections: u64,
    pub idle_timeout: Duration,
    /// The host names by which anonymous clients may reach `[http]` without TLS, in lower case.
    pub hosts: Vec<String>,
    /// How long a session of the console lasts. Only `[http]` has sessions.
    pub session_timeout: Duration,
}

/// The files of `tls` are not compared here. The agent compares their contents once it has loaded
/// them.
impl PartialEq for ListenerDef {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            protocol: _,
            listen,
            tls,
            anonymous,
            require_certificate,
            max_connections,
            idle_timeout,
            hosts,
            session_timeout,
        } = self;
        *listen == other.listen
            && tls.is_some() == other.tls.is_some()
            && *anonymous == other.anonymous
            && *require_certificate == other.require_certificate
            && *max_connections == other.max_connections
            && *idle_timeout == other.idle_timeout
            && *hosts == other.hosts
            && *session_timeout == other.session_timeout
    }
}

/// An address that is in use, with a description of its use for error messages.
struct UsedAddress {
    address: Endpoint,
    used_by: String,
}

impl ListenerDef {
    pub(super) fn read_all(
        root: &Table,
        agent_listen: Option<&Endpoint>,
        agent_tls: Option<&TlsFiles>,
    ) -> Result<BTreeMap<Protocol, Self>, ConfigError> {
        let mut used = Vec::new();
        if let Some(address) = agent_listen {
            used.push(UsedAddress {
                address: address.clone(),
                used_by: "the top-level `listen`, where partners connect".into(),
            });
        }
        let mut listeners = BTreeMap::new();
        for protocol in Protocol::ALL {
            let Some(item) = root.get(protocol.key()) else { continue };
            let def = Self::read(protocol, item, &used, agent_tls)?;
            let used_by = format!("[{protocol}]");
            used.push(UsedAddress { address: def.listen.clone(), used_by });
            listeners.insert(protocol, def);
        }
        Ok(listeners)
    }

    fn read(
        protocol: Protocol,
        item: &Item,
        used: &[UsedAddress],
        agent_tls: Option<&TlsFiles>,
    ) -> Result<Self, ConfigError> {
        let own_keys = if protocol == Protocol::Http { key::HTTP_ONLY_KEYS } else { &[] };
        let table = item.table(&[key::LISTENER_KEYS, own_keys].concat())?;
        let listen = read_address(&table, protocol.usual_port(), used)?;
        let tls = match table.get(key::TLS) {
            Some(own) if own.value().is_table() => Some(TlsFiles::read(own, agent_tls)?),
            Some(flag) if !flag.flag()? => None,
            _ => Some(agent_tls.cloned().ok_or_else(|| {
                let problem =
                    format!("[{}] uses TLS, but the configuration has no [tls] table", item.key);
                table.error_at(
                    key::TLS,
                    problem,
                    "add a [tls] table with `cert`, `key` and `ca`, or set `tls = false` for this \
                     listener",
                )
            })?),
        };
        let require_certificate = table.flag(key::REQUIRE_CERTIFICATE)?;
        let anonymous = table.optional(key::ANONYMOUS, read_user_name)?;
        if require_certificate && (tls.is_none() || anonymous.is_some()) {
            let problem = if tls.is_none() {
                "`require_certificate` cannot be used with `tls = false`, because clients present \
                 certificates only over TLS"
            } else {
                "`require_certificate` cannot be used with `anonymous`, which accepts clients \
                 that have no certificate"
            };
            return Err(table.error_at(
                key::REQUIRE_CERTIFICATE,
                problem,
                "remove one of the two settings",
            ));
        }
        let max_connections =
            table.optional(key::MAX_CONNECTIONS, |item| item.count(1..=100_000))?;
        let idle_range = Duration::from_secs(1)..=DAY;
        let idle_timeout = table.optional(key::IDLE_TIMEOUT, |item| item.duration(idle_range))?;
        let hosts = table.list(key::HOSTS, read_host)?;
        if !hosts.is_empty() && (tls.is_some() || anonymous.is_none()) {
            let problem =
                "`hosts` applies only to a listener that has both `anonymous` and `tls = false`";
            return Err(table.error_at(key::HOSTS, problem, "remove `hosts`"));
        }
        let session_timeout = |item: &Item| item.duration(Duration::from_secs(1)..=super::DAY * 30);
        let session_timeout = table.optional(key::SESSION_TIMEOUT, session_timeout)?;
        Ok(Self {
            protocol,
            hosts,
            session_timeout: session_timeout.unwrap_or(Duration::from_secs(8 * 3600)),
            listen,
            tls,
            anonymous,
            require_certificate,
            max_connections: max_connections.unwrap_or(1000),
            idle_timeout: idle_timeout.unwrap_or(Duration::from_secs(60)),
        })
    }
}

fn read_address(
    table: &Table,
    usual_port: u16,
    used: &[UsedAddress],
) -> Result<Endpoint, ConfigError> {
    let example = format!("\"0.0.0.0:{usual_port}\"");
    let item = table.required(key::LISTEN, &format!("`listen = {example}`"))?;
    let listen: Endpoint =
        item.text()?.parse().map_err(|_| item.expected("HOST:PORT", &example))?;
    // Port 0 asks the system for any free port, so it never clashes.
    match used.iter().find(|used| used.address == listen && listen.port != 0) {
        Some(UsedAddress { used_by, .. }) => Err(table.error_at(
            key::LISTEN,
            format!("the address {listen} is already used by {used_by}"),
            format!("choose another port; the usual port for this protocol is {usual_port}"),
        )),
        None => Ok(listen),
    }
}

fn read_host(item: &Item) -> Result<String, ConfigError> {
    let invalid = |_| item.expected("a host name, without a port or a *", "\"mq.example\"");
    let endpoint: Endpoint = format!("{}:0", item.text()?).parse().map_err(invalid)?;
    Ok(endpoint.host.to_lowercase())
}
