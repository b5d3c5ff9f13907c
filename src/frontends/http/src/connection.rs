//! One HTTP connection. It counts among the strangers of the port until a request shows who it is,
//! so callers with no credentials cannot use up `max_connections`.

use super::guard;
use super::problem::Problem;
use crate::HttpFrontend;
use axum::http::header::AUTHORIZATION;
use axum::http::{Request, StatusCode};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_io_timeout::TimeoutStream;
use tracing::Instrument;
use xmitq_core::config::{ListenerDef, Protocol};
use xmitq_core::message::text::duration;
use xmitq_net::greet::TIMEOUT;
use xmitq_net::transport::{LINGER, Stream, TLS_HANDSHAKE, TransportError, first_byte, linger};
use xmitq_runtime::Agent;
use xmitq_runtime::Snapshot;
use xmitq_runtime::listener::ConnectionSecurity;
use xmitq_runtime::listener::HandshakeProgress;
use xmitq_runtime::listener::Incoming;
use xmitq_runtime::listener::Permit;
use xmitq_runtime::log::listener_span;

/// Of a request's line and headers together.
const MAX_HEAD: usize = 64 << 10;

const NEEDS_TLS: &str = "HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n\
    {\"reason\":\"bad_request\",\"detail\":\"this port uses TLS; call https://\"}";

pub struct Peer {
    pub agent: Arc<Agent>,
    pub http: Arc<HttpFrontend>,
    pub security: ConnectionSecurity,
    seat: OnceLock<Permit>,
    admitted: Notify,
}

impl Peer {
    pub fn flaw(&self, current: &Snapshot) -> Option<String> {
        let change = self.security.invalidating_change(current)?;
        Some(format!("a reload of {} has {change}; connect again", self.agent.name))
    }

    /// Requests of one connection come one at a time.
    pub fn admit(&self, def: &ListenerDef) -> Result<(), String> {
        if self.seat.get().is_none() {
            let _ = self.seat.set(self.http.connections.try_acquire(def)?);
            self.admitted.notify_one();
        }
        Ok(())
    }
}

/// Returns once the caller is known, or has gone. The error is for the log.
pub async fn accept(
    agent: Arc<Agent>,
    http: Arc<HttpFrontend>,
    Incoming { tcp, from, progress }: Incoming,
) -> Result<(), String> {
    let current = agent.snapshot();
    let Some(def) = current.config.listeners.get(&Protocol::Http) else { return Ok(()) };
    let mut security = ConnectionSecurity::new(Protocol::Http, from, &current);
    let late = |_| format!("it has not finished its handshake in {}", duration(TIMEOUT));
    let opened = tokio::time::timeout(TIMEOUT, open(tcp, def, &mut security, &progress));
    let opened = opened.await.map_err(late).flatten();
    let opened = opened.map_err(|why| format!("http: refused a caller from {from}: {why}"))?;
    let Some(stream) = opened else { return Ok(()) };
    let peer =
        Arc::new(Peer { agent, http, security, seat: OnceLock::new(), admitted: Notify::new() });
    let span = listener_span(Protocol::Http);
    let mut serving =
        Box::pin(serve(stream, peer.clone(), from, def.idle_timeout).instrument(span));
    drop(current);
    tokio::select! {
        () = &mut serving => {}
        () = peer.admitted.notified() => drop(tokio::spawn(serving)),
    }
    Ok(())
}

/// None for a caller that says nothing, as browsers and probes of a port often do.
async fn open(
    tcp: TcpStream,
    def: &ListenerDef,
    security: &mut ConnectionSecurity,
    progress: &HandshakeProgress,
) -> Result<Option<Box<dyn Stream>>, String> {
    let Ok(Some(first)) =
        tokio::time::timeout(def.idle_timeout.min(TIMEOUT / 2), first_byte(&tcp)).await
    else {
        return Ok(None);
    };
    tcp.set_nodelay(true).map_err(|error| TransportError::from(error).to_string())?;
    progress.advance();
    let (words, why, mut tcp) = match (security.uses_tls(), first == TLS_HANDSHAKE) {
        (true, false) => {
            let why = "it uses no TLS; have it call https://, or write tls = false in [http]";
            (NEEDS_TLS, why.into(), tcp)
        }
        (false, true) => ("", "it uses TLS, and [http] has tls = false".into(), tcp),
        _ => match security.accept_tls(tcp, def).await {
            Ok(stream) => return Ok(Some(stream)),
            Err((why, tcp)) => ("", why, tcp),
        },
    };
    let part = async { tcp.write_all(words.as_bytes()).await.and(linger(&mut tcp).await) };
    let _ = tokio::time::timeout(LINGER, part).await;
    Err(why)
}

async fn serve(stream: Box<dyn Stream>, peer: Arc<Peer>, from: IpAddr, idle_timeout: Duration) {
    let (agent, mut stream) = (peer.agent.clone(), TimeoutStream::new(stream));
    stream.set_write_timeout(Some(idle_timeout));
    let (mut stream, work) = (Box::pin(stream), agent.shutdown_guard());
    let router = TowerToHyperService::new(peer.http.router());
    let service = service_fn(|mut request: Request<hyper::body::Incoming>| {
        let has_password = request.headers().contains_key(AUTHORIZATION);
        request.extensions_mut().insert(peer.clone());
        let (response, http) = (router.call(request), peer.http.clone());
        async move {
            response.await.map(|mut response| {
                guard::harden(response.headers_mut());
                log_refusal(&http, from, has_password, response.extensions().get());
                response
            })
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(idle_timeout).max_buf_size(MAX_HEAD);
    let ended = {
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            ended = &mut connection => ended,
            () = dismissed(&peer) => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    // Otherwise one that hangs up and calls again could leave any number of puts for a slow store.
    if ended.is_err() && peer.seat.get().is_some() {
        agent.store.wait_for_earlier_requests().await;
    }
    drop((peer, work));
    // A body that was refused unread may still be coming.
    let _ = tokio::time::timeout(LINGER, linger(&mut stream)).await;
}

async fn dismissed(peer: &Peer) {
    let mut reloads = peer.agent.watch_snapshot();
    let flawed = async { drop(reloads.wait_for(|current| peer.flaw(current).is_some()).await) };
    tokio::select! {
        () = peer.agent.stopping() => {}
        () = flawed => {}
    }
}

/// The operator is the one who can grant an authority. A first request with no password is how many
/// clients begin, and no news.
fn log_refusal(http: &HttpFrontend, from: IpAddr, has_password: bool, problem: Option<&Problem>) {
    let is_news = |problem: &&Problem| {
        problem.status == StatusCode::FORBIDDEN
            || (problem.status == StatusCode::UNAUTHORIZED && has_password)
    };
    if let Some(Problem { why, .. }) = problem.filter(is_news) {
        http.connections.log_refusal(&format!("refused a caller from {from}: {}", why.detail));
    }
}
