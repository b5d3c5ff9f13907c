//! The channels to the members of the cluster, made and ended as the queue manager asks.

use super::supervisor::Channel;
use super::{Current, Shared, reload};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{ChannelDef, Config, Contact};
use xmitq_core::message::{Name, Refusal};
use xmitq_core::wire::status::ChannelState;
use xmitq_manager::{Event, Request};

/// While the store is closed.
const PAUSE: Duration = Duration::from_millis(200);

pub async fn follow(shared: Arc<Shared>) {
    let mut changes = shared.current.subscribe();
    loop {
        let has_work =
            |it: &Arc<Current>| it.config.queues.cluster.is_some() || !it.contacts.is_empty();
        let Ok(known) = changes.wait_for(has_work).await.map(|it| it.contacts.clone()) else {
            return;
        };
        let followed = match shared.storage.ask(Request::Contacts(known)).await {
            Ok(Event::Contacts(contacts)) => shared
                .change(|reply| reload::Order::Contacts { contacts, reply })
                .await
                .flatten()
                .is_ok(),
            _ => false,
        };
        if !followed {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

pub fn definitions(config: &Config, contacts: &[Contact]) -> Vec<Arc<ChannelDef>> {
    contacts.iter().filter_map(|contact| config.channels.to_member(contact)).collect()
}

/// A member that has a new address gets a new channel. It must not cross a reload.
pub async fn connect(shared: &Arc<Shared>, contacts: Vec<Contact>) -> Result<(), Refusal> {
    let Event::Stops(stops) = shared.storage.ask(Request::Stops).await? else {
        return Err(super::storage::out_of_turn());
    };
    let mut current = Current { contacts, ..Current::clone(&shared.current()) };
    let wanted = definitions(&current.config, &current.contacts).into_iter();
    let mut wanted: BTreeMap<_, _> = wanted.map(|def| (def.key(), def)).collect();
    let mut ends = |channel: &mut Channel| {
        let def = channel.def();
        let is_kept =
            wanted.get(&channel.key) == Some(&def) && wanted.remove(&channel.key).is_some();
        def.is_clustered && def.sends() && !is_kept
    };
    let ending: Vec<_> = current.channels.extract_if(.., &mut ends).collect();
    futures_util::future::join_all(ending.into_iter().map(|channel| channel.redefine(None))).await;
    current
        .channels
        .extend(wanted.into_values().map(|def| Channel::start(shared, def, None, &stops)));
    shared.current.send_replace(Arc::new(current));
    Ok(())
}

/// Waits a little for the channel of a transmission queue that has just been made.
pub async fn await_channel(shared: &Shared, queue: &Name) {
    let is_settled = |channel: &Channel| {
        let status = channel.board.status(0);
        status.reason.is_none()
            || !matches!(status.state, ChannelState::Inactive | ChannelState::Connecting)
    };
    for _ in 0..100 {
        if shared.current().reader(queue).is_some_and(is_settled) {
            return;
        }
        tokio::time::sleep(PAUSE / 10).await;
    }
}
