//! Says where a selector is wrong.

use crate::message::text::printable;
use std::fmt;

/// A mistake, and the byte of the selector at which it begins.
pub struct SyntaxError {
    at: usize,
    problem: String,
}

impl SyntaxError {
    pub fn new(at: usize, problem: impl Into<String>) -> Self {
        Self { at, problem: problem.into() }
    }
}

/// How many characters are shown on each side of the mistake.
const CONTEXT_CHARS: usize = 30;

/// A mistake in a selector, with the text around it made safe for a terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct BadSelector {
    problem: String,
    /// The position of the mistake, counting from 1.
    character: usize,
    before: String,
    after: String,
}

impl BadSelector {
    pub(super) fn new(text: &str, error: SyntaxError) -> Self {
        let (before, after) = text.split_at(error.at);
        let chars_before = before.chars().count();
        Self {
            problem: printable(&error.problem).into(),
            character: chars_before + 1,
            before: on_one_line(before.chars().skip(chars_before.saturating_sub(CONTEXT_CHARS))),
            after: on_one_line(after.chars().take(CONTEXT_CHARS)),
        }
    }

    /// Renders the error on three lines, with a mark under the mistake.
    pub fn render(&self) -> String {
        let Self { problem, character, before, after } = self;
        let indent = " ".repeat(before.chars().count());
        format!("at character {character}: {problem}\n  {before}{after}\n  {indent}^")
    }
}

fn on_one_line(chars: impl Iterator<Item = char>) -> String {
    let text: String = chars.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    printable(&text).into()
}

impl fmt::Display for BadSelector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { problem, character, after, .. } = self;
        match after.as_str() {
            "" => write!(f, "at character {character}, the end of the selector: {problem}"),
            _ => write!(f, "at character {character}, near `{after}`: {problem}"),
        }
    }
}

impl std::error::Error for BadSelector {}
