//! Connecting to a partner, and driving the handshake at either end of a connection.

use crate::ShutdownGuard;
use crate::exits::{Exits, LoadedChannel};
use crate::transport::{Transport, TransportError};
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tracing::debug;
use xmitq_core::config::{ChannelDef, Endpoint};
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::CloseReason;
use xmitq_handshake::{Closed, Handshake, HandshakeInput, Next, Opening, Terms, fault};

/// The time limit for TCP and TLS together, and again for the hellos and the security exits.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address is tried alone, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);

/// A connection whose handshake has succeeded.
pub struct Established {
    pub transport: Transport,
    pub terms: Terms,
    pub exits: Exits,
}

/// Tries the channel's addresses in order, until `handshake` succeeds on one.
///
/// An address that does not finish TCP and TLS, such as a dead host or a frozen agent, delays the
/// next only briefly. Only one handshake runs at a time, because two connections to the same agent
/// would replace each other.
pub async fn dial<T, F: Future<Output = Result<T, Closed>>>(
    def: &ChannelDef,
    tls: Option<&TlsConnector>,
    handshake: impl Fn(Transport) -> F,
) -> Result<T, CloseReason> {
    let mut untried = def.connect.iter();
    let mut attempts = FuturesUnordered::new();
    let mut failures = Vec::new();
    loop {
        if let Some(endpoint) = untried.next() {
            attempts.push(async move { (endpoint, open_transport(endpoint, def, tls).await) });
        }
        let (endpoint, opened) = match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(attempt)) => attempt,
            Ok(None) => return Err(fault(failures.join("; and "))),
            Err(_) => continue,
        };
        let failure = match opened {
            Ok(transport) => match handshake(transport).await {
                Ok(connection) => return Ok(connection),
                Err(closed) if def.connect.len() == 1 => closed.reason().to_string(),
                Err(closed) => format!("at {endpoint}, {}", closed.reason()),
            },
            Err(failure) => failure,
        };
        failures.push(failure);
    }
}

async fn open_transport(
    endpoint: &Endpoint,
    def: &ChannelDef,
    tls: Option<&TlsConnector>,
) -> Result<Transport, String> {
    debug!("connecting to {} at {endpoint}", def.partner);
    let why = match timeout(TIMEOUT, Transport::dial(endpoint, def, tls)).await {
        Ok(Ok(transport)) => return Ok(transport),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("the other end did not respond within {}", duration(TIMEOUT)),
    };
    debug!("the connection to {endpoint} failed: {why}");
    Err(format!("cannot connect to {} at {endpoint}: {why}", def.partner))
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
