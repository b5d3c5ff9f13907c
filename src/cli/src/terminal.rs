//! Standard output and error, tables, progress, and Ctrl-C.

use super::failure::{Outcome, cannot};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::task::Poll;
use unicode_width::UnicodeWidthStr;
use xmitq_core::message::text::printable;
use xmitq_platform::{Signal, process};

const COLUMN_GAP: usize = 2;

/// A line of data. Unlike `println!`, it does not panic when the reader has gone.
pub fn say(line: impl Display) -> Outcome {
    writeln!(io::stdout(), "{}", printable(&line.to_string())).map_err(cannot("write the output"))
}

/// A line for people.
pub fn note(line: impl Display) {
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

/// Counts messages, if standard error is a terminal.
pub fn progress(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} messages ({per_sec:0})");
    let bar = ProgressBar::new_spinner().with_message(verb).with_finish(ProgressFinish::AndClear);
    style.into_iter().fold(bar, ProgressBar::with_style)
}

/// Calls `wind_down` at the first Ctrl-C or SIGTERM. A second one ends the process.
pub fn on_interrupt(wind_down: impl FnOnce() + Send + 'static) -> Outcome {
    let mut wind_down = Some(wind_down);
    watch([process::interrupt, process::terminate], move || match wind_down.take() {
        Some(wind_down) => wind_down(),
        None => std::process::exit(super::failure::Code::Unknown as i32),
    })
}

/// Calls `wind_down` when the terminal is closed. With none, as under `nohup`, nothing changes.
pub fn on_hangup(wind_down: impl FnMut() + Send + 'static) -> Outcome {
    match io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal() {
        true => watch([process::hangup], wind_down),
        false => Ok(()),
    }
}

fn watch<const N: usize>(
    kinds: [fn() -> io::Result<Signal>; N],
    mut heard: impl FnMut() + Send + 'static,
) -> Outcome {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listen =
            async { kinds.into_iter().map(|listen| listen()).collect::<io::Result<Vec<_>>>() };
        let mut signals = runtime.block_on(listen)?;
        std::thread::Builder::new().spawn(move || {
            loop {
                runtime.block_on(std::future::poll_fn(|context| {
                    let has_come = signals.iter_mut().any(|it| it.has_come(context));
                    if has_come { Poll::Ready(()) } else { Poll::Pending }
                }));
                heard();
            }
        })
    };
    start().map(drop::<std::thread::JoinHandle<()>>).map_err(cannot("watch for Ctrl-C"))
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
