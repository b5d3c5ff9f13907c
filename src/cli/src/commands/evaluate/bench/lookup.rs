//! Measures a get by correlation id from a deep queue, against one from a shallow queue.

use super::report::{Case, Figures, Unit, percentile};
use super::setup::BenchSetup;
use super::workload::Workload;
use crate::commands::evaluate::testbed::check_interrupt;
use crate::failure::{ExitStatus, Outcome, cannot};
use std::time::{Duration, Instant};
use xmitq_client::{Client, Source};
use xmitq_core::message::{Content, Headers, Id};

const GETS: u64 = 500;

pub fn cases(setup: &BenchSetup) -> Vec<Case<'_>> {
    let deep = setup.workload(256, 1_000_000, 1_000_000_000);
    let case = |name, workload| Case::new(name, workload, move || measure(setup, workload));
    vec![case("shallow", Workload { count: deep.count.div_ceil(1000), ..deep }), case("deep", deep)]
}

/// Makes ids in no particular order, like those of real requests.
fn id(number: u64) -> Id {
    Id::Uuid(uuid::Uuid::from_u128(fastrand::Rng::with_seed(number).u128(..)))
}

/// Restarts the agent before the gets, so that it has nothing in memory.
fn measure(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    let mut pair = setup.pair(workload)?;
    let mut make = workload.maker(0);
    pair.london.start()?;
    let started = Instant::now();
    pair.london.put_stream("INBOX", workload.count, |number| {
        let plain = make(number)?;
        Content::new(&Headers { correlation_id: Some(id(number)), ..plain.headers() }, plain.body())
            .map_err(cannot("create a message"))
    })?;
    let rate = workload.count as f64 / started.elapsed().as_secs_f64();
    pair.london.kill();
    pair.london.start()?;
    let times =
        pair.london.client()?.block_on(async |client| time_gets(client, workload.count).await)?;
    let (found, removed): (Vec<_>, Vec<_>) = times.into_iter().unzip();
    Ok(Figures::default()
        .time("median_s", "median time to get a message", percentile(&found, 50))
        .time("p99_s", "99th percentile time to get a message", percentile(&found, 99))
        .time("first_s", "time for the first get after a restart", found[0])
        .time(
            "removed_s",
            "median time to get a message and sync its removal",
            percentile(&removed, 50),
        )
        .with("puts_per_s", "puts per second while filling the queue", Unit::Whole, rate))
}

/// Gets messages from all over the queue in random order. Returns the time to find each, and the
/// time until it was removed.
async fn time_gets(client: &Client, depth: u64) -> Outcome<Vec<(Duration, Duration)>> {
    let mut random = fastrand::Rng::with_seed(depth);
    let mut times = Vec::new();
    let mut numbers = random.choose_multiple(1..=depth, GETS.min(depth) as usize);
    random.shuffle(&mut numbers);
    for number in numbers {
        check_interrupt()?;
        let started = Instant::now();
        let got =
            client.get(Source::queue("INBOX").correlation_id(id(number)), Duration::ZERO).await?;
        let found = started.elapsed();
        let got = got.filter(|got| got.sequence == Some(number));
        got.ok_or_else(|| {
            ExitStatus::Failed.because(format_args!("message {number} was not found"))
        })?
        .acknowledge()
        .await?;
        times.push((found, started.elapsed()));
    }
    Ok(times)
}
