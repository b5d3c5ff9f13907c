//! The options of `xmitq bench`, and the checks on their combinations.

use crate::failure::{ExitStatus, Outcome};
use crate::terminal::value_name;
use clap::value_parser;
use std::path::PathBuf;
use std::time::Duration;
use xmitq_core::message::MAX_BODY;

#[derive(clap::Args)]
pub struct BenchArgs {
    /// The benchmark to run
    #[arg(value_enum, default_value = "drain")]
    pub measure: Measure,
    /// The size of each message body or file, such as 256 or 2KiB [default: depends on the
    /// benchmark]
    #[arg(long, value_parser = body_size)]
    pub size: Option<usize>,
    /// The number of messages or files in each run [default: depends on the benchmark]
    #[arg(long, value_parser = value_parser!(u64).range(1..=u32::MAX.into()))]
    pub count: Option<u64>,
    /// A folder on the disk that you want to measure; the disk needs space for two copies of the
    /// messages [default: TMPDIR]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// A configuration line for both ends of the channel, such as 'message_exits = ["vet"]'; paths
    /// in it must be absolute; may be repeated
    #[arg(long, value_name = "KEY = VALUE")]
    pub set: Vec<String>,
    /// Like --set, but for the sending end only
    #[arg(long, value_name = "KEY = VALUE")]
    pub set_sender: Vec<String>,
    /// Like --set, but for the receiving end only
    #[arg(long, value_name = "KEY = VALUE")]
    pub set_receiver: Vec<String>,
    /// The folder with the exits that the --set options name [default: exits]
    #[arg(long, value_name = "DIR")]
    pub exits_dir: Option<PathBuf>,
    /// For `drain`, `flow`, `callers`, `latency` and `history`: the environment variable that
    /// contains the URL of a PostgreSQL database. Both agents keep their stores in that database,
    /// and the benchmark drops their schemas afterwards
    #[arg(long, value_name = "VARIABLE")]
    pub postgres: Option<String>,
    /// Repeat the benchmark this many times, and report the medians
    #[arg(long, default_value = "1", value_parser = value_parser!(u16).range(1..))]
    pub runs: u16,
    /// For `exits`: measure only the cases whose names contain this text, and the case with no
    /// exit; may be repeated
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["set", "set_sender", "set_receiver"])]
    pub case: Vec<String>,
    /// For `callers`: the number of clients [default: 64]
    #[arg(long, value_parser = value_parser!(u16).range(2..=512))]
    pub callers: Option<u16>,
    /// For `delay`: the round-trip time to simulate, up to 2s [default: 50ms]
    #[arg(long, value_parser = |text: &str| parse_time(text, 2))]
    pub rtt: Option<Duration>,
    /// For `idle` and `link`: how long to watch the agents, up to 1h [default: 30s for `idle`, 1m
    /// for `link`]
    #[arg(long, value_parser = |text: &str| parse_time(text, 3600))]
    pub time: Option<Duration>,
    /// For `partners`: the number of partners; each is a real agent and uses 30 MB of disk space
    /// [default: 1000]
    #[arg(long, value_parser = value_parser!(u16).range(2..=10_000))]
    pub partners: Option<u16>,
    /// For `subscribers`: the largest number of subscribers to measure [default: 1000]
    #[arg(long, value_parser = value_parser!(u16).range(1..=10_000))]
    pub subscribers: Option<u16>,
    /// Print the results of each case as a JSON object, one per line
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// How fast a backlog crosses the channel
    Drain,
    /// Throughput with a producer and a consumer running at the same time, compared with `drain`
    Flow,
    /// Throughput of many clients, compared with one client. Each client waits for a put to finish
    /// before it starts the next
    Callers,
    /// The time from a put at one end to a get at the other, with no other traffic
    Latency,
    /// The `drain` benchmark with a simulated network delay, compared with no delay. Both cases use
    /// the same proxy
    Delay,
    /// A long backlog, compared with a backlog that is ten times shorter. Measures throughput,
    /// memory, the time that `xmitq status` takes, and the startup time after the agent is killed
    Backlog,
    /// The memory and CPU time that idle agents use
    Idle,
    /// Throughput of one agent with many partners, each with a backlog in both directions
    Partners,
    /// The time to transfer a very large message, while another channel carries small messages
    Large,
    /// How fast one file of 1 GiB, and then 10,000 small files, move from folder to folder,
    /// compared with `rsync --fsync`
    Files,
    /// Bad links. Measures an urgent message behind large ones on a slow link, the bytes that a
    /// large message needs on a link that is often cut, how closely `max_rate` holds, and the bytes
    /// that an idle channel sends
    Link,
    /// The `drain` benchmark with each built-in exit, a library and a program in each language,
    /// compared with no exit. To measure other exits instead, name them with --set
    Exits,
    /// The time for a publication to reach every subscriber, measured with 1, 10, 100 and 1,000
    /// subscribers
    Subscribers,
    /// The time to get a message by correlation id from a queue of a million messages, compared
    /// with a queue of a thousand
    Lookup,
    /// The `drain` benchmark while status and metrics are polled over HTTP ten times a second,
    /// compared with no polling
    Polling,
    /// The `drain` benchmark with the history of messages, compared with no history. Then the time
    /// for a trace in a full history, and its effect on puts
    History,
}

pub fn check_options(args: &BenchArgs) -> Outcome {
    let exclusive = [
        ("callers", args.callers.is_some(), Measure::Callers),
        ("case", !args.case.is_empty(), Measure::Exits),
        ("rtt", args.rtt.is_some(), Measure::Delay),
        ("partners", args.partners.is_some(), Measure::Partners),
        ("subscribers", args.subscribers.is_some(), Measure::Subscribers),
    ];
    let sets = [&args.set, &args.set_sender, &args.set_receiver];
    if matches!(args.measure, Measure::Subscribers | Measure::Lookup)
        && sets.iter().any(|set| !set.is_empty())
    {
        return Err(ExitStatus::Usage.because(
            "this benchmark uses no channel; omit `--set`, `--set-sender` and `--set-receiver`",
        ));
    }
    if args.measure != Measure::Files && args.size.is_some_and(|size| size > MAX_BODY) {
        return Err(ExitStatus::Usage.because("`--size` can be at most 100MiB for a message"));
    }
    let with_postgres =
        [Measure::Drain, Measure::Flow, Measure::Callers, Measure::Latency, Measure::History];
    if args.postgres.is_some() && !with_postgres.contains(&args.measure) {
        return Err(ExitStatus::Usage.because(
            "`--postgres` is only for the benchmarks drain, flow, callers, latency and history",
        ));
    }
    if args.time.is_some() && !matches!(args.measure, Measure::Idle | Measure::Link) {
        return Err(ExitStatus::Usage.because("`--time` is only for the benchmarks idle and link"));
    }
    match exclusive.into_iter().find(|&(_, is_given, owner)| is_given && owner != args.measure) {
        Some((option, _, owner)) => Err(ExitStatus::Usage
            .because(format_args!("`--{option}` is only for `xmitq bench {}`", value_name(owner)))),
        None => Ok(()),
    }
}

fn body_size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<bytesize::ByteSize>().ok();
    bytes
        .and_then(|bytes| usize::try_from(bytes.as_u64()).ok())
        .filter(|bytes| *bytes > 0)
        .ok_or("expected a size of at least 1 byte, such as 256 or 2KiB".into())
}

fn parse_time(text: &str, most_seconds: u64) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(most_seconds);
    let time = humantime::parse_duration(text).ok().filter(|time| allowed.contains(time));
    time.ok_or(format!("expected a duration with a unit, from 1ms to {most_seconds}s"))
}
