//! The port on which partners call.

use super::log::{Throttle, channel_span};
use super::supervisor::Channel;
use super::transport::Transport;
use super::{AgentError, Current, Shared, greet};
use crate::config::Endpoint;
use crate::message::text::duration;
use crate::wire::{EndingKind, Frame, Hello};
use bytes::Bytes;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tracing::Instrument;

/// Past this many callers in their handshakes, each new one ends the oldest. A crowd
/// that says nothing therefore cannot keep a partner out.
const MAX_CALLERS: usize = 256;

pub async fn bind(address: &Endpoint) -> Result<TcpListener, AgentError> {
    let bound = TcpListener::bind((address.host.as_str(), address.port)).await;
    bound.map_err(|cause| AgentError::Listen { address: address.clone(), cause })
}

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let (mut calls, mut oldest_first) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    let (mut refusals, _work) = (Throttle::default(), shared.work());
    loop {
        tokio::select! {
            // A handshake that is cut short still has exits to end.
            () = shared.stopping() => return calls.shutdown().await,
            Some(ended) = calls.join_next() => if let Ok(Err::<(), String>(why)) = ended {
                shared.current().channels.iter().for_each(|channel| channel.board.turned_away(&why));
                refusals.warn(&why);
            },
            accepted = listener.accept() => match accepted {
                Ok((tcp, from)) => {
                    let (shared, from) = (shared.clone(), from.ip().to_canonical());
                    oldest_first.retain(|call| !call.is_finished());
                    oldest_first.push_back(calls.spawn(async move {
                        answer(tcp, &shared).await.map_err(|why| format!("refused a caller from {from}: {why}"))
                    }));
                    if oldest_first.len() > MAX_CALLERS && let Some(oldest) = oldest_first.pop_front() {
                        oldest.abort();
                        refusals.warn(&format!("over {MAX_CALLERS} callers are in their handshakes; dropped the oldest"));
                    }
                }
                Err(error) => {
                    refusals.warn(&format!("cannot take a call: {error}"));
                    // Such as running out of descriptors, which trying at once would not mend.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
}

/// Fails unless the caller names a channel that takes calls, and may be its partner.
async fn answer(tcp: TcpStream, shared: &Shared) -> Result<(), String> {
    let current = shared.current();
    let silent = |_| format!("it has sent no hello in {}", duration(greet::TIMEOUT));
    let (transport, encoded) =
        tokio::time::timeout(greet::TIMEOUT, hear_hello(tcp, &current)).await.map_err(silent)??;
    let hello =
        Hello::decode(&encoded).map_err(|why| format!("its hello cannot be read: {why}"))?;
    let channel = find(&hello, &current).and_then(|channel| {
        transport
            .peer
            .check(&shared.name, &channel.def())
            .map(|()| channel)
            .map_err(|ending| ending.text)
    });
    match channel {
        Ok(channel) => {
            connect(channel, shared, &current, transport, encoded)
                .instrument(channel_span(&channel.name))
                .await;
            Ok(())
        }
        Err(why) => {
            transport.refuse(EndingKind::Fault.because(&why)).await;
            Err(why)
        }
    }
}

async fn hear_hello(tcp: TcpStream, current: &Current) -> Result<(Transport, Bytes), String> {
    let mut transport =
        Transport::accept(tcp, current.tls.as_deref()).await.map_err(|error| error.to_string())?;
    match transport.read_clear().await.map_err(|error| error.to_string())? {
        Frame::Hello(hello) => Ok((transport, hello)),
        Frame::Close(ending) => Err(format!("it hung up, saying: {ending}")),
        frame => Err(format!("it began with a {} frame, not a hello", frame.name())),
    }
}

fn find<'a>(hello: &Hello, current: &'a Current) -> Result<&'a Channel, String> {
    let (name, manager) = (&hello.channel, &current.config.name);
    match current.channel(name) {
        Some(channel) if channel.def().connect.is_none() => Ok(channel),
        Some(channel) => Err(format!(
            "{name} is a {} on {manager}, which takes no calls; one end must be a receiver",
            channel.def().channel_type.word()
        )),
        None => Err(format!(
            "{manager} has no channel {name}; both ends must define it under the same name"
        )),
    }
}

/// `called` is what was current when the call came.
async fn connect(
    channel: &Channel,
    shared: &Shared,
    called: &Current,
    transport: Transport,
    hello: Bytes,
) {
    match channel.admit().await {
        // The caller may have been trusted for a CA that has just been removed.
        Ok(kit)
            if kit.def.connect.is_some() || !called.has_tls(shared.current().tls.as_deref()) =>
        {
            let why = format!("{} has been reloaded during the call", shared.name);
            transport.refuse(EndingKind::Stopped.because(why)).await
        }
        Ok(kit) => channel.called(greet::greet(shared, kit, transport, Some(hello)).await).await,
        Err(ending) => transport.refuse(ending).await,
    }
}
