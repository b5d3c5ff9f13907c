//! What `queue move|clear` and `dlq replay|discard` share: choosing messages, and telling the outcome.

use super::failure::{Code, garbled};
use super::terminal::say;
use super::{Agent, Outcome};
use xmitq_core::message::text::count;
use xmitq_core::message::typed::{reason, selector};
use xmitq_core::message::{Name, Reason, Selector};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse, Remedy, Repair, Selection};

#[derive(clap::Args)]
pub struct Filter {
    /// The message with this id; may be repeated
    #[arg(long)]
    id: Vec<String>,
    /// Dead letters with this reason, such as queue_full; may be repeated
    #[arg(long, value_parser = reason)]
    reason: Vec<Reason>,
    /// Messages that this JMS selector takes
    #[arg(long, value_parser = selector, allow_hyphen_values = true)]
    selector: Option<Selector>,
}

impl From<Filter> for Selection {
    fn from(Filter { id: ids, reason: reasons, selector }: Filter) -> Self {
        Self { ids, reasons, selector }
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["id", "reason", "selector", "all"]).required(true).multiple(true))]
pub struct Choice {
    #[command(flatten)]
    filter: Filter,
    /// Every message
    #[arg(long, conflicts_with_all = ["id", "reason", "selector"])]
    all: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// `verbs` are as in "would move" and "moved".
pub fn run(
    agent: &Agent,
    queue: Option<Name>,
    choice: Choice,
    remedy: Remedy,
    verbs: [&str; 2],
) -> Outcome {
    let (dry_run, selection) = (choice.dry_run, choice.filter.into());
    let AdminResponse::Repaired(outcome) =
        agent.order(AdminRequest::Repair(Repair { queue, selection, remedy, dry_run }))?
    else {
        return Err(garbled());
    };
    let (done, left) = if dry_run {
        (format!("would {}", verbs[0]), "would leave")
    } else {
        (verbs[1].into(), "left")
    };
    say(format_args!("{done} {}", count(outcome.done, "message")))?;
    let kept = outcome.left.iter().map(|(reason, (n, detail))| {
        format!("{left} {}: {detail} ({reason})", count(*n, "message"))
    });
    let missing = outcome.missing.iter().map(|id| format!("found no message {id}"));
    let mut troubles = kept.chain(missing);
    let code =
        if outcome.done == 0 && outcome.left.is_empty() { Code::NoMessage } else { Code::Failed };
    match troubles.next() {
        Some(first) => Err(troubles.fold(code.because(first), |failure, next| failure.and(next))),
        None => Ok(()),
    }
}
