//! `bench`. `docs/performance.md` gives the method and the figures.

mod backlog;
mod callers;
mod cargo;
mod drain;
mod exits;
mod floor;
mod flow;
mod idle;
mod large;
mod latency;
mod meters;
mod partners;
mod proxy;
mod report;
mod setup;

use super::Outcome;
use super::terminal::note;
use crate::message::MAX_BODY;
use clap::value_parser;
use setup::Setup;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    measure: Option<Measure>,
    /// Bytes in each body, such as 256 or 2KiB [default: as suits the measure]
    #[arg(long, global = true, value_parser = body_size)]
    size: Option<usize>,
    /// Messages in each run [default: as suits the measure]
    #[arg(long, global = true, value_parser = value_parser!(u64).range(1..=u32::MAX.into()))]
    count: Option<u64>,
    /// A folder on the disk to measure; it needs room for the messages twice [default: TMPDIR]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// A line for both ends of the channel, such as 'message_exits = ["vet"]'. Paths in it must be
    /// absolute
    #[arg(long, global = true, value_name = "KEY = VALUE")]
    set: Vec<String>,
    /// As --set, for the sending end alone
    #[arg(long, global = true, value_name = "KEY = VALUE")]
    set_sender: Vec<String>,
    /// As --set, for the receiving end alone
    #[arg(long, global = true, value_name = "KEY = VALUE")]
    set_receiver: Vec<String>,
    /// Where the libraries are that those lines name [default: exits]
    #[arg(long, global = true, value_name = "DIR")]
    exits_dir: Option<PathBuf>,
    /// Measure this many times, and give the medians
    #[arg(long, global = true, default_value = "1", value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// One JSON object for each case
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand, Clone, Copy)]
enum Measure {
    /// How fast a backlog crosses the channel; the default
    Drain,
    /// A putter and a getter at work together, against a drain
    Flow,
    /// Many callers that each wait for their own put, against one
    Callers {
        #[arg(long, default_value = "64", value_parser = value_parser!(u16).range(2..=512))]
        callers: u16,
    },
    /// From a put at one end to a get at the other, when nothing else moves
    Latency,
    /// A drain through a proxy that delays, against the same proxy with no delay
    Delay {
        /// The round trip, up to 2s
        #[arg(long, default_value = "50ms", value_parser = |text: &str| time(text, 2))]
        rtt: Duration,
    },
    /// A long backlog against a tenth of it: rate, memory, status, and start after a kill
    Backlog,
    /// The memory and processor time of agents with nothing to do
    Idle {
        /// How long to watch them, up to 1h
        #[arg(long, default_value = "30s", value_parser = |text: &str| time(text, 3600))]
        time: Duration,
    },
    /// One agent with many partners, each with a backlog in both directions
    Partners {
        /// Each is a real agent, and takes 30 MB of disk besides its messages
        #[arg(long, default_value = "1000", value_parser = value_parser!(u16).range(2..=10_000))]
        partners: u16,
    },
    /// A very large message, while another channel goes on
    Large,
    /// A drain with each built-in exit, or with what --set names, against one with none
    Exits,
}

fn body_size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<bytesize::ByteSize>().ok();
    bytes
        .and_then(|bytes| usize::try_from(bytes.as_u64()).ok())
        .filter(|bytes| (1..=MAX_BODY).contains(bytes))
        .ok_or("write a size from 1 to 100MiB".into())
}

fn time(text: &str, most_seconds: u64) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(most_seconds);
    let time = humantime::parse_duration(text).ok().filter(|time| allowed.contains(time));
    time.ok_or(format!("write a time with its unit, from 1ms to {most_seconds}s"))
}

pub fn run(args: &Args) -> Outcome {
    let setup = Setup::new(args)?;
    if is_in_memory(&setup.dir) {
        note(format_args!(
            "warning: {} is in memory, where a sync costs nothing; name a disk with --dir",
            setup.dir.display()
        ));
    }
    let (name, groups) = match args.measure.unwrap_or(Measure::Drain) {
        Measure::Drain => ("drain", drain::cases(&setup)),
        Measure::Flow => ("flow", flow::cases(&setup)),
        Measure::Callers { callers } => ("callers", vec![callers::cases(&setup, callers)]),
        Measure::Latency => ("latency", vec![latency::cases(&setup)]),
        Measure::Delay { rtt } => ("delay", vec![drain::delayed_cases(&setup, rtt)]),
        Measure::Backlog => ("backlog", vec![backlog::cases(&setup)]),
        Measure::Idle { time } => ("idle", vec![idle::cases(&setup, time)]),
        Measure::Partners { partners } => ("partners", vec![partners::cases(&setup, partners)]),
        Measure::Large => ("large", vec![large::cases(&setup)]),
        Measure::Exits => ("exits", vec![exits::cases(&setup)]),
    };
    note(format_args!(
        "real agents in {}; each message is persistent, synced, and checked on arrival",
        setup.dir.display()
    ));
    groups.iter().try_for_each(|cases| report::compare(name, cases, args.runs, args.json))
}

fn is_in_memory(dir: &Path) -> bool {
    const TMPFS: i128 = 0x0102_1994;
    rustix::fs::statfs(dir).is_ok_and(|disk| i128::from(disk.f_type) == TMPFS)
}
