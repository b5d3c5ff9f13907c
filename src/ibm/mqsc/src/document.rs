//! The configuration as it is written out.

use super::notes::{Level, Notes};
use super::object::Object;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;
use xmitq_core::config::Config;
use xmitq_core::message::text::{joined, printable};

/// In place of a name that the script cannot tell. It is no valid name, so the agent does not start with it.
pub const UNKNOWN: &str = "?";
/// Each costs a reading of the whole configuration.
const MAX_REFUSALS: usize = 200;

#[derive(Default)]
pub struct Document {
    pub tables: Vec<Table>,
}

pub struct Table {
    /// Empty for the keys at the top.
    heading: &'static str,
    comment: Option<String>,
    keys: Vec<(&'static str, String)>,
    /// What it is made from.
    source: (usize, String),
    /// It is written as comments.
    pub is_left_out: bool,
}

pub fn quoted(text: &str) -> String {
    // JSON's strings are TOML's too, and always stay on one line.
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

impl Table {
    pub fn new(heading: &'static str, line: usize, label: String) -> Self {
        Self { heading, comment: None, keys: Vec::new(), source: (line, label), is_left_out: false }
    }

    /// With its name and its description.
    pub fn of(heading: &'static str, object: &Object) -> Self {
        let mut table = Self::new(heading, object.line, object.label());
        table.comment = object.text("DESCR");
        table.text("name", &object.name);
        table
    }

    pub fn raw(&mut self, key: &'static str, value: impl ToString) {
        self.keys.push((key, value.to_string()));
    }

    pub fn text(&mut self, key: &'static str, text: &str) {
        self.raw(key, quoted(text));
    }

    pub fn size(&mut self, key: &'static str, bytes: u64) {
        let units = [(20, "MiB"), (10, "KiB")];
        match units.iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift) {
            Some((shift, unit)) => self.text(key, &format!("{}{unit}", bytes >> shift)),
            None => self.raw(key, bytes),
        }
    }

    pub fn duration(&mut self, key: &'static str, time: Duration) {
        self.text(key, &humantime::format_duration(time).to_string());
    }

    /// Each item is TOML already. Nothing is written for none.
    pub fn list(&mut self, key: &'static str, items: impl IntoIterator<Item = String>) {
        let items: Vec<_> = items.into_iter().collect();
        match items.iter().map(|item| item.len() + 2).sum() {
            0 => {}
            1..=80 => self.raw(key, format!("[{}]", joined(items, ", "))),
            _ => self.raw(key, format!("[\n    {},\n]", joined(items, ",\n    "))),
        }
    }

    pub fn texts<T: ToString>(&mut self, key: &'static str, texts: impl IntoIterator<Item = T>) {
        self.list(key, texts.into_iter().map(|text| quoted(&text.to_string())));
    }

    /// As a list only if there are several.
    pub fn one_or_more<T: ToString>(&mut self, key: &'static str, texts: &[T]) {
        match texts {
            [only] => self.text(key, &only.to_string()),
            _ => self.texts(key, texts.iter().map(T::to_string)),
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    fn write(&self, out: &mut String) {
        let keys = self.keys.iter().map(|(key, value)| format!("{key} = {value}"));
        let lines = joined(
            Some(self.heading.into()).filter(|_| !self.heading.is_empty()).into_iter().chain(keys),
            "\n",
        );
        out.extend((!out.is_empty()).then_some('\n'));
        out.extend(self.comment.iter().map(|comment| format!("# {}\n", printable(comment.trim()))));
        for line in lines.lines() {
            let _ = writeln!(out, "{}{line}", if self.is_left_out { "# " } else { "" });
        }
    }
}

impl Document {
    /// Leaves out each table that the agent would refuse, and says why.
    pub fn finish(mut self, notes: &Notes) -> String {
        for _ in 0..MAX_REFUSALS {
            let (text, starts) = self.write();
            let Some((line, why)) = refusal(&text) else { return text };
            let index = starts.partition_point(|&start| start < line).saturating_sub(1);
            let table = &mut self.tables[index];
            if table.heading.is_empty() || table.is_left_out {
                break;
            }
            table.is_left_out = true;
            notes.add(
                table.source.0,
                Level::Task,
                format!("{} is written as comments, since {why}", table.source.1),
            );
        }
        let text = self.write().0;
        refusal(&text).into_iter().for_each(|(_, why)| {
            notes.add(1, Level::Task, format!("the agent will refuse this file: {why}"))
        });
        text
    }

    /// Also returns how many lines come before each table.
    fn write(&self) -> (String, Vec<usize>) {
        let (mut out, mut starts, mut lines) = (String::new(), Vec::new(), 0);
        for table in &self.tables {
            let before = out.len();
            starts.push(lines);
            table.write(&mut out);
            lines += out[before..].matches('\n').count();
        }
        (out, starts)
    }
}

/// The line at which the agent would stop once every unknown name is filled in, and why.
fn refusal(text: &str) -> Option<(usize, String)> {
    let stand_in = |text: &str, key: &str| {
        text.replace(&format!("{key} = \"{UNKNOWN}\""), &format!("{key} = \"UNKNOWN.{key}\""))
    };
    let error =
        Config::from_text(Path::new("xmitq.toml"), stand_in(&stand_in(text, "partner"), "name"))
            .err()?;
    Some((
        error.place.map_or(0, |place| place.line()),
        format!("{}; {}", error.problem, error.remedy).replace("UNKNOWN.name", "the agent"),
    ))
}
