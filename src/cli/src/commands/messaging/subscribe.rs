//! `xmitq subscribe` writes out what is published to a topic.

use super::get::{self, AmountArgs, SinkArgs};
use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome};
use crate::terminal::print_note;
use std::time::Duration;
use xmitq_core::config::check_subscription_name;

use xmitq_core::message::user_input::selector;
use xmitq_core::message::{Selector, TopicPattern};
use xmitq_core::wire::command::{ReadFrom, Subscribe};

#[derive(clap::Args)]
pub struct SubscribeArgs {
    #[command(flatten)]
    topics: TopicArgs,
    /// Keep collecting under this name while nobody reads, across restarts too
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    durable: Option<String>,
    /// Share the publications with the others that give this name; with --durable, it needs none
    #[arg(long, value_name = "NAME", value_parser = parse_name, num_args = 0..=1)]
    shared: Option<Option<String>>,
    #[command(flatten)]
    amount: AmountArgs,
    #[command(flatten)]
    handling: SinkArgs,
}

#[derive(clap::Args)]
pub struct TopicArgs {
    /// A topic, in which the level + stands for any one, and a last level # for any more
    pattern: TopicPattern,
    /// Only publications that this JMS selector takes
    #[arg(long, value_parser = selector, allow_hyphen_values = true)]
    selector: Option<Selector>,
    /// Do not begin with the retained publications
    #[arg(long)]
    new_only: bool,
}

pub fn parse_name(text: &str) -> Result<String, String> {
    check_subscription_name(text).map(|()| text.into())
}

impl TopicArgs {
    pub fn into_source(self, name: Option<String>, durable: bool, shared: bool) -> ReadFrom {
        let Self { pattern: topic, selector, new_only } = self;
        ReadFrom::Topic(Subscribe { selector, name, durable, shared, new_only, ..topic.into() })
    }
}

pub fn run(
    agent: &AgentArgs,
    SubscribeArgs { topics, durable, shared, amount, handling }: SubscribeArgs,
) -> Outcome {
    let name = match (&durable, &shared) {
        (None, Some(None)) => {
            return Err(ExitStatus::Usage.because("--shared needs a name, or --durable NAME"));
        }
        (Some(one), Some(Some(other))) if one != other => {
            return Err(ExitStatus::Usage
                .because("a subscription has one name; write --durable NAME --shared"));
        }
        _ => durable.clone().or(shared.clone().flatten()),
    };
    let pattern = topics.pattern.clone();
    let sink = handling.sink(agent, amount.format())?;
    let wait = handling.wait.unwrap_or(if amount.all { Duration::ZERO } else { Duration::MAX });
    let source = topics.into_source(name, durable.is_some(), shared.is_some());
    let reader =
        agent.connect("xmitq subscribe")?.into_reader(source, amount.count(u64::MAX), wait)?;
    let rest = match durable {
        Some(_) => "the rest are still on the subscription, or past `max_deliveries`",
        None => "the subscription is not durable, so the rest go with its last subscriber",
    };
    let drained =
        get::drain(reader, sink, rest, || print_note(format_args!("subscribed to {pattern}")))?;
    match drained {
        // Ctrl-C is the normal way to end a subscriber that has no limit.
        get::Drained::Interrupted(_)
            if amount.count(u64::MAX) == u64::MAX && wait == Duration::MAX =>
        {
            Ok(())
        }
        drained => amount.conclude(drained, &pattern),
    }
}
