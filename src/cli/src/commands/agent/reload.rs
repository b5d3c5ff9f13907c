//! `xmitq reload` makes the running agent read its configuration again.

use crate::agent_args::AgentArgs;
use crate::failure::{Failure, Outcome, unexpected_reply};
use crate::terminal::{print_line, print_note};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};

pub fn run(agent: &AgentArgs, dry_run: bool) -> Outcome {
    const UNCHANGED_NOTE: &str =
        "nothing was reloaded; a running agent keeps its current definitions, keys and libraries";
    // A file too broken to say where the agent is fails here, and not in the agent.
    agent.locate().map_err(|failure| failure.with_note(UNCHANGED_NOTE))?;
    let data_dir_hint = "if the agent is running and you have changed `data_dir` in the \
                         configuration, change it back so that this command can find the agent";
    let client =
        agent.connect("xmitq reload").map_err(|failure| failure.with_note(data_dir_hint))?;
    let AdminResponse::Reloaded(reloaded) =
        client.admin_request(AdminRequest::Reload { dry_run })?
    else {
        return Err(unexpected_reply());
    };
    for warning in &reloaded.warnings {
        print_note(format_args!("warning: {warning}"));
    }
    if !reloaded.errors.is_empty() {
        return Err(Failure::from_reports(&reloaded.errors).with_note(UNCHANGED_NOTE));
    }
    reloaded.changes.iter().try_for_each(print_line)?;
    print_note(match (reloaded.changes.is_empty(), dry_run) {
        (true, _) => "nothing has changed since the agent last loaded its configuration",
        (false, true) => {
            "dry run: nothing was changed; a reload would make the changes that are listed above"
        }
        (false, false) => "reloaded; run `xmitq status` to check the result",
    });
    Ok(())
}
