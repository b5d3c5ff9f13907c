//! From a call, in either direction, to a connection with a partner.

use super::Shared;
use super::connection::Connection;
use std::sync::Arc;
use xmitq_core::config::{CertSubject, ChannelDef};
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_handshake::{Closed, Opening, silence_timeout};
use xmitq_net::exits::LoadedChannel;
use xmitq_net::greet::{self, Established};
use xmitq_net::transport::Transport;

pub use greet::TIMEOUT;

/// Tries each address in turn. `opening` makes a dial or a probe.
pub async fn dial(
    shared: Arc<Shared>,
    kit: Arc<LoadedChannel>,
    opening: fn() -> Opening,
) -> Result<Connection, CloseReason> {
    let tls = shared.current().certificates.of(&kit.def.name).filter(|_| kit.def.tls).cloned();
    let connector = tls.as_ref().map(|tls| &tls.connector);
    greet::dial(&kit.def, connector, |transport| greet(&shared, kit.clone(), transport, opening()))
        .await
}

pub async fn greet(
    shared: &Shared,
    kit: Arc<LoadedChannel>,
    transport: Transport,
    opening: Opening,
) -> Result<Connection, Closed> {
    let is_vetted = matches!(opening, Opening::Answer(_)) && kit.plan.has_segment_exits();
    let def = kit.def.clone();
    let by_tls = transport.peer.identity.as_ref().map(|identity| &identity.bearer);
    if let Some(ending) = by_tls.and_then(|bearer| refuse_user(shared, &def, bearer)) {
        transport.refuse(ending.clone()).await;
        return Err(ending.into());
    }
    let Established { transport, terms, exits } =
        greet::greet(&shared.name, shared.work(), kit, transport, opening).await?;
    let refusal = exits.site.bearer.get().and_then(|bearer| refuse_user(shared, &def, bearer));
    let patience = TIMEOUT.min(silence_timeout(terms.heartbeat));
    let connection = Connection::open(transport, terms, exits);
    if let Some(ending) = refusal {
        connection.dismiss(ending.clone());
        return Err(ending.into());
    }
    if is_vetted { connection.vet(patience).await } else { Ok(connection) }
}

/// A certificate that states no role may be a user's. It is taken for one if a user has its name,
/// and nothing says that an agent has.
fn refuse_user(shared: &Shared, def: &ChannelDef, bearer: &CertSubject) -> Option<CloseReason> {
    let name = bearer.names.first().filter(|_| def.is_by_wildcard && bearer.role().is_none())?;
    shared.current().config.queues.access.lists(name).then(|| {
        CloseKind::Fault.because(format!(
            "the certificate of {name:.100} states no role, and {} has a user of that name; if it \
             is an agent, give it a new certificate, or name it as a partner of {}",
            shared.name, def.name
        ))
    })
}
