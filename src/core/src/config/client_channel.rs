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
            let problem = "a client channel has no partner, so its exits cannot use {partner}";
            return Err(table
                .place()
                .error(problem, "give them the same settings for all callers"));
        }
        let require_certificate = table.flag(key::REQUIRE_CERTIFICATE)?;
        if require_certificate && !def.tls {
            let problem = format!("{} has `tls = false`, so it is shown no certificate", def.name);
            return Err(table.error_at(key::REQUIRE_CERTIFICATE, problem, "remove one of the two"));
        }
        let max_connections =
            table.optional(key::MAX_CONNECTIONS, |item| item.count(1..=100_000))?;
        let max_connections = max_connections.unwrap_or(1000);
        let user = def.user.take();
        Ok(Self { def: Arc::new(def), user, require_certificate, max_connections })
    }
}
