//! `get` and `browse`.

use super::blocking::{Progress, Reader};
use super::failure::{Code, cannot};
use super::sink::{Format, Output, Sink};
use super::terminal::{self, note};
use super::{Agent, Failure, Outcome};
use indicatif::ProgressBar;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;
use xmitq_core::message::text::count;
use xmitq_core::message::typed::{self, selector};
use xmitq_core::message::{Address, Filter, Selector};
use xmitq_core::wire::command::{Browse, ReadFrom};

#[derive(clap::Args)]
pub struct GetArgs {
    #[command(flatten)]
    wanted: BrowseArgs,
    #[command(flatten)]
    handling: Handling,
}

#[derive(clap::Args)]
pub struct BrowseArgs {
    queue: Address,
    /// Only messages that this JMS selector takes, such as "SYMBOL = 'AAPL' AND PRICE > 101.5"
    #[arg(long, value_parser = selector, allow_hyphen_values = true)]
    selector: Option<Selector>,
    /// Only the message with this id
    #[arg(long)]
    id: Option<String>,
    /// Only messages with this correlation id
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    #[command(flatten)]
    amount: Amount,
}

#[derive(clap::Args)]
pub struct Amount {
    /// Up to this many messages [default: 1 for get, and otherwise no limit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Every message that is there
    #[arg(long, conflicts_with = "count")]
    pub all: bool,
    /// End each body with a newline
    #[arg(long)]
    lines: bool,
    /// One JSON object for each message, on a line of its own
    #[arg(long, conflicts_with = "lines")]
    json: bool,
}

#[derive(clap::Args)]
pub struct Handling {
    /// Wait this long, such as 5s, whenever there is no message [default: get does not wait, and subscribe does for ever]
    #[arg(long, value_name = "DURATION", value_parser = typed::duration)]
    pub wait: Option<Duration>,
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

/// With how many messages were handed over.
pub enum Drained {
    Ended(u64),
    Interrupted(u64),
}

impl BrowseArgs {
    fn filter(&self) -> Filter {
        let (id, correlation_id) = (self.id.clone(), self.correlation_id.clone());
        Filter { id, correlation_id, selector: self.selector.clone(), topic: None }
    }

    fn conclude(&self, drained: Drained) -> Outcome {
        let some = if self.filter().takes_all() { "" } else { " that matches" };
        self.amount.conclude(drained, format_args!("{}{some}", self.queue))
    }
}

impl Amount {
    pub fn count(&self, default: u64) -> u64 {
        self.count.unwrap_or(if self.all { u64::MAX } else { default })
    }

    pub fn format(&self) -> Format {
        match self {
            Self { json: true, .. } => Format::Json,
            Self { lines: true, .. } => Format::Lines,
            _ => Format::Exact,
        }
    }

    pub fn conclude(&self, drained: Drained, source: impl Display) -> Outcome {
        match (drained, self.count) {
            (Drained::Interrupted(written), _) => {
                return Err(Code::Failed
                    .because(format_args!("interrupted after {}", count(written, "message"))));
            }
            (Drained::Ended(0), _) => {
                return Err(Code::NoMessage.because(format_args!("no message on {source}")));
            }
            (Drained::Ended(written), Some(wanted)) if written < wanted => {
                note(format_args!("{source} had only {}", count(written, "message")))
            }
            _ => {}
        }
        Ok(())
    }
}

impl Handling {
    pub fn sink(&self, agent: &Agent, format: Format) -> Outcome<Sink> {
        match (self.exec.clone(), self.dir.clone()) {
            (Some(line), _) => {
                let config =
                    std::path::absolute(&agent.config).map_err(cannot("find the configuration"))?;
                let connect = agent.call()?.map(|call| ("XMITQ_CONNECT", call.to_string().into()));
                let agent = connect.into_iter().chain([("XMITQ_CONFIG", config.into())]).collect();
                Ok(Sink::Command { line, agent, format })
            }
            (_, Some(path)) => Sink::folder(path, format),
            _ => Sink::standard_output(format),
        }
    }
}

pub fn get(agent: &Agent, GetArgs { wanted, handling }: GetArgs) -> Outcome {
    let (client, sink) =
        (agent.connect("xmitq get")?, handling.sink(agent, wanted.amount.format())?);
    let from = ReadFrom::Queue { address: wanted.queue.clone(), filter: wanted.filter() };
    let reader =
        client.into_reader(from, wanted.amount.count(1), handling.wait.unwrap_or_default())?;
    wanted.conclude(drain(reader, sink, ON_QUEUE, || {})?)
}

pub const ON_QUEUE: &str = "the rest are still on the queue, or past its `max_deliveries`";

/// Hands each message to the sink, and then removes it. `ready` is called once Ctrl-C is safe, and
/// `rest` says what has become of the others if the sink fails.
pub fn drain(
    mut reader: Reader,
    mut sink: Sink,
    rest: &str,
    ready: impl FnOnce(),
) -> Outcome<Drained> {
    reader.batch = sink.batch();
    // Dying between a write and its acknowledgement would repeat those messages.
    terminal::on_interrupt(reader.interrupter())?;
    ready();
    let bar = if reader.wants_many() && sink.shows_progress() {
        terminal::progress("got")
    } else {
        ProgressBar::hidden()
    };
    let mut written = 0;
    loop {
        let batch = reader.next().map_err(|error| lost(error, &reader))?;
        if batch.is_empty() {
            break;
        }
        let mut progress = Progress::default();
        let handed = sink.take(&batch, || reader.was_interrupted(), &mut progress);
        written += progress.taken as u64;
        if progress.taken < batch.len() {
            // If only the release fails, the end of the connection does the same.
            if let Err(error) = reader.finish_early(progress)
                && reader.unconfirmed() > 0
            {
                return Err(lost(error, &reader));
            }
            let removed = count(written, "message");
            handed.map_err(|failure| failure.and(format_args!("removed {removed}; {rest}")))?;
            break;
        }
        bar.set_position(written);
    }
    Ok(if reader.was_interrupted() {
        Drained::Interrupted(written)
    } else {
        Drained::Ended(written)
    })
}

fn lost(error: xmitq_client::Error, reader: &Reader) -> Failure {
    match reader.unconfirmed() {
        0 => error.into(),
        last => {
            let note =
                format!("the last {} written may still be on the queue", count(last, "message"));
            Failure::from(error).and(note).with_code(Code::Unknown)
        }
    }
}

pub fn browse(agent: &Agent, wanted: BrowseArgs) -> Outcome {
    let browse = Browse::new(wanted.queue.clone(), wanted.filter());
    let browser =
        agent.connect("xmitq browse")?.into_browser(browse, wanted.amount.count(u64::MAX));
    wanted.conclude(Drained::Ended(Output::new(wanted.amount.format())?.show(browser)?))
}
