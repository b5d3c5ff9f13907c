//! `subscribe`, `subscription` and `retained`.

use super::failure::{Code, garbled};
use super::get::{self, Amount, Handling};
use super::sink::Output;
use super::terminal::{note, say, table};
use super::{Agent, Outcome, json, status};
use std::time::Duration;
use xmitq_core::config::check_subscription_name;
use xmitq_core::message::text::count;
use xmitq_core::message::typed::selector;
use xmitq_core::message::{Filter, Name, Selector, TopicPattern};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::{Browse, ReadFrom, Subscribe};
use xmitq_core::wire::status::SubscriptionStatus;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    wanted: Wanted,
    /// Keep collecting under this name while nobody reads, across restarts too
    #[arg(long, value_name = "NAME", value_parser = name)]
    durable: Option<String>,
    /// Share the publications with the others that give this name; with --durable, it needs none
    #[arg(long, value_name = "NAME", value_parser = name, num_args = 0..=1)]
    shared: Option<Option<String>>,
    #[command(flatten)]
    amount: Amount,
    #[command(flatten)]
    handling: Handling,
}

#[derive(clap::Args)]
pub struct Wanted {
    /// A topic, in which the level + stands for any one, and a last level # for any more
    pattern: TopicPattern,
    /// Only publications that this JMS selector takes
    #[arg(long, value_parser = selector, allow_hyphen_values = true)]
    selector: Option<Selector>,
    /// Do not begin with the retained publications
    #[arg(long)]
    new_only: bool,
}

#[derive(clap::Subcommand)]
pub enum SubscriptionCommand {
    /// Show every subscription, and what waits on it
    List {
        /// One JSON object for each, on a line of its own
        #[arg(long)]
        json: bool,
    },
    /// Make a durable subscription, unless it is there, and read nothing yet
    Add {
        #[arg(value_parser = name)]
        name: String,
        #[command(flatten)]
        wanted: Wanted,
        /// Let several subscribers share it
        #[arg(long)]
        shared: bool,
    },
    /// Remove a subscription, with whatever waits on it
    Remove {
        name: String,
        /// Even if it has a reader
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum RetainedCommand {
    /// Write the retained publications of these topics to standard output
    Get {
        pattern: TopicPattern,
        #[command(flatten)]
        amount: Amount,
    },
    /// Delete the retained publications of these topics
    Delete { pattern: TopicPattern },
}

fn name(text: &str) -> Result<String, String> {
    check_subscription_name(text).map(|()| text.into())
}

impl Wanted {
    fn asked(self, name: Option<String>, durable: bool, shared: bool) -> ReadFrom {
        let Self { pattern: topic, selector, new_only } = self;
        ReadFrom::Topic(Subscribe { selector, name, durable, shared, new_only, ..topic.into() })
    }
}

pub fn subscribe(
    agent: &Agent,
    Args { wanted, durable, shared, amount, handling }: Args,
) -> Outcome {
    let name = match (&durable, &shared) {
        (None, Some(None)) => {
            return Err(Code::Usage.because("--shared needs a name, or --durable NAME"));
        }
        (Some(one), Some(Some(other))) if one != other => {
            return Err(
                Code::Usage.because("a subscription has one name; write --durable NAME --shared")
            );
        }
        _ => durable.clone().or(shared.clone().flatten()),
    };
    let (pattern, sink) = (wanted.pattern.clone(), handling.sink(agent, amount.format())?);
    let wait = handling.wait.unwrap_or(if amount.all { Duration::ZERO } else { Duration::MAX });
    let asked = wanted.asked(name, durable.is_some(), shared.is_some());
    let reader =
        agent.connect("xmitq subscribe")?.into_reader(asked, amount.count(u64::MAX), wait)?;
    let rest = match durable {
        Some(_) => "the rest are still on the subscription, or past `max_deliveries`",
        None => "the subscription is not durable, so the rest go with its last subscriber",
    };
    let drained = get::drain(reader, sink, rest, || note(format_args!("subscribed to {pattern}")))?;
    match drained {
        // That is how one with no end is ended.
        get::Drained::Interrupted(_)
            if amount.count(u64::MAX) == u64::MAX && wait == Duration::MAX =>
        {
            Ok(())
        }
        drained => amount.conclude(drained, &pattern),
    }
}

pub fn subscription(agent: &Agent, command: SubscriptionCommand) -> Outcome {
    match command {
        SubscriptionCommand::List { json } => {
            let all = agent.connect("xmitq subscription")?.status()?.subscriptions;
            let lines = if json { all.iter().map(json::line).collect() } else { render(&all) };
            if all.is_empty() {
                note("there are no subscriptions");
            }
            lines.iter().try_for_each(say)
        }
        SubscriptionCommand::Add { name, wanted, shared } => {
            let asked = wanted.asked(Some(name.clone()), true, shared);
            agent.connect("xmitq subscription")?.into_reader(asked, 0, Duration::ZERO)?;
            note(format_args!("{name} is collecting"));
            Ok(())
        }
        SubscriptionCommand::Remove { name, force } => {
            let lost = deleted(agent, AdminRequest::Unsubscribe { name: name.clone(), force })?;
            say(format_args!("removed {name}, and {}", count(lost, "message")))
        }
    }
}

pub fn retained(agent: &Agent, command: RetainedCommand) -> Outcome {
    match command {
        RetainedCommand::Get { pattern, amount } => {
            let browse = Browse::new(
                Name::retained().into(),
                Filter { topic: Some(pattern.clone()), ..Filter::default() },
            );
            let browser =
                agent.connect("xmitq retained")?.into_browser(browse, amount.count(u64::MAX));
            amount.conclude(
                get::Drained::Ended(Output::new(amount.format())?.show(browser)?),
                &pattern,
            )
        }
        RetainedCommand::Delete { pattern } => {
            match deleted(agent, AdminRequest::DeleteRetained(pattern.clone()))? {
                0 => {
                    Err(Code::NoMessage.because(format_args!("nothing is retained for {pattern}")))
                }
                deleted => say(format_args!("deleted {}", count(deleted, "retained publication"))),
            }
        }
    }
}

fn deleted(agent: &Agent, order: AdminRequest) -> Outcome<u64> {
    if let AdminResponse::Counted(count) = agent.order(order)? { Ok(count) } else { Err(garbled()) }
}

/// Nothing if there are none.
pub fn render(all: &[SubscriptionStatus]) -> Vec<String> {
    let number = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let row = |it: &SubscriptionStatus| {
        let whose = it.user.clone().unwrap_or_else(|| format!("to {}", it.queue));
        let topic = it
            .selector
            .iter()
            .fold(it.topic.clone(), |topic, selector| format!("{topic} where {selector}"));
        let oldest = it.oldest_age_s.map_or("-".into(), status::seconds);
        [
            it.name.clone(),
            it.kind.clone(),
            whose,
            number(it.depth),
            oldest,
            number(it.consumers),
            topic,
        ]
    };
    let heads = ["SUBSCRIPTION", "TYPE", "FOR", "DEPTH", "OLDEST", "READERS", "TOPIC"];
    if all.is_empty() { Vec::new() } else { table(heads, all.iter().map(row)) }
}
