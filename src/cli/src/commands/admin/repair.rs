//! The code that `queue move|clear` and `dlq replay|discard` share: selecting messages, and
//! reporting the outcome.

use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, unexpected_reply};
use crate::terminal::print_line;
use xmitq_core::message::text::count;
use xmitq_core::message::user_input::{reason, selector};
use xmitq_core::message::{Name, Reason, Selector};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse, Repair, RepairAction, Selection};

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Select the message with this id; may be repeated
    #[arg(long)]
    id: Vec<String>,
    /// Select dead letters with this reason, such as queue_full; may be repeated
    #[arg(long, value_parser = reason)]
    reason: Vec<Reason>,
    /// Select messages that match this JMS selector
    #[arg(long, value_parser = selector, allow_hyphen_values = true)]
    selector: Option<Selector>,
}

impl From<FilterArgs> for Selection {
    fn from(FilterArgs { id: ids, reason: reasons, selector }: FilterArgs) -> Self {
        Self { ids, reasons, selector, ..Self::default() }
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["id", "reason", "selector", "all"]).required(true).multiple(true))]
pub struct RepairArgs {
    #[command(flatten)]
    filter: FilterArgs,
    /// Select every message
    #[arg(long, conflicts_with_all = ["id", "reason", "selector"])]
    all: bool,
    /// Show what would happen, without changing anything
    #[arg(long)]
    dry_run: bool,
}

/// Applies the action to a queue, or to the dead-letter queue if none is named. `verb` and
/// `past_tense` describe it, as in "would move" and "moved".
pub fn run(
    agent: &AgentArgs,
    queue: Option<Name>,
    args: RepairArgs,
    action: RepairAction,
    verb: &str,
    past_tense: &str,
) -> Outcome {
    let dry_run = args.dry_run;
    let selection = args.filter.into();
    let AdminResponse::Repaired(outcome) =
        agent.request_change(AdminRequest::Repair(Repair { queue, selection, action, dry_run }))?
    else {
        return Err(unexpected_reply());
    };
    let (done, left) = if dry_run {
        (format!("would {verb}"), "would leave")
    } else {
        (past_tense.into(), "left")
    };
    print_line(format_args!("{done} {}", count(outcome.done, "message")))?;
    let kept = outcome.left.iter().map(|(reason, (n, detail))| {
        format!("{detail}; this command {left} {} on the queue ({reason})", count(*n, "message"))
    });
    let missing = outcome.missing.iter().map(|id| format!("found no message with id {id}"));
    let mut problems = kept.chain(missing);
    let code = if outcome.done == 0 && outcome.left.is_empty() {
        ExitStatus::NoMessage
    } else {
        ExitStatus::Failed
    };
    match problems.next() {
        Some(first) => {
            Err(problems.fold(code.because(first), |failure, next| failure.with_note(next)))
        }
        None => Ok(()),
    }
}
