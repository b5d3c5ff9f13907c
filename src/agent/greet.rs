//! Drives a handshake, at the end that dials or the end that answers.

use super::Shared;
use super::connection::Connection;
use super::exits::{Exits, Kit};
use super::transport::{LineError, Transport};
use crate::channel::{Handshake, Heard, Next, Opening, Outcome, Terms, patience};
use crate::message::text::duration;
use crate::wire::{Ending, EndingKind};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

/// For connecting, and again for the hellos and the security exits.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Tries each address in turn. `opening` makes a dial or a probe.
pub async fn dial(
    shared: Arc<Shared>,
    kit: Arc<Kit>,
    opening: fn() -> Opening,
) -> Result<Connection, Ending> {
    let (def, mut failures) = (kit.def.clone(), Vec::new());
    let tls = shared.current().certificates.of(&def.name).filter(|_| def.tls).cloned();
    for endpoint in &def.connect {
        let cannot =
            |why: String| format!("cannot connect to {} at {endpoint}: {why}", def.partner);
        failures.push(
            match timeout(TIMEOUT, Transport::dial(endpoint, &def.name, tls.as_deref())).await {
                Ok(Ok(transport)) => {
                    match greet(&shared, kit.clone(), transport, opening()).await {
                        Ok(connection) => return Ok(connection),
                        Err(outcome) if def.connect.len() == 1 => outcome.ending().to_string(),
                        Err(outcome) => format!("at {endpoint}, {}", outcome.ending()),
                    }
                }
                Ok(Err(error)) => cannot(error.to_string()),
                Err(_) => cannot(format!("it has not answered in {}", duration(TIMEOUT))),
            },
        );
    }
    Err(EndingKind::Fault.because(failures.join("; and ")))
}

pub async fn greet(
    shared: &Shared,
    kit: Arc<Kit>,
    mut transport: Transport,
    opening: Opening,
) -> Result<Connection, Outcome> {
    let is_vetted = matches!(opening, Opening::Answer(_)) && kit.plan.has_segment_exits();
    let outcome = match begin(shared, kit, &transport, opening) {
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
    opening: Opening,
) -> Result<(Handshake, Next, Exits), Ending> {
    let cannot = |why: String| {
        EndingKind::Fault.because(format!("{} cannot open the channel: {why}", shared.name))
    };
    let (mut nonce, dialled) = ([0; 32], !matches!(opening, Opening::Answer(_)));
    getrandom::fill(&mut nonce)
        .map_err(|error| cannot(format!("the system gives it no random bytes: {error}")))?;
    let (handshake, next) =
        Handshake::new(&shared.name, &kit.def, &transport.peer, opening, nonce)?;
    let exits = Exits::start(shared, kit, dialled, Some(transport.peer.address)).map_err(cannot)?;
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
