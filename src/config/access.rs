//! `[[access]]` tables: what users other than the agent's own may do.

use super::ConfigError;
use super::table::{Item, Table};
use crate::message::{Address, AddressPattern, Name, Reason, Refusal};
use std::collections::BTreeMap;

pub(super) const KEYS: &[&str] = &["user", "put", "get", "context", "admin"];

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    manager: Name,
    by_user: BTreeMap<String, Grants>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Grants {
    put: Vec<AddressPattern>,
    get: Vec<AddressPattern>,
    context: bool,
    admin: bool,
}

/// Queues are as the caller names them, before any alias is resolved.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    Put(&'a Address),
    Get(&'a Address),
    Context,
    Admin,
    /// Any entry gives it.
    Look,
}

impl Access {
    /// Several entries for one user add up.
    pub(super) fn read(tables: &[Table], manager: &Name) -> Result<Self, ConfigError> {
        let mut by_user = BTreeMap::<String, Grants>::new();
        for table in tables {
            for user in table.need("user", "user = \"app\"")?.list() {
                let grants = by_user.entry(user_name(&user)?).or_default();
                grants.put.extend(table.each("put", Item::parse)?);
                grants.get.extend(table.each("get", Item::parse)?);
                grants.context |= table.map("context", Item::flag)?.unwrap_or(false);
                grants.admin |= table.map("admin", Item::flag)?.unwrap_or(false);
            }
        }
        Ok(Self { manager: manager.clone(), by_user })
    }

    pub fn is_empty(&self) -> bool {
        self.by_user.is_empty()
    }

    pub fn lists(&self, user: &str) -> bool {
        self.by_user.contains_key(user)
    }

    pub fn check(&self, user: &str, right: Right) -> Result<(), Refusal> {
        let manager = &self.manager;
        let any = |patterns: &[AddressPattern], address| {
            patterns.iter().any(|pattern| pattern.matches(address, manager))
        };
        let is_granted = self.by_user.get(user).is_some_and(|grants| match right {
            Right::Put(address) => any(&grants.put, address),
            Right::Get(address) => any(&grants.get, address),
            Right::Context => grants.context,
            Right::Admin => grants.admin,
            Right::Look => true,
        });
        if is_granted {
            return Ok(());
        }
        let (deed, grant) = match right {
            Right::Put(address) => (format!("put to {address}"), " with it in `put`"),
            Right::Get(address) => (format!("get from {address}"), " with it in `get`"),
            Right::Context => ("choose a message's context".into(), " with context = true"),
            Right::Admin => ("operate the agent".into(), " with admin = true"),
            Right::Look => ("use the agent".into(), ""),
        };
        Err(Reason::NotAuthorized.because(format!(
            "user {user:.100} may not {deed}; on {manager} that needs an [[access]] entry{grant}"
        )))
    }
}

pub(super) fn user_name(item: &Item) -> Result<String, ConfigError> {
    match item.text()? {
        name if name.is_empty() || name.contains('*') || name.trim() != name => {
            Err(item.expected("a user's name, with no * and no space around it", "\"app\""))
        }
        name => Ok(name.into()),
    }
}
