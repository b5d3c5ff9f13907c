//! The notes in which the importer reports errors, tasks and differences.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// IBM MQ would refuse this command too. It is skipped.
    Error,
    /// The note concerns who may do what.
    Security,
    /// The user must do something before the configuration works.
    Task,
    /// Something is not carried over, or now behaves differently.
    Remark,
}

/// A remark about one line of the script.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub line: usize,
    pub level: Level,
    pub text: String,
}

/// Collects notes in order of their lines, without duplicates.
#[derive(Default)]
pub struct Notes(RefCell<BTreeSet<Note>>);

impl Notes {
    pub fn add(&self, line: usize, level: Level, text: impl Into<String>) {
        self.0.borrow_mut().insert(Note { line, level, text: text.into() });
    }

    pub fn sorted(self) -> Vec<Note> {
        self.0.into_inner().into_iter().collect()
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Security => "security",
            Self::Task => "to do",
            Self::Remark => "note",
        })
    }
}
