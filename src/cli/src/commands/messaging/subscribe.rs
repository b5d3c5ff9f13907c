//! `xmitq subscribe` writes out what is published to a topic.

use super::get::{self, AmountArgs, SinkArgs};
use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome};
use crate::retry;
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
    /// Use a durable subscription with this name; it keeps collecting publications while no
    /// subscriber is connected, even across restarts
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    durable: Option<String>,
    /// Share the subscription with the other subscribers that use this name. Each publication then
    /// goes to only one subscriber. If you also use --durable, give the name only to --durable
    #[arg(long, value_name = "NAME", value_parser = parse_name, num_args = 0..=1)]
    shared: Option<Option<String>>,
    #[command(flatten)]
    amount: AmountArgs,
    #[command(flatten)]
    handling: SinkArgs,
}

#[derive(clap::Args)]
pub struct TopicArgs {
    /// A topic or a pattern; + matches any one level, and a final # matches any further levels
    pattern: TopicPattern,
    /// Receive only publications that match this JMS selector
    #[arg(long, value_parser = selector, allow_hyphen_values = true)]
    selector: Option<Selector>,
    /// Skip the retained publications, and receive only new publications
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
            return Err(ExitStatus::Usage.because(
                "a shared subscription needs a name; use `--shared NAME` or `--durable NAME \
                 --shared`",
            ));
        }
        (Some(one), Some(Some(other))) if one != other => {
            return Err(ExitStatus::Usage.because(
                "`--durable` and `--shared` have different names, but a subscription has only one \
                 name; use `--durable NAME --shared`",
            ));
        }
        _ => durable.clone().or(shared.clone().flatten()),
    };
    let pattern = topics.pattern.clone();
    let sink = handling.sink(agent, amount.format())?;
    let wait = handling.wait.unwrap_or(if amount.all { Duration::ZERO } else { Duration::MAX });
    let source = topics.into_source(name, durable.is_some(), shared.is_some());
    let reader = retry::when_available(handling.wait, || {
        let client = agent.connect("xmitq subscribe")?;
        Ok(client.into_reader(source.clone(), amount.count(u64::MAX), wait)?)
    })?;
    let rest = match durable {
        Some(_) => {
            "the other messages are still on the subscription, except any that reached the \
             `max_deliveries` limit"
        }
        None => {
            "the subscription is not durable, so its other messages are deleted when its last \
             subscriber disconnects"
        }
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
        drained => amount.conclude(drained, format_args!("topic {pattern}")),
    }
}
