//! One call: finding the channel that it is for, and handing it over once it has proved itself.

use super::clients::remote;
use super::crowd::Progress;
use super::log::channel_span;
use super::refusal::Claims;
use super::supervisor::Channel;
use super::{Current, Shared, greet};
use bytes::Bytes;
use std::net::IpAddr;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tracing::Instrument;
use xmitq_core::config::{ChannelDef, ChannelType};
use xmitq_core::message::text::{duration, suggestion};
use xmitq_core::wire::{CloseKind, CloseReason, Frame, Hello};
use xmitq_handshake::Opening;
use xmitq_manager::{Event, Request};
use xmitq_net::exits::LoadedChannel;
use xmitq_net::transport::{Transport, TransportError, first_byte};

/// For a caller that only probes, from its hello to its close.
const PROBING: std::time::Duration = greet::TIMEOUT.saturating_mul(2);

/// The error is for the log. The channels that the caller may have meant show it too.
pub async fn answer(
    tcp: TcpStream,
    from: IpAddr,
    progress: Progress,
    shared: Arc<Shared>,
) -> Result<(), String> {
    let current = shared.current();
    let (why, claims) = match timeout(greet::TIMEOUT, hear_hello(tcp, &progress, &current)).await {
        Ok(Ok(None)) => return Ok(()),
        Ok(Ok(Some((transport, hello, encoded)))) => {
            progress.advance();
            match attend(&shared, &current, transport, &hello, encoded).await {
                Ok(()) => return Ok(()),
                Err(why) => (why, Claims::of_hello(&hello)),
            }
        }
        Ok(Err(refused)) => refused,
        Err(_) => {
            (format!("it has sent no hello in {}", duration(greet::TIMEOUT)), Claims::default())
        }
    };
    let why = format!("refused a caller from {from}: {why}");
    claims.show(&why, &shared.current());
    Err(why)
}

/// None for a caller that hangs up without a word, which is no refusal.
async fn hear_hello(
    tcp: TcpStream,
    progress: &Progress,
    current: &Current,
) -> Result<Option<(Transport, Hello, Bytes)>, (String, Claims)> {
    if first_byte(&tcp).await.is_none() {
        return Ok(None);
    }
    progress.advance();
    let broken = |error: TransportError| (error.to_string(), Claims::of_failure(error));
    let mut transport = Transport::accept(tcp, &current.certificates).await.map_err(broken)?;
    let why = match transport.read_clear().await.map_err(broken)? {
        Frame::Hello(encoded) => match Hello::decode(&encoded) {
            Ok(hello) => return Ok(Some((transport, hello, encoded))),
            Err(why) => format!("its hello cannot be read: {why}"),
        },
        Frame::Close(ending) => format!("it hung up, saying: {ending}"),
        frame => format!("it began with a {} frame, not a hello", frame.name()),
    };
    Err((why, Claims::default()))
}

/// `called` is what was current when the call came.
async fn attend(
    shared: &Arc<Shared>,
    called: &Current,
    transport: Transport,
    hello: &Hello,
    encoded: Bytes,
) -> Result<(), String> {
    if let Some(why) = shared.takes_no_calls() {
        transport.refuse(CloseKind::Stopped.because(why)).await;
        return Ok(());
    }
    if let Some(desk) = called.desk(&hello.channel) {
        return remote::answer(shared, desk.clone(), transport, encoded)
            .instrument(desk.span())
            .await;
    }
    let def = match find(hello, called, &transport) {
        Ok(def) => def,
        Err(why) => {
            transport.refuse(CloseKind::Fault.because(&why)).await;
            return Err(why);
        }
    };
    let (span, opening) = (channel_span(&def.key()), Opening::Answer(encoded));
    match called.channel(&def.key()) {
        Some(channel) => connect(shared, channel, transport, opening).instrument(span).await,
        None => welcome(shared, def, transport, opening).instrument(span).await,
    }
}

fn find(
    hello: &Hello,
    current: &Current,
    transport: &Transport,
) -> Result<Arc<ChannelDef>, String> {
    let (name, caller, config) = (&hello.channel, &hello.manager, &current.config);
    let is_nameless = transport.peer.identity.as_ref().is_some_and(|it| it.certificate.is_none());
    if is_nameless || hello.channel_type == ChannelType::Client.word() {
        return Err(format!(
            "{} has no client channel {name}; check the client's `channel`, or define one there with type = \"client\"",
            config.name
        ));
    }
    let Some(def) = config.channels.find(name, caller) else {
        return Err(unknown(hello, current, transport));
    };
    transport.peer.check(&config.name, &def).map_err(|ending| ending.text)?;
    if transport.tls.is_some() && transport.tls.as_ref() != current.certificates.of(name) {
        return Err(format!(
            "{name} has certificates of its own, and the caller's TLS did not name it"
        ));
    }
    Ok(def)
}

