//! `xmitq channel start|stop|ping|skip|resolve` operates a channel.

use super::status;
use crate::agent_args::AgentArgs;
use crate::commands::messaging::sink::{Format, Output, PREVIEW_BYTES};
use crate::failure::{ExitStatus, Failure, Outcome, unexpected_reply};
use crate::terminal::{print_line, print_note};
use std::collections::BTreeMap;
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, joined, suggestion};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse, ChannelAction, Resolution};
use xmitq_core::wire::command::{Browse, BrowseScope};
use xmitq_core::wire::status::ChannelStatus;

#[derive(clap::Subcommand)]
pub enum ChannelCommand {
    /// Start a stopped channel, or make a retrying or idle channel connect immediately
    Start(ChannelArgs),
    /// Stop a channel after it finishes the messages that it is transferring. The channel stays
    /// stopped until you run `xmitq channel start`, even if the agent restarts
    Stop(ChannelArgs),
    /// Check that the partner responds. The check uses the channel's TLS settings and exits, but
    /// sends no message
    Ping(ChannelArgs),
    /// Move the message that is blocking the channel to the dead-letter queue
    Skip(ChannelArgs),
    /// List the messages in doubt (sent but not confirmed) as JSON, or resend or discard them
    Resolve {
        #[command(flatten)]
        channel: ChannelArgs,
        /// Send the messages in doubt again; any that a consumer already got will be duplicated
        #[arg(long)]
        resend: bool,
        /// Delete the messages in doubt; any that had not arrived will be lost. The channel must be
        /// stopped
        #[arg(long, conflicts_with = "resend")]
        discard: bool,
    },
}

#[derive(clap::Args)]
pub struct ChannelArgs {
    /// The name of the channel; `xmitq channel resolve` also accepts the name of a transmission
    /// queue that no longer has a channel
    name: Name,
    /// Act only for this partner, if the channel has several partners
    #[arg(long, value_name = "NAME")]
    partner: Option<Name>,
}

pub fn run(agent: &AgentArgs, command: ChannelCommand) -> Outcome {
    let (channel, action) = match command {
        ChannelCommand::Start(channel) => (channel, ChannelAction::Start),
        ChannelCommand::Stop(channel) => (channel, ChannelAction::Stop),
        ChannelCommand::Ping(channel) => (channel, ChannelAction::Ping),
        ChannelCommand::Skip(channel) => (channel, ChannelAction::Skip),
        ChannelCommand::Resolve { channel, resend: true, .. } => {
            (channel, ChannelAction::Resolve(Resolution::Resend))
        }
        ChannelCommand::Resolve { channel, discard: true, .. } => {
            (channel, ChannelAction::Resolve(Resolution::Discard))
        }
        ChannelCommand::Resolve { channel, .. } => return list_in_doubt(agent, &channel),
    };
    let was_stranded = matches!(action, ChannelAction::Resolve(_))
        && !stranded_queues(agent, &channel)?.is_empty();
    let request = AdminRequest::Channel {
        name: channel.name.clone(),
        partner: channel.partner.clone(),
        action,
    };
    let AdminResponse::Operated(outcomes) = agent.request_change(request)? else {
        return Err(unexpected_reply());
    };
    for reply in outcomes.iter().flatten().flatten() {
        if action == ChannelAction::Ping { print_line(reply)? } else { print_note(reply) }
    }
    let mut refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    if let Some(first) = refusals.next() {
        return Err(refusals.fold(ExitStatus::Failed.because(first), |failure, next| {
            failure.with_note(format_args!("error: {next}"))
        }));
    }
    // The action has succeeded, so the command does too, even if there is no state to show. A
    // channel may not exist after its stop is lifted, or once its cluster member has been removed.
    if !was_stranded
        && !matches!(action, ChannelAction::Ping | ChannelAction::Skip)
        && let Ok(rows) = channel_statuses(agent, &channel)
    {
        print_note(format_args!("channel {} is {}", channel.name, describe_states(&rows)));
    }
    Ok(())
}

