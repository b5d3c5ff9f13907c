//! `[[access]]` tables: what users other than the agent's own may do.

use super::table::{Item, Table};
use super::{ConfigError, PasswordHash};
use crate::message::{
    Address, AddressPattern, DynamicQueueKind, Name, Reason, Refusal, TopicPattern,
};
use std::collections::BTreeMap;

pub(super) const KEYS: &[&str] =
    &["user", "password_hash", "put", "get", "browse", "publish", "subscribe", "context", "admin"];

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    manager: Name,
    by_user: BTreeMap<String, Grants>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Grants {
    put: Vec<AddressPattern>,
    get: Vec<AddressPattern>,
    browse: Vec<AddressPattern>,
    publish: Vec<TopicPattern>,
    subscribe: Vec<TopicPattern>,
    password: Option<PasswordHash>,
    context: bool,
    admin: bool,
}

/// Queues are as the caller names them, before any alias is resolved.
#[derive(Clone, Copy)]
pub enum Permission<'a> {
    Put(&'a Address),
    Get(&'a Address),
    /// Whoever may get has it too.
    Browse(&'a Address),
    /// To every topic that the pattern matches.
    Publish(&'a TopicPattern),
    Subscribe(&'a TopicPattern),
    Context,
    Admin,
    /// Any entry gives it.
    Look,
}

impl<'a> Permission<'a> {
    pub fn to_get(queue: &'a Address) -> Self {
        // The queue manager lets none but its maker read a temporary queue.
        if queue.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary) {
            Self::Look
        } else {
            Self::Get(queue)
        }
    }

    pub fn to_browse(queue: &'a Address) -> Self {
        match queue.queue.dynamic_kind() {
            Some(
                DynamicQueueKind::Subscription
                | DynamicQueueKind::Retained
                | DynamicQueueKind::Cluster,
            ) => Self::Admin,
            Some(DynamicQueueKind::Temporary) => Self::Look,
            None => Self::Browse(queue),
        }
    }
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
                grants.browse.extend(table.each("browse", Item::parse)?);
                grants.publish.extend(table.each("publish", Item::parse)?);
                grants.subscribe.extend(table.each("subscribe", Item::parse)?);
                if let Some(hash) = table.map("password_hash", Item::parse)?
                    && grants.password.replace(hash).is_some()
                {
                    let problem = format!("{} has two passwords", user.text()?);
                    return Err(table.error_at("password_hash", problem, "remove one of them"));
                }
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

    pub fn password(&self, user: &str) -> Option<&PasswordHash> {
        self.by_user.get(user)?.password.as_ref()
    }

    pub fn check(&self, user: &str, right: Permission) -> Result<(), Refusal> {
        let manager = &self.manager;
        let any = |patterns: &[AddressPattern], address| {
            patterns.iter().any(|pattern| pattern.matches(address, manager))
        };
        let is_granted = self.by_user.get(user).is_some_and(|grants| match right {
            Permission::Put(address) => any(&grants.put, address),
            Permission::Get(address) => any(&grants.get, address),
            Permission::Browse(address) => {
                any(&grants.get, address) || any(&grants.browse, address)
            }
            Permission::Publish(topic) => grants.publish.iter().any(|all| all.covers(topic)),
            Permission::Subscribe(topic) => grants.subscribe.iter().any(|all| all.covers(topic)),
            Permission::Context => grants.context,
            Permission::Admin => grants.admin,
            Permission::Look => true,
        });
        if is_granted {
            return Ok(());
        }
        let (deed, grant) = match right {
            Permission::Put(address) => (format!("put to {address}"), " with it in `put`"),
            Permission::Get(address) => (format!("get from {address}"), " with it in `get`"),
            Permission::Browse(address) => {
                (format!("browse {address}"), " with it in `browse` or `get`")
            }
            Permission::Publish(topic) => {
                (format!("publish to {topic}"), " with all of it in `publish`")
            }
            Permission::Subscribe(topic) => {
                (format!("subscribe to {topic}"), " with all of it in `subscribe`")
            }
            Permission::Context => ("choose a message's context".into(), " with context = true"),
            Permission::Admin => ("operate the agent".into(), " with admin = true"),
            Permission::Look => ("use the agent".into(), ""),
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
