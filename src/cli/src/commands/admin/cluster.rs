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
    /// Tell the other members to avoid sending messages to this member, until `xmitq cluster
    /// resume`
    Suspend,
    /// Make this member active again after `xmitq cluster suspend` or `xmitq cluster drain`. If
    /// this member was removed, it rejoins the cluster
    Resume,
    /// Suspend this member, and move the messages from its clustered queues (`cluster = true`) to
    /// other members. The command waits until no messages are left
    Drain(DrainArgs),
    /// Remove this member from the cluster. On a repository, you can instead name another member
    /// that is permanently down
    Remove {
        /// The member to remove [default: this member]
        member: Option<Name>,
    },
}

#[derive(clap::Args)]
pub struct DrainArgs {
    /// Exit with status 1 if messages remain after this long; the drain continues in the agent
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
    print_note(format_args!("{who} is now {state}; the repositories will tell the other members"));
    Ok(())
}

fn await_drained(agent: &AgentArgs, wait: Duration) -> Outcome {
    let client = agent.connect("xmitq cluster")?;
    let began = Instant::now();
    loop {
        match describe_undrained_queues(&client.status()?) {
            Some(left) if left.is_empty() => break,
            left if began.elapsed() >= wait => {
                let left = left.map_or("the agent's store is not responding".into(), |left| {
                    joined(left, ", ")
                });
                let why = format!("the drain has not finished after {}: {left}", duration(wait));
                return Err(ExitStatus::Failed.because(why).with_note(
                    "the agent continues to drain. A message stays on this member if it is in a \
                     group, or if a consumer holds it. A message also stays if no other active, \
                     reachable member has a queue of the same name. Cluster updates for a \
                     repository stay while that repository is down",
                ));
            }
            _ => std::thread::sleep(POLL),
        }
    }
    print_note(
        "this member is drained; run `xmitq cluster resume` to make it active again, or `xmitq \
         cluster remove` to remove it from the cluster",
    );
    Ok(())
}

/// Describes what the member's clustered queues and the cluster's transmission queues still hold.
/// Returns `None` if the status has no cluster, as when the store does not respond.
fn describe_undrained_queues(status: &Status) -> Option<Vec<String>> {
    let members = &status.cluster.as_ref()?.members;
    let own = members.iter().filter(|member| member.name == status.name);
    let offered = own.flat_map(|member| &member.queues).map(|offer| &offer.name);
    let names: Vec<_> =
        offered.chain(members.iter().flat_map(|member| &member.transmission_queue)).collect();
    let left = status.queues.iter().filter(|queue| queue.depth > 0 && names.contains(&&queue.name));
    Some(
        left.map(|queue| {
            format!("queue {} still has {}", queue.name, count(queue.depth, "message"))
        })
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
