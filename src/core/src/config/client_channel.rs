//! `[[channel]]` tables of type `client`.

use super::partners::Agent;
use super::table::{Item, Table};
use super::{ChannelDef, ConfigError, Name};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct ClientChannel {
    /// It has no user, so any that a connection has is from the security exit.
    pub def: Arc<ChannelDef>,
    /// Who a caller without credentials is.
    pub user: Option<String>,
    pub require_certificate: bool,
    pub max_connections: u64,
}

impl ClientChannel {
    pub(super) fn read(table: &Table, agent: &Agent) -> Result<Self, ConfigError> {
        let mut def = ChannelDef::read(table, Name::client(), agent.listens)?;
        agent.check(&def, table)?;
        def.exits.inherit_revocations(agent.revocations());
        if def.exits.for_any_partner() != def.exits {
            let problem = "a client channel has no partner, so its exits cannot use {partner}";
            return Err(table
                .place()
                .error(problem, "give them the same settings for all callers"));
        }
        let require_certificate = table.map("require_certificate", Item::flag)?.unwrap_or(false);
        if require_certificate && !def.tls {
            let problem = format!("{} has `tls = false`, so it is shown no certificate", def.name);
            return Err(table.error_at("require_certificate", problem, "remove one of the two"));
        }
        let max_connections = table.map("max_connections", |item| item.count(1..=100_000))?;
        let (user, max_connections) = (def.user.take(), max_connections.unwrap_or(1000));
        Ok(Self { def: Arc::new(def), user, require_certificate, max_connections })
    }
}
