//! `xmitq channel start|stop|ping|skip|resolve` operates a channel.

use super::status;
use crate::agent_args::AgentArgs;
use crate::commands::messaging::sink::{Format, Output};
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
    /// Start a channel that is stopped, or have one that is waiting or idle call now
    Start(ChannelArgs),
    /// Settle what is in flight and stop, until `channel start`, across restarts too
    Stop(ChannelArgs),
    /// See whether the partner answers, through TLS and the exits; no message moves
    Ping(ChannelArgs),
    /// Make a dead letter of the message that holds the channel up
    Skip(ChannelArgs),
    /// List the messages in doubt as JSON, or decide what becomes of them
    Resolve {
        #[command(flatten)]
        channel: ChannelArgs,
        /// Send them again; any that did arrive will then have arrived twice
        #[arg(long)]
        resend: bool,
        /// Delete them, from a stopped channel; any that did not arrive are then lost
        #[arg(long, conflicts_with = "resend")]
        discard: bool,
    },
}

#[derive(clap::Args)]
pub struct ChannelArgs {
    /// The channel; for resolve, a transmission queue that has lost its channel will also do
    name: Name,
    /// One of its partners, if it has many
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
    if !was_stranded && !matches!(action, ChannelAction::Ping | ChannelAction::Skip) {
        print_note(format_args!(
            "{} is {}",
            channel.name,
            describe_states(&channel_statuses(agent, &channel)?)
        ));
    }
    Ok(())
}

fn describe_states(rows: &[ChannelStatus]) -> String {
    if let [row] = rows {
        let reason = status::reason(row).map(|reason| format!(": {reason}"));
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
        ExitStatus::Failed.because(format_args!("{} has no {what}", status.name))
    };
    if rows.is_empty() {
        let hint = suggestion(name.as_str(), others.iter().map(|row| row.name.as_str()));
        return Err(missing(format!("channel {name}{hint}")));
    }
    let Some(partner) = partner else { return Ok(rows) };
    rows.retain(|row| row.partner == partner.as_str());
    if rows.is_empty() { Err(missing(format!("partner {partner} on {name}"))) } else { Ok(rows) }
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
                ExitStatus::Failed
                    .because("messages are in doubt only at the end that sends; resolve them there")
            })?);
        }
    }
    let mut listed_count = 0;
    for queue in &queues {
        let browse = Browse::new(queue.clone().into(), Default::default());
        let browser = agent
            .connect("xmitq channel")?
            .into_browser(Browse { scope: BrowseScope::InDoubt, ..browse }, u64::MAX);
        listed_count += Output::new(Format::Json)?.write_all(browser)?;
    }
    match listed_count {
        // The first release of xmitq did not record which channel had sent a message in doubt, so a
        // stranded queue may match no channel's name.
        0 => match &agent.connect("xmitq channel")?.status()?.stranded[..] {
            [] => print_note("nothing is in doubt"),
            [first, ..] => print_note(format_args!(
                "nothing is in doubt there, but {0} has messages in doubt and no channel; see \
                 `xmitq channel resolve {0}`",
                first.queue
            )),
        },
        listed_count if is_stranded => print_note(format_args!(
            "{} in doubt on {}, which no channel reads any more. A channel from there to the same \
             partner finds out by itself which have arrived. Use --resend or --discard only if you \
             cannot define one",
            count(listed_count, "message"),
            joined(&queues, " and ")
        )),
        listed_count => print_note(format_args!(
            "{} in doubt, which may or may not have arrived. The channel finds out by itself when it \
             reaches the same partner store. Use --resend or --discard only if that store is gone for good",
            count(listed_count, "message")
        )),
    }
    Ok(())
}
