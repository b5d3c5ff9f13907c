//! Prints lines, tables and progress, with control characters escaped.

use crate::failure::{Outcome, cannot};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;
use unicode_width::UnicodeWidthStr;
use xmitq_core::message::text::{duration, printable};

const COLUMN_GAP: usize = 2;

/// Prints a line of data to standard output. Unlike `println!`, it does not panic if the pipe is
/// closed.
pub fn print_line(line: impl Display) -> Outcome {
    writeln!(io::stdout(), "{}", printable(&line.to_string())).map_err(cannot("write the output"))
}

/// Prints a line for people to standard error.
pub fn print_note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// Lays out rows under their headings, in columns that line up on a terminal.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    // Cells are measured as they will be printed, with their control characters escaped.
    let rows: Vec<[String; N]> = std::iter::once(headings.map(String::from))
        .chain(rows)
        .map(|row| row.map(|cell| printable(&cell).into_owned()))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            // `format!` would pad by the number of characters, not by the columns that they take.
            line += cell;
            line += &" ".repeat(width - cell.width() + COLUMN_GAP);
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}

/// Returns the word by which the command line names a value.
pub fn value_name(value: impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().into()
}

pub fn format_seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// Makes a counter of messages, which is drawn only if standard error is a terminal.
pub fn progress(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} messages ({per_sec:0})")
        .expect("the template is valid");
    ProgressBar::new_spinner()
        .with_message(verb)
        .with_finish(ProgressFinish::AndClear)
        .with_style(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_after_wide_combining_and_escaped_characters() {
        let rows = [["東京支店", "1"], ["cafe\u{301}", "2"], ["a\tb", "3"], ["plain", ""]];
        let lines = table(["NAME", "DEPTH"], rows.into_iter().map(|row| row.map(String::from)));
        let expected =
            ["NAME      DEPTH", "東京支店  1", "cafe\u{301}      2", "a\\tb      3", "plain"];
        assert_eq!(lines, expected);
    }
}
