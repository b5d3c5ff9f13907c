//! From a call to an open connection: TLS, SASL, and the client's open.

use crate::AmqpFrontend;
use crate::containers::Hold;
use bytes::BytesMut;
use std::io;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use xmitq_amqp_protocol::frame::{
    self, AMQP_HEADER, Frame, Layer, MAX_PERFORMATIVE, MIN_FRAME, Output, SASL_HEADER,
};
use xmitq_amqp_protocol::sasl::{self, Claim, Mechanism};
use xmitq_amqp_protocol::{
    self as amqp, AmqpError, Error, Offer, Open, Performative, describe, fault,
};
use xmitq_core::config::{ListenerDef, PasswordHash, Permission, Protocol};
use xmitq_net::transport::{
    LINGER, Stream, TLS_HANDSHAKE, TransportError, fill, first_byte, linger,
};
use xmitq_runtime::Agent;
use xmitq_runtime::listener::{ConnectionSecurity, Incoming, Permit};
use xmitq_session::Principal;

/// Of SASL. It holds the longest password.
const MAX_SASL_FRAME: usize = 8 << 10;
const MAX_CONTAINER_ID: usize = 1024;
/// A client that wants heartbeats more often would keep the agent busy with them.
const MIN_IDLE_TIMEOUT: u32 = 100;

pub struct Opened {
    pub line: Line,
    pub principal: Principal,
    pub security: ConnectionSecurity,
    pub open: Open,
    pub offer: Offer,
    pub permit: (Permit, Hold),
}

pub struct Line {
    pub stream: Box<dyn Stream>,
    pub buffer: BytesMut,
}

fn broken(error: io::Error) -> String {
    TransportError::from(error).to_string()
}

impl Line {
    async fn header(&mut self) -> Result<[u8; 8], String> {
        loop {
            if let Some(&header) = self.buffer.first_chunk() {
                drop(self.buffer.split_to(8));
                return Ok(header);
            }
            fill(&mut self.stream, &mut self.buffer).await.map_err(broken)?;
        }
    }

    async fn frame(&mut self, layer: Layer, max: usize) -> Result<Frame, Error> {
        loop {
            match frame::read(&mut self.buffer, layer, max)? {
                Some(frame) if frame.body.is_empty() => {}
                Some(frame) => return Ok(frame),
                None => {
                    let filled = fill(&mut self.stream, &mut self.buffer).await;
                    filled.map_err(|error| fault(AmqpError::IllegalState, broken(error)))?
                }
            }
        }
    }

    async fn write(
        &mut self,
        header: &[u8],
        frames: impl FnOnce(&mut Output),
    ) -> Result<(), String> {
        let mut out = Output::new(MIN_FRAME);
        frames(&mut out);
        self.stream.write_all(&[header, out.pending()].concat()).await.map_err(broken)?;
        self.stream.flush().await.map_err(broken)
    }

    /// Says its last words, and returns `why` for the log.
    async fn refuse<T>(
        &mut self,
        header: &[u8],
        frames: impl FnOnce(&mut Output),
        why: String,
    ) -> Result<T, String> {
        if self.write(header, frames).await.is_ok() {
            let _ = tokio::time::timeout(LINGER, linger(&mut self.stream)).await;
        }
        Err(why)
    }
}

/// None for a caller that hangs up without a word, which is no refusal.
pub async fn open(
    agent: &Agent,
    frontend: &AmqpFrontend,
    Incoming { tcp, from, progress }: Incoming,
) -> Result<Option<Opened>, String> {
    let Some(first) = first_byte(&tcp).await else { return Ok(None) };
    let snapshot = agent.snapshot();
    let def =
        snapshot.config.listeners.get(&Protocol::Amqp).ok_or("a reload has removed [amqp]")?;
    tcp.set_nodelay(true).map_err(broken)?;
    progress.advance();
    let mut security = ConnectionSecurity::new(Protocol::Amqp, from, &snapshot);
    let mut line = secure(tcp, first == TLS_HANDSHAKE, def, &mut security).await?;
    let (user, password) = identify(&mut line, &mut security, def, agent).await?;
    progress.advance();
    line.write(&AMQP_HEADER, |_| {}).await?;
    let offer = Offer { manager: agent.name.clone(), idle_timeout: def.idle_timeout };
    let admitted = hear_open(&mut line).await.and_then(|open| {
        let principal = Principal::new(user, Protocol::Amqp.word(), open.container_id.clone())
            .with_password(password);
        agent.authorize(&principal, Permission::Look).map_err(amqp::from_refusal)?;
        agent.why_not_accepting().map_or(Ok(()), |why| Err(fault(AmqpError::IllegalState, why)))?;
        let permit = frontend.connections.try_acquire(def);
        let permit = permit.map_err(|why| fault(AmqpError::ResourceLimitExceeded, why))?;
        let hold = frontend.containers.hold(&open.container_id, amqp::wants_to_be_sole(&open))?;
        Ok((principal, (permit, hold), open))
    });
    match admitted {
        Ok((principal, permit, open)) => {
            Ok(Some(Opened { line, principal, security, open, offer, permit }))
        }
        Err(error) => {
            let why = describe(&error);
            line.refuse(&[], |out| amqp::refuse_open(&offer, error, out), why).await
        }
    }
}

async fn secure(
    tcp: TcpStream,
    uses_tls: bool,
    def: &ListenerDef,
    security: &mut ConnectionSecurity,
) -> Result<Line, String> {
    let line = |stream: Box<dyn Stream>| Line { stream, buffer: BytesMut::with_capacity(1024) };
    let (header, why, tcp) = match (security.uses_tls(), uses_tls) {
        (true, false) => {
            let why = "it uses no TLS; have it call amqps://, or write tls = false in [amqp]";
            (&frame::TLS_HEADER[..], why.into(), tcp)
        }
        (false, true) => (&SASL_HEADER[..], "it uses TLS, and [amqp] has tls = false".into(), tcp),
        _ => match security.accept_tls(tcp, def).await {
            Ok(stream) => return Ok(line(stream)),
            Err((why, tcp)) => (&[][..], why, tcp),
        },
    };
    line(Box::new(tcp)).refuse(header, |_| {}, why).await
}

