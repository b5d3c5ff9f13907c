//! What the importer has to say about a script.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// A command that IBM MQ would refuse too. It has no effect.
    Error,
    /// About who may do what.
    Security,
    /// Needed before the configuration works.
    Task,
    /// Not carried over, or different now.
    Remark,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub line: usize,
    pub level: Level,
    pub text: String,
}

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
