//! `xmitq backup` makes the running agent copy its store into a new folder.

use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::terminal::print_note;
use std::path::Path;
use xmitq_core::config::Location;
use xmitq_core::wire::admin::AdminRequest;

pub fn run(agent: &AgentArgs, dir: &Path) -> Outcome {
    if dir.is_relative() && matches!(agent.locate()?, Location::Remote(_)) {
        return Err(ExitStatus::Usage.because(
            "the backup folder must be an absolute path, because it is on the agent's host",
        ));
    }
    let absolute =
        std::path::absolute(dir).map_err(cannot(format_args!("use {}", dir.display())))?;
    agent.request_change(AdminRequest::Backup(absolute.into()))?;
    print_note(format_args!(
        "wrote the backup to {}; to restore it, stop the agent and replace its `data_dir` with a \
         copy of this folder",
        dir.display()
    ));
    Ok(())
}
