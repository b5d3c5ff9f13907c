//! Matches names against patterns in which `*` matches any run of characters.

use super::name::BadName;
use super::{Address, Name};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    pub fn matches(&self, name: &Name) -> bool {
        matches_glob(&self.0, name.as_str())
    }

    /// Returns the one name that the pattern matches, if it has no `*`.
    pub fn name(&self) -> Option<Name> {
        self.0.parse().ok()
    }
}

impl FromStr for Pattern {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        text.replace('*', "_").parse::<Name>().map(|_| Self(text.into()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whether a partner of this name matches any of the patterns.
pub(crate) fn matches_partner(patterns: &[Pattern], partner: &Name) -> bool {
    // A partner chooses its own name, and `{partner}` may put that in a path. So a `*` never
    // matches a name that could lead out of a directory.
    let is_safe_in_path = !partner.as_str().contains('/') && !partner.as_str().starts_with('.');
    patterns
        .iter()
        .any(|pattern| pattern.matches(partner) && (is_safe_in_path || pattern.name().is_some()))
}

/// Whether `text` matches a pattern in which `*` matches any run of characters.
pub fn matches_glob(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let prefix = parts.next().unwrap_or_default();
    let Some(mut rest) = text.strip_prefix(prefix) else { return false };
    let Some(suffix) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(suffix)
}

/// A pattern for addresses. `QUEUE` matches only on this agent, and `QUEUE@AGENT` on the agents
/// that match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressPattern {
    queue: Pattern,
    manager: Option<Pattern>,
}

impl AddressPattern {
    /// Returns the one local queue that the pattern names, if it has no `*` and no `@`.
    pub fn local_name(&self) -> Option<Name> {
        self.queue.name().filter(|_| self.manager.is_none())
    }

    /// Whether the pattern matches the address, as the agent `here` sees them both.
    pub fn matches(&self, address: &Address, here: &Name) -> bool {
        let manager = address.manager.as_ref().unwrap_or(here);
        self.queue.matches(&address.queue)
            && self.manager.as_ref().map_or(manager == here, |pattern| pattern.matches(manager))
    }
}

impl FromStr for AddressPattern {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        Ok(match text.split_once('@') {
            Some((queue, manager)) => {
                Self { queue: queue.parse()?, manager: Some(manager.parse()?) }
            }
            None => Self { queue: text.parse()?, manager: None },
        })
    }
}
