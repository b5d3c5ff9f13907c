//! `channel start|stop|ping|skip|resolve`.

use super::failure::{Code, garbled};
use super::sink::{Format, Output};
use super::terminal::{note, say};
use super::{Agent, Failure, Outcome, status};
use std::collections::BTreeMap;
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, joined, suggestion};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse, ChannelAction, Resolution};
use xmitq_core::wire::command::{Among, Browse};
use xmitq_core::wire::status::ChannelStatus;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a channel that is stopped, or have one that is waiting or idle call now
    Start(Which),
    /// Settle what is in flight and stop, until `channel start`, across restarts too
    Stop(Which),
    /// See whether the partner answers, through TLS and the exits; no message moves
    Ping(Which),
    /// Make a dead letter of the message that holds the channel up
    Skip(Which),
    /// List the messages in doubt as JSON, or decide what becomes of them
    Resolve {
        #[command(flatten)]
        which: Which,
        /// Send them again; any that did arrive will then have arrived twice
        #[arg(long)]
        resend: bool,
        /// Delete them, from a stopped channel; any that did not arrive are then lost
        #[arg(long, conflicts_with = "resend")]
        discard: bool,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The channel; for resolve, a transmission queue that has lost its channel will also do
    name: Name,
    /// One of its partners, if it has many
    #[arg(long, value_name = "NAME")]
    partner: Option<Name>,
}

pub fn run(agent: &Agent, command: Command) -> Outcome {
    let (which, action) = match command {
        Command::Start(which) => (which, ChannelAction::Start),
        Command::Stop(which) => (which, ChannelAction::Stop),
        Command::Ping(which) => (which, ChannelAction::Ping),
        Command::Skip(which) => (which, ChannelAction::Skip),
        Command::Resolve { which, resend: true, .. } => {
            (which, ChannelAction::Resolve(Resolution::Resend))
        }
        Command::Resolve { which, discard: true, .. } => {
            (which, ChannelAction::Resolve(Resolution::Discard))
        }
        Command::Resolve { which, .. } => return list_in_doubt(agent, &which),
    };
    let was_stranded =
        matches!(action, ChannelAction::Resolve(_)) && !stranded_queues(agent, &which)?.is_empty();
    let order =
        AdminRequest::Channel { name: which.name.clone(), partner: which.partner.clone(), action };
    let AdminResponse::Operated(outcomes) = agent.order(order)? else { return Err(garbled()) };
    for said in outcomes.iter().flatten().flatten() {
        if action == ChannelAction::Ping { say(said)? } else { note(said) }
    }
    let mut refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    if let Some(first) = refusals.next() {
        return Err(refusals.fold(Code::Failed.because(first), |failure, next| {
            failure.and(format_args!("error: {next}"))
        }));
    }
    if !was_stranded && !matches!(action, ChannelAction::Ping | ChannelAction::Skip) {
        note(format_args!("{} is {}", which.name, states(&rows(agent, &which)?)));
    }
    Ok(())
}

fn states(rows: &[ChannelStatus]) -> String {
    if let [row] = rows {
        let reason = status::reason(row).map(|reason| format!(": {reason}"));
        return format!("{}{}", row.state, reason.unwrap_or_default());
    }
    let mut counts = BTreeMap::<_, u64>::new();
    rows.iter().for_each(|row| *counts.entry(row.state.to_string()).or_default() += 1);
    joined(
        counts.iter().map(|(state, n)| format!("{state} for {}", count(*n, "partner"))),
        ", and ",
    )
}

/// At least one.
fn rows(agent: &Agent, Which { name, partner }: &Which) -> Outcome<Vec<ChannelStatus>> {
    let status = agent.connect("xmitq channel")?.status()?;
    let (mut rows, others): (Vec<_>, Vec<_>) =
        status.channels.into_iter().partition(|row| row.name == name.as_str());
    let missing = |what: String| -> Failure {
        Code::Failed.because(format_args!("{} has no {what}", status.name))
    };
    if rows.is_empty() {
        let hint = suggestion(name.as_str(), others.iter().map(|row| row.name.as_str()));
        return Err(missing(format!("channel {name}{hint}")));
    }
    let Some(partner) = partner else { return Ok(rows) };
    rows.retain(|row| row.partner == partner.as_str());
    if rows.is_empty() { Err(missing(format!("partner {partner} on {name}"))) } else { Ok(rows) }
}

/// The queues on which the channel left messages in doubt when it was changed or removed.
fn stranded_queues(agent: &Agent, which: &Which) -> Outcome<Vec<Name>> {
    let stranded = agent.connect("xmitq channel")?.status()?.stranded.into_iter();
    let meant = stranded.filter(|it| it.is_meant_by(&which.name, which.partner.as_ref()));
    Ok(meant.map(|it| it.queue).collect())
}

fn list_in_doubt(agent: &Agent, which: &Which) -> Outcome {
    let mut queues = stranded_queues(agent, which)?;
    let is_stranded = !queues.is_empty();
    if !is_stranded {
        for row in rows(agent, which)? {
            let queue = row.transmission_queue.and_then(|queue| queue.parse().ok());
            queues.push(queue.ok_or_else(|| {
                Code::Failed
                    .because("messages are in doubt only at the end that sends; resolve them there")
            })?);
        }
    }
    let mut listed = 0;
    for queue in &queues {
        let browse = Browse::new(queue.clone().into(), Default::default());
        let browser = agent
            .connect("xmitq channel")?
            .into_browser(Browse { among: Among::InDoubt, ..browse }, u64::MAX);
        listed += Output::new(Format::Json)?.show(browser)?;
    }
    match listed {
        // The first release did not record which channel had sent them.
        0 => match &agent.connect("xmitq channel")?.status()?.stranded[..] {
            [] => note("nothing is in doubt"),
            [first, ..] => note(format_args!(
                "nothing is in doubt there, but {0} has messages in doubt and no channel; see \
                 `xmitq channel resolve {0}`",
                first.queue
            )),
        },
        listed if is_stranded => note(format_args!(
            "{} in doubt on {}, which no channel reads any more. A channel from there to the same \
             partner finds out by itself which have arrived. Use --resend or --discard only if you \
             cannot define one",
            count(listed, "message"),
            joined(&queues, " and ")
        )),
        listed => note(format_args!(
            "{} in doubt, which may or may not have arrived. The channel finds out by itself when it \
             reaches the same partner store. Use --resend or --discard only if that store is gone for good",
            count(listed, "message")
        )),
    }
    Ok(())
}
