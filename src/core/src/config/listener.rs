//! `[amqp]` and `[http]`: ports on which programs call in protocols of their own.

use super::access::user_name;
use super::table::{Item, Table};
use super::{ConfigError, Endpoint, TlsFiles};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

const KEYS: &[&str] =
    &["listen", "tls", "anonymous", "require_certificate", "max_connections", "idle_timeout"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Amqp,
    Http,
}

impl Protocol {
    pub const ALL: [Self; 2] = [Self::Amqp, Self::Http];

    /// The name of its table.
    pub fn word(self) -> &'static str {
        match self {
            Self::Amqp => "amqp",
            Self::Http => "http",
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
        f.write_str(self.word())
    }
}

#[derive(Clone, Debug)]
pub struct ListenerDef {
    pub protocol: Protocol,
    pub listen: Endpoint,
    pub tls: Option<TlsFiles>,
    /// Who a caller with no credentials is.
    pub anonymous: Option<String>,
    pub require_certificate: bool,
    pub max_connections: u64,
    pub idle_timeout: Duration,
    /// The names by which anonymous callers may reach `[http]` without TLS, in lower case.
    pub hosts: Vec<String>,
}

/// The files of `tls` are compared by what they hold, once they are loaded.
impl PartialEq for ListenerDef {
    fn eq(&self, other: &Self) -> bool {
        let limits = |it: &Self| {
            (it.tls.is_some(), it.require_certificate, it.max_connections, it.idle_timeout)
        };
        (&self.listen, &self.anonymous, &self.hosts, limits(self))
            == (&other.listen, &other.anonymous, &other.hosts, limits(other))
    }
}

impl ListenerDef {
    /// `partners` and `agents` are the agent's own `listen` and `[tls]`.
    pub(super) fn read_all(
        root: &Table,
        partners: Option<&Endpoint>,
        agents: Option<&TlsFiles>,
    ) -> Result<BTreeMap<Protocol, Self>, ConfigError> {
        let mut taken = Vec::from_iter(partners.map(|at| (at.clone(), "partners call".into())));
        let mut all = BTreeMap::new();
        for protocol in Protocol::ALL {
            let Some(item) = root.get(protocol.word()) else { continue };
            let def = Self::read(protocol, item, &taken, agents)?;
            taken.push((def.listen.clone(), format!("[{protocol}] listens")));
            all.insert(protocol, def);
        }
        Ok(all)
    }

    fn read(
        protocol: Protocol,
        item: &Item,
        taken: &[(Endpoint, String)],
        agents: Option<&TlsFiles>,
    ) -> Result<Self, ConfigError> {
        let own_keys = if protocol == Protocol::Http { &["hosts"][..] } else { &[] };
        let table = item.table(&[KEYS, own_keys].concat())?;
        let listen = address(&table, protocol.usual_port(), taken)?;
        let tls = match table.get("tls") {
            Some(own) if own.value().is_table() => Some(TlsFiles::read(own, agents)?),
            Some(flag) if !flag.flag()? => None,
            _ => Some(agents.cloned().ok_or_else(|| {
                let problem = format!("[{}] uses TLS, but there is no [tls] table", item.key);
                table.error_at("tls", problem, "add [tls] with cert, key and ca, or tls = false")
            })?),
        };
        let require_certificate = table.map("require_certificate", Item::flag)?.unwrap_or(false);
        let anonymous = table.map("anonymous", user_name)?;
        let clash = match (&tls, &anonymous) {
            (None, _) => Some("with `tls = false`, no certificate is shown"),
            (_, Some(_)) => Some("`anonymous` is for callers that have no certificate"),
            _ => None,
        };
        if let Some(problem) = clash.filter(|_| require_certificate) {
            return Err(table.error_at("require_certificate", problem, "remove one of the two"));
        }
        let max_connections = table.map("max_connections", |item| item.count(1..=100_000))?;
        let idle = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
        let idle_timeout = table.map("idle_timeout", |item| item.duration(idle))?;
        let hosts = table.each("hosts", host)?;
        if !hosts.is_empty() && (tls.is_some() || anonymous.is_none()) {
            let problem = "`hosts` applies only to anonymous callers without TLS";
            return Err(table.error_at("hosts", problem, "remove it"));
        }
        Ok(Self {
            protocol,
            hosts,
            listen,
            tls,
            anonymous,
            require_certificate,
            max_connections: max_connections.unwrap_or(1000),
            idle_timeout: idle_timeout.unwrap_or(Duration::from_secs(60)),
        })
    }
}

fn address(
    table: &Table,
    usual: u16,
    taken: &[(Endpoint, String)],
) -> Result<Endpoint, ConfigError> {
    let item = table.need("listen", &format!("listen = \"0.0.0.0:{usual}\""))?;
    let wrong = |_| item.expected("HOST:PORT", &format!("\"0.0.0.0:{usual}\""));
    let listen: Endpoint = item.text()?.parse().map_err(wrong)?;
    match taken.iter().find(|(at, _)| *at == listen && at.port != 0) {
        Some((_, by)) => Err(table.error_at(
            "listen",
            format!("{listen} is where {by}"),
            format!("choose another port, such as {usual}"),
        )),
        None => Ok(listen),
    }
}

fn host(item: &Item) -> Result<String, ConfigError> {
    let wrong = |_| item.expected("a host's name, with no port and no *", "\"mq.example\"");
    let named: Endpoint = format!("{}:0", item.text()?).parse().map_err(wrong)?;
    Ok(named.host.to_lowercase())
}
