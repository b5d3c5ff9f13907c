//! Parses and evaluates JMS message selectors. `docs/reference/selectors.md` gives the language,
//! and each choice that JMS leaves open.

mod error;
mod evaluate;
mod like;
mod number;
mod parse;
mod token;
mod tree;

use super::text::serde_as_text;
use super::{Envelope, Headers};
use error::{BadSelector, SyntaxError};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use tree::{Comparison, Expr, HEADERS, Header, Operand};

/// The most characters that a selector may have.
const MAX_LEN: usize = 8192;

serde_as_text!(Selector);

/// A parsed selector. Two selectors are equal if their texts are.
#[derive(Clone, Debug)]
pub struct Selector {
    text: Arc<str>,
    /// This is `None` for a blank text, which matches every message.
    tree: Option<Arc<Expr>>,
}

impl Selector {
    /// Whether the selector is true for a message. An unknown result does not match.
    pub fn matches(&self, envelope: &Envelope, headers: &Headers) -> bool {
        let subject = evaluate::Subject { envelope, headers };
        self.tree.as_ref().is_none_or(|tree| subject.truth(tree) == Some(true))
    }

    /// Whether a selector reads this name as a header, and not as a property.
    pub fn is_header(name: &str) -> bool {
        HEADERS.iter().any(|(known, _)| *known == name)
    }

    /// Returns a correlation id that every matching message must have, so that an index can find
    /// them.
    pub fn correlation_id(&self) -> Option<&str> {
        required_correlation_id(self.tree.as_ref()?)
    }
}

fn required_correlation_id(tree: &Expr) -> Option<&str> {
    match tree {
        Expr::All(parts) => parts.iter().find_map(required_correlation_id),
        Expr::Compare(Comparison::Equal, sides) => match &**sides {
            [Expr::Header(Header::CorrelationId), Expr::Constant(Operand::Text(id))]
            | [Expr::Constant(Operand::Text(id)), Expr::Header(Header::CorrelationId)] => Some(id),
            _ => None,
        },
        _ => None,
    }
}

fn parse_text(text: &str) -> Result<Option<Expr>, SyntaxError> {
    if let Some((at, _)) = text.char_indices().nth(MAX_LEN) {
        return Err(SyntaxError::new(
            at,
            format!("the selector is longer than the limit of {MAX_LEN} characters"),
        ));
    }
    parse::parse(token::split(text)?)
}

impl FromStr for Selector {
    type Err = BadSelector;

    fn from_str(text: &str) -> Result<Self, BadSelector> {
        let tree = parse_text(text).map_err(|error| BadSelector::new(text, error))?;
        Ok(Self { text: text.into(), tree: tree.map(Arc::new) })
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;
