//! Measures what the history costs a channel, and how long a trace takes once the history is full.

use super::drain;
use super::report::{Case, Figures, Unit, percentile};
use super::setup::BenchSetup;
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentProcess, check_interrupt, parse_name};
use crate::failure::{ExitStatus, Outcome, cannot, unexpected_reply};
use std::time::{Duration, Instant};
use xmitq_core::message::{Content, Headers};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::PutOptions;
use xmitq_core::wire::trace::TraceQuery;

/// Putting and deleting this many messages fills a history of the default size.
const MESSAGES_TO_FILL: u64 = 12_000_000;
const MESSAGES_PER_ROUND: u64 = 500_000;
const TRACES: usize = 5;
const WANTED_ID: &str = "wanted";

pub fn cases(setup: &BenchSetup) -> Vec<Vec<Case<'_>>> {
    let workload = drain::workload(setup, 256);
    let drain_case = |name, keys: &'static str| {
        Case::new(name, workload, move || {
            let pair = setup.pair(workload)?;
            pair.london.add_keys("LONDON", keys)?;
            pair.paris.add_keys("PARIS", keys)?;
            drain::measure(pair, workload)
        })
    };
    let drains = vec![
        drain_case("no history", "history = false"),
        drain_case("history", ""),
        // A history that is full must delete as much as it adds.
        drain_case("full history", "history.max_size = \"1MiB\""),
    ];
    let fill = setup.workload(16, MESSAGES_TO_FILL, u64::MAX);
    vec![drains, vec![Case::new("trace", fill, move || measure_traces(setup, fill))]]
}

fn measure_traces(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    let round = Workload { count: workload.count.min(MESSAGES_PER_ROUND), ..workload };
    let mut pair = setup.pair(round)?;
    pair.london.start()?;
    for _ in 0..workload.count.div_ceil(round.count) {
        pair.london.put_stream("INBOX", round.count, round.maker(0))?;
        pair.london.run(&["queue", "clear", "INBOX", "--all"])?;
    }
    time_put(&pair.london, Some(WANTED_ID))?;
    // A restart leaves nothing of the history in the agent's memory.
    pair.london.kill();
    pair.london.start()?;
    let agent = &pair.london;

    let traces = time_traces(agent)?;
    let rest = || {
        std::thread::sleep(traces.iter().sum());
        Ok(())
    };
    let puts_alone = time_puts_during(agent, rest)?;
    let puts_beside = time_puts_during(agent, || time_traces(agent).map(drop))?;
    let mut busy_traces = Vec::new();
    repeat_during(
        || agent.put_stream("INBOX", round.count.div_ceil(5), round.maker(0)),
        || time_traces(agent).map(|times| busy_traces = times),
    )?;
    let store_size =
        std::fs::metadata(agent.dir.join("data/store.db")).map(|file| file.len() as f64);
    Ok(Figures::default()
        .time("trace_s", "median time for a trace", percentile(&traces, 50))
        .time(
            "busy_trace_s",
            "the same, while puts keep the agent busy",
            percentile(&busy_traces, 50),
        )
        .time("put_s", "median time for a put, with no trace", percentile(&puts_alone, 50))
        .time("put_beside_s", "the same, during traces", percentile(&puts_beside, 50))
        .time(
            "put_p99_s",
            "99th percentile time for a put, with no trace",
            percentile(&puts_alone, 99),
        )
        .time("put_beside_p99_s", "the same, during traces", percentile(&puts_beside, 99))
        .with("database_bytes", "size of the embedded database", Unit::Bytes, store_size.ok()))
}

fn time_traces(agent: &AgentProcess) -> Outcome<Vec<Duration>> {
    let client = agent.client()?;
    let time_trace = |_| {
        let started = Instant::now();
        match client.admin_request(AdminRequest::Trace(TraceQuery::Id(WANTED_ID.into())))? {
            AdminResponse::Trace(trace) if trace.journeys.len() == 1 => Ok(started.elapsed()),
            AdminResponse::Trace(_) => {
                Err(ExitStatus::Failed.because("the trace missed its message"))
            }
            _ => Err(unexpected_reply()),
        }
    };
    (0..TRACES).map(time_trace).collect()
}

fn time_put(agent: &AgentProcess, id: Option<&str>) -> Outcome<Duration> {
    let client = agent.client()?;
    let headers = Headers { id: id.map(Into::into), persistent: true, ..Headers::default() };
    let content = Content::new(&headers, b"").map_err(cannot("create a message"))?;
    let options = PutOptions { to: vec![parse_name("INBOX")?], ..PutOptions::default() };
    let started = Instant::now();
    client.put(options, content)?;
    Ok(started.elapsed())
}

fn time_puts_during(
    agent: &AgentProcess,
    other: impl FnOnce() -> Outcome + Send,
) -> Outcome<Vec<Duration>> {
    let mut times = Vec::new();
    repeat_during(|| time_put(agent, None).map(|time| times.push(time)), other)?;
    Ok(times)
}

/// Does `work` again and again, for as long as `other` runs on another thread.
fn repeat_during(
    mut work: impl FnMut() -> Outcome,
    other: impl FnOnce() -> Outcome + Send,
) -> Outcome {
    std::thread::scope(|scope| {
        let other = scope.spawn(other);
        loop {
            check_interrupt()?;
            work()?;
            if other.is_finished() {
                return other.join().expect("the thread does not panic");
            }
        }
    })
}
