//! Drives a handshake, at the end that dials or the end that answers.

use super::Shared;
use super::connection::Connection;
use super::exits::{Exits, Kit};
use super::transport::{LineError, Transport};
use crate::channel::{Handshake, Heard, Next, Outcome, Terms, patience};
use crate::config::Endpoint;
use crate::message::text::duration;
use crate::wire::{Ending, EndingKind};
use bytes::Bytes;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

/// For connecting, and again for the hellos and the security exits.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub async fn dial(
    shared: Arc<Shared>,
    kit: Arc<Kit>,
    endpoint: Endpoint,
) -> Result<Connection, Outcome> {
    let tls = shared.current().tls.clone().filter(|_| kit.def.tls);
    let why = match timeout(TIMEOUT, Transport::dial(&endpoint, tls.as_deref())).await {
        Ok(Ok(transport)) => return greet(&shared, kit, transport, None).await,
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it has not answered in {}", duration(TIMEOUT)),
    };
    Err(EndingKind::Fault
        .because(format!("cannot connect to {} at {endpoint}: {why}", kit.def.partner))
        .into())
}

/// `hello` is the caller's, at the end that answers.
pub async fn greet(
    shared: &Shared,
    kit: Arc<Kit>,
    mut transport: Transport,
    hello: Option<Bytes>,
) -> Result<Connection, Outcome> {
    let is_vetted = hello.is_some() && kit.plan.has_segment_exits();
    let outcome = match begin(shared, kit, &transport, hello) {
        Ok((handshake, next, mut exits)) => {
            match converse(handshake, next, &mut transport, &mut exits).await {
                Ok(terms) => {
                    let patience = TIMEOUT.min(patience(terms.heartbeat));
                    let connection = Connection::open(transport, terms, exits);
                    return if is_vetted { connection.vet(patience).await } else { Ok(connection) };
                }
                Err(outcome) => {
                    exits.end(&outcome.ending().text);
                    outcome
                }
            }
        }
        Err(ending) => ending.into(),
    };
    if let Outcome::Ours(ending) = &outcome {
        transport.refuse(ending.clone()).await;
    }
    Err(outcome)
}

fn begin(
    shared: &Shared,
    kit: Arc<Kit>,
    transport: &Transport,
    hello: Option<Bytes>,
) -> Result<(Handshake, Next, Exits), Ending> {
    let cannot = |why: String| {
        EndingKind::Fault.because(format!("{} cannot open the channel: {why}", shared.name))
    };
    let (mut nonce, dialled) = ([0; 32], hello.is_none());
    getrandom::fill(&mut nonce)
        .map_err(|error| cannot(format!("the system gives it no random bytes: {error}")))?;
    let (handshake, next) = Handshake::new(&shared.name, &kit.def, &transport.peer, hello, nonce)?;
    let exits = Exits::start(shared, kit, dialled, transport.peer.address).map_err(cannot)?;
    Ok((handshake, next, exits))
}

async fn converse(
    mut handshake: Handshake,
    mut next: Next,
    transport: &mut Transport,
    exits: &mut Exits,
) -> Result<Terms, Outcome> {
    let (manager, def) = (exits.manager.clone(), exits.kit.def.clone());
    let deadline = tokio::time::Instant::now() + TIMEOUT;
    let failed = |why: String| {
        Outcome::from(
            EndingKind::Fault
                .because(format!("the handshake of {manager} with {} failed: {why}", def.partner)),
        )
    };
    loop {
        let slow = if matches!(next, Next::Exit(_)) { "an exit" } else { def.partner.as_str() };
        let step = async {
            transport.write_clear(&handshake.take_frames()).await?;
            Ok::<_, LineError>(match next {
                Next::Frame => Continue(Heard::Frame(transport.read_clear().await?)),
                Next::Exit(call) => Continue(Heard::Exit(exits.call(call).await)),
                Next::Done(terms) => Break(terms),
            })
        };
        next = match tokio::time::timeout_at(deadline, step).await {
            Ok(Ok(Continue(heard))) => handshake.advance(heard)?,
            Ok(Ok(Break(terms))) => return Ok(terms),
            Ok(Err(error)) => return Err(failed(error.to_string())),
            Err(_) => {
                return Err(failed(format!("{slow} has not answered in {}", duration(TIMEOUT))));
            }
        };
    }
}
