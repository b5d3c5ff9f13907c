//! Driving the handshake at either end of a connection.

use crate::ShutdownGuard;
use crate::exits::{Exits, LoadedChannel};
use crate::transport::{Transport, TransportError};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use tracing::debug;
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::CloseReason;
use xmitq_handshake::{Closed, Handshake, HandshakeInput, Next, Opening, Terms, fault};

/// The time limit for TCP and TLS together, and again for the hellos and the security exits.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// A connection whose handshake has succeeded.
pub struct Established {
    pub transport: Transport,
    pub terms: Terms,
    pub exits: Exits,
}

/// Starts the channel's exits, and runs the handshake. If this end refuses, it tells the peer why.
pub async fn run(
    manager: &Name,
    guard: ShutdownGuard,
    channel: Arc<LoadedChannel>,
    mut transport: Transport,
    opening: Opening,
) -> Result<Established, Closed> {
    let peer = transport.peer.address;
    let closed = match start(manager, guard, channel, &transport, opening) {
        Ok((handshake, next, mut exits)) => {
            match drive(handshake, next, &mut transport, &mut exits).await {
                Ok(terms) => {
                    debug!("the handshake with {peer} succeeded");
                    return Ok(Established { transport, terms, exits });
                }
                Err(closed) => {
                    exits.end(&closed.reason().text);
                    closed
                }
            }
        }
        Err(reason) => Closed::Ours(reason),
    };
    debug!("the handshake with {peer} did not succeed: {}", closed.reason());
    if let Closed::Ours(reason) = &closed {
        transport.refuse(reason.clone()).await;
    }
    Err(closed)
}

fn start(
    manager: &Name,
    guard: ShutdownGuard,
    channel: Arc<LoadedChannel>,
    transport: &Transport,
    opening: Opening,
) -> Result<(Handshake, Next, Exits), CloseReason> {
    let cannot_open = |why: String| fault(format!("{manager} cannot open the channel: {why}"));
    let dialled = !matches!(opening, Opening::Accept(_));
    let mut nonce = [0; 32];
    getrandom::fill(&mut nonce).map_err(|error| {
        cannot_open(format!("cannot get random bytes from the system: {error}"))
    })?;
    let (handshake, next) = Handshake::new(manager, &channel.def, &transport.peer, opening, nonce)?;
    let exits = Exits::start(manager, guard, channel, dialled, Some(transport.peer.address))
        .map_err(cannot_open)?;
    Ok((handshake, next, exits))
}

/// Does what the state machine asks for, until it finishes or the time is up.
async fn drive(
    mut handshake: Handshake,
    mut next: Next,
    transport: &mut Transport,
    exits: &mut Exits,
) -> Result<Terms, Closed> {
    let manager = exits.manager.clone();
    let partner = exits.channel.def.partner.clone();
    let failed = |why: String| {
        Closed::Ours(fault(format!("the handshake between {manager} and {partner} failed: {why}")))
    };
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let awaited = if matches!(next, Next::Exit(_)) { "an exit" } else { partner.as_str() };
        let step = async {
            transport.write_clear(&handshake.take_frames()).await?;
            Ok::<_, TransportError>(match next {
                Next::Frame => Continue(HandshakeInput::Frame(transport.read_clear().await?)),
                Next::Exit(call) => Continue(HandshakeInput::Exit(exits.call(call).await)),
                Next::Done(terms) => Break(terms),
            })
        };
        next = match timeout_at(deadline, step).await {
            Ok(Ok(Continue(input))) => handshake.advance(input)?,
            Ok(Ok(Break(terms))) => return Ok(terms),
            Ok(Err(error)) => return Err(failed(error.to_string())),
            Err(_) => {
                return Err(failed(format!(
                    "{awaited} did not respond within {}",
                    duration(TIMEOUT)
                )));
            }
        };
    }
}
