//! `xmitq dlq list|replay|discard` deals with dead letters.

use super::repair::{self, FilterArgs, RepairArgs};
use crate::agent_args::AgentArgs;
use crate::failure::{Outcome, unexpected_reply};
use crate::terminal::{print_line, print_note};
use xmitq_core::message::Address;
use xmitq_core::message::json::{self, MessageJson};
use xmitq_core::message::text::{count, size, timestamp};
use xmitq_core::wire::admin::{RepairAction, Selection};
use xmitq_core::wire::command::{Browse, Delivery};

#[derive(clap::Subcommand)]
pub enum DlqCommand {
    /// List the dead letters, with the reason for each
    List {
        #[command(flatten)]
        filter: FilterArgs,
        /// Print each dead letter and its body as JSON, in the format of `xmitq browse --json`
        #[arg(long)]
        json: bool,
    },
    /// Send dead letters to their original destinations. Any message exit that has not yet accepted
    /// a message runs on that message first
    Replay {
        #[command(flatten)]
        args: RepairArgs,
        /// Send the dead letters to this queue instead
        #[arg(long, value_name = "QUEUE")]
        to: Option<Address>,
        /// Replay the messages unchanged, without running the exits or checking the partner's
        /// permissions. Also replay messages that are encrypted, expired, damaged or already
        /// delivered
        #[arg(long)]
        force: bool,
    },
    /// Delete dead letters
    Discard(RepairArgs),
}

pub fn run(agent: &AgentArgs, command: DlqCommand) -> Outcome {
    match command {
        DlqCommand::List { filter, json } => list(agent, &filter.into(), json),
        DlqCommand::Replay { args, to, force } => {
            repair::run(agent, None, args, RepairAction::Move { to, force }, "replay", "replayed")
        }
        DlqCommand::Discard(args) => {
            repair::run(agent, None, args, RepairAction::Discard, "discard", "discarded")
        }
    }
}

fn list(agent: &AgentArgs, selection: &Selection, as_json: bool) -> Outcome {
    let client = agent.connect("xmitq dlq")?;
    let queue: Address =
        client.status()?.dead_letter_queue.parse().map_err(|_| unexpected_reply())?;
    let mut browser = client.into_browser(Browse::new(queue.clone(), Default::default()), u64::MAX);
    let mut listed_count = 0;
    while let page @ [_, ..] = &browser.next()?[..] {
        for delivery in page.iter().filter(|delivery| selection.matches(delivery)) {
            listed_count += 1;
            let lines = if as_json {
                vec![json::line(&MessageJson::new(&delivery.message, delivery.in_doubt))]
            } else {
                describe(delivery)
            };
            lines.iter().try_for_each(print_line)?;
        }
    }
    print_note(format_args!("{} on {queue}", count(listed_count, "dead letter")));
    Ok(())
}

fn describe(Delivery { message, .. }: &Delivery) -> Vec<String> {
    let envelope = &message.envelope;
    let size = size(message.content.body().len());
    let id = message.content.headers().id.map_or("(no id)".into(), |id| id.to_string());
    let from = envelope
        .received_from
        .as_ref()
        .map(|partner| format!(" by partner {partner}"))
        .unwrap_or_default();
    let Some(dead) = &envelope.dead_letter else {
        return vec![format!("{id}  put directly on the dead-letter queue{from}, {size}")];
    };
    let facts = [
        envelope.destination.as_ref().map(|destination| format!("for {destination}")),
        envelope.received_from.as_ref().map(|partner| format!("from {partner}")),
        Some(size),
        dead.time.map(timestamp),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    vec![
        format!("{id}  {}  {}", dead.why.reason, facts.join(", ")),
        format!("  {}", dead.why.detail),
    ]
}
