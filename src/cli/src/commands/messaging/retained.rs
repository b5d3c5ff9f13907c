//! `xmitq retained get|delete` reads or deletes retained publications.

use super::get::{AmountArgs, Drained};
use super::sink::Output;
use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome};
use crate::terminal::print_line;
use xmitq_core::message::text::count;
use xmitq_core::message::{Filter, Name, TopicPattern};
use xmitq_core::wire::admin::AdminRequest;
use xmitq_core::wire::command::Browse;

#[derive(clap::Subcommand)]
pub enum RetainedCommand {
    /// Write the retained publications of the matching topics to standard output
    Get {
        /// A topic or a pattern; + matches any one level, and a final # matches any further levels
        pattern: TopicPattern,
        #[command(flatten)]
        amount: AmountArgs,
    },
    /// Delete the retained publications of the matching topics
    Delete {
        /// A topic or a pattern; + matches any one level, and a final # matches any further levels
        pattern: TopicPattern,
    },
}

pub fn run(agent: &AgentArgs, command: RetainedCommand) -> Outcome {
    match command {
        RetainedCommand::Get { pattern, amount } => {
            let browse = Browse::new(
                Name::retained().into(),
                Filter { topic: Some(pattern.clone()), ..Filter::default() },
            );
            let browser =
                agent.connect("xmitq retained")?.into_browser(browse, amount.count(u64::MAX));
            amount.conclude(
                Drained::Ended(Output::new(amount.format())?.write_all(browser)?),
                format_args!("topic {pattern}"),
            )
        }
        RetainedCommand::Delete { pattern } => {
            match agent.request_deletion(AdminRequest::DeleteRetained(pattern.clone()))? {
                0 => Err(ExitStatus::NoMessage
                    .because(format_args!("no retained publication matches {pattern}"))),
                deleted => {
                    print_line(format_args!("deleted {}", count(deleted, "retained publication")))
                }
            }
        }
    }
}
