//! Reads `[[access]]` tables, which say what users other than the agent's own may do.

use super::key;
use super::table::{Item, Table};
use super::{ConfigError, PasswordHash};
use crate::message::{
    Address, AddressPattern, DynamicQueueKind, Name, Reason, Refusal, TopicPattern,
};
use std::collections::BTreeMap;

/// The permissions of every user who has an `[[access]]` entry.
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

/// Something that a user may be allowed to do. Queues are named as the client names them, before
/// any alias is resolved.
#[derive(Clone, Copy)]
pub enum Permission<'a> {
    Put(&'a Address),
    Get(&'a Address),
    /// A user who may get from a queue may also browse it.
    Browse(&'a Address),
    /// The user may publish to every topic that the pattern matches.
    Publish(&'a TopicPattern),
    Subscribe(&'a TopicPattern),
    /// The user may choose a message's context.
    Context,
    Admin,
    /// The user may use the agent at all. Any entry grants this.
    UseAgent,
}

impl<'a> Permission<'a> {
    /// Returns the permission that is needed to get from this queue.
    pub fn to_get(queue: &'a Address) -> Self {
        // The queue manager lets only the creator of a temporary queue read it.
        if queue.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary) {
            Self::UseAgent
        } else {
            Self::Get(queue)
        }
    }

    /// Returns the permission that is needed to browse this queue.
    pub fn to_browse(queue: &'a Address) -> Self {
        match queue.queue.dynamic_kind() {
            Some(
                DynamicQueueKind::Subscription
                | DynamicQueueKind::Retained
                | DynamicQueueKind::Cluster,
            ) => Self::Admin,
            Some(DynamicQueueKind::Temporary) => Self::UseAgent,
            None => Self::Browse(queue),
        }
    }
}

impl Access {
    /// Reads the tables. A user with several entries gets the permissions of all of them.
    pub(super) fn read(tables: &[Table], manager: &Name) -> Result<Self, ConfigError> {
        let mut by_user = BTreeMap::<String, Grants>::new();
        for table in tables {
            for user in table.required(key::USER, "`user = \"app\"`")?.elements() {
                let grants = by_user.entry(read_user_name(&user)?).or_default();
                grants.put.extend(table.list(key::PUT, Item::parse)?);
                grants.get.extend(table.list(key::GET, Item::parse)?);
                grants.browse.extend(table.list(key::BROWSE, Item::parse)?);
                grants.publish.extend(table.list(key::PUBLISH, Item::parse)?);
                grants.subscribe.extend(table.list(key::SUBSCRIBE, Item::parse)?);
                if let Some(hash) = table.optional(key::PASSWORD_HASH, Item::parse)?
                    && grants.password.replace(hash).is_some()
                {
                    let problem =
                        format!("user {} has a `password_hash` more than once", user.text()?);
                    return Err(table.error_at(
                        key::PASSWORD_HASH,
                        problem,
                        "keep only one `password_hash` for this user",
                    ));
                }
                grants.context |= table.flag(key::CONTEXT)?;
                grants.admin |= table.flag(key::ADMIN)?;
            }
        }
        Ok(Self { manager: manager.clone(), by_user })
    }

    pub fn is_empty(&self) -> bool {
        self.by_user.is_empty()
    }

    /// Whether any entry names this user.
    pub fn has_user(&self, user: &str) -> bool {
        self.by_user.contains_key(user)
    }

    /// Whether the user may browse at least one queue.
    pub fn may_browse_any(&self, user: &str) -> bool {
        self.by_user.get(user).is_some_and(|grants| grants.get.len() + grants.browse.len() > 0)
    }

    pub fn password(&self, user: &str) -> Option<&PasswordHash> {
        self.by_user.get(user)?.password.as_ref()
    }

    fn allows(&self, user: &str, permission: Permission) -> bool {
        let Some(grants) = self.by_user.get(user) else { return false };
        let matches = |patterns: &[AddressPattern], address| {
            patterns.iter().any(|pattern| pattern.matches(address, &self.manager))
        };
        let covers =
            |patterns: &[TopicPattern], topic| patterns.iter().any(|pattern| pattern.covers(topic));
        match permission {
            Permission::Put(address) => matches(&grants.put, address),
            Permission::Get(address) => matches(&grants.get, address),
            Permission::Browse(address) => {
                matches(&grants.get, address) || matches(&grants.browse, address)
            }
            Permission::Publish(topic) => covers(&grants.publish, topic),
            Permission::Subscribe(topic) => covers(&grants.subscribe, topic),
            Permission::Context => grants.context,
            Permission::Admin => grants.admin,
            Permission::UseAgent => true,
        }
    }

    /// Refuses a user who does not have the permission, and says which entry would grant it.
    pub fn check(&self, user: &str, permission: Permission) -> Result<(), Refusal> {
        if self.allows(user, permission) {
            return Ok(());
        }
        let (action, grant) = match permission {
            Permission::Put(address) => {
                (format!("put to {address}"), " that lists the queue in `put`")
            }
            Permission::Get(address) => {
                (format!("get from {address}"), " that lists the queue in `get`")
            }
            Permission::Browse(address) => {
                (format!("browse {address}"), " that lists the queue in `browse` or `get`")
            }
            Permission::Publish(topic) => (
                format!("publish to {topic}"),
                " with a `publish` pattern that matches every topic that the user asked for",
            ),
            Permission::Subscribe(topic) => (
                format!("subscribe to {topic}"),
                " with a `subscribe` pattern that matches every topic that the user asked for",
            ),
            Permission::Context => ("set a message's context".into(), " with `context = true`"),
            Permission::Admin => ("administer the agent".into(), " with `admin = true`"),
            Permission::UseAgent => ("use the agent".into(), ""),
        };
        let manager = &self.manager;
        Err(Reason::NotAuthorized.because(format!(
            "user {user:.100} does not have permission to {action}; on {manager}, the user needs \
             an [[access]] entry{grant}"
        )))
    }
}

pub(super) fn read_user_name(item: &Item) -> Result<String, ConfigError> {
    match item.text()? {
        name if name.is_empty() || name.contains('*') || name.trim() != name => Err(item.expected(
            "a non-empty user name, with no * in it and no space at its start or end",
            "\"app\"",
        )),
        name => Ok(name.into()),
    }
}