/// Returns the user, once the client has sent the header of AMQP itself.
async fn identify(
    line: &mut Line,
    security: &mut ConnectionSecurity,
    def: &ListenerDef,
    agent: &Agent,
) -> Result<(String, Option<PasswordHash>), String> {
    let header = line.header().await?;
    if header == AMQP_HEADER {
        let claim = if security.certificate_user.is_some() {
            Claim::Certificate { acts_as: String::new() }
        } else {
            Claim::Nobody
        };
        return match verify(claim, security, def, agent).await {
            Err(why) => line.refuse(&SASL_HEADER, |_| {}, why).await,
            known => known,
        };
    }
    if header != SASL_HEADER {
        return line.refuse(&SASL_HEADER, |_| {}, not_amqp(header)).await;
    }
    let known = match hear_claim(line, security, def).await {
        Ok(claim) => verify(claim, security, def, agent).await,
        Err(why) => Err(why),
    };
    if let Err(why) = known {
        return line.refuse(&[], |out| sasl::conclude(false, out), why).await;
    }
    line.write(&[], |out| sasl::conclude(true, out)).await?;
    match line.header().await? {
        AMQP_HEADER => known,
        other => line.refuse(&AMQP_HEADER, |_| {}, not_amqp(other)).await,
    }
}

fn not_amqp(header: [u8; 8]) -> String {
    match header.starts_with(b"AMQP") {
        true => "it speaks another version of AMQP, such as 0-9-1; only 1.0 is spoken here".into(),
        false => "it does not speak AMQP; agents and xmitq's own clients call the port of `listen` at the top of the file".into(),
    }
}

async fn hear_claim(
    line: &mut Line,
    security: &ConnectionSecurity,
    def: &ListenerDef,
) -> Result<Claim, String> {
    let (external, anonymous) = (
        security.certificate_user.as_ref().map(|_| Mechanism::External),
        def.anonymous.as_ref().map(|_| Mechanism::Anonymous),
    );
    let offered: Vec<_> =
        [external, Some(Mechanism::Plain), anonymous].into_iter().flatten().collect();
    line.write(&SASL_HEADER, |out| sasl::offer(&offered, out)).await?;
    let lacks = "it needs a user and a password, or a certificate, unless [amqp] has `anonymous`";
    let unsaid = |error: Error| {
        format!("{}, before it said who it is; {lacks}", error.description.unwrap_or_default())
    };
    let choice = line
        .frame(Layer::Sasl, MAX_SASL_FRAME)
        .await
        .and_then(|it| sasl::read_choice(&it, &offered));
    let (mechanism, response) = choice.map_err(unsaid)?;
    let mechanism = mechanism
        .ok_or_else(|| format!("it chose a SASL mechanism that was not offered; {lacks}"))?;
    let response = match response {
        None if mechanism == Mechanism::Plain => {
            line.write(&[], sasl::ask_for_response).await?;
            line.frame(Layer::Sasl, MAX_SASL_FRAME)
                .await
                .and_then(|it| sasl::read_response(&it))
                .map_err(unsaid)?
        }
        response => response.unwrap_or_default(),
    };
    mechanism.claim(&response).ok_or_else(|| "its SASL response cannot be read".into())
}

async fn verify(
    claim: Claim,
    security: &mut ConnectionSecurity,
    def: &ListenerDef,
    agent: &Agent,
) -> Result<(String, Option<PasswordHash>), String> {
    let (acts_as, user, hash) = match claim {
        Claim::Password { acts_as, user, password } => {
            let hash = agent
                .check_password(security.from, &user, password)
                .await
                .map_err(|refusal| refusal.detail)?;
            (acts_as, Some(user), Some(hash))
        }
        Claim::Certificate { acts_as } => (acts_as, security.certificate_user.clone(), None),
        Claim::Nobody => {
            security.anonymous_user.clone_from(&def.anonymous);
            (String::new(), def.anonymous.clone(), None)
        }
    };
    match user.ok_or("it has no credentials, and [amqp] has no `anonymous`")? {
        user if acts_as.is_empty() || acts_as == user => Ok((user, hash)),
        user => {
            Err(format!("it has the credentials of {user:.100}, and asks to be {acts_as:.100}"))
        }
    }
}

async fn hear_open(line: &mut Line) -> Result<Open, Error> {
    let (Performative::Open(open), _) =
        frame::decode(&line.frame(Layer::Amqp, MAX_PERFORMATIVE).await?.body)?
    else {
        return Err(fault(AmqpError::IllegalState, "the first frame must be an open"));
    };
    let wrong = |why| Err(fault(AmqpError::InvalidField, why));
    match open.idle_time_out {
        Some(1..MIN_IDLE_TIMEOUT) => {
            wrong(format!("idle-time-out must be at least {MIN_IDLE_TIMEOUT} ms"))
        }
        _ if open.container_id.len() > MAX_CONTAINER_ID => {
            wrong(format!("a container-id may have {MAX_CONTAINER_ID} bytes"))
        }
        _ => Ok(open),
    }
}

impl Opened {
    /// How long the agent may be silent.
    pub fn heartbeat(&self) -> Option<Duration> {
        self.open.idle_time_out.filter(|&ms| ms > 0).map(|ms| Duration::from_millis(ms.into()) / 2)
    }
}
