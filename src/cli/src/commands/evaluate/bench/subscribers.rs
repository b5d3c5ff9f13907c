//! Measures one publication at a time, from its start until the last subscriber has it.

use super::report::{Case, Figures, percentile};
use super::setup::BenchSetup;
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentProcess, TIMEOUT, check_interrupt, parse_name};
use crate::failure::{Outcome, cannot};
use std::future::poll_fn;
use std::time::{Duration, Instant};
use xmitq_client::inbox::Inbox;
use xmitq_client::{Client, Receipt, Settings};
use xmitq_core::message::text::count;
use xmitq_core::wire::command::{Command, PutOptions, ReadFrom, Subscribe};

const TOPIC: &str = "Sport/Soccer/Event/ScoreUpdate";

pub fn cases(setup: &BenchSetup, most: u16) -> Vec<Case<'_>> {
    let workload = setup.workload(256, 200, 100_000_000);
    let numbers = [1, 10, 100, 1000].into_iter().filter(|&number| number < most).chain([most]);
    let case = |number| {
        Case::new(count(number, "subscriber"), workload, move || measure(setup, workload, number))
    };
    numbers.map(case).collect()
}

fn measure(setup: &BenchSetup, workload: Workload, subscribers: u16) -> Outcome<Figures> {
    xmitq_platform::process::raise_descriptor_limit();
    let mut pair = setup.pair(workload)?;
    pair.london
        .edit_config(|text| format!("topics.max_message_size = {}\n{text}", workload.size))?;
    pair.london.start()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let times = runtime.map_err(cannot("start the async runtime"))?.block_on(deliver(
        &pair.london,
        workload,
        subscribers,
    ))?;
    let median = percentile(&times, 50);
    Ok(Figures::default()
        .time("median_s", "median time to reach all subscribers", median)
        .time("p99_s", "99th percentile time to reach all subscribers", percentile(&times, 99))
        .time(
            "each_s",
            "median time divided by the number of subscribers",
            median / u32::from(subscribers),
        ))
}

/// Times each publication. Every subscriber is durable and has its own connection.
async fn deliver(
    agent: &AgentProcess,
    workload: Workload,
    subscribers: u16,
) -> Outcome<Vec<Duration>> {
    let settings = Settings::at(agent.location());
    let mut readers = Vec::new();
    for number in 0..subscribers {
        let subscription = Subscribe {
            name: Some(number.to_string()),
            durable: true,
            ..Subscribe::from(parse_name::<xmitq_core::message::TopicPattern>("Sport/#")?)
        };
        let inbox =
            Inbox::open(&Client::connect(&settings).await?.link, ReadFrom::Topic(subscription))
                .await?;
        readers.push((inbox, workload.verifier(1)));
    }
    let publisher = Client::connect(&settings).await?;
    let mut make = workload.maker(0);
    let mut times = Vec::new();
    let options = PutOptions { topic: Some(parse_name(TOPIC)?), ..PutOptions::default() };
    for (inbox, _) in &mut readers {
        inbox.ask(1, TIMEOUT)?;
    }
    for number in 1..=workload.count {
        check_interrupt()?;
        let commands =
            [Command::Content(make(number)?.into()), Command::Put(options.clone().into())];
        let started = Instant::now();
        let mut batches = Vec::new();
        Receipt::new(publisher.link.ask(commands)).await?;
        for (inbox, _) in &mut readers {
            batches.push(poll_fn(|context| inbox.poll_batch(context)).await?);
        }
        times.push(started.elapsed());
        let mut removals = Vec::new();
        for ((inbox, verifier), batch) in readers.iter_mut().zip(batches) {
            batch.iter().try_for_each(|delivery| verifier.check(&delivery.message))?;
            removals.push(
                inbox
                    .link
                    .ask([Command::Commit(batch.iter().map(|delivery| delivery.n).collect())]),
            );
            inbox.ask(1, TIMEOUT)?;
        }
        for removal in removals {
            removal.await?;
        }
    }
    for (_, verifier) in &readers {
        verifier.verdict()?;
    }
    Ok(times)
}
