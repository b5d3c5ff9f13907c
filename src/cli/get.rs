//! `get` and `browse`.

use super::failure::{Code, cannot};
use super::terminal::{self, note};
use super::{Agent, Failure, Outcome, json};
use crate::client::{Browser, ClientError, Reader, Wanted};
use crate::message::Address;
use crate::message::text::{count, printable};
use crate::wire::command::Delivery;
use indicatif::ProgressBar;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::Duration;

#[derive(clap::Args)]
pub struct GetArgs {
    #[command(flatten)]
    selection: Selection,
    /// Wait this long, such as 5s, whenever the queue is empty
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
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

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Exact,
    Lines,
    Json,
}

impl Selection {
    fn wanted(&self, default: u64) -> Wanted {
        Wanted {
            queue: self.queue.clone(),
            count: self.count.unwrap_or(if self.all { u64::MAX } else { default }),
        }
    }

    fn output(&self) -> Outcome<Output> {
        Output::new(match self {
            Self { json: true, .. } => Format::Json,
            Self { lines: true, .. } => Format::Lines,
            _ => Format::Exact,
        })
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

pub fn get(agent: &Agent, GetArgs { selection, wait }: GetArgs) -> Outcome {
    let (wanted, mut output) = (selection.wanted(1), selection.output()?);
    let bar = if wanted.count > 1 && !output.is_terminal {
        terminal::progress("got")
    } else {
        ProgressBar::hidden()
    };
    let mut reader = agent.connect("xmitq get")?.into_reader(wanted, wait.unwrap_or_default());
    // Dying between a write and its acknowledgement would repeat those messages.
    terminal::on_interrupt(reader.interrupter())?;
    let mut written = 0;
    loop {
        let batch = reader.next().map_err(|error| lost(error, &reader))?;
        if batch.is_empty() {
            break;
        }
        output.write(&batch).and_then(|()| output.sync()).map_err(|error| {
            cannot("write the output")(error).and(format_args!(
                "removed {}; the rest are still on the queue",
                count(written, "message")
            ))
        })?;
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
    selection.conclude(selection.output()?.show(browser)?)
}

pub struct Output {
    file: BufWriter<File>,
    format: Format,
    is_terminal: bool,
}

impl Output {
    pub fn new(format: Format) -> Outcome<Self> {
        let file = File::from(
            io::stdout().as_fd().try_clone_to_owned().map_err(cannot("write the output"))?,
        );
        Ok(Self {
            is_terminal: file.is_terminal(),
            file: BufWriter::with_capacity(256 << 10, file),
            format,
        })
    }

    /// Returns how many. A reader that has seen enough, as `head` does, is no failure.
    pub fn show(mut self, mut browser: Browser) -> Outcome<u64> {
        let mut shown = 0;
        loop {
            let batch = browser.next()?;
            shown += batch.len() as u64;
            match self.write(&batch) {
                Ok(()) if !batch.is_empty() => {}
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    return Err(cannot("write the output")(error));
                }
                _ => return Ok(shown),
            }
        }
    }

    fn write(&mut self, batch: &[Delivery]) -> io::Result<()> {
        for delivery in batch {
            let body = delivery.message.content.body();
            match self.format {
                Format::Json => writeln!(self.file, "{}", json::line(&json::message(delivery)))?,
                _ if self.is_terminal => {
                    let text = String::from_utf8_lossy(body).replace('\t', "    ");
                    text.lines().try_for_each(|line| writeln!(self.file, "{}", printable(line)))?;
                }
                Format::Lines => {
                    self.file.write_all(body).and_then(|()| self.file.write_all(b"\n"))?
                }
                Format::Exact => self.file.write_all(body)?,
            }
        }
        self.file.flush()
    }

    /// A file is about to hold the only copy.
    fn sync(&self) -> io::Result<()> {
        let file = self.file.get_ref();
        if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
    }
}
