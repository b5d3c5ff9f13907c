//! Measures a channel on bad links: one that is slow, one that is often cut, one with `max_rate`,
//! and one that is idle.

use super::proxy::{Impairments, Proxy};
use super::report::{Case, Figures, Unit, percentile};
use super::setup::{BenchSetup, start_all};
use super::workload::Workload;
use crate::commands::evaluate::testbed::{
    AgentPair, CHANNEL, TIMEOUT, parse_name, sleep_interruptibly,
};
use crate::failure::{ExitStatus, Outcome, cannot};
use std::time::{Duration, Instant};
use xmitq_core::message::{Content, Headers, MAX_BODY, Priority};
use xmitq_core::wire::command::PutOptions;
use xmitq_core::wire::status::{ChannelStatus, Status};

const SLOW_RATE: u64 = 32_000;
const ROUND_TRIP: Duration = Duration::from_millis(50);
const URGENT_SIZE: usize = 256;
const URGENT_GAP: Duration = Duration::from_secs(1);
/// The cases that move messages for a time are cut short here, since only the idle case needs long.
const LONGEST_BUSY_TIME: Duration = Duration::from_secs(60);
const CUTS_PER_MESSAGE: u64 = 20;
/// A link that is cut more often than this carries little but handshakes.
const MIN_BYTES_BETWEEN_CUTS: u64 = 256 << 10;
const MAX_RATE: u64 = 256 << 10;
const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);
/// Each packet has these headers for IPv4 and TCP, and is acknowledged by a packet of as many
/// bytes.
const PACKET_HEADERS: u64 = 52;
const ENCRYPT: &str = "message_exits = [{ name = 'encrypt', key_file = '../secret.key' }]";

pub fn cases(setup: &BenchSetup, time: Duration) -> Vec<Case<'_>> {
    let busy_time = time.min(LONGEST_BUSY_TIME);
    let backlog = setup.workload(3 << 20, 3, u64::MAX);
    let large = setup.workload(MAX_BODY, 1, u64::MAX);
    let limited =
        setup.workload(64 << 10, u64::MAX, (MAX_RATE as f64 * busy_time.as_secs_f64()) as u64);
    let mut cases = vec![
        Case::new("slow link", backlog, move || slow(setup, backlog, busy_time)),
        Case::new("cut link", large, move || cut(setup.pair(large)?, large)),
    ];
    if !setup.has_user_keys() {
        cases.push(Case::new("cut link, with encrypt", large, move || {
            let pair = setup.with_keys_replaced(ENCRYPT, ENCRYPT)?.pair(large)?;
            pair.london.run(&["key", "new", "../secret.key"])?;
            cut(pair, large)
        }));
    }
    let nothing = Workload { size: URGENT_SIZE, count: 0, ..backlog };
    cases.push(Case::new("max_rate", limited, move || with_max_rate(setup, limited)));
    cases.push(Case::new("idle link", nothing, move || idle(setup, nothing, time)));
    cases
}

fn channel(status: &Status) -> Option<&ChannelStatus> {
    status.channels.iter().find(|channel| channel.name == CHANNEL)
}

/// Counts the bytes of bodies that have reached PARIS, including those of an unfinished message.
fn payload_arrived(status: &Status) -> u64 {
    channel(status)
        .map_or(0, |channel| channel.bytes + channel.transfer.map_or(0, |transfer| transfer.bytes))
}

/// Times urgent messages while a backlog of large ones crosses a slow link.
fn slow(setup: &BenchSetup, workload: Workload, time: Duration) -> Outcome<Figures> {
    let mut pair = setup.pair(workload)?;
    let link = Impairments { rate: Some(SLOW_RATE), round_trip: ROUND_TRIP, cut_after: None };
    let proxy = Proxy::insert(&pair, link)?;
    start_all(&mut pair)?;
    workload.load(&pair)?;
    let started = Instant::now();

    let client = pair.london.client()?;
    let options = PutOptions { to: vec![parse_name("INBOX@PARIS")?], ..PutOptions::default() };
    let urgent = Headers { persistent: true, priority: Priority::HIGHEST, ..Headers::default() };
    let urgent = Content::new(&urgent, &[0; URGENT_SIZE]).map_err(cannot("create a message"))?;
    let mut reader = pair.paris.reader(u64::MAX, TIMEOUT)?;
    let mut verifier = workload.verifier(1);
    let mut times = Vec::new();
    while times.is_empty() || started.elapsed() < time {
        sleep_interruptibly(URGENT_GAP.min(time))?;
        let put_at = Instant::now();
        client.put(options.clone(), urgent.clone())?;
        let mut has_arrived = false;
        while !has_arrived {
            let batch = reader.next()?;
            if batch.is_empty() {
                return Err(pair.london.failure_with_log("an urgent message did not arrive"));
            }
            for delivery in batch {
                if delivery.lane.priority == Priority::HIGHEST {
                    has_arrived = true;
                } else {
                    verifier.check(&delivery.message)?;
                }
            }
        }
        times.push(put_at.elapsed());
    }
    let payload = payload_arrived(&pair.paris.client()?.status()?);
    let share = payload as f64 / (SLOW_RATE as f64 * started.elapsed().as_secs_f64());

    // An interrupted reader acknowledges its last batch, and takes no more.
    reader.interrupter()();
    reader.next()?;
    proxy.lift_rate();
    Ok(Figures::default()
        .with(
            "urgent",
            "messages of priority 9 sent behind them, at 32 kB/s",
            Unit::Whole,
            times.len() as f64,
        )
        .time("urgent_median_s", "median time from a put to a get", percentile(&times, 50))
        .time("urgent_longest_s", "longest time from a put to a get", percentile(&times, 100))
        .with(
            "payload_share",
            "share of the link's rate that was message bodies",
            Unit::Ratio,
            share,
        )
        .with_changed_bodies(verifier.finish_pair(&pair)?))
}

