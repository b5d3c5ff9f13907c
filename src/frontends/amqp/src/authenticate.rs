//! Finding out who a client is, with SASL or without it.
//!
//! Each error here is a text for the agent's log. The client learns only that it is refused.

use crate::socket::{BufferedSocket, encode_frames};
use xmitq_amqp_protocol::Error;
use xmitq_amqp_protocol::frame::{AMQP_HEADER, Layer, ProtocolHeader, SASL_HEADER};
use xmitq_amqp_protocol::sasl::{self, Credentials, Mechanism};
use xmitq_core::config::{ListenerDef, PasswordHash};
use xmitq_runtime::Agent;
use xmitq_runtime::listener::ConnectionSecurity;

/// A frame of this size has room for the longest password.
const MAX_SASL_FRAME_SIZE: usize = 8 << 10;
const CREDENTIALS_HINT: &str = "the client must send a user name and a password, or a certificate, \
                                unless `anonymous` is set in [amqp]";

pub struct AuthenticatedUser {
    pub name: String,
    /// The hash that the client's password matched, if the client gave a password.
    pub password: Option<PasswordHash>,
}

/// Returns the user, once the client has sent the protocol header of AMQP itself.
pub async fn authenticate(
    socket: &mut BufferedSocket,
    security: &mut ConnectionSecurity,
    def: &ListenerDef,
    agent: &Agent,
) -> Result<AuthenticatedUser, String> {
    let result = match socket.read_header().await? {
        SASL_HEADER => return authenticate_with_sasl(socket, security, def, agent).await,
        AMQP_HEADER => {
            let credentials = if security.certificate_user.is_some() {
                Credentials::Certificate { authorization_id: String::new() }
            } else {
                Credentials::Anonymous
            };
            verify(credentials, security, def, agent).await
        }
        other => Err(explain_wrong_header(other)),
    };
    if result.is_err() {
        // AMQP refuses a protocol header by replying with one that would be accepted.
        socket.refuse(&SASL_HEADER).await;
    }
    result
}

async fn authenticate_with_sasl(
    socket: &mut BufferedSocket,
    security: &mut ConnectionSecurity,
    def: &ListenerDef,
    agent: &Agent,
) -> Result<AuthenticatedUser, String> {
    let result = match read_credentials(socket, security, def).await {
        Ok(credentials) => verify(credentials, security, def, agent).await,
        Err(why) => Err(why),
    };
    let outcome = encode_frames(|output| sasl::write_outcome(result.is_ok(), output));
    if result.is_err() {
        socket.refuse(&outcome).await;
        return result;
    }
    socket.write(&outcome).await?;
    let header = socket.read_header().await?;
    if header != AMQP_HEADER {
        socket.refuse(&AMQP_HEADER).await;
        return Err(explain_wrong_header(header));
    }
    result
}

fn explain_wrong_header(header: ProtocolHeader) -> String {
    let why = if header.starts_with(b"AMQP") {
        "the client uses an unsupported version of AMQP, such as 0-9-1; use an AMQP 1.0 client"
    } else {
        "the client does not use AMQP; if the client is another agent or an xmitq client, connect \
         it to the port in the top-level `listen` setting, not to the port in [amqp]"
    };
    why.into()
}

/// Returns the mechanisms that could succeed for this client, in the agent's order of preference.
fn offered_mechanisms(security: &ConnectionSecurity, def: &ListenerDef) -> Vec<Mechanism> {
    let mut mechanisms = Vec::new();
    if security.certificate_user.is_some() {
        mechanisms.push(Mechanism::External);
    }
    mechanisms.push(Mechanism::Plain);
    if def.anonymous.is_some() {
        mechanisms.push(Mechanism::Anonymous);
    }
    mechanisms
}

async fn read_credentials(
    socket: &mut BufferedSocket,
    security: &ConnectionSecurity,
    def: &ListenerDef,
) -> Result<Credentials, String> {
    let explain = |error: Error| {
        let why = error.description.unwrap_or_default();
        format!("the client did not finish authenticating: {why}; {CREDENTIALS_HINT}")
    };
    let offered = offered_mechanisms(security, def);
    let offer = encode_frames(|output| sasl::write_mechanisms(&offered, output));
    socket.write(&[&SASL_HEADER[..], &offer].concat()).await?;
    let frame = socket.read_frame(Layer::Sasl, MAX_SASL_FRAME_SIZE).await.map_err(explain)?;
    let init = sasl::read_init(&frame, &offered).map_err(explain)?;
    let Some(mechanism) = init.mechanism else {
        return Err(format!(
            "the client chose a SASL mechanism that the agent did not offer; {CREDENTIALS_HINT}"
        ));
    };
    let response = match init.initial_response {
        Some(response) => response,
        None if mechanism == Mechanism::Plain => {
            socket.write(&encode_frames(sasl::write_challenge)).await?;
            let frame =
                socket.read_frame(Layer::Sasl, MAX_SASL_FRAME_SIZE).await.map_err(explain)?;
            sasl::read_response(&frame).map_err(explain)?
        }
        None => Vec::new(),
    };
    mechanism
        .parse_response(&response)
        .ok_or_else(|| "the client's SASL response is malformed".into())
}

async fn verify(
    credentials: Credentials,
    security: &mut ConnectionSecurity,
    def: &ListenerDef,
    agent: &Agent,
) -> Result<AuthenticatedUser, String> {
    let (authorization_id, name, password) = match credentials {
        Credentials::Password { authorization_id, user, password } => {
            let checked = agent.check_password(security.from, &user, password).await;
            let hash = checked.map_err(|refusal| refusal.detail)?;
            (authorization_id, Some(user), Some(hash))
        }
        Credentials::Certificate { authorization_id } => {
            (authorization_id, security.certificate_user.clone(), None)
        }
        Credentials::Anonymous => {
            // This lets a reload that changes `anonymous` close the connection.
            security.anonymous_user.clone_from(&def.anonymous);
            (String::new(), def.anonymous.clone(), None)
        }
    };
    let name = name.ok_or(
        "the client sent no password or certificate, and `anonymous` is not set in [amqp]; give \
         the client a password or a certificate",
    )?;
    if !authorization_id.is_empty() && authorization_id != name {
        return Err(format!(
            "the client authenticated as user {name:.100}, but its SASL authorization id names a \
             different user, {authorization_id:.100}; leave the authorization id empty, or set it \
             to the authenticated user"
        ));
    }
    Ok(AuthenticatedUser { name, password })
}
