//! Starting and reloading all the channels, as a [`Service`].

use super::changes::{self, ChannelChanges};
use super::{ChannelHandle, ClientChannelState, cluster, report};
use crate::{Activation, Agent, AgentError, Reload, Service, Snapshot};
use async_trait::async_trait;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use xmitq_channel::PartialStore;
use xmitq_core::config::ChannelDef;
use xmitq_core::wire::status::Status;
use xmitq_manager::{StoppedChannels, Summary};

const PARTIALS_CLEANUP_INTERVAL: Duration = Duration::from_secs(600);

/// Runs the channels to partners and the client channels. They are one service because they share
/// their names, and a reload may give the name of one kind to the other.
pub struct ChannelService;

#[async_trait]
impl Service for ChannelService {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        let agent = agent.clone();
        Ok(Activation::with_stopped_channels(async move |stopped| {
            // Each channel loads its own exits, so that one that cannot load blocks no other.
            // A partner that an operator has stopped is shown even before it connects.
            let defs = changes::definitions(&agent.config(), stopped.partners());
            apply(&agent, ChannelChanges { defs, ..ChannelChanges::default() }, &stopped).await;
            tokio::spawn(drop_expired_partials(agent.channel_memory.partials.clone()));
            tokio::spawn(cluster::follow_members(agent));
        }))
    }

    async fn prepare_reload(
        self: Arc<Self>,
        agent: &Arc<Agent>,
        reload: &mut Reload,
    ) -> Activation {
        let changes = changes::find(agent, reload).await;
        let agent = agent.clone();
        Activation::with_stopped_channels(async move |stopped| {
            apply(&agent, changes, &stopped).await;
        })
    }

    /// What an operator has stopped or started on the former active agent applies here too. The
    /// supervisors of the other channels follow the agent's role by themselves.
    async fn take_over(&self, agent: &Agent, stopped: &StoppedChannels) {
        for channel in &agent.snapshot().client_channels {
            match (stopped.is_stopped(&channel.config.def.key()), channel.is_stopped()) {
                (true, false) => channel.stop(agent),
                (false, true) => channel.start(agent).await,
                (true, true) | (false, false) => {}
            }
        }
    }

    fn report(&self, agent: &Agent, summary: &Summary, status: &mut Status) {
        report::add_channels(&agent.snapshot(), summary, status);
    }
}

async fn drop_expired_partials(partials: PartialStore) {
    loop {
        tokio::time::sleep(PARTIALS_CLEANUP_INTERVAL).await;
        partials.drop_expired(Instant::now());
    }
}

/// Brings the running channels into step with the configuration in force.
async fn apply(agent: &Arc<Agent>, changes: ChannelChanges, stopped: &StoppedChannels) {
    apply_to_client_channels(agent, &changes, stopped);
    let old = agent.snapshot();

    // Old channels must let go of their transmission queues before new ones start.
    let kept: BTreeMap<_, _> = changes.defs.iter().map(|def| (def.key(), def)).collect();
    let mut settling = JoinSet::new();
    for channel in &old.channels {
        let Some(&def) = kept.get(&channel.key) else {
            settling.spawn(channel.clone().remove());
            continue;
        };
        if let Some(loaded) = changes.loaded.get(&channel.key) {
            settling.spawn(channel.clone().redefine(loaded.clone()));
        } else if def.traffic != channel.def().traffic {
            settling.spawn(channel.clone().set_traffic(def.clone()));
        }
    }
    settling.join_all().await;

    let keep_or_start = |def: &Arc<ChannelDef>| {
        let key = def.key();
        old.channel(&key).cloned().unwrap_or_else(|| {
            ChannelHandle::start(agent, def.clone(), changes.loaded.get(&key).cloned(), stopped)
        })
    };
    let channels = changes.defs.iter().map(keep_or_start).collect();
    agent.publish(Snapshot { channels, ..Snapshot::clone(&old) });
}

fn apply_to_client_channels(
    agent: &Arc<Agent>,
    changes: &ChannelChanges,
    stopped: &StoppedChannels,
) {
    let old = agent.snapshot();
    let mut client_channels = Vec::new();
    for config in &old.config.channels.clients {
        let key = config.def.key();
        let loaded = changes.loaded.get(&key).cloned();
        client_channels.push(match old.client_channel(&key.name) {
            Some(unchanged) if loaded.is_none() => unchanged.clone(),
            _ => ClientChannelState::new(agent, config.clone(), loaded, stopped.is_stopped(&key)),
        });
    }
    agent.publish(Snapshot { client_channels: client_channels.clone(), ..Snapshot::clone(&old) });
    for channel in &old.client_channels {
        if !client_channels.iter().any(|kept| Arc::ptr_eq(channel, kept)) {
            channel
                .close(format!("the channel was changed or removed by a reload on {}", agent.name));
        }
    }
}