/// Counts the bytes that a large message needs on a link that is cut again and again.
fn cut(mut pair: AgentPair, workload: Workload) -> Outcome<Figures> {
    let cut_after = (workload.size as u64 / CUTS_PER_MESSAGE).max(MIN_BYTES_BETWEEN_CUTS);
    let proxy =
        Proxy::insert(&pair, Impairments { cut_after: Some(cut_after), ..Impairments::default() })?;
    start_all(&mut pair)?;
    workload.load(&pair)?;
    let changed = workload.verifier(1).finish_pair(&pair)?;
    let usage = proxy.usage();
    let wire_bytes = usage.bytes_to_paris + usage.bytes_to_london;
    Ok(Figures::default()
        .with("cut_after", "carried between two cuts", Unit::Bytes, cut_after as f64)
        .with("connections", "connections", Unit::Whole, proxy.connections() as f64)
        .with(
            "wire_ratio",
            "bytes on the wire for each byte of body",
            Unit::Ratio,
            wire_bytes as f64 / workload.payload(),
        )
        .with_changed_bodies(changed))
}

/// Compares the rate on a perfect link with the channel's `max_rate`.
fn with_max_rate(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    let mut pair = setup.with_default("max_rate", &format!("{MAX_RATE}B/s")).pair(workload)?;
    let proxy = Proxy::insert(&pair, Impairments::default())?;
    start_all(&mut pair)?;
    let limit = channel(&pair.london.client()?.status()?).and_then(|channel| channel.max_rate);
    let limit = limit.ok_or_else(|| ExitStatus::Failed.because("the channel has no rate limit"))?;
    let before = proxy.usage().bytes_to_paris;
    let started = Instant::now();
    workload.load(&pair)?;
    pair.wait_for_arrivals(workload.count)?;
    let seconds = started.elapsed().as_secs_f64();
    let wire_rate = (proxy.usage().bytes_to_paris - before) as f64 / seconds;
    let payload_rate = workload.payload() / seconds;
    Ok(Figures::default()
        .with("max_rate", "`max_rate`, in bytes per second", Unit::Whole, limit as f64)
        .with(
            "wire_share",
            "rate on the wire, as a share of `max_rate`",
            Unit::Ratio,
            wire_rate / limit as f64,
        )
        .with(
            "payload_share",
            "rate of message bodies, as a share of `max_rate`",
            Unit::Ratio,
            payload_rate / limit as f64,
        )
        .with_changed_bodies(workload.verifier(1).finish_pair(&pair)?))
}

/// Counts what one connected channel sends, in both directions, while it has nothing to move.
fn idle(setup: &BenchSetup, workload: Workload, time: Duration) -> Outcome<Figures> {
    let mut pair = setup.pair(workload)?;
    let proxy = Proxy::insert(&pair, Impairments::default())?;
    start_all(&mut pair)?;
    // The last frames of the connection's start must not count.
    sleep_interruptibly(time / 60)?;
    let before = proxy.usage();
    sleep_interruptibly(time)?;
    let after = proxy.usage();
    let bytes = after.bytes_to_paris + after.bytes_to_london
        - before.bytes_to_paris
        - before.bytes_to_london;
    let with_headers = bytes + (after.reads - before.reads) * 2 * PACKET_HEADERS;
    let monthly = |bytes: u64| bytes as f64 * MONTH.div_duration_f64(time);
    Ok(Figures::default()
        .time("seconds", "time watched", time)
        .with("month_bytes", "sent by both agents in 30 days", Unit::Bytes, monthly(bytes))
        .with(
            "month_bytes_with_headers",
            "the same, with an estimate of the TCP and IPv4 headers",
            Unit::Bytes,
            monthly(with_headers),
        ))
}
