//! Loading the exits of a channel.

use crate::Agent;
use std::sync::Arc;
use xmitq_core::config::ChannelDef;
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_net::exits::LoadedChannel;

/// Reads the libraries and keys of the channel's exits from their files.
pub async fn load_channel(
    agent: &Agent,
    def: Arc<ChannelDef>,
) -> Result<Arc<LoadedChannel>, String> {
    LoadedChannel::load(def, agent.config().exit_paths.clone()).await
}

/// Returns what a peer is told if loading fails. The real error is withheld, since it names this
/// host's files.
pub fn load_failure_for_partner(agent: &Agent, def: &ChannelDef) -> CloseReason {
    CloseKind::Fault.because(format!(
        "channel {0} cannot run on {1} for partner {2}, because an exit cannot be loaded; see the \
         log on {1} for the cause",
        def.name, agent.name, def.partner
    ))
}

/// Returns what a peer is told if its handshake used what a reload has since replaced.
pub(super) fn reloaded_during_handshake(agent: &Agent) -> CloseReason {
    CloseKind::Stopped.because(format!(
        "the configuration of {} was reloaded while the connection was being opened",
        agent.name
    ))
}
