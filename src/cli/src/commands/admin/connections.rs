//! `xmitq connections` lists the clients that are connected, or closes one.

use crate::agent_args::AgentArgs;
use crate::failure::{Outcome, unexpected_reply};
use crate::terminal::{print_line, print_note, table};
use xmitq_core::message::json;
use xmitq_core::message::text::{count, joined, timestamp};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::connections::{ConnectionStatus, QueueUse};

#[derive(clap::Args)]
pub struct ConnectionsArgs {
    /// Close the connection that has this id. Its unacknowledged messages return to their queues
    #[arg(long, value_name = "ID", conflicts_with = "json")]
    close: Option<u64>,
    /// Print each connection as a JSON object, one per line
    #[arg(long)]
    json: bool,
}

pub fn run(agent: &AgentArgs, args: ConnectionsArgs) -> Outcome {
    if let Some(id) = args.close {
        agent.request_change(AdminRequest::CloseConnection(id))?;
        print_note(format_args!("closed connection {id}"));
        return Ok(());
    }
    let response = agent.connect("xmitq connections")?.admin_request(AdminRequest::Connections)?;
    let AdminResponse::Connections(connections) = response else { return Err(unexpected_reply()) };
    if args.json {
        return connections.iter().try_for_each(|connection| print_line(json::line(connection)));
    }
    if connections.is_empty() {
        print_note("no other client is connected");
        return Ok(());
    }
    let headings = ["ID", "USER", "PROTOCOL", "FROM", "APPLICATION", "SINCE", "HOLDS"];
    table(headings, connections.into_iter().map(row)).iter().try_for_each(print_line)
}

fn row(connection: ConnectionStatus) -> [String; 7] {
    let ConnectionStatus { id, user, application, protocol, from, since, queues } = connection;
    let from = from.unwrap_or_else(|| "this host".into());
    let holds = if queues.is_empty() {
        "nothing".into()
    } else {
        joined(queues.iter().map(describe), "; ")
    };
    [id.to_string(), user, protocol, from, application, timestamp(since), holds]
}

fn describe(QueueUse { queue, subscription, consumers, leased, temporary }: &QueueUse) -> String {
    let name =
        subscription.as_ref().map_or(queue.to_string(), |name| format!("subscription {name}"));
    let uses = [
        temporary.then(|| "temporary".into()),
        (*consumers > 0).then(|| count(*consumers, "consumer")),
        (*leased > 0).then(|| count(*leased, "unacknowledged message")),
    ];
    format!("{name}: {}", joined(uses.into_iter().flatten(), ", "))
}
