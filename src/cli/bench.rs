//! `bench`. `docs/performance.md` gives the method and the figures.

use super::pair::Pair;
use super::terminal::{note, say};
use super::{Outcome, json};
use crate::message::MAX_BODY;
use crate::message::text::size;
use std::path::{Path, PathBuf};
use std::time::Instant;

const SIZES: [usize; 3] = [256, 2 << 10, 64 << 10];
/// By default a backlog has this many messages or this many bytes, whichever is less.
const BACKLOG: (u64, u64) = (600_000, 1_000_000_000);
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
    /// One JSON object for each size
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
}

pub fn run(args: &Args) -> Outcome {
    let dir = args.dir.clone().unwrap_or_else(std::env::temp_dir);
    if is_in_memory(&dir) {
        note(format_args!(
            "warning: {} is in memory, where a sync costs nothing; name a disk with --dir",
            dir.display()
        ));
    }
    note("draining a backlog between two agents on this host: persistent, synced, mutual TLS");
    for body in args.size.as_ref().map_or(&SIZES[..], std::slice::from_ref) {
        let measured =
            measure(&dir, *body, args.count.unwrap_or(BACKLOG.0.min(BACKLOG.1 / *body as u64)))?;
        say(if args.json { json::line(&measured) } else { describe(&measured) })?;
    }
    Ok(())
}

fn describe(measured: &Measurement) -> String {
    let Measurement { count, seconds, messages_per_s, mb_per_s, .. } = measured;
    let peaks = measured.sender_peak_memory.zip(measured.receiver_peak_memory);
    let peaks = peaks
        .map(|(sender, receiver)| format!(", peak memory {} and {}", size(sender), size(receiver)));
    format!(
        "{:>9}: {messages_per_s:>7.0} messages/s, {mb_per_s:>6.1} MB/s ({count} in {seconds:.2} s{})",
        size(measured.size),
        peaks.unwrap_or_default()
    )
}

/// The clock runs from the order to start the channel, so it includes the handshakes.
fn measure(dir: &Path, size: usize, count: u64) -> Outcome<Measurement> {
    let limit = format!("max_message_size = \"{size}B\"");
    let mut pair = Pair::create(dir, &limit, &limit)?;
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
