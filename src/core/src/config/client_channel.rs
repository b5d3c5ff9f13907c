//! Reads `[[channel]]` tables of type `client`.

use super::channel::AgentContext;
use super::key;
use super::table::Table;
use super::{ChannelDef, ConfigError};
use crate::message::Name;
use std::sync::Arc;

/// The agent's end of a channel on which programs connect.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientChannel {
    /// `def.user` is always `None`, so a connection that has a user got it from the security exit.
    pub def: Arc<ChannelDef>,
    /// The user that a client without credentials acts as.
    pub user: Option<String>,
    pub require_certificate: bool,
    pub max_connections: u64,
}

impl ClientChannel {
    pub(super) fn read(table: &Table, agent: &AgentContext) -> Result<Self, ConfigError> {
        let mut def = ChannelDef::read(table, Name::client(), agent.listens)?;
        agent.check(&def, table)?;
        def.exits.inherit_revocations(agent.revocation_lists());
        if def.exits.for_any_partner() != def.exits {
            let problem = "a client channel has no partner, so the settings of its exits cannot \
                           contain {partner}";
            return Err(table.place().error(
                problem,
                "remove {partner}, so that the exits have the same settings for all clients",
            ));
        }
        let require_certificate = table.flag(key::REQUIRE_CERTIFICATE)?;
        if require_certificate && !def.tls {
            let problem = format!(
                "`require_certificate` cannot be used: channel {} has `tls = false`, so its \
                 clients present no certificate",
                def.name
            );
            return Err(table.error_at(
                key::REQUIRE_CERTIFICATE,
                problem,
                "remove `require_certificate` or `tls = false`",
            ));
        }
        let max_connections =
            table.optional(key::MAX_CONNECTIONS, |item| item.count(1..=100_000))?;
        let max_connections = max_connections.unwrap_or(1000);
        let user = def.user.take();
        Ok(Self { def: Arc::new(def), user, require_certificate, max_connections })
    }
}
