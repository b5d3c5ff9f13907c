//! Errors in a configuration, which show the file, the line and the remedy.

use super::pasted;
use crate::message::text::printable;
use annotate_snippets::{
    Annotation, AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet,
};
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Spanned;
use toml::de::DeTable;

/// How many bytes of a long line are quoted on either side of a fault.
const MAX_QUOTED_BYTES: usize = 160;
/// A line that contains any of these may hold a password, so it is never quoted.
const SIGNS_OF_SECRET: [&str; 4] = ["password", "$argon2", "postgres", "proxy"];

/// One configuration file, kept so that errors can quote it.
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
                format!("the configuration is not valid TOML: {}", error.message()),
                "check that each line has the form `key = \"value\"`, with straight quotes. Check \
                 that no key or [table] appears twice. Check that [[queue]] and [[channel]] have \
                 double brackets",
            )
        })
    }

    pub fn place(self: &Arc<Self>, span: Range<usize>) -> Place {
        Place { source: self.clone(), span }
    }

    /// Resolves a path that is written in the file, and so is relative to the file's directory.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// A span of a configuration file. It keeps the file's text, so an error can quote it later.
#[derive(Clone)]
pub struct Place {
    source: Arc<Source>,
    span: Range<usize>,
}

impl Place {
    /// Makes an error that points here.
    pub fn error(&self, problem: impl Into<String>, remedy: impl Into<String>) -> ConfigError {
        ConfigError { place: Some(self.clone()), ..ConfigError::new(problem, remedy) }
    }

    /// Returns the number of the line, counting from 1.
    pub fn line(&self) -> usize {
        self.source.text.bytes().take(self.span.start).filter(|&byte| byte == b'\n').count() + 1
    }

    /// Returns the text as it is written in the file, with any quotes and escapes.
    pub(super) fn written(&self) -> &str {
        self.source.text.get(self.span.clone()).unwrap_or_default()
    }

    pub(super) fn file(&self) -> &Path {
        &self.source.path
    }

    /// Returns the directory that holds the file.
    pub fn directory(&self) -> PathBuf {
        self.source.resolve("")
    }

    /// Returns the parts of the line before and after the start of this place.
    fn split_line(&self) -> Option<(&str, &str)> {
        let (before, after) = self.source.text.split_at_checked(self.span.start)?;
        let before = before.strip_prefix('\u{feff}').unwrap_or(before);
        let before = before.rsplit('\n').next().unwrap_or_default();
        Some((before, after.lines().next().unwrap_or_default()))
    }

    /// Names any characters on the line that probably came from pasting.
    fn pasted_characters(&self) -> Option<String> {
        let (before, after) = self.split_line()?;
        let line = [before, after].concat();
        if line.trim_start().starts_with("```") {
            return Some("this line is a Markdown code fence, which is not TOML; delete it".into());
        }
        if may_contain_secret(&line) {
            // Only the key and the quotes around the value are certainly not part of the secret.
            let (key, value) = line.split_once('=').unwrap_or_default();
            let mut value = value.trim_ascii().chars();
            let ends = [value.next(), value.next_back()].into_iter().flatten();
            return pasted::describe(key.chars().chain(ends.filter(|c| pasted::is_quote(*c))));
        }
        // A comment after the fault cannot have caused it.
        let (marked, rest) = after.split_at(after.floor_char_boundary(self.span.len()));
        let rest = rest.split('#').next().unwrap_or_default();
        pasted::describe([before, marked, rest].concat().chars())
    }

    /// Returns the line with this place marked, unless the line may hold a password. Neighbouring
    /// lines are never shown, because they might hold a secret.
    fn snippet(&self) -> Option<Snippet<'static, Annotation<'static>>> {
        let (before, after) = self.split_line()?;
        if may_contain_secret(&[before, after].concat()) {
            return None;
        }

        let before =
            &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_QUOTED_BYTES))..];
        let after = &after[..after.floor_char_boundary(MAX_QUOTED_BYTES)];
        let (marked, after) = after.split_at(after.floor_char_boundary(self.span.len()));
        // The renderer lets some control characters through, so they are escaped here.
        let [before, marked, after] =
            [before, marked, after].map(|part| printable(&part.replace('\t', " ")).into_owned());
        let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
        let line = [before, marked, after].concat();
        Some(Snippet::source(line).line_start(self.line()).annotation(mark))
    }

    fn origin(&self) -> Origin<'static> {
        let path = printable(&self.source.path.to_string_lossy()).into_owned();
        Origin::path(path).line(self.line())
    }
}

fn may_contain_secret(line: &str) -> bool {
    let line = line.to_lowercase();
    // A URL with a login may stand under any key, since the key may be mistyped.
    let has_login = line.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    has_login || SIGNS_OF_SECRET.iter().any(|sign| line.contains(sign))
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.source.path.display(), self.line())
    }
}

/// A mistake in a configuration, and how to fix it.
#[derive(Debug)]
pub struct ConfigError {
    pub problem: String,
    pub remedy: String,
    pub place: Option<Place>,
    /// The only problem is that a file with `{partner}` in its path does not exist.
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

    /// Moves the place into the text, so that a line that holds a secret is not quoted.
    pub fn without_quote(self) -> Self {
        let place = self.place.map(|place| format!(" ({place:?})")).unwrap_or_default();
        Self::new(self.problem + &place, self.remedy)
    }

    /// Renders the error on several lines that are safe for a terminal, quoting the faulty one.
    pub fn report(&self) -> String {
        // Each part is a group of its own. Within one group the renderer would add a column number,
        // which is wrong once a line has been cut or escaped, and more empty lines.
        let group = |element: Element<'static>| Group::with_level(Level::ERROR).element(element);
        let mut report =
            vec![Group::with_title(Level::ERROR.secondary_title(printable(&self.problem)))];
        if let Some(place) = &self.place {
            report.push(group(place.origin().into()));
            report.extend(place.snippet().map(|snippet| group(snippet.into())));
            let note = place.pasted_characters();
            report.extend(note.map(|note| group(Level::NOTE.message(note).into())));
        }
        report.push(group(Level::HELP.message(printable(&self.remedy).into_owned()).into()));
        // The snippet has been cut to length, so the renderer is given room for all of it.
        Renderer::plain().term_width(u16::MAX.into()).render(&report)
    }
}

/// Writes the error on one line, for a log or a status.
impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; {}", self.problem, self.remedy)?;
        if let Some(place) = &self.place {
            write!(f, " ({place:?})")?;
            if let Some(note) = place.pasted_characters() {
                write!(f, "; {note}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for ConfigError {}
