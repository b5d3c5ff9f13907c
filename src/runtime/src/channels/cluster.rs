//! Keeping a channel to each member of the cluster that this agent has messages for.

use super::ChannelHandle;
use crate::{Agent, Snapshot};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{ChannelDef, Config, Contact};
use xmitq_core::message::Name;
use xmitq_core::wire::status::ChannelState;
use xmitq_manager::{Checked, OperatorRequest};

const RETRY_WHILE_STORE_IS_CLOSED: Duration = Duration::from_millis(200);
const NEW_CHANNEL_POLL: Duration = Duration::from_millis(20);
const NEW_CHANNEL_POLLS: usize = 100;

/// Returns the definitions of the channels to these members.
pub fn member_channels(config: &Config, contacts: &[Contact]) -> Vec<Arc<ChannelDef>> {
    contacts.iter().filter_map(|contact| config.channels.to_member(contact)).collect()
}

pub(super) async fn follow_members(agent: Arc<Agent>) {
    let mut snapshots = agent.watch_snapshot();
    let involves_cluster = |snapshot: &Arc<Snapshot>| {
        snapshot.config.queues.cluster.is_some() || !snapshot.contacts.is_empty()
    };
    while let Ok(known) = snapshots.wait_for(involves_cluster).await.map(|now| now.contacts.clone())
    {
        if follow_next_change(&agent, known).await.is_err() {
            tokio::time::sleep(RETRY_WHILE_STORE_IS_CLOSED).await;
        }
    }
}

async fn follow_next_change(agent: &Arc<Agent>, known: Vec<Contact>) -> Checked {
    let contacts = agent.store.ask(|reply| OperatorRequest::WatchContacts { known, reply }).await?;
    agent.reconfigure(update_channels(agent.clone(), contacts)).await?
}

/// A member whose address has changed gets a new channel.
async fn update_channels(agent: Arc<Agent>, contacts: Vec<Contact>) -> Checked {
    let stopped = agent.store.stopped_channels().await?;
    let mut snapshot = Snapshot { contacts, ..Snapshot::clone(&agent.snapshot()) };
    let wanted = member_channels(&snapshot.config, &snapshot.contacts);
    let mut missing: BTreeMap<_, _> = wanted.into_iter().map(|def| (def.key(), def)).collect();

    let mut removals = Vec::new();
    for channel in std::mem::take(&mut snapshot.channels) {
        let def = channel.def();
        if missing.get(&channel.key) == Some(&def) {
            missing.remove(&channel.key);
        } else if def.is_clustered && def.sends() {
            removals.push(channel.remove());
            continue;
        }
        snapshot.channels.push(channel);
    }
    futures_util::future::join_all(removals).await;

    for def in missing.into_values() {
        snapshot.channels.push(ChannelHandle::start(&agent, def, None, &stopped));
    }
    agent.publish(snapshot);
    Ok(())
}

/// Waits briefly until the channel of a newly created transmission queue has connected or failed.
pub(super) async fn wait_for_channel(agent: &Agent, queue: &Name) {
    let has_settled = |channel: &ChannelHandle| {
        let row = channel.status.row();
        row.reason.is_none()
            || !matches!(row.state, ChannelState::Inactive | ChannelState::Connecting)
    };
    for _ in 0..NEW_CHANNEL_POLLS {
        if agent.snapshot().channel_reading(queue).is_some_and(has_settled) {
            return;
        }
        tokio::time::sleep(NEW_CHANNEL_POLL).await;
    }
}
