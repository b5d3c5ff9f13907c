//! `bench`. `docs/performance.md` gives the method and the figures.

use super::failure::cannot;
use super::pair::{Pair, compile};
use super::terminal::{note, say};
use super::{Outcome, json};
use crate::message::MAX_BODY;
use crate::message::text::size;
use std::path::{Path, PathBuf};
use std::time::Instant;

const SIZES: [usize; 3] = [256, 2 << 10, 64 << 10];
/// By default a backlog has this many messages or this many bytes, whichever is less.
const BACKLOG: (u64, u64) = (600_000, 1_000_000_000);
/// For each arrangement of `--exits`, its name and what both ends say of the exit.
const EXITS: [(&str, &str); 3] = [
    ("none", ""),
    ("isolated", "message_exits = ['pass']"),
    ("in-process", "message_exits = [{ name = 'pass', isolate = false }]"),
];
const PASS: &str = include_str!("../../exits/examples/pass.c");
const NUMBER: usize = size_of::<u64>();

#[derive(clap::Args)]
pub struct Args {
    /// Bytes in each body, such as 256 or 2KiB [default: 256, 2KiB and 64KiB in turn]
    #[arg(long, value_parser = body_size)]
    size: Option<usize>,
    /// Messages in the backlog [default: 600000, or as many as make 1 GB]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// A folder on the disk to measure; it needs room for twice the backlog [default: TMPDIR]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Compare no exit with one that passes every message, isolated and not; needs a C compiler
    /// [default size: 2KiB]
    #[arg(long)]
    exits: bool,
    /// Measure this many times, and give the median
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// One JSON object for each line
    #[arg(long)]
    json: bool,
}

fn body_size(text: &str) -> Result<usize, String> {
    let bytes = text
        .parse::<bytesize::ByteSize>()
        .ok()
        .and_then(|bytes| usize::try_from(bytes.as_u64()).ok());
    bytes
        .filter(|bytes| (NUMBER..=MAX_BODY).contains(bytes))
        .ok_or(format!("write a size from {NUMBER} to 100MiB"))
}

#[derive(serde::Serialize)]
struct Measurement {
    size: usize,
    count: u64,
    seconds: f64,
    messages_per_s: f64,
    /// Of bodies, in 10^6 bytes.
    mb_per_s: f64,
    sender_peak_memory: Option<u64>,
    receiver_peak_memory: Option<u64>,
    /// The rate of every run. The figures above are those of the median one.
    runs: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit: Option<&'static str>,
    /// Of the rate with no exit.
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<f64>,
}

pub fn run(args: &Args) -> Outcome {
    let dir = args.dir.clone().unwrap_or_else(std::env::temp_dir);
    if is_in_memory(&dir) {
        note(format_args!(
            "warning: {} is in memory, where a sync costs nothing; name a disk with --dir",
            dir.display()
        ));
    }
    let pass =
        args.exits.then(|| compile(PASS)).transpose().map_err(cannot("build the exit with cc"))?;
    note("draining a backlog between two agents on this host: persistent, synced, mutual TLS");
    let (sizes, exits) =
        if args.exits { (&SIZES[1..2], &EXITS[..]) } else { (&SIZES[..], &EXITS[..1]) };
    for &body in args.size.as_ref().map_or(sizes, std::slice::from_ref) {
        let count = args.count.unwrap_or(BACKLOG.0.min(BACKLOG.1 / body as u64));
        let mut runs: Vec<Vec<Measurement>> = exits.iter().map(|_| Vec::new()).collect();
        // In turns, so that a machine that slows down does so for all alike.
        for _ in 0..args.runs {
            for (runs, (_, keys)) in runs.iter_mut().zip(exits) {
                runs.push(measure(&dir, body, count, keys, pass.as_deref())?);
            }
        }
        let mut plain = None;
        for (mut measured, &(exit, _)) in runs.into_iter().map(median).zip(exits) {
            if args.exits {
                let plain = *plain.get_or_insert(measured.messages_per_s);
                (measured.exit, measured.share) =
                    (Some(exit), Some(measured.messages_per_s / plain));
            }
            say(if args.json { json::line(&measured) } else { describe(&measured) })?;
        }
    }
    Ok(())
}

/// The slower of the middle two, of an even number.
fn median(mut runs: Vec<Measurement>) -> Measurement {
    let rates = runs.iter().map(|run| run.messages_per_s).collect();
    runs.sort_by(|a, b| a.messages_per_s.total_cmp(&b.messages_per_s));
    Measurement { runs: rates, ..runs.swap_remove((runs.len() - 1) / 2) }
}

fn describe(measured: &Measurement) -> String {
    let Measurement { count, seconds, messages_per_s, mb_per_s, .. } = measured;
    let peaks = measured.sender_peak_memory.zip(measured.receiver_peak_memory);
    let peaks = peaks
        .map(|(sender, receiver)| format!(", peak memory {} and {}", size(sender), size(receiver)));
    let exit = measured.exit.zip(measured.share);
    let exit = exit.map(|(exit, share)| format!(", exit {exit:<10} {:>3.0}%", share * 100.0));
    format!(
        "{:>9}{}: {messages_per_s:>7.0} messages/s, {mb_per_s:>6.1} MB/s ({count} in {seconds:.2} s{})",
        size(measured.size),
        exit.unwrap_or_default(),
        peaks.unwrap_or_default()
    )
}

/// The clock runs from the order to start the channel, so it includes the handshakes.
fn measure(
    dir: &Path,
    size: usize,
    count: u64,
    exits: &str,
    pass: Option<&[u8]>,
) -> Outcome<Measurement> {
    let limit = format!("max_message_size = \"{size}B\"");
    let mut pair = Pair::create(dir, &format!("{limit}\n{exits}"), &limit)?;
    pass.iter().try_for_each(|library| pair.install("pass", library))?;
    pair.london.start()?;
    pair.load(count, |number, body| fill(number, size, body))?;
    pair.paris.start()?;
    let started = Instant::now();
    pair.start_channel()?;
    pair.await_arrivals(count)?;
    let seconds = started.elapsed().as_secs_f64();
    let (sender_peak_memory, receiver_peak_memory) =
        (pair.london.peak_memory(), pair.paris.peak_memory());
    let mut body = Vec::new();
    pair.verify(count, |number, message| {
        fill(number, size, &mut body);
        message.content.body() == body
    })?;
    let messages_per_s = count as f64 / seconds;
    let mb_per_s = messages_per_s * size as f64 / 1e6;
    Ok(Measurement {
        size,
        count,
        seconds,
        messages_per_s,
        mb_per_s,
        sender_peak_memory,
        receiver_peak_memory,
        runs: Vec::new(),
        exit: None,
        share: None,
    })
}

/// The number, and then random bytes that follow from it.
fn fill(number: u64, size: usize, body: &mut Vec<u8>) {
    body.resize(size, 0);
    body[..NUMBER].copy_from_slice(&number.to_be_bytes());
    fastrand::Rng::with_seed(number).fill(&mut body[NUMBER..]);
}

fn is_in_memory(dir: &Path) -> bool {
    const TMPFS: i128 = 0x0102_1994;
    rustix::fs::statfs(dir).is_ok_and(|disk| i128::from(disk.f_type) == TMPFS)
}
