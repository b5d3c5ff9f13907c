//! Accepting a program on a client channel: the handshake, and then finding out who its user is.

use crate::command_stream::CommandStream;
use crate::connection::Connection;
use async_trait::async_trait;
use bytes::Bytes;
use std::net::IpAddr;
use std::sync::Arc;
use tracing::Instrument;
use xmitq_core::config::{ClientChannel, Permission};
use xmitq_core::exit_call::Credentials;
use xmitq_core::message::Reason;
use xmitq_core::wire::command::{ClientHello, Password};
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_handshake::{Opening, silence_timeout};
use xmitq_manager::Checked;
use xmitq_net::exits::{CredentialsExit, LoadedChannel};
use xmitq_net::handshake;
use xmitq_net::transport::Transport;
use xmitq_net::tunnel;
use xmitq_runtime::Agent;
use xmitq_runtime::channels::{
    ClientChannelHandler, ClientChannelState, ClientPermit, load_failure_for_partner,
};
use xmitq_session::Principal;

/// Serves the clients that the channels' port has accepted.
pub struct RemoteClients;

/// What the channel's handshake has established about the client, before its first command.
struct HandshakeFacts {
    from: IpAddr,
    user_from_exit: Option<String>,
    user_from_certificate: Option<String>,
    /// This security exit wants to see the user and the password first.
    credentials_exit: Option<CredentialsExit>,
}

#[async_trait]
impl ClientChannelHandler for RemoteClients {
    async fn handshake(
        &self,
        agent: &Arc<Agent>,
        channel: Arc<ClientChannelState>,
        transport: Transport,
        hello: Bytes,
    ) -> Result<(), String> {
        let loaded = match admit(agent, &channel, &transport).await {
            Ok(loaded) => loaded,
            Err(reason) => {
                transport.refuse(reason.clone()).await;
                return Err(reason.text);
            }
        };
        let opening = Opening::Accept(hello);
        let established =
            handshake::run(&agent.name, agent.shutdown_guard(), loaded, transport, opening)
                .await
                .map_err(|closed| closed.reason().to_string())?;
        let peer = established.transport.peer.clone();
        let write_timeout = silence_timeout(established.terms.heartbeat);
        let facts = HandshakeFacts {
            from: peer.address.ip(),
            user_from_exit: established.exits.context.user(),
            user_from_certificate: peer
                .identity
                .and_then(|identity| identity.subject.names.into_iter().next()),
            credentials_exit: established.exits.credentials_exit(),
        };

        let (stream, tunnel) = tunnel::open(established, agent.shutdown_guard());
        let name = &channel.config.def.name;
        let meter = agent.client_memory().meter(format!("a client of {name} from {}", facts.from));
        let mut commands = CommandStream::new(stream, meter, Some(write_timeout));
        let (principal, mut permit) =
            match authenticate(agent, &channel, &mut commands, facts).await {
                Ok(authenticated) => authenticated,
                Err(refusal) => {
                    commands.close(refusal.clone()).await;
                    return Err(tunnel
                        .close_reason()
                        .await
                        .map_or(refusal.detail, |reason| reason.text));
                }
            };

        let who = format!("user {:.100} from {}", principal.user(), peer.address.ip());
        channel.log(&format!("{who} has connected"));
        let from = Some(peer.address.ip());
        let connection =
            Connection::new(agent.clone(), principal, from, commands, channel.traffic.clone());
        let serve = async move {
            connection.serve(permit.revoked()).await;
            drop(permit);
            if let Some(reason) = tunnel.close_reason().await {
                channel.log(&format!("the connection of {who} ended: {reason}"));
            }
        };
        tokio::spawn(serve.in_current_span());
        Ok(())
    }
}

/// Makes the checks that come before the handshake, and returns the channel with its exits loaded.
async fn admit(
    agent: &Agent,
    channel: &ClientChannelState,
    transport: &Transport,
) -> Result<Arc<LoadedChannel>, CloseReason> {
    let ClientChannel { def, require_certificate, .. } = &channel.config;
    transport.peer.check(&agent.name, def)?;
    if transport.tls.is_some()
        && transport.tls.as_ref() != agent.snapshot().certificates.for_channel(&def.name)
    {
        let why = format!(
            "this connection was set up with TLS certificates that are not the certificates of \
             channel {}; if the agent's configuration was just reloaded, connect again",
            def.name
        );
        return Err(CloseKind::Fault.because(why));
    }
    let identity = transport.peer.identity.as_ref();
    if *require_certificate && identity.is_none_or(|identity| identity.certificate.is_none()) {
        return Err(CloseKind::Fault.because(format!(
            "channel {} requires a certificate from the client; set `cert` and `key` under [tls] \
             in the client's configuration",
            def.name
        )));
    }
    if let Some(why) = channel.why_not_accepting() {
        return Err(CloseKind::Stopped.because(why));
    }
    channel.load(agent).await.map_err(|_| load_failure_for_partner(agent, def))
}

/// The user is the first of these that exists: the one that the security exit names, the one whose
/// password is given, the one in the certificate, and the channel's own `user`.
async fn authenticate(
    agent: &Agent,
    channel: &Arc<ClientChannelState>,
    commands: &mut CommandStream,
    mut facts: HandshakeFacts,
) -> Checked<(Principal, ClientPermit)> {
    let refuse = |why: String| Reason::NotAuthorized.because(why);
    let ClientHello { application, user, password, .. } = commands.read_hello().await?;
    let mut credentials = Credentials { user, password: password.map(|password| password.0) };
    if let Some(exit) = facts.credentials_exit {
        (credentials, facts.user_from_exit) = exit.ask(credentials).await.map_err(refuse)?;
        // The exit has judged the credentials, which need not be those of the user that it names.
        if facts.user_from_exit.is_some() {
            credentials = Credentials::default();
        }
    }

    let claimed_user = credentials.user;
    let mut password_hash = None;
    if let Some(password) = credentials.password {
        let user = claimed_user.as_deref().unwrap_or_default();
        password_hash = Some(agent.check_password(facts.from, user, Password(password)).await?);
    }
    let user_from_password = claimed_user.clone().filter(|_| password_hash.is_some());
    let user = facts
        .user_from_exit
        .or(user_from_password)
        .or(facts.user_from_certificate)
        .or(channel.config.user.clone());
    let Some(user) = user else {
        return Err(refuse(format!(
            "channel {} cannot identify the client's user; give the client a certificate, or set \
             `user` and `password` in the client's configuration",
            channel.config.def.name
        )));
    };
    if let Some(claimed) = claimed_user.filter(|claimed| *claimed != user) {
        return Err(refuse(format!(
            "the client's configuration sets `user` to {claimed:.100}, but the agent identifies \
             the client as user {user:.100}; correct or remove `user`"
        )));
    }
    let principal = Principal::new(user, "client", application).with_password(password_hash);
    agent.authorize(&principal, Permission::UseAgent)?;
    Ok((principal, channel.try_acquire()?))
}
