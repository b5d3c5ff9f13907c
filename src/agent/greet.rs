//! From a call, in either direction, to a connection with a partner.

use super::Shared;
use super::connection::Connection;
use crate::channel::{Opening, Outcome, patience};
use crate::net::exits::Kit;
use crate::net::greet::{self, Greeted};
use crate::net::transport::Transport;
use crate::wire::Ending;
use std::sync::Arc;

pub use greet::TIMEOUT;

/// Tries each address in turn. `opening` makes a dial or a probe.
pub async fn dial(
    shared: Arc<Shared>,
    kit: Arc<Kit>,
    opening: fn() -> Opening,
) -> Result<Connection, Ending> {
    let tls = shared.current().certificates.of(&kit.def.name).filter(|_| kit.def.tls).cloned();
    let connector = tls.as_ref().map(|tls| &tls.connector);
    greet::dial(&kit.def, connector, |transport| greet(&shared, kit.clone(), transport, opening()))
        .await
}

pub async fn greet(
    shared: &Shared,
    kit: Arc<Kit>,
    transport: Transport,
    opening: Opening,
) -> Result<Connection, Outcome> {
    let is_vetted = matches!(opening, Opening::Answer(_)) && kit.plan.has_segment_exits();
    let Greeted { transport, terms, exits } =
        greet::greet(&shared.name, shared.work(), kit, transport, opening).await?;
    let patience = TIMEOUT.min(patience(terms.heartbeat));
    let connection = Connection::open(transport, terms, exits);
    if is_vetted { connection.vet(patience).await } else { Ok(connection) }
}
