//! Joins the tables into a configuration that the agent accepts.

use crate::notes::{Level, Notes};
use crate::table::{Heading, Table};
use std::path::Path;
use xmitq_core::config::Config;
use xmitq_core::message::text::printable;

/// The placeholder for a name that the script does not give. It is not a valid name, so the agent
/// refuses to start until someone replaces it.
pub const UNKNOWN: &str = "?";
/// Limits how many tables are commented out, because each costs a parse of the whole configuration.
const MAX_COMMENTED_OUT: usize = 200;

/// A table with the text that it contributes to the configuration.
struct Section<'a> {
    table: &'a Table,
    text: String,
    is_commented_out: bool,
}

impl<'a> Section<'a> {
    fn new(table: &'a Table, is_commented_out: bool) -> Self {
        let mut text = String::new();
        if let Some(description) = &table.description {
            // Escaping control characters keeps the script's text inside the comment.
            text += &format!("# {}\n", printable(description.trim()));
        }
        let prefix = if is_commented_out { "# " } else { "" };
        for line in table.to_toml().lines() {
            text += &format!("{prefix}{line}\n");
        }
        Self { table, text, is_commented_out }
    }
}

/// Renders the tables. A table that the agent would refuse is commented out, with a note on why.
pub fn render(tables: &[Table], notes: &Notes) -> String {
    let mut sections: Vec<_> = tables.iter().map(|table| Section::new(table, false)).collect();
    for _ in 0..MAX_COMMENTED_OUT {
        let (text, starts) = join(&sections);
        let Some((line, why)) = first_error(&text) else { return text };
        let index = starts.partition_point(|&start| start < line).saturating_sub(1);
        let Section { table, is_commented_out, .. } = sections[index];
        if table.heading == Heading::Top || is_commented_out {
            break;
        }
        sections[index] = Section::new(table, true);
        let note = format!(
            "{} is commented out in the configuration, because the agent would refuse it: {why}",
            table.label
        );
        notes.add(table.line, Level::Task, note);
    }
    let (text, _) = join(&sections);
    if let Some((_, why)) = first_error(&text) {
        notes.add(
            1,
            Level::Task,
            format!("the agent will refuse the imported configuration: {why}"),
        );
    }
    text
}

/// Returns the text of the configuration, and the number of lines before each section.
fn join(sections: &[Section]) -> (String, Vec<usize>) {
    let mut text = String::new();
    let mut starts = Vec::new();
    let mut lines = 0;
    for section in sections {
        starts.push(lines);
        if !text.is_empty() {
            text.push('\n');
            lines += 1;
        }
        text += &section.text;
        lines += section.text.lines().count();
    }
    (text, starts)
}

/// Returns the line and the text of the first error that remains once unknown names are filled in.
fn first_error(text: &str) -> Option<(usize, String)> {
    let mut text = text.to_owned();
    for key in ["partner", "name"] {
        text =
            text.replace(&format!("{key} = \"{UNKNOWN}\""), &format!("{key} = \"UNKNOWN.{key}\""));
    }
    let error = Config::from_text(Path::new("xmitq.toml"), text).err()?;
    let line = error.place.map_or(0, |place| place.line());
    let why = format!("{}; {}", error.problem, error.remedy).replace("UNKNOWN.name", "the agent");
    Some((line, why))
}
