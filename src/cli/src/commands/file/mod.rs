//! `xmitq file send|list|cancel` works with transfers of files.

mod send;
mod wait;

use crate::agent_args::AgentArgs;
use crate::failure::{Outcome, unexpected_reply};
use crate::terminal::{format_seconds, print_line, print_note, table};
use xmitq_core::message::json;
use xmitq_core::message::text::{count, size};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::files::{FileDirection, FileRequest, FileResponse, FileState, FileTransfer};

const MAX_NAME_WIDTH: usize = 60;

#[derive(clap::Subcommand)]
pub enum FileCommand {
    /// Send files or whole folders to a [[folder]] of another agent, and leave them in place
    Send(send::SendArgs),
    /// List the transfers that are under way, have failed or have recently ended
    List {
        /// Print each transfer as a JSON object, one per line
        #[arg(long)]
        json: bool,
    },
    /// Stop a transfer, or dismiss one that has failed. The source stays where it is
    Cancel {
        /// The transfer's id, as `xmitq file list` shows it
        id: String,
        /// Print each cancelled transfer as a JSON object, one per line
        #[arg(long)]
        json: bool,
    },
}

pub fn run(agent: &AgentArgs, command: FileCommand) -> Outcome {
    match command {
        FileCommand::Send(args) => send::run(agent, &args),
        FileCommand::List { json } => {
            let client = agent.connect("xmitq file list")?;
            print(client.admin_request(AdminRequest::File(FileRequest::List))?, json)
        }
        FileCommand::Cancel { id, json } => {
            print(agent.request_change(AdminRequest::File(FileRequest::Cancel { id }))?, json)
        }
    }
}

fn print(response: AdminResponse, as_json: bool) -> Outcome {
    let AdminResponse::File(FileResponse::Transfers(transfers, omitted)) = response else {
        return Err(unexpected_reply());
    };
    if as_json {
        transfers.iter().try_for_each(|transfer| print_line(json::line(transfer)))?;
    } else if transfers.is_empty() {
        print_note("there are no file transfers");
    } else {
        render(&transfers).iter().try_for_each(print_line)?;
    }
    if omitted > 0 {
        print_note(format_args!("{} not shown", count(omitted, "more transfer")));
    }
    Ok(())
}

/// Renders the table of transfers. An indented line under a row gives its cause.
pub fn render(transfers: &[FileTransfer]) -> Vec<String> {
    let headings = ["ID", "FILE", "PARTNER", "STATE", "SIZE", "PROGRESS"];
    let mut lines = table(headings, transfers.iter().map(row));
    let rows = lines.split_off(1);
    for (row, transfer) in rows.into_iter().zip(transfers) {
        lines.push(row);
        lines.extend(transfer.cause.iter().map(|cause| format!("  {cause}")));
    }
    lines
}

fn row(transfer: &FileTransfer) -> [String; 6] {
    let preposition = if transfer.direction == FileDirection::Send { "to" } else { "from" };
    let is_done = transfer.state == FileState::Done;
    let percent = u128::from(transfer.bytes) * 100 / u128::from(transfer.size.max(1));
    let mut progress = format!("{}%", if is_done { 100 } else { percent });
    if let Some((rate, left)) = transfer.bytes_per_s.zip(transfer.left_s) {
        progress += &format!(", {}/s, {} left", size(rate), format_seconds(left));
    }
    [
        transfer.id.clone(),
        shortened(&transfer.name),
        format!("{preposition} {}", transfer.partner),
        transfer.state.to_string(),
        size(transfer.size),
        progress,
    ]
}

/// Keeps the end of a long name, so that one name does not make every row too wide.
fn shortened(name: &str) -> String {
    match name.char_indices().nth_back(MAX_NAME_WIDTH - 1) {
        Some((start, _)) if start > 0 => format!("…{}", &name[start..]),
        _ => name.into(),
    }
}
