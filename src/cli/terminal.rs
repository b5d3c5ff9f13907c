//! Standard output and error, tables, progress, and Ctrl-C.

use super::failure::{Outcome, cannot};
use crate::message::text::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::io::{self, Write};
use tokio::signal::unix::{SignalKind, signal};

/// A line of data. Unlike `println!`, it does not panic when the reader has gone.
pub fn say(line: impl Display) -> Outcome {
    writeln!(io::stdout(), "{}", printable(&line.to_string())).map_err(cannot("write the output"))
}

/// A line for people.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

pub fn table<const N: usize>(
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [heads.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

/// Counts messages, if standard error is a terminal.
pub fn progress(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} messages ({per_sec:0})");
    let bar = ProgressBar::new_spinner().with_message(verb).with_finish(ProgressFinish::AndClear);
    style.into_iter().fold(bar, ProgressBar::with_style)
}

/// Calls `wind_down` at the first Ctrl-C or SIGTERM. A second one ends the process.
pub fn on_interrupt(wind_down: impl FnOnce() + Send + 'static) -> Outcome {
    let watch = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let mut signals = runtime.block_on(async {
            io::Result::Ok((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
        })?;
        std::thread::Builder::new().spawn(move || {
            let mut next = || {
                runtime.block_on(async {
                    tokio::select! { _ = signals.0.recv() => {}, _ = signals.1.recv() => {} }
                })
            };
            next();
            wind_down();
            next();
            std::process::exit(super::failure::Code::Unknown as i32)
        })
    };
    watch().map(drop).map_err(cannot("watch for Ctrl-C"))
}
