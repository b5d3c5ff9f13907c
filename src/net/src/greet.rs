//! Drives a handshake, at the end that dials or the end that answers.

use super::ShutdownGuard;
use super::exits::{Exits, LoadedChannel};
use super::transport::{Transport, TransportError};
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_handshake::{Closed, Handshake, Heard, Next, Opening, Terms};

/// For connecting, and again for the hellos and the security exits.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// How long an address has to itself, before the next is called too.
const HEAD_START: Duration = Duration::from_secs(1);

/// A connection whose hellos and security exits are done.
pub struct Established {
    pub transport: Transport,
    pub terms: Terms,
    pub exits: Exits,
}

/// Tries each address in turn, until `greet` succeeds on one. One that does not finish TCP and
/// TLS, as a dead host or a frozen agent does not, holds up the next only for a moment. Only one is
/// greeted at a time, since two connections to one agent would replace each other.
pub async fn dial<T, F: Future<Output = Result<T, Closed>>>(
    def: &ChannelDef,
    tls: Option<&TlsConnector>,
    greet: impl Fn(Transport) -> F,
) -> Result<T, CloseReason> {
    let call = |index: usize| async move {
        let endpoint = &def.connect[index];
        (endpoint, timeout(TIMEOUT, Transport::dial(endpoint, def, tls)).await)
    };
    let (mut failures, mut calls, mut rest) =
        (Vec::new(), FuturesUnordered::new(), 0..def.connect.len());
    loop {
        calls.extend(rest.next().map(call));
        let (endpoint, called) = match timeout(HEAD_START, calls.next()).await {
            Ok(Some(ended)) => ended,
            Ok(None) => break,
            Err(_) => continue,
        };
        let cannot =
            |why: String| format!("cannot connect to {} at {endpoint}: {why}", def.partner);
        failures.push(match called {
            Ok(Ok(transport)) => match greet(transport).await {
                Ok(connection) => return Ok(connection),
                Err(outcome) if def.connect.len() == 1 => outcome.ending().to_string(),
                Err(outcome) => format!("at {endpoint}, {}", outcome.ending()),
            },
            Ok(Err(error)) => cannot(error.to_string()),
            Err(_) => cannot(format!("it has not answered in {}", duration(TIMEOUT))),
        });
    }
    Err(CloseKind::Fault.because(failures.join("; and ")))
}

pub async fn greet(
    manager: &Name,
    work: ShutdownGuard,
    kit: Arc<LoadedChannel>,
    mut transport: Transport,
    opening: Opening,
) -> Result<Established, Closed> {
    let outcome = match begin(manager, work, kit, &transport, opening) {
        Ok((handshake, next, mut exits)) => {
            match converse(handshake, next, &mut transport, &mut exits).await {
                Ok(terms) => return Ok(Established { transport, terms, exits }),
                Err(outcome) => {
                    exits.end(&outcome.ending().text);
                    outcome
                }
            }
        }
        Err(ending) => ending.into(),
    };
    if let Closed::Ours(ending) = &outcome {
        transport.refuse(ending.clone()).await;
    }
    Err(outcome)
}

fn begin(
    manager: &Name,
    work: ShutdownGuard,
    kit: Arc<LoadedChannel>,
    transport: &Transport,
    opening: Opening,
) -> Result<(Handshake, Next, Exits), CloseReason> {
    let cannot =
        |why: String| CloseKind::Fault.because(format!("{manager} cannot open the channel: {why}"));
    let (mut nonce, dialled) = ([0; 32], !matches!(opening, Opening::Answer(_)));
    getrandom::fill(&mut nonce)
        .map_err(|error| cannot(format!("the system gives it no random bytes: {error}")))?;
    let (handshake, next) = Handshake::new(manager, &kit.def, &transport.peer, opening, nonce)?;
    let exits =
        Exits::start(manager, work, kit, dialled, Some(transport.peer.address)).map_err(cannot)?;
    Ok((handshake, next, exits))
}

async fn converse(
    mut handshake: Handshake,
    mut next: Next,
    transport: &mut Transport,
    exits: &mut Exits,
) -> Result<Terms, Closed> {
    let (manager, def) = (exits.manager.clone(), exits.kit.def.clone());
    let deadline = tokio::time::Instant::now() + TIMEOUT;
    let failed = |why: String| {
        Closed::from(
            CloseKind::Fault
                .because(format!("the handshake of {manager} with {} failed: {why}", def.partner)),
        )
    };
    loop {
        let slow = if matches!(next, Next::Exit(_)) { "an exit" } else { def.partner.as_str() };
        let step = async {
            transport.write_clear(&handshake.take_frames()).await?;
            Ok::<_, TransportError>(match next {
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
