//! Converts an MQSC script to a configuration. `docs/reference/mqsc-import.md` says what becomes of
//! each command.
//!
//! The script is first run as IBM MQ would run it, which leaves a set of definitions: objects and
//! rules. Each converter then *takes* the attributes that it carries over. Every attribute that was
//! not taken is reported in a note, so nothing is dropped silently.

mod command;
mod convert;
mod definitions;
mod document;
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

/// Facts that a script does not contain, which the user may supply.
#[derive(Default)]
pub struct ImportOptions {
    /// The name of the queue manager, which becomes the agent's name.
    pub manager: Option<Name>,
    /// Maps a channel's name to the name of its partner.
    pub partners: BTreeMap<String, Name>,
    /// Maps a group's name to its users.
    pub groups: BTreeMap<String, Vec<String>>,
}

/// The result of an import.
pub struct Imported {
    /// The text of the configuration file.
    pub config: String,
    /// The notes are sorted by their line in the script.
    pub notes: Vec<Note>,
}

/// Converts a script. It fails only if the script has no command, or an option names something that
/// the script does not have. Bad commands are reported as notes.
pub fn import(script: &str, options: &ImportOptions) -> Result<Imported, String> {
    let notes = notes::Notes::default();
    let definitions = definitions::Definitions::run(script, &notes).ok_or(
        "the script contains no commands; if the script is the output of dmpmqcfg, check whether \
         dmpmqcfg failed",
    )?;
    let tables = convert::convert(&definitions, options, &notes)?;
    let config = document::render(&tables, &notes);
    Ok(Imported { config, notes: notes.sorted() })
}

#[cfg(test)]
mod tests;
