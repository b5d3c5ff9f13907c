//! One publication at a time, from the call that publishes it until the last subscriber has it.

use super::cargo::Cargo;
use super::report::{Case, Figures, percentile};
use super::setup::Setup;
use crate::Outcome;
use crate::failure::cannot;
use crate::lab::{Agent, PATIENCE, check_interrupt, parsed};
use std::future::poll_fn;
use std::time::{Duration, Instant};
use xmitq_client::inbox::Inbox;
use xmitq_client::{Client, Receipt, Settings};
use xmitq_core::message::text::count;
use xmitq_core::wire::command::{Command, PutOptions, ReadFrom, Subscribe};

const TOPIC: &str = "Sport/Soccer/Event/ScoreUpdate";

pub fn cases(setup: &Setup, most: u16) -> Vec<Case<'_>> {
    let cargo = setup.cargo(256, 200, 100_000_000);
    let numbers = [1, 10, 100, 1000].into_iter().filter(|&number| number < most).chain([most]);
    let case = |number| {
        Case::new(count(number, "subscriber"), cargo, move || measure(setup, cargo, number))
    };
    numbers.map(case).collect()
}

fn measure(setup: &Setup, cargo: Cargo, subscribers: u16) -> Outcome<Figures> {
    xmitq_platform::process::raise_descriptor_limit();
    let mut pair = setup.pair(cargo)?;
    pair.london.edit(|text| format!("topics.max_message_size = {}\n{text}", cargo.size))?;
    pair.london.start()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let times = runtime.map_err(cannot("make a runtime"))?.block_on(deliver(
        &pair.london,
        cargo,
        subscribers,
    ))?;
    let median = percentile(&times, 50);
    Ok(Figures::default()
        .time("median_s", "median", median)
        .time("p99_s", "99th percentile", percentile(&times, 99))
        .time("each_s", "of the median for each subscriber", median / u32::from(subscribers)))
}

/// Each subscriber is durable, and has a connection of its own.
async fn deliver(agent: &Agent, cargo: Cargo, subscribers: u16) -> Outcome<Vec<Duration>> {
    let (settings, mut all) = (Settings::at(agent.location()), Vec::new());
    for number in 0..subscribers {
        let asked = Subscribe {
            name: Some(number.to_string()),
            durable: true,
            ..Subscribe::from(parsed::<xmitq_core::message::TopicPattern>("Sport/#")?)
        };
        let inbox =
            Inbox::open(&Client::connect(&settings).await?.link, ReadFrom::Topic(asked)).await?;
        all.push((inbox, cargo.audit(1)));
    }
    let (publisher, mut make, mut times) =
        (Client::connect(&settings).await?, cargo.maker(0), Vec::new());
    let options = PutOptions { topic: Some(parsed(TOPIC)?), ..PutOptions::default() };
    all.iter_mut().try_for_each(|(inbox, _)| inbox.ask(1, PATIENCE))?;
    for number in 1..=cargo.count {
        check_interrupt()?;
        let commands =
            [Command::Content(make(number)?.into()), Command::Put(options.clone().into())];
        let (started, mut batches) = (Instant::now(), Vec::new());
        Receipt::new(publisher.link.ask(commands)).await?;
        for (inbox, _) in &mut all {
            batches.push(poll_fn(|context| inbox.poll_batch(context)).await?);
        }
        times.push(started.elapsed());
        let mut removals = Vec::new();
        for ((inbox, audit), batch) in all.iter_mut().zip(batches) {
            batch.iter().try_for_each(|delivery| audit.check(&delivery.message))?;
            removals.push(inbox.link.ask([Command::Commit(batch.iter().map(|it| it.n).collect())]));
            inbox.ask(1, PATIENCE)?;
        }
        for removal in removals {
            removal.await?;
        }
    }
    all.iter().try_for_each(|(_, audit)| audit.verdict().map(drop)).map(|()| times)
}
