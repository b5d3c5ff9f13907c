//! From an MQSC script to a configuration. `docs/from-ibm-mq.md` says what becomes of each command.
//!
//! The script is run as IBM MQ would run it, into an estate of objects and rules. Each converter
//! takes the attributes that it carries over, and whatever is left is listed, so nothing is dropped
//! for want of a line here.

mod command;
mod convert;
mod document;
mod estate;
mod lexer;
mod notes;
mod object;
mod rules;
mod skipped;
mod table;
mod vocabulary;

pub use notes::{Level, Note};

use std::collections::BTreeMap;
use xmitq_core::message::Name;

/// What a script cannot tell.
#[derive(Default)]
pub struct Answers {
    pub manager: Option<Name>,
    /// By channel.
    pub partners: BTreeMap<String, Name>,
    /// The users of each group.
    pub groups: BTreeMap<String, Vec<String>>,
}

pub struct Imported {
    pub config: String,
    /// In the order of their lines.
    pub notes: Vec<Note>,
}

/// Fails only if the script is empty, or an answer is about nothing in it.
pub fn import(script: &str, answers: &Answers) -> Result<Imported, String> {
    let notes = notes::Notes::default();
    let estate = estate::Estate::run(script, &notes)
        .ok_or("the script has no command; if it is a dump, see whether dmpmqcfg has failed")?;
    let tables = convert::convert(&estate, answers, &notes)?;
    let config = document::render(&tables, &notes);
    Ok(Imported { config, notes: notes.sorted() })
}

#[cfg(test)]
mod tests;
