//! Defines the names of agents, queues and channels, and the addresses that are made of them.

use super::fields::WriteFields;
use super::text::serde_as_text;
use smol_str::SmolStr;
use std::fmt;
use std::str::FromStr;

const MAX_LEN: usize = 48;
const FILE_RECEIPTS: &str = "SYSTEM.FILE.RECEIPTS";

serde_as_text!(Name);
serde_as_text!(Address);

/// A name of up to 48 characters from `A-Z a-z 0-9 . _ / % -`. Case matters.
///
/// A usual name is kept inline. Every message has names that one thread copies and another drops,
/// and a shared count of references would make those threads wait for each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(SmolStr);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadName {
    #[error("a name cannot be empty")]
    Empty,
    #[error("the name has {0} characters, but the limit is {MAX_LEN}")]
    TooLong(usize),
    #[error("a name cannot contain {0:?}; use only A-Z a-z 0-9 . _ / % -")]
    Character(char),
}

/// The queues that an agent creates itself. No configuration may define one of their names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DynamicQueueKind {
    Temporary,
    Subscription,
    /// The one queue that holds the retained publications.
    Retained,
    /// The transmission queue for a member of the cluster.
    Cluster,
}

impl DynamicQueueKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Temporary => "SYSTEM.TEMP.",
            Self::Subscription => "SYSTEM.SUB.",
            Self::Retained => "SYSTEM.RETAINED",
            Self::Cluster => "SYSTEM.CLUSTER",
        }
    }

    /// Returns the type that the status shows for such a queue.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Temporary => "temporary",
            Self::Subscription => "subscription",
            Self::Retained => "retained",
            Self::Cluster => "transmission",
        }
    }

    /// Makes the name of a new queue of this kind.
    pub fn name(self, random: [u8; 16]) -> Name {
        Name([self.prefix(), &hex::encode(random)].concat().into())
    }
}

impl Name {
    /// Returns the name of the queue that holds the retained publications.
    pub fn retained() -> Self {
        Self(DynamicQueueKind::Retained.prefix().into())
    }

    /// Returns the name to which the members of a cluster address their notices. No queue has it.
    pub fn notices() -> Self {
        Self(DynamicQueueKind::Cluster.prefix().into())
    }

    pub fn is_notices(&self) -> bool {
        self.as_str() == DynamicQueueKind::Cluster.prefix()
    }

    /// Returns the queue on which every agent gets the receipts for the files that it sends.
    pub fn file_receipts() -> Self {
        Self(FILE_RECEIPTS.into())
    }

    pub fn is_file_receipts(&self) -> bool {
        self.as_str() == FILE_RECEIPTS
    }

    /// Returns the transmission queue for the cluster member of this name.
    pub fn cluster_queue(&self) -> Self {
        Self::notices().join(self)
    }

    /// Joins two names with a dot. If the result is too long, a hash replaces its end. Only hashed
    /// results have the full `MAX_LEN` characters, so a result without a hash can never equal a
    /// hashed one.
    pub fn join(&self, other: &Self) -> Self {
        let mut whole = format!("{self}.{other}");
        if whole.len() >= MAX_LEN {
            let hash = ring::digest::digest(&ring::digest::SHA256, whole.as_bytes());
            whole.replace_range(MAX_LEN - 16.., &hex::encode(&hash.as_ref()[..8]));
        }
        Self(whole.into())
    }

    /// Returns the name that a client uses in a handshake, because its user is known only
    /// afterwards.
    pub fn client() -> Self {
        Self("client".into())
    }

    /// Returns the channel on which a client connects unless it names another.
    pub fn client_channel() -> Self {
        Self("CLIENTS".into())
    }

    /// Makes a name from a constant, which must be valid.
    pub fn from_static(name: &'static str) -> Self {
        assert_eq!(check(name), Ok(()));
        Self(name.into())
    }

    /// Returns the kind of dynamic queue for which this name is reserved, if any.
    pub fn dynamic_kind(&self) -> Option<DynamicQueueKind> {
        let kinds = [
            DynamicQueueKind::Temporary,
            DynamicQueueKind::Subscription,
            DynamicQueueKind::Retained,
            DynamicQueueKind::Cluster,
        ];
        kinds.into_iter().find(|kind| self.0.starts_with(kind.prefix()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the names are the same, ignoring letter case.
    pub fn eq_ignore_case(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

fn check(text: &str) -> Result<(), BadName> {
    // Each message has names to check, so this looks at bytes. All the allowed ones are ASCII, so
    // the first other byte begins a character.
    let is_allowed =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'/' | b'%' | b'-');
    let first_bad = text.bytes().position(|byte| !is_allowed(byte));
    if let Some(c) = first_bad.and_then(|index| text[index..].chars().next()) {
        return Err(BadName::Character(c));
    }
    match text.len() {
        0 => Err(BadName::Empty),
        1..=MAX_LEN => Ok(()),
        len => Err(BadName::TooLong(len)),
    }
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        check(text).map(|()| Self(text.into()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl AsRef<[u8]> for Name {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// A queue's address, which is written `QUEUE` or `QUEUE@AGENT`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub queue: Name,
    pub manager: Option<Name>,
}

impl Address {
    pub fn new(queue: Name, manager: Name) -> Self {
        Self { queue, manager: Some(manager) }
    }

    /// Whether `text` would parse. This allocates nothing.
    pub fn is_valid(text: &str) -> bool {
        text.splitn(2, '@').all(|name| check(name).is_ok())
    }

    /// Returns the address with `manager` filled in, unless it names one already.
    pub fn or_manager(&self, manager: &Name) -> Self {
        Self::new(self.queue.clone(), self.manager.as_ref().unwrap_or(manager).clone())
    }

    pub fn write(&self, tag: u64, out: &mut impl WriteFields) {
        let (at, manager) = self.manager.as_ref().map_or(("", ""), |name| ("@", name.as_str()));
        let parts = [self.queue.as_str(), at, manager];
        out.open_field(tag, parts.iter().map(|part| part.len()).sum());
        for part in parts {
            out.append(part.as_bytes());
        }
    }
}

impl From<Name> for Address {
    fn from(queue: Name) -> Self {
        Self { queue, manager: None }
    }
}

impl FromStr for Address {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        match text.split_once('@') {
            Some((queue, manager)) => Ok(Self::new(queue.parse()?, manager.parse()?)),
            None => text.parse::<Name>().map(Self::from),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.manager {
            Some(manager) => write!(f, "{}@{manager}", self.queue),
            None => write!(f, "{}", self.queue),
        }
    }
}
