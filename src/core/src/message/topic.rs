//! Defines topics, and the patterns by which subscribers name them. Both are compared byte for
//! byte.

use super::text::{is_unprintable, serde_as_text};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

const MAX_LEN: usize = 1024;
const MAX_LEVELS: usize = 64;

/// As a whole level of a pattern, this matches any one level.
pub const ONE: &str = "+";
/// As the whole last level of a pattern, this matches any number of levels, including none.
pub const REST: &str = "#";

serde_as_text!(Topic);
serde_as_text!(TopicPattern);

/// A topic, which is a series of levels separated by `/`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(Arc<str>);

/// A topic in which levels may be wildcards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPattern(Arc<str>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTopic {
    #[error("a topic cannot be empty")]
    Empty,
    #[error(
        "the topic is too long; a topic can have at most {MAX_LEN} bytes and {MAX_LEVELS} levels \
         (the parts between / signs)"
    )]
    TooLong,
    #[error("a topic cannot contain {0:?}")]
    Character(char),
    #[error(
        "this topic cannot have + or # as a level (a part between / signs); + and # are wildcards, \
         which only subscribers can use"
    )]
    Wildcard,
    #[error(
        "the wildcard # matches all remaining levels, so it must be the last level, as in Sport/#; \
         use + to match one level"
    )]
    HashNotLast,
}

fn check(text: &str) -> Result<(), BadTopic> {
    if text.is_empty() {
        return Err(BadTopic::Empty);
    }
    if text.len() > MAX_LEN || text.split('/').count() > MAX_LEVELS {
        return Err(BadTopic::TooLong);
    }
    text.chars().find(|&c| is_unprintable(c)).map_or(Ok(()), |c| Err(BadTopic::Character(c)))
}

impl Topic {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TopicPattern {
    /// Returns the pattern that matches every topic.
    pub fn all() -> Self {
        Self(REST.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, topic: &Topic) -> bool {
        covers(&self.0, &topic.0)
    }

    /// Whether this pattern matches every topic that `other` matches.
    pub fn covers(&self, other: &Self) -> bool {
        covers(&self.0, &other.0)
    }
}

fn covers(pattern: &str, other: &str) -> bool {
    let mut others = other.split('/');
    for level in pattern.split('/') {
        match (level, others.next()) {
            (REST, _) => return true,
            (_, None | Some(REST)) => return false,
            (_, Some(other)) if level == ONE || level == other => {}
            _ => return false,
        }
    }
    others.next().is_none()
}

impl From<Topic> for TopicPattern {
    fn from(topic: Topic) -> Self {
        Self(topic.0)
    }
}

impl FromStr for Topic {
    type Err = BadTopic;

    fn from_str(text: &str) -> Result<Self, BadTopic> {
        check(text)?;
        let has_wildcard = text.split('/').any(|level| level == ONE || level == REST);
        if has_wildcard { Err(BadTopic::Wildcard) } else { Ok(Self(text.into())) }
    }
}

impl FromStr for TopicPattern {
    type Err = BadTopic;

    fn from_str(text: &str) -> Result<Self, BadTopic> {
        check(text)?;
        let has_hash_before_end = text.rsplit('/').skip(1).any(|level| level == REST);
        if has_hash_before_end { Err(BadTopic::HashNotLast) } else { Ok(Self(text.into())) }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Display for TopicPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_it_wholly_matches() {
        let covers =
            |a: &str, b: &str| a.parse::<TopicPattern>().unwrap().covers(&b.parse().unwrap());
        for (a, b) in [
            ("#", "a/#"),
            ("a/#", "a"),
            ("a/#", "a/+/c"),
            ("a/+", "a/"),
            ("+/足球", "+/足球"),
            ("C#", "C#"),
        ] {
            assert!(covers(a, b), "{a} {b}");
        }
        for (a, b) in [
            ("a/+", "a/#"),
            ("a/+", "a"),
            ("a/b", "a/+"),
            ("a/#", "ab"),
            ("a", "a/b"),
            ("a", "A"),
            ("C#", "C"),
        ] {
            assert!(!covers(a, b), "{a} {b}");
        }
    }

    #[test]
    fn what_is_no_topic_is_refused() {
        let long = "é".repeat(513);
        let deep = "/".repeat(64);
        for (text, why) in [
            ("", BadTopic::Empty),
            ("a/+", BadTopic::Wildcard),
            ("a\r", BadTopic::Character('\r')),
            (&long, BadTopic::TooLong),
            (&deep, BadTopic::TooLong),
        ] {
            assert_eq!(text.parse::<Topic>(), Err(why));
        }
        assert_eq!("#/a".parse::<TopicPattern>(), Err(BadTopic::HashNotLast));
    }
}
