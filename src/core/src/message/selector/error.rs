//! Saying where a selector is wrong.

use crate::message::text::printable;
use std::fmt;

/// The byte at which it is wrong, and how.
pub type Mistake = (usize, String);

/// Characters that are shown on each side of the place.
const CONTEXT: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub struct BadSelector {
    problem: String,
    /// From 1.
    character: usize,
    before: String,
    after: String,
}

impl BadSelector {
    pub(super) fn new(text: &str, at: usize, problem: String) -> Self {
        let (before, after) = text.split_at(at);
        let (passed, flat) =
            (before.chars().count(), |c: char| if c.is_whitespace() { ' ' } else { c });
        let before: String =
            before.chars().skip(passed.saturating_sub(CONTEXT)).map(flat).collect();
        let after: String = after.chars().take(CONTEXT).map(flat).collect();
        let (before, after) = (printable(&before).into(), printable(&after).into());
        Self { problem: printable(&problem).into(), character: passed + 1, before, after }
    }

    /// On three lines, with a mark under the place.
    pub fn picture(&self) -> String {
        let Self { problem, character, before, after } = self;
        let indent = " ".repeat(before.chars().count());
        format!("at character {character}: {problem}\n  {before}{after}\n  {indent}^")
    }
}

impl fmt::Display for BadSelector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { problem, character, after, .. } = self;
        match after.as_str() {
            "" => write!(f, "at character {character}, the end: {problem}"),
            _ => write!(f, "at character {character}, `{after}`: {problem}"),
        }
    }
}

impl std::error::Error for BadSelector {}
