//! `xmitq subscription list|add|remove` manages subscriptions.

use super::subscribe::{TopicArgs, parse_name};
use crate::agent_args::AgentArgs;
use crate::failure::Outcome;
use crate::terminal::{format_seconds, print_line, print_note, table};
use std::time::Duration;
use xmitq_core::message::json;
use xmitq_core::message::text::count;
use xmitq_core::wire::admin::AdminRequest;
use xmitq_core::wire::status::SubscriptionStatus;

#[derive(clap::Subcommand)]
pub enum SubscriptionCommand {
    /// List the subscriptions, with the number of messages waiting on each
    List {
        /// Print each subscription as a JSON object, one per line
        #[arg(long)]
        json: bool,
    },
    /// Create a durable subscription if it does not exist, without reading any messages
    Add {
        /// The name of the subscription
        #[arg(value_parser = parse_name)]
        name: String,
        #[command(flatten)]
        topics: TopicArgs,
        /// Allow several subscribers to share the subscription
        #[arg(long)]
        shared: bool,
    },
    /// Remove a subscription, and delete the messages waiting on it
    Remove {
        /// The name of the subscription
        name: String,
        /// Remove the subscription even if a consumer is reading it
        #[arg(long)]
        force: bool,
    },
}

pub fn run(agent: &AgentArgs, command: SubscriptionCommand) -> Outcome {
    match command {
        SubscriptionCommand::List { json } => {
            let subscriptions = agent.connect("xmitq subscription")?.status()?.subscriptions;
            let lines = if json {
                subscriptions.iter().map(json::line).collect()
            } else {
                render(&subscriptions)
            };
            if subscriptions.is_empty() {
                print_note("there are no subscriptions");
            }
            lines.iter().try_for_each(print_line)
        }
        SubscriptionCommand::Add { name, topics, shared } => {
            let source = topics.into_source(Some(name.clone()), true, shared);
            agent.connect("xmitq subscription")?.into_reader(source, 0, Duration::ZERO)?;
            print_note(format_args!("durable subscription {name} is collecting publications"));
            Ok(())
        }
        SubscriptionCommand::Remove { name, force } => {
            let lost =
                agent.request_deletion(AdminRequest::Unsubscribe { name: name.clone(), force })?;
            print_line(format_args!(
                "removed subscription {name}, and deleted its {}",
                count(lost, "message")
            ))
        }
    }
}

/// Renders the table of subscriptions, or no lines if there are none.
pub fn render(subscriptions: &[SubscriptionStatus]) -> Vec<String> {
    let number = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let row = |subscription: &SubscriptionStatus| {
        let owner =
            subscription.user.clone().unwrap_or_else(|| format!("to {}", subscription.queue));
        let topic = match &subscription.selector {
            Some(selector) => format!("{} where {selector}", subscription.topic),
            None => subscription.topic.clone(),
        };
        let oldest = subscription.oldest_age_s.map_or("-".into(), format_seconds);
        [
            subscription.name.clone(),
            subscription.kind.clone(),
            owner,
            number(subscription.depth),
            oldest,
            number(subscription.consumers),
            topic,
        ]
    };
    let headings =
        ["SUBSCRIPTION", "TYPE", "USER OR QUEUE", "DEPTH", "OLDEST", "CONSUMERS", "TOPIC"];
    if subscriptions.is_empty() {
        Vec::new()
    } else {
        table(headings, subscriptions.iter().map(row))
    }
}
