//! `status`.

use super::failure::{Code, cannot};
use super::terminal::{say, table};
use super::{Agent, Outcome, json};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;
use xmitq_core::message::text::{count, duration, size};
use xmitq_core::wire::admin::Inhibits;
use xmitq_core::wire::status::{ChannelState, ChannelStatus, ListenerStatus, QueueStatus, Status};

#[derive(clap::Args)]
pub struct Args {
    /// One JSON object
    #[arg(long)]
    json: bool,
    /// Show it again every second
    #[arg(long)]
    watch: bool,
    /// Exit with 1 if a channel is neither running nor idle, or there is a warning
    #[arg(long, conflicts_with = "watch")]
    check: bool,
}

pub fn run(agent: &Agent, args: &Args) -> Outcome {
    let client = agent.connect("xmitq status")?;
    loop {
        let status = client.status()?;
        if args.watch && !args.json && io::stdout().is_terminal() {
            io::stdout().write_all(b"\x1b[H\x1b[J").map_err(cannot("write the output"))?;
        }
        if args.json {
            say(json::line(&status))
        } else {
            render(&status).iter().try_for_each(say)
        }?;
        if !args.watch {
            return if args.check { check(&status) } else { Ok(()) };
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn check(status: &Status) -> Outcome {
    let unwell = status.channels.iter().filter(|channel| channel.reason.is_some());
    let whose = |channel: &ChannelStatus| {
        let is_shared =
            status.channels.iter().filter(|other| other.name == channel.name).nth(1).is_some();
        if is_shared { format!(" for {}", channel.partner) } else { String::new() }
    };
    let mut troubles: Vec<_> = unwell
        .map(|channel| format!("{} is {}{}", channel.name, channel.state, whose(channel)))
        .collect();
    troubles.extend(status.listeners.iter().filter_map(|listener| listener.reason.clone()));
    if !status.warnings.is_empty() {
        troubles.push(count(status.warnings.len(), "warning"));
    }
    if troubles.is_empty() { Ok(()) } else { Err(Code::Failed.because(troubles.join(", "))) }
}

fn render(status: &Status) -> Vec<String> {
    let disk =
        status.disk_free.map(|free| format!(", {} of disk free", size(free))).unwrap_or_default();
    let role = match (&*status.store, &status.standby) {
        (_, Some(_)) => ", standby",
        ("postgres", None) if status.store_open => ", active on PostgreSQL",
        _ => "",
    };
    let mut lines = vec![format!("{}{role}{disk}", status.name), String::new()];
    let heads = ["QUEUE", "TYPE", "DEPTH", "OLDEST", "READERS", "INHIBITED"];
    match &status.standby {
        Some(why) => lines.push(why.clone()),
        None => lines.extend(table(heads, status.queues.iter().map(queue_row))),
    }
    if !status.channels.is_empty() {
        let heads =
            ["CHANNEL", "TYPE", "PARTNER", "STATE", "SINCE", "MESSAGES", "BYTES", "IN DOUBT"];
        lines.push(String::new());
        let mut rows = table(heads, status.channels.iter().map(channel_row)).into_iter();
        lines.extend(rows.next());
        for (row, channel) in rows.zip(&status.channels) {
            let is_idle = channel.state == ChannelState::Inactive;
            let idle = || match channel.connections {
                Some(connections) => Some(count(connections, "connection")),
                None => is_idle.then(|| format!("idle{}", next_try(channel))),
            };
            let details = reason(channel)
                .or_else(idle)
                .into_iter()
                .chain(channel.exits.iter().map(ToString::to_string));
            lines.push(row);
            lines.extend(details.map(|detail| format!("  {detail}")));
        }
    }
    if let Some(cluster) = &status.cluster {
        lines.push(String::new());
        lines.extend(super::cluster::render(cluster));
    }
    if !status.listeners.is_empty() {
        let heads = ["LISTENER", "ADDRESS", "TLS", "CONNECTIONS", "MESSAGES", "BYTES"];
        lines.push(String::new());
        lines.extend(table(heads, status.listeners.iter().map(listener_row)));
        lines.extend(
            status.listeners.iter().filter_map(|it| Some(format!("  {}", it.reason.as_ref()?))),
        );
    }
    lines.extend(status.subscriptions.first().map(|_| String::new()));
    lines.extend(super::subscribe::render(&status.subscriptions));
    lines.extend(status.warnings.first().map(|_| String::new()));
    lines.extend(status.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

pub fn reason(channel: &ChannelStatus) -> Option<String> {
    channel.reason.as_ref().map(|reason| format!("{reason}{}", next_try(channel)))
}

fn next_try(channel: &ChannelStatus) -> String {
    channel.next_retry_s.map(|left| format!(" (next try in {})", seconds(left))).unwrap_or_default()
}

fn queue_row(queue: &QueueStatus) -> [String; 6] {
    let oldest = queue.oldest_age_s.map_or("-".into(), seconds);
    [
        queue.name.clone(),
        queue.kind.clone(),
        queue.depth.to_string(),
        oldest,
        queue.consumers.to_string(),
        Inhibits { puts: queue.put_inhibited, gets: queue.get_inhibited }.to_string(),
    ]
}

fn listener_row(listener: &ListenerStatus) -> [String; 6] {
    [
        listener.protocol.clone(),
        listener.address.clone(),
        if listener.tls { "yes" } else { "no" }.into(),
        listener.connections.to_string(),
        listener.messages.to_string(),
        size(listener.bytes),
    ]
}

fn channel_row(channel: &ChannelStatus) -> [String; 8] {
    let since =
        humantime::parse_rfc3339(&channel.since).ok().and_then(|since| since.elapsed().ok());
    [
        channel.name.clone(),
        channel.kind.clone(),
        channel.partner.clone(),
        channel.state.to_string(),
        format!("{} ago", duration(since.unwrap_or_default())),
        channel.messages.to_string(),
        size(channel.bytes),
        channel.in_doubt.to_string(),
    ]
}
