//! Errors that show the file, the line and the remedy.

use crate::message::text::printable;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Spanned;
use toml::de::DeTable;

/// How much of a long line is shown on either side of a fault.
const QUOTED: usize = 160;

pub(super) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn new(path: &Path, text: String) -> Arc<Self> {
        Arc::new(Self { path: path.to_owned(), text })
    }

    pub fn parse(self: &Arc<Self>) -> Result<Spanned<DeTable<'_>>, ConfigError> {
        DeTable::parse(&self.text).map_err(|error| {
            self.place(error.span().unwrap_or_default()).error(
                format!("this is not valid TOML: {}", error.message()),
                "write each line as key = \"value\", with straight quotes; each key and [table] once; and \
                 [[queue]] and [[channel]] with double brackets",
            )
        })
    }

    pub fn place(self: &Arc<Self>, span: Range<usize>) -> Place {
        Place { source: self.clone(), span }
    }

    /// Paths in the file are relative to it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// A stretch of the configuration file.
#[derive(Clone)]
pub struct Place {
    source: Arc<Source>,
    span: Range<usize>,
}

impl Place {
    pub fn error(&self, problem: impl Into<String>, remedy: impl Into<String>) -> ConfigError {
        ConfigError { place: Some(self.clone()), ..ConfigError::new(problem, remedy) }
    }

    pub fn line(&self) -> usize {
        self.source.text.bytes().take(self.span.start).filter(|&byte| byte == b'\n').count() + 1
    }

    /// The folder of the file.
    pub fn directory(&self) -> PathBuf {
        self.source.resolve("")
    }

    /// The line, with the place marked. No line of context, since a neighbour might hold a secret,
    /// and none at all if this one may hold a password.
    fn quote(&self) -> Option<String> {
        let (before, after) = self.source.text.split_at_checked(self.span.start)?;
        let before = before.rsplit(['\n', '\u{feff}']).next()?;
        let before = &before[before.ceil_char_boundary(before.len().saturating_sub(QUOTED))..];
        let after = after.lines().next().unwrap_or_default();
        let after = &after[..after.floor_char_boundary(QUOTED)];
        if ["password", "$argon2", "postgres"]
            .iter()
            .any(|it| [before, after].concat().to_lowercase().contains(it))
        {
            return None;
        }
        let marked = &after[..after.floor_char_boundary(self.span.len())];
        let show = |text: &str| printable(&text.replace('\t', " ")).into_owned();
        let (indent, marks) = (show(before).chars().count(), show(marked).chars().count().max(1));
        Some(format!(
            "   | {}{}\n   | {}{}\n",
            show(before),
            show(after),
            " ".repeat(indent),
            "^".repeat(marks)
        ))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.source.path.display(), self.line())
    }
}

#[derive(Debug)]
pub struct ConfigError {
    pub problem: String,
    pub remedy: String,
    pub place: Option<Place>,
    /// All that is wrong is that a file with `{partner}` in its path is not there.
    pub lacks_partners_file: bool,
}

impl ConfigError {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            remedy: remedy.into(),
            place: None,
            lacks_partners_file: false,
        }
    }

    /// For a line that holds a secret.
    pub fn without_quote(self) -> Self {
        let at = self.place.map(|place| format!(" ({place:?})")).unwrap_or_default();
        Self::new(self.problem + &at, self.remedy)
    }

    /// Several lines for a terminal, with the faulty one quoted.
    pub fn report(&self) -> String {
        let place = self.place.as_ref().map_or(String::new(), |place| {
            format!(
                "  --> {}\n{}",
                printable(&format!("{place:?}")),
                place.quote().unwrap_or_default()
            )
        });
        format!("error: {}\n{place}  help: {}", printable(&self.problem), printable(&self.remedy))
    }
}

/// One line, for a log or a status.
impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; {}", self.problem, self.remedy)?;
        self.place.iter().try_for_each(|place| write!(f, " ({place:?})"))
    }
}

impl std::error::Error for ConfigError {}
