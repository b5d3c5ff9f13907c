//! A call on a client channel: the handshake, finding out who the user is, and then its commands.

use super::caller::{Caller, check_password};
use super::commands::Client;
use super::desk::{Desk, Seat};
use super::socket::Socket;
use crate::Shared;
use bytes::Bytes;
use std::net::IpAddr;
use std::sync::Arc;
use tracing::Instrument;
use xmitq_core::config::{ClientChannel, Permission};
use xmitq_core::exit_call::Credentials;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::command::{Introduction, Password};
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_handshake::{Opening, silence_timeout};
use xmitq_net::exits::{CredentialsExit, LoadedChannel};
use xmitq_net::greet::greet;
use xmitq_net::transport::Transport;
use xmitq_net::tunnel;

/// What has been shown before the hello.
struct Shown {
    from: IpAddr,
    by_exit: Option<String>,
    by_certificate: Option<String>,
    examiner: Option<CredentialsExit>,
}

/// Returns once the caller is known, with why it was refused if it was.
pub async fn answer(
    shared: &Arc<Shared>,
    desk: Arc<Desk>,
    transport: Transport,
    hello: Bytes,
) -> Result<(), String> {
    let kit = match admit(shared, &desk, &transport).await {
        Ok(kit) => kit,
        Err(ending) => {
            transport.refuse(ending.clone()).await;
            return Err(ending.text);
        }
    };
    let greeted = greet(&shared.name, shared.work(), kit, transport, Opening::Answer(hello)).await;
    let greeted = greeted.map_err(|outcome| outcome.ending().to_string())?;
    let (peer, patience) =
        (greeted.transport.peer.clone(), silence_timeout(greeted.terms.heartbeat));
    let by_certificate =
        peer.identity.and_then(|identity| identity.bearer.names.into_iter().next());
    let shown = Shown {
        from: peer.address.ip(),
        by_exit: greeted.exits.site.user(),
        by_certificate,
        examiner: greeted.exits.examiner(),
    };
    let (stream, tunnel) = tunnel::open(greeted, shared.work());
    let mut socket = Socket::new(stream, Some(patience));
    let (caller, mut seat) = match identify(shared, &desk, &mut socket, shown).await {
        Ok(known) => known,
        Err(refusal) => {
            socket.close(refusal.clone()).await;
            return Err(tunnel.ending().await.map_or(refusal.detail, |ending| ending.text));
        }
    };
    let who = format!("user {:.100} from {}", caller.user, peer.address.ip());
    desk.log(&format!("{who} has connected"));
    let client = Client::new(shared.clone(), caller, socket, desk.tally.clone());
    let attend = async move {
        client.attend(seat.dismissed()).await;
        drop(seat);
        if let Some(ending) = tunnel.ending().await {
            desk.log(&format!("the connection of {who} ended: {ending}"));
        }
    };
    tokio::spawn(attend.in_current_span());
    Ok(())
}

async fn admit(
    shared: &Shared,
    desk: &Desk,
    transport: &Transport,
) -> Result<Arc<LoadedChannel>, CloseReason> {
    let ClientChannel { def, require_certificate, .. } = &desk.channel;
    transport.peer.check(&shared.name, def)?;
    if transport.tls.is_some()
        && transport.tls.as_ref() != shared.current().certificates.of(&def.name)
    {
        let why = format!("{} has other certificates than the call was answered with", def.name);
        return Err(CloseKind::Fault.because(why));
    }
    if *require_certificate && transport.peer.identity.iter().all(|it| it.certificate.is_none()) {
        let why = format!(
            "{} requires a certificate; give the client's [tls] `cert` and `key`",
            def.name
        );
        return Err(CloseKind::Fault.because(why));
    }
    if let Some(refusal) = desk.refusal() {
        return Err(CloseKind::Stopped.because(refusal.detail));
    }
    desk.kit(shared).await.map_err(|_| shared.cannot_load(def))
}

/// The security exit's word comes first, then a password, then a certificate.
async fn identify(
    shared: &Shared,
    desk: &Arc<Desk>,
    socket: &mut Socket,
    mut shown: Shown,
) -> Result<(Caller, Seat), Refusal> {
    let Introduction { application, user, password, .. } = socket.hello().await?;
    let refuse = |why: String| Reason::NotAuthorized.because(why);
    let mut given = Credentials { user, password: password.map(|password| password.0) };
    if let Some(examiner) = shown.examiner {
        (given, shown.by_exit) = examiner.ask(given).await.map_err(refuse)?;
        // It has seen them, and they need not be those of the user that it has named.
        if shown.by_exit.is_some() {
            given = Credentials::default();
        }
    }
    let claimed = given.user;
    let hash = match given.password.map(Password) {
        Some(password) => Some(
            check_password(shared, shown.from, claimed.as_deref().unwrap_or_default(), password)
                .await?,
        ),
        None => None,
    };
    let by_password = claimed.clone().filter(|_| hash.is_some());
    let user = shown.by_exit.or(by_password).or(shown.by_certificate).or(desk.channel.user.clone());
    let user = user.ok_or_else(|| {
        let name = &desk.channel.def.name;
        refuse(format!(
            "{name} needs to know the user; give the client a certificate, or `user` and `password`"
        ))
    })?;
    if let Some(claimed) = claimed.filter(|claimed| *claimed != user) {
        return Err(refuse(format!(
            "the client has `user` = {claimed:.100}, and its credentials are those of {user:.100}; correct or remove that"
        )));
    }
    let caller = Caller::remote(user, hash, application);
    caller.check(shared, Permission::Look)?;
    Ok((caller, desk.seat()?))
}
