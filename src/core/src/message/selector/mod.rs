//! JMS message selectors. `docs/selectors.md` gives the language, and each choice that JMS leaves open.

mod error;
mod evaluate;
mod like;
mod number;
mod parse;
mod token;
mod tree;

pub use error::BadSelector;

use super::text::serde_as_text;
use super::{Envelope, Headers};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use tree::{Comparison, Expr, HEADERS, Header, Operand};

/// In characters.
const MAX_LEN: usize = 8192;

serde_as_text!(Selector);

/// Two are equal if they are written alike.
#[derive(Clone, Debug)]
pub struct Selector {
    text: Arc<str>,
    /// None if the text is blank, which takes every message.
    tree: Option<Arc<Expr>>,
}

impl Selector {
    pub fn takes(&self, envelope: &Envelope, headers: &Headers) -> bool {
        let subject = evaluate::Subject { envelope, headers };
        self.tree.as_ref().is_none_or(|tree| subject.truth(tree) == Some(true))
    }

    /// Whether it would take the name for that of a header.
    pub fn is_header(name: &str) -> bool {
        HEADERS.iter().any(|(known, _)| *known == name)
    }

    /// One that every message it takes must have, so that an index can find them.
    pub fn correlation_id(&self) -> Option<&str> {
        required_id(self.tree.as_ref()?)
    }
}

fn required_id(tree: &Expr) -> Option<&str> {
    match tree {
        Expr::All(parts) => parts.iter().find_map(required_id),
        Expr::Compare(Comparison::Equal, sides) => match &**sides {
            [Expr::Header(Header::CorrelationId), Expr::Constant(Operand::Text(id))]
            | [Expr::Constant(Operand::Text(id)), Expr::Header(Header::CorrelationId)] => Some(id),
            _ => None,
        },
        _ => None,
    }
}

impl FromStr for Selector {
    type Err = BadSelector;

    fn from_str(text: &str) -> Result<Self, BadSelector> {
        let tree = match text.char_indices().nth(MAX_LEN) {
            Some((at, _)) => Err((at, format!("a selector may have {MAX_LEN} characters"))),
            None => token::split(text).and_then(parse::parse),
        };
        let tree = tree.map_err(|(at, problem)| BadSelector::new(text, at, problem))?;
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
