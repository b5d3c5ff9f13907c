//! `xmitq status` shows an agent's queues, channels, listeners and subscriptions.

use super::cluster;
use crate::agent_args::AgentArgs;
use crate::commands::file;
use crate::commands::messaging::subscription;
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::retry;
use crate::terminal::{format_seconds, print_line, table};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;
use xmitq_core::message::text::{count, duration, size};
use xmitq_core::message::{json, user_input};
use xmitq_core::wire::admin::Inhibits;
use xmitq_core::wire::files::FilesStatus;
use xmitq_core::wire::status::{ChannelState, ChannelStatus, ListenerStatus, QueueStatus, Status};

/// A channel that has just connected looks healthy until its first message meets a full queue. So
/// `--check --wait` succeeds only if the check still passes after this long.
const RECHECK_AFTER: Duration = Duration::from_secs(1);
/// A channel with no backlog shows its rate only from this many bytes per second.
const MIN_RATE_SHOWN: u64 = 1000;

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Print the status as one JSON object
    #[arg(long)]
    json: bool,
    /// Refresh the status every second
    #[arg(long)]
    watch: bool,
    /// Exit with status 1 if there is a problem: a warning, a listener that has reached its
    /// connection limit, or a channel that is neither running nor idle
    #[arg(long, conflicts_with = "watch")]
    check: bool,
    /// How long to wait for the agent to start, such as 30s. With --check, also wait until the
    /// check passes twice, a second apart
    #[arg(long, value_name = "DURATION", value_parser = user_input::duration)]
    wait: Option<Duration>,
}

pub fn run(agent: &AgentArgs, args: &StatusArgs) -> Outcome {
    let connect_and_fetch = || {
        let client = agent.connect("xmitq status")?;
        let mut status = client.status()?;
        if args.check && args.wait.is_some() && check(&status).is_ok() {
            std::thread::sleep(RECHECK_AFTER);
            status = client.status()?;
        }
        Ok((client, status))
    };
    let check_if_asked = |status: &Status| if args.check { check(status) } else { Ok(()) };
    let (client, mut status) =
        retry::when_ready(args.wait, connect_and_fetch, |(_, status)| check_if_asked(status))?;
    loop {
        if args.watch && !args.json && io::stdout().is_terminal() {
            io::stdout().write_all(b"\x1b[H\x1b[J").map_err(cannot("write the output"))?;
        }
        if args.json {
            print_line(json::line(&status))?;
        } else {
            render(&status).iter().try_for_each(print_line)?;
        }
        if !args.watch {
            return check_if_asked(&status);
        }
        std::thread::sleep(Duration::from_secs(1));
        status = client.status()?;
    }
}

fn check(status: &Status) -> Outcome {
    let unhealthy = status.channels.iter().filter(|channel| channel.reason.is_some());
    let partner_suffix = |channel: &ChannelStatus| {
        let is_shared =
            status.channels.iter().filter(|other| other.name == channel.name).nth(1).is_some();
        if is_shared { format!(" for partner {}", channel.partner) } else { String::new() }
    };
    let mut problems: Vec<_> = unhealthy
        .map(|channel| {
            format!("channel {} is {}{}", channel.name, channel.state, partner_suffix(channel))
        })
        .collect();
    problems.extend(status.listeners.iter().filter_map(|listener| listener.reason.clone()));
    if !status.warnings.is_empty() {
        problems.push(format!("the agent has {}", count(status.warnings.len(), "warning")));
    }
    if problems.is_empty() { Ok(()) } else { Err(ExitStatus::Failed.because(problems.join(", "))) }
}

