//! `[amqp]`: a port on which programs call in a protocol of their own.

use super::access::user_name;
use super::table::Item;
use super::{ConfigError, Endpoint, TlsFiles};
use std::time::Duration;

const KEYS: &[&str] =
    &["listen", "tls", "anonymous", "require_certificate", "max_connections", "idle_timeout"];

#[derive(Clone, Debug)]
pub struct ListenerDef {
    pub listen: Endpoint,
    pub tls: Option<TlsFiles>,
    /// Who a caller with no credentials is.
    pub anonymous: Option<String>,
    pub require_certificate: bool,
    pub max_connections: u64,
    pub idle_timeout: Duration,
}

/// The files of `tls` are compared by what they hold, once they are loaded.
impl PartialEq for ListenerDef {
    fn eq(&self, other: &Self) -> bool {
        let limits = |it: &Self| {
            (it.tls.is_some(), it.require_certificate, it.max_connections, it.idle_timeout)
        };
        (&self.listen, &self.anonymous, limits(self))
            == (&other.listen, &other.anonymous, limits(other))
    }
}

impl ListenerDef {
    /// `taken` and `agents` are the agent's own `listen` and `[tls]`.
    pub(super) fn read(
        item: &Item,
        taken: Option<&Endpoint>,
        agents: Option<&TlsFiles>,
    ) -> Result<Self, ConfigError> {
        let table = item.table(KEYS)?;
        let listen: Endpoint = table.need("listen", "listen = \"0.0.0.0:5671\"")?.parse()?;
        if taken == Some(&listen) && listen.port != 0 {
            let problem = format!("{listen} is where partners call");
            return Err(table.error_at("listen", problem, "choose another port, such as 5671"));
        }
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
        Ok(Self {
            listen,
            tls,
            anonymous,
            require_certificate,
            max_connections: max_connections.unwrap_or(1000),
            idle_timeout: idle_timeout.unwrap_or(Duration::from_secs(60)),
        })
    }
}
