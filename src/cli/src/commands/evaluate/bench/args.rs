//! The options of `xmitq bench`, and the checks on their combinations.

use crate::failure::{ExitStatus, Outcome};
use crate::terminal::value_name;
use clap::value_parser;
use std::path::PathBuf;
use std::time::Duration;
use xmitq_core::message::MAX_BODY;

#[derive(clap::Args)]
pub struct BenchArgs {
    #[arg(value_enum, default_value = "drain")]
    pub measure: Measure,
    /// Bytes in each body, such as 256 or 2KiB [default: as suits the measure]
    #[arg(long, value_parser = body_size)]
    pub size: Option<usize>,
    /// Messages in each run [default: as suits the measure]
    #[arg(long, value_parser = value_parser!(u64).range(1..=u32::MAX.into()))]
    pub count: Option<u64>,
    /// A folder on the disk to measure; it needs room for the messages twice [default: TMPDIR]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// A line for both ends of the channel, such as 'message_exits = ["vet"]'. Paths in it must be
    /// absolute
    #[arg(long, value_name = "KEY = VALUE")]
    pub set: Vec<String>,
    /// As --set, for the sending end alone
    #[arg(long, value_name = "KEY = VALUE")]
    pub set_sender: Vec<String>,
    /// As --set, for the receiving end alone
    #[arg(long, value_name = "KEY = VALUE")]
    pub set_receiver: Vec<String>,
    /// Where the libraries are that those lines name [default: exits]
    #[arg(long, value_name = "DIR")]
    pub exits_dir: Option<PathBuf>,
    /// For `drain`, `flow`, `callers` and `latency`: keep both stores in the PostgreSQL database
    /// whose URL is in this environment variable, in schemas that are dropped afterwards
    #[arg(long, value_name = "VARIABLE")]
    pub postgres: Option<String>,
    /// Measure this many times, and give the medians
    #[arg(long, default_value = "1", value_parser = value_parser!(u16).range(1..))]
    pub runs: u16,
    /// For `callers`: how many [default: 64]
    #[arg(long, value_parser = value_parser!(u16).range(2..=512))]
    pub callers: Option<u16>,
    /// For `delay`: the round trip, up to 2s [default: 50ms]
    #[arg(long, value_parser = |text: &str| parse_time(text, 2))]
    pub rtt: Option<Duration>,
    /// For `idle`: how long to watch, up to 1h [default: 30s]
    #[arg(long, value_parser = |text: &str| parse_time(text, 3600))]
    pub time: Option<Duration>,
    /// For `partners`: how many. Each is a real agent, and takes 30 MB of disk [default: 1000]
    #[arg(long, value_parser = value_parser!(u16).range(2..=10_000))]
    pub partners: Option<u16>,
    /// For `subscribers`: the most [default: 1000]
    #[arg(long, value_parser = value_parser!(u16).range(1..=10_000))]
    pub subscribers: Option<u16>,
    /// One JSON object for each case
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// How fast a backlog crosses the channel
    Drain,
    /// A putter and a getter at work together, against a drain
    Flow,
    /// Many callers that each wait for their own put, against one
    Callers,
    /// From a put at one end to a get at the other, when nothing else moves
    Latency,
    /// A drain through a proxy that delays, against the same proxy with no delay
    Delay,
    /// A long backlog against a tenth of it: rate, memory, status, and start after a kill
    Backlog,
    /// The memory and processor time of agents with nothing to do
    Idle,
    /// One agent with many partners, each with a backlog in both directions
    Partners,
    /// A very large message, while another channel goes on
    Large,
    /// A drain with each built-in exit, or with what --set names, against one with none
    Exits,
    /// From a publication until 1, 10, 100 and 1,000 subscribers all have it
    Subscribers,
    /// A get by correlation id from a queue of a million, against one of a thousand
    Lookup,
    /// A drain with status and metrics read over HTTP ten times a second, against one without
    Polling,
}

pub fn check_options(args: &BenchArgs) -> Outcome {
    let exclusive = [
        ("callers", args.callers.is_some(), Measure::Callers),
        ("rtt", args.rtt.is_some(), Measure::Delay),
        ("time", args.time.is_some(), Measure::Idle),
        ("partners", args.partners.is_some(), Measure::Partners),
        ("subscribers", args.subscribers.is_some(), Measure::Subscribers),
    ];
    let sets = [&args.set, &args.set_sender, &args.set_receiver];
    if matches!(args.measure, Measure::Subscribers | Measure::Lookup)
        && sets.iter().any(|set| !set.is_empty())
    {
        return Err(ExitStatus::Usage.because("this measure uses no channel; leave out --set"));
    }
    let with_postgres = [Measure::Drain, Measure::Flow, Measure::Callers, Measure::Latency];
    if args.postgres.is_some() && !with_postgres.contains(&args.measure) {
        return Err(
            ExitStatus::Usage.because("--postgres is only for drain, flow, callers and latency")
        );
    }
    match exclusive.into_iter().find(|&(_, is_given, owner)| is_given && owner != args.measure) {
        Some((option, _, owner)) => Err(ExitStatus::Usage
            .because(format_args!("--{option} is only for `xmitq bench {}`", value_name(owner)))),
        None => Ok(()),
    }
}

fn body_size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<bytesize::ByteSize>().ok();
    bytes
        .and_then(|bytes| usize::try_from(bytes.as_u64()).ok())
        .filter(|bytes| (1..=MAX_BODY).contains(bytes))
        .ok_or("write a size from 1 to 100MiB".into())
}

fn parse_time(text: &str, most_seconds: u64) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(most_seconds);
    let time = humantime::parse_duration(text).ok().filter(|time| allowed.contains(time));
    time.ok_or(format!("write a time with its unit, from 1ms to {most_seconds}s"))
}