fn render(status: &Status) -> Vec<String> {
    let disk = status
        .disk_free
        .map(|free| format!(", {} of disk space free", size(free)))
        .unwrap_or_default();
    let role = match (&*status.store, &status.standby) {
        (_, Some(_)) => ", standby",
        ("postgres", None) if status.store_open => ", active on PostgreSQL",
        _ => "",
    };
    let mut lines = vec![format!("{}{role}{disk}", status.name), String::new()];
    let headings = ["QUEUE", "TYPE", "DEPTH", "OLDEST", "CONSUMERS", "INHIBITED"];
    match &status.standby {
        Some(why) => lines.push(why.clone()),
        None => lines.extend(table(headings, status.queues.iter().map(queue_row))),
    }
    if !status.channels.is_empty() {
        lines.push(String::new());
        lines.extend(render_channels(&status.channels));
    }
    if let Some(cluster) = &status.cluster {
        lines.push(String::new());
        lines.extend(cluster::render(cluster));
    }
    if !status.listeners.is_empty() {
        let headings = ["LISTENER", "ADDRESS", "TLS", "CONNECTIONS", "MESSAGES", "BYTES"];
        lines.push(String::new());
        lines.extend(table(headings, status.listeners.iter().map(listener_row)));
        let reasons = status.listeners.iter().filter_map(|listener| listener.reason.as_ref());
        lines.extend(reasons.map(|reason| format!("  {reason}")));
    }
    if !status.subscriptions.is_empty() {
        lines.push(String::new());
        lines.extend(subscription::render(&status.subscriptions));
    }
    lines.extend(render_files(&status.files));
    if !status.warnings.is_empty() {
        lines.push(String::new());
    }
    lines.extend(status.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

/// An agent that has had nothing to do with files shows nothing about them.
fn render_files(files: &FilesStatus) -> Vec<String> {
    let FilesStatus { sending, receiving, failed, sent, received, .. } = *files;
    if [sending, receiving, failed, sent, received] == [0; 5] {
        return Vec::new();
    }
    let summary = format!(
        "files: {sending} to send ({} left), {receiving} arriving, {failed} failed; since the \
         start, {sent} sent and {received} received",
        size(files.bytes_left)
    );
    let mut lines = vec![String::new(), summary];
    if !files.transfers.is_empty() {
        lines.extend(file::render(&files.transfers));
    }
    lines
}

/// Renders the table of channels. Indented lines under a row give its reason, its traffic and its
/// exits.
fn render_channels(channels: &[ChannelStatus]) -> Vec<String> {
    let headings =
        ["CHANNEL", "TYPE", "PARTNER", "STATE", "SINCE", "MESSAGES", "BYTES", "IN DOUBT"];
    let mut lines = table(headings, channels.iter().map(channel_row));
    let rows = lines.split_off(1);
    for (row, channel) in rows.into_iter().zip(channels) {
        lines.push(row);
        if let Some(detail) = reason(channel).or_else(|| activity(channel)) {
            lines.push(format!("  {detail}"));
        }
        lines.extend(
            channel.waiting.iter().chain(&traffic(channel)).map(|line| format!("  {line}")),
        );
        lines.extend(channel.exits.iter().map(|exit| format!("  {exit}")));
    }
    lines
}

fn activity(channel: &ChannelStatus) -> Option<String> {
    if let Some(connections) = channel.connections {
        return Some(count(connections, "connection"));
    }
    let is_idle = channel.state == ChannelState::Inactive && channel.waiting.is_none();
    is_idle.then(|| format!("idle{}", next_try(channel)))
}

/// Describes how messages are moving. A channel with little to do has no such line.
fn traffic(channel: &ChannelStatus) -> Option<String> {
    let rate = channel.bytes_per_s?;
    if channel.transfer.is_none() && channel.backlog_s.is_none() && rate < MIN_RATE_SHOWN {
        return None;
    }
    let limit = channel.max_rate.map(|limit| format!(" (limit {}/s)", size(limit)));
    let mut parts = vec![format!("{}/s{}", size(rate), limit.unwrap_or_default())];
    parts.extend(
        channel.round_trip_s.map(|time| format!("round trip {}", format_seconds(time.max(0.001)))),
    );
    parts.extend(channel.transfer.map(|transfer| {
        let percent = transfer.bytes.saturating_mul(100) / transfer.size.max(1);
        format!("large message at {} of {} ({percent}%)", size(transfer.bytes), size(transfer.size))
    }));
    parts.extend(
        channel.backlog_s.map(|time| format!("backlog clears in about {}", format_seconds(time))),
    );
    Some(parts.join(", "))
}

/// Returns why the channel is unhealthy, and when it will try again.
pub fn reason(channel: &ChannelStatus) -> Option<String> {
    channel.reason.as_ref().map(|reason| format!("{reason}{}", next_try(channel)))
}

fn next_try(channel: &ChannelStatus) -> String {
    channel
        .next_retry_s
        .map(|left| format!(" (next try in {})", format_seconds(left)))
        .unwrap_or_default()
}

fn queue_row(queue: &QueueStatus) -> [String; 6] {
    let oldest = queue.oldest_age_s.map_or("-".into(), format_seconds);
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
