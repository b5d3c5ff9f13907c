//! `get` and `browse`.

use super::failure::{Code, cannot};
use super::sink::{Format, Output, Sink};
use super::terminal::{self, note};
use super::{Agent, Failure, Outcome};
use crate::client::{ClientError, Reader, Wanted};
use crate::message::Address;
use crate::message::text::count;
use indicatif::ProgressBar;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct GetArgs {
    #[command(flatten)]
    selection: Selection,
    /// Wait this long, such as 5s, whenever the queue is empty
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Give each message to this shell command on its standard input, and remove it if that succeeds
    #[arg(long, value_name = "CMD", value_parser = command)]
    exec: Option<OsString>,
    /// Write each message to a file in this folder, and remove it once that is synced
    #[arg(long, conflicts_with = "exec")]
    dir: Option<PathBuf>,
}

/// The shell takes an empty command for a success, and an unset variable would empty the queue.
fn command(line: &str) -> Result<OsString, &'static str> {
    if line.trim().is_empty() { Err("the command is empty") } else { Ok(line.into()) }
}

#[derive(clap::Args)]
pub struct BrowseArgs {
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
struct Selection {
    queue: Address,
    /// Up to this many messages [default: 1 for get, all for browse]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Every message
    #[arg(long, conflicts_with = "count")]
    all: bool,
    /// End each body with a newline
    #[arg(long)]
    lines: bool,
    /// One JSON object for each message, on a line of its own
    #[arg(long, conflicts_with = "lines")]
    json: bool,
}

impl Selection {
    fn wanted(&self, default: u64) -> Wanted {
        Wanted {
            queue: self.queue.clone(),
            count: self.count.unwrap_or(if self.all { u64::MAX } else { default }),
        }
    }

    fn format(&self) -> Format {
        match self {
            Self { json: true, .. } => Format::Json,
            Self { lines: true, .. } => Format::Lines,
            _ => Format::Exact,
        }
    }

    fn conclude(&self, written: u64) -> Outcome {
        match self.count {
            _ if written == 0 => {
                return Err(Code::NoMessage.because(format_args!("no message on {}", self.queue)));
            }
            Some(wanted) if written < wanted => {
                note(format_args!("{} had only {}", self.queue, count(written, "message")))
            }
            _ => {}
        }
        Ok(())
    }
}

impl GetArgs {
    fn sink(&self, agent: &Agent) -> Outcome<Sink> {
        let format = self.selection.format();
        match (self.exec.clone(), self.dir.clone()) {
            (Some(line), _) => {
                let config =
                    std::path::absolute(&agent.config).map_err(cannot("find the configuration"))?;
                Ok(Sink::Command { line, config, format })
            }
            (_, Some(path)) => Sink::folder(path, format),
            _ => Output::new(format).map(Sink::Output),
        }
    }
}

pub fn get(agent: &Agent, args: GetArgs) -> Outcome {
    let (client, mut sink) = (agent.connect("xmitq get")?, args.sink(agent)?);
    let (wanted, selection) = (args.selection.wanted(1), &args.selection);
    let bar = if wanted.count > 1 && sink.shows_progress() {
        terminal::progress("got")
    } else {
        ProgressBar::hidden()
    };
    let mut reader = client.into_reader(wanted, args.wait.unwrap_or_default());
    reader.batch = sink.batch();
    // Dying between a write and its acknowledgement would repeat those messages.
    terminal::on_interrupt(reader.interrupter())?;
    let mut written = 0;
    loop {
        let batch = reader.next().map_err(|error| lost(error, &reader))?;
        if batch.is_empty() {
            break;
        }
        if let Err(failure) = sink.take(&batch) {
            // If this fails too, the end of the connection does the same.
            let _ = reader.release();
            let removed = count(written, "message");
            return Err(failure.and(format_args!(
                "removed {removed}; the rest are still on the queue, or past its `max_deliveries`"
            )));
        }
        written += batch.len() as u64;
        bar.set_position(written);
    }
    drop(bar);
    if reader.was_interrupted() {
        return Err(
            Code::Failed.because(format_args!("interrupted after {}", count(written, "message")))
        );
    }
    selection.conclude(written)
}

fn lost(error: ClientError, reader: &Reader) -> Failure {
    match reader.unconfirmed() {
        0 => error.into(),
        last => {
            let note =
                format!("the last {} written may still be on the queue", count(last, "message"));
            Failure::from(error).and(note).with_code(Code::Unknown)
        }
    }
}

pub fn browse(agent: &Agent, BrowseArgs { selection }: BrowseArgs) -> Outcome {
    let browser = agent.connect("xmitq browse")?.into_browser(selection.wanted(u64::MAX), false);
    selection.conclude(Output::new(selection.format())?.show(browser)?)
}
