//! Adding a channel for a partner that only a pattern in the configuration names.

use super::ChannelHandle;
use super::load::reloaded_during_handshake;
use crate::{Agent, Snapshot};
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, Config};
use xmitq_core::message::Reason;
use xmitq_manager::Checked;
use xmitq_net::exits::LoadedChannel;

/// One definition with a `*` in `partner` may have this many partners.
const MAX_PARTNERS: usize = 10_000;

/// Returns the partner's channel, which is started if it does not exist. Exits that are already
/// loaded come with the configuration that they were loaded under, and are used only if that
/// configuration is still in force.
pub async fn enrol(
    agent: &Arc<Agent>,
    def: Arc<ChannelDef>,
    loaded: Option<(Arc<LoadedChannel>, Arc<Config>)>,
) -> Checked<ChannelHandle> {
    agent.reconfigure(add_channel(agent.clone(), def, loaded)).await?
}

async fn add_channel(
    agent: Arc<Agent>,
    def: Arc<ChannelDef>,
    loaded: Option<(Arc<LoadedChannel>, Arc<Config>)>,
) -> Checked<ChannelHandle> {
    let mut snapshot = Snapshot::clone(&agent.snapshot());
    if let Some(channel) = snapshot.channel(&def.key()) {
        return Ok(channel.clone());
    }
    if snapshot.channels_named(&def.name).count() >= MAX_PARTNERS {
        return Err(Reason::InUse.because(format!(
            "channel {} on {} has reached its limit of {MAX_PARTNERS} partners",
            def.name, agent.name
        )));
    }
    let stopped = agent.store.stopped_channels().await?;
    if snapshot.config.channels.find(&def.name, &def.partner).as_ref() != Some(&def) {
        return Err(Reason::UnknownChannel.because(reloaded_during_handshake(&agent).text));
    }
    remove_other_spelling(&mut snapshot, &def).await?;
    let loaded = loaded
        .filter(|(_, config)| Arc::ptr_eq(config, &snapshot.config))
        .map(|(loaded, _)| loaded);
    let channel = ChannelHandle::start(&agent, def, loaded, &stopped);
    snapshot.channels.push(channel.clone());
    agent.publish(snapshot);
    Ok(channel)
}

/// Two partners may not differ only in letter case. If the other spelling has never connected and
/// is not in the configuration, an operator mistyped it in a command, so its channel is removed.
async fn remove_other_spelling(snapshot: &mut Snapshot, def: &ChannelDef) -> Checked {
    let is_similar = |other: &&ChannelHandle| other.def().partner.eq_ignore_case(&def.partner);
    let Some(other) = snapshot.channels_named(&def.name).find(is_similar).cloned() else {
        return Ok(());
    };
    if other.status.has_connected() || snapshot.config.channels.known.contains(&other.def()) {
        return Err(Reason::NotAuthorized.because(format!(
            "the name {} differs only in letter case from the existing partner of channel {}; use \
             the same spelling, or choose a different name",
            def.partner, other.key
        )));
    }
    snapshot.channels.retain(|channel| channel.key != other.key);
    other.remove().await;
    Ok(())
}