/// Only a caller whose certificate bears its name is told of other channels.
fn unknown(
    Hello { channel: name, manager: caller, .. }: &Hello,
    current: &Current,
    transport: &Transport,
) -> String {
    let (channels, manager) = (&current.config.channels, &current.config.name);
    if channels.template(name).is_some_and(|template| template.takes(caller)) {
        return format!(
            "{manager} has no transmission queue {caller} for {name}, so that is no partner; define one there, and reload"
        );
    }
    if channels.template(name).is_some() || channels.known.iter().any(|def| def.name == *name) {
        return format!(
            "{caller} is not among the partners of {name} on {manager}; check `partner` there"
        );
    }
    let defs = channels.one_of_each();
    let own = defs.iter().filter_map(|def| channels.find(&def.name, caller));
    let own: Vec<_> =
        own.filter(|def| def.tls && transport.peer.check(manager, def).is_ok()).collect();
    if own.iter().any(|def| def.is_clustered) && name.as_str().ends_with(&format!(".{manager}")) {
        return format!(
            "{manager} has no channel {name}; if that is a cluster's, check `name` in [cluster] at both ends"
        );
    }
    let hint = suggestion(name.as_str(), own.iter().map(|def| def.name.as_str()));
    format!("{manager} has no channel {name}; both ends must define it under the same name{hint}")
}

async fn connect(
    shared: &Arc<Shared>,
    channel: &Channel,
    transport: Transport,
    opening: Opening,
) -> Result<(), String> {
    let def = channel.def();
    let kit = match channel.admit().await {
        Err(_) if def.channel_type == ChannelType::Sender && channel.awaits_manual_start() => {
            match load(shared, &def).await {
                Ok(kit) => Ok(kit),
                Err((ending, why)) => {
                    transport.refuse(ending).await;
                    return Err(why);
                }
            }
        }
        admitted => admitted,
    };
    match kit {
        Ok(_) if !is_trusted(shared, &def, &transport) => {
            transport.refuse(shared.reloaded_meanwhile()).await
        }
        Ok(kit) => match greet::greet(shared, kit, transport, opening).await {
            Ok(connection) if connection.is_probe() => {
                drop(timeout(PROBING, connection.answer_probes(shared.clone())).await)
            }
            call => channel.called(call).await,
        },
        Err(ending) => transport.refuse(ending).await,
    }
    Ok(())
}

/// A partner that only a pattern names gets a channel once it has passed the security exits.
async fn welcome(
    shared: &Arc<Shared>,
    def: Arc<ChannelDef>,
    transport: Transport,
    opening: Opening,
) -> Result<(), String> {
    let config = shared.current().config.clone();
    let kit = match admit_newcomer(shared, &def, &transport).await {
        Ok(kit) => kit,
        Err((ending, why)) => {
            transport.refuse(ending).await;
            return Err(why);
        }
    };
    let greeted = greet::greet(shared, kit.clone(), transport, opening).await;
    let connection = greeted.map_err(|outcome| outcome.ending().to_string())?;
    if connection.is_probe() {
        let _ = timeout(PROBING, connection.answer_probes(shared.clone())).await;
        return Ok(());
    }
    match shared.enrol(def, Some((kit, config))).await {
        Ok(channel) => channel.called(Ok(connection)).await,
        Err(refusal) => {
            connection.dismiss(CloseKind::Fault.because(&refusal.detail));
            return Err(refusal.detail);
        }
    }
    Ok(())
}

async fn admit_newcomer(
    shared: &Shared,
    def: &Arc<ChannelDef>,
    transport: &Transport,
) -> Result<Arc<LoadedChannel>, (CloseReason, String)> {
    let told = |ending: CloseReason| (ending.clone(), ending.text);
    if matches!(shared.storage.ask(Request::Stops).await, Ok(Event::Stops(stops)) if stops.has(&def.key()))
    {
        let why = format!("{} was stopped by an operator on {}", def.name, shared.name);
        return Err(told(CloseKind::Stopped.because(why)));
    }
    let kit = load(shared, def).await?;
    if is_trusted(shared, def, transport) {
        Ok(kit)
    } else {
        Err(told(shared.reloaded_meanwhile()))
    }
}

/// The error is what the caller is told, and then the cause.
async fn load(
    shared: &Shared,
    def: &Arc<ChannelDef>,
) -> Result<Arc<LoadedChannel>, (CloseReason, String)> {
    shared.load_kit(def.clone()).await.map_err(|why| (shared.cannot_load(def), why))
}

/// The caller may have been trusted for a CA that a reload has just removed.
fn is_trusted(shared: &Shared, def: &ChannelDef, transport: &Transport) -> bool {
    transport.tls.is_none() || transport.tls.as_ref() == shared.current().certificates.of(&def.name)
}
