//! `xmitq cluster suspend|resume|drain|remove` changes a member's state. `status` shows members
//! with [`render`].

use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome};
use crate::terminal::{print_note, table};
use std::time::{Duration, Instant};
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, duration, joined};
use xmitq_core::wire::admin::AdminRequest;
use xmitq_core::wire::notice::MemberState;
use xmitq_core::wire::status::{ClusterStatus, MemberStatus, OfferStatus, Status};

const POLL: Duration = Duration::from_millis(100);
/// The most queues that the status lists for one member.
const MAX_LISTED_QUEUES: usize = 6;

#[derive(clap::Subcommand)]
pub enum ClusterCommand {
    /// Have the other members avoid this one, until `cluster resume`
    Suspend,
    /// Take puts again after a suspension or a drain, or join again after a removal
    Resume,
    /// Suspend this member, hand the messages on its clustered queues to the others, and wait until
    /// all have gone
    Drain(DrainArgs),
    /// Take this member out of the cluster or, on a repository, one that is gone for good
    Remove {
        /// [default: this one]
        member: Option<Name>,
    },
}

#[derive(clap::Args)]
pub struct DrainArgs {
    /// Exit with 1 if messages are still here after this long; the drain goes on
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    wait: Duration,
}

pub fn run(agent: &AgentArgs, command: ClusterCommand) -> Outcome {
    let (member, state) = match &command {
        ClusterCommand::Suspend => (None, MemberState::Suspended),
        ClusterCommand::Resume => (None, MemberState::Active),
        ClusterCommand::Drain(_) => (None, MemberState::Draining),
        ClusterCommand::Remove { member } => (member.clone(), MemberState::Removed),
    };
    agent.request_change(AdminRequest::Cluster { member: member.clone(), state })?;
    if let ClusterCommand::Drain(DrainArgs { wait }) = command {
        return await_drained(agent, wait);
    }
    let who = member.map_or("this member".into(), |name| name.to_string());
    print_note(format_args!("{who} is {state}; the others learn of it through the repositories"));
    Ok(())
}

fn await_drained(agent: &AgentArgs, wait: Duration) -> Outcome {
    let client = agent.connect("xmitq cluster")?;
    let began = Instant::now();
    loop {
        match describe_undrained_queues(&client.status()?) {
            Some(left) if left.is_empty() => break,
            left if began.elapsed() >= wait => {
                let left =
                    left.map_or("the store does not answer".into(), |left| joined(left, ", "));
                return Err(ExitStatus::Failed.because(format_args!("after {}, {left}", duration(wait))).with_note(
                    "the drain goes on; a message stays while it is in a group, is held by a reader, has no other host that is active and answers, or is news for a repository that is down",
                ));
            }
            _ => std::thread::sleep(POLL),
        }
    }
    print_note(
        "this member is drained; `xmitq cluster resume` or `xmitq cluster remove` ends that",
    );
    Ok(())
}

/// Describes what the member's clustered queues and the cluster's transmission queues still hold.
/// Returns `None` if the status has no cluster, as when the store does not answer.
fn describe_undrained_queues(status: &Status) -> Option<Vec<String>> {
    let members = &status.cluster.as_ref()?.members;
    let own = members.iter().filter(|member| member.name == status.name);
    let offered = own.flat_map(|member| &member.queues).map(|offer| &offer.name);
    let names: Vec<_> =
        offered.chain(members.iter().flat_map(|member| &member.transmission_queue)).collect();
    let left = status.queues.iter().filter(|queue| queue.depth > 0 && names.contains(&&queue.name));
    Some(
        left.map(|queue| format!("{} holds {}", queue.name, count(queue.depth, "message")))
            .collect(),
    )
}

pub fn render(cluster: &ClusterStatus) -> Vec<String> {
    let first = format!("MEMBER OF {}", cluster.name);
    table(
        [&first, "STATE", "ADDRESS", "WAITING", "QUEUES (WEIGHT)"],
        cluster.members.iter().map(row),
    )
}

fn row(member: &MemberStatus) -> [String; 5] {
    let flags =
        [member.unreachable.then_some("unreachable"), member.repository.then_some("repository")];
    let state = member.state.to_string();
    let offer = |offer: &OfferStatus| {
        format!(
            "{} ({}{})",
            offer.name,
            offer.weight,
            if offer.put_inhibited { ", inhibited" } else { "" }
        )
    };
    let more = member
        .queues
        .len()
        .checked_sub(MAX_LISTED_QUEUES)
        .filter(|&more| more > 0)
        .map(|more| format!("{more} more"));
    [
        member.name.clone(),
        joined([&*state].into_iter().chain(flags.into_iter().flatten()), ", "),
        member.address.join(", "),
        member.waiting.to_string(),
        joined(member.queues.iter().take(MAX_LISTED_QUEUES).map(offer).chain(more), ", "),
    ]
}
