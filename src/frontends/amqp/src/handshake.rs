//! Takes an accepted socket through TLS, authentication and the client's `open`.

use crate::authenticate::{AuthenticatedUser, authenticate};
use crate::containers::{ContainerIdGuard, ContainerIds};
use crate::socket::{BufferedSocket, describe_io_error, encode_frames};
use std::sync::Arc;
use tokio::net::TcpStream;
use xmitq_amqp_protocol::frame::{
    self, AMQP_HEADER, Layer, MAX_PERFORMATIVE_SIZE, SASL_HEADER, TLS_HEADER,
};
use xmitq_amqp_protocol::{
    AmqpError, Error, Open, OpenSettings, Performative, amqp_error, describe, from_refusal,
    refuse_open, wants_sole_connection,
};
use xmitq_core::config::{ListenerDef, Permission, Protocol};
use xmitq_net::transport::{TLS_HANDSHAKE, first_byte};
use xmitq_runtime::Agent;
use xmitq_runtime::listener::{ConnectionLimiter, ConnectionSecurity, Incoming, Permit};
use xmitq_session::Principal;

const MAX_CONTAINER_ID_LEN: usize = 1024;
/// A client that wants heartbeats more often would keep the agent busy with them.
const MIN_IDLE_TIMEOUT_MS: u32 = 100;

/// A client whose `open` has been accepted, but not yet replied to.
pub struct AcceptedClient {
    pub socket: BufferedSocket,
    pub security: ConnectionSecurity,
    pub settings: OpenSettings,
    pub admission: Admission,
}

/// Who a client is, and what it holds for as long as it is connected.
pub struct Admission {
    pub open: Open,
    pub principal: Principal,
    pub permit: Permit,
    pub container_id: ContainerIdGuard,
}

/// Returns `None` for a client that disconnects without sending anything, which is not a refusal.
/// An error is a text for the agent's log.
pub async fn accept(
    agent: &Agent,
    connections: &Arc<ConnectionLimiter>,
    container_ids: &ContainerIds,
    incoming: Incoming,
) -> Result<Option<AcceptedClient>, String> {
    let Incoming { tcp, from, progress } = incoming;
    let Some(first) = first_byte(&tcp).await else { return Ok(None) };
    let snapshot = agent.snapshot();
    let def = snapshot.config.listeners.get(&Protocol::Amqp).ok_or(
        "a configuration reload has removed [amqp], so the agent no longer accepts AMQP \
         connections",
    )?;
    tcp.set_nodelay(true).map_err(describe_io_error)?;
    progress.advance();
    let mut security = ConnectionSecurity::new(Protocol::Amqp, from, &snapshot);
    let mut socket = negotiate_tls(tcp, first == TLS_HANDSHAKE, def, &mut security).await?;
    let user = authenticate(&mut socket, &mut security, def, agent).await?;
    progress.advance();
    socket.write(&AMQP_HEADER).await?;
    let settings = OpenSettings { agent_name: agent.name.clone(), idle_timeout: def.idle_timeout };
    let open = read_open(&mut socket).await;
    match open.and_then(|open| admit(agent, def, connections, container_ids, user, open)) {
        Ok(admission) => Ok(Some(AcceptedClient { socket, security, settings, admission })),
        Err(error) => {
            let why = describe(&error);
            socket.refuse(&encode_frames(|output| refuse_open(&settings, error, output))).await;
            Err(why)
        }
    }
}

async fn negotiate_tls(
    tcp: TcpStream,
    client_uses_tls: bool,
    def: &ListenerDef,
    security: &mut ConnectionSecurity,
) -> Result<BufferedSocket, String> {
    let (reply, why, tcp) = match (security.uses_tls(), client_uses_tls) {
        (true, false) => {
            let why = "the client did not use TLS, which this listener requires; use an amqps:// \
                       URL in the client, or set `tls = false` in [amqp]";
            (&TLS_HEADER[..], why.into(), tcp)
        }
        (false, true) => {
            let why = "the client used TLS, but [amqp] has `tls = false`; use an amqp:// URL in \
                       the client, or turn TLS on in [amqp]";
            (&SASL_HEADER[..], why.into(), tcp)
        }
        _ => match security.accept_tls(tcp, def).await {
            Ok(stream) => return Ok(BufferedSocket::new(stream)),
            Err((why, tcp)) => (&[][..], why, tcp),
        },
    };
    BufferedSocket::new(Box::new(tcp)).refuse(reply).await;
    Err(why)
}

async fn read_open(socket: &mut BufferedSocket) -> Result<Open, Error> {
    let frame = socket.read_frame(Layer::Amqp, MAX_PERFORMATIVE_SIZE).await?;
    let (Performative::Open(open), _) = frame::decode(&frame.body)? else {
        return Err(amqp_error(
            AmqpError::IllegalState,
            "the client's first frame must be `open`, but the client sent a different frame",
        ));
    };
    // A timeout of zero means that the client has none.
    if matches!(open.idle_time_out, Some(1..MIN_IDLE_TIMEOUT_MS)) {
        let why = format!(
            "the client's idle-time-out is too short; it must be at least {MIN_IDLE_TIMEOUT_MS} ms"
        );
        return Err(amqp_error(AmqpError::InvalidField, why));
    }
    if open.container_id.len() > MAX_CONTAINER_ID_LEN {
        let why = format!(
            "the client's container-id is too long; it must be at most {MAX_CONTAINER_ID_LEN} \
             bytes long"
        );
        return Err(amqp_error(AmqpError::InvalidField, why));
    }
    Ok(open)
}

/// Checks that the user may connect, and that the agent can take the connection now.
fn admit(
    agent: &Agent,
    def: &ListenerDef,
    connections: &Arc<ConnectionLimiter>,
    container_ids: &ContainerIds,
    user: AuthenticatedUser,
    open: Open,
) -> Result<Admission, Error> {
    let principal = Principal::new(user.name, Protocol::Amqp.as_str(), open.container_id.clone())
        .with_password(user.password);
    agent.authorize(&principal, Permission::UseAgent).map_err(from_refusal)?;
    if let Some(why) = agent.why_not_accepting() {
        return Err(amqp_error(AmqpError::IllegalState, why));
    }
    let permit = connections
        .try_acquire(def)
        .map_err(|why| amqp_error(AmqpError::ResourceLimitExceeded, why))?;
    let container_id = container_ids.register(&open.container_id, wants_sole_connection(&open))?;
    Ok(Admission { open, principal, permit, container_id })
}