fn describe_states(rows: &[ChannelStatus]) -> String {
    if let [row] = rows {
        let reason =
            status::reason(row).or(row.waiting.clone()).map(|reason| format!(": {reason}"));
        return format!("{}{}", row.state, reason.unwrap_or_default());
    }
    let mut counts = BTreeMap::<_, u64>::new();
    for row in rows {
        *counts.entry(row.state.to_string()).or_default() += 1;
    }
    joined(
        counts.iter().map(|(state, n)| format!("{state} for {}", count(*n, "partner"))),
        ", and ",
    )
}

/// Returns the status of the channel for each partner that is meant, and fails if there is none.
fn channel_statuses(
    agent: &AgentArgs,
    ChannelArgs { name, partner }: &ChannelArgs,
) -> Outcome<Vec<ChannelStatus>> {
    let status = agent.connect("xmitq channel")?.status()?;
    let (mut rows, others): (Vec<_>, Vec<_>) =
        status.channels.into_iter().partition(|row| row.name == name.as_str());
    let missing = |what: String| -> Failure {
        ExitStatus::Failed.because(format_args!("agent {} has no {what}", status.name))
    };
    if rows.is_empty() {
        let hint = suggestion(name.as_str(), others.iter().map(|row| row.name.as_str()));
        return Err(missing(format!("channel {name}{hint}")));
    }
    let Some(partner) = partner else { return Ok(rows) };
    rows.retain(|row| row.partner == partner.as_str());
    if rows.is_empty() {
        Err(missing(format!("partner {partner} on channel {name}")))
    } else {
        Ok(rows)
    }
}

/// Returns the queues on which the channel left messages in doubt when it was changed or removed.
fn stranded_queues(agent: &AgentArgs, channel: &ChannelArgs) -> Outcome<Vec<Name>> {
    let stranded = agent.connect("xmitq channel")?.status()?.stranded.into_iter();
    let matching =
        stranded.filter(|entry| entry.is_selected_by(&channel.name, channel.partner.as_ref()));
    Ok(matching.map(|entry| entry.queue).collect())
}

fn list_in_doubt(agent: &AgentArgs, channel: &ChannelArgs) -> Outcome {
    let mut queues = stranded_queues(agent, channel)?;
    let is_stranded = !queues.is_empty();
    if !is_stranded {
        for row in channel_statuses(agent, channel)? {
            let queue = row.transmission_queue.and_then(|queue| queue.parse().ok());
            queues.push(queue.ok_or_else(|| {
                ExitStatus::Failed.because(
                    "this end of the channel does not send, so it has no messages in doubt; run \
                     `xmitq channel resolve` on the sending agent",
                )
            })?);
        }
    }
    let mut listed_count = 0;
    for queue in &queues {
        let browse = Browse::new(queue.clone().into(), Default::default());
        let browser = agent
            .connect("xmitq channel")?
            .into_browser(Browse { scope: BrowseScope::InDoubt, ..browse }, u64::MAX);
        listed_count += Output::new(Format::JsonPreview)?.write_all(browser)?;
    }
    if listed_count > 0 {
        let commands = queues.iter().map(|queue| format!("`xmitq browse {queue} --json`"));
        print_note(format_args!(
            "the list above shows at most {PREVIEW_BYTES} bytes of each body; to save the whole \
             messages, run {}",
            joined(commands, " and ")
        ));
    }
    match listed_count {
        // The first release of xmitq did not record which channel had sent a message in doubt, so a
        // stranded queue may match no channel's name.
        0 => match &agent.connect("xmitq channel")?.status()?.stranded[..] {
            [] => print_note("no messages are in doubt"),
            [first, ..] => print_note(format_args!(
                "this channel has no messages in doubt. However, transmission queue {0} has \
                 messages in doubt, and no channel sends from that queue; list those messages with \
                 `xmitq channel resolve {0}`",
                first.queue
            )),
        },
        listed_count if is_stranded => print_note(format_args!(
            "{} in doubt on {}, which no channel sends from any more. Define a channel that sends \
             from the same transmission queue to the same partner as before. The new channel finds \
             out automatically which messages arrived. Use `--resend` or `--discard` only if you \
             cannot define the channel",
            count(listed_count, "message"),
            joined(&queues, " and ")
        )),
        listed_count => print_note(format_args!(
            "{} in doubt, which may or may not have arrived; the channel resolves this \
             automatically when it reconnects, by checking the partner's store. Use `--resend` or \
             `--discard` only if the partner's store is permanently lost",
            count(listed_count, "message")
        )),
    }
    Ok(())
}
