//! Trying each address of a partner until one of them completes the handshake.

use crate::handshake::TIMEOUT;
use crate::proxy::ProxyError;
use crate::transport::{Transport, TransportError};
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tracing::debug;
use xmitq_core::config::{ChannelDef, Endpoint};
use xmitq_core::message::text::{duration, joined};
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_handshake::Closed;

/// How long one address is tried alone, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);

/// One way to reach an entry of `connect`.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    endpoint: &'a Endpoint,
    /// An address of the endpoint's host, or of the proxy if there is one. This is `None` until the
    /// name has been looked up.
    address: Option<SocketAddr>,
}

enum Step {
    LookedUp(Vec<SocketAddr>),
    Opened(Box<Transport>),
}

struct Failure<'a> {
    candidate: Candidate<'a>,
    stage: Stage,
    why: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing answered, as when the network is down.
    Unreachable,
    /// The proxy or TLS failed.
    Refused,
    Handshake,
}

/// Tries each address of each entry of `connect` in order, until `handshake` succeeds on one.
///
/// An address that does not finish TCP and TLS, such as a dead host or a frozen agent, delays the
/// next only briefly. Only one handshake runs at a time, because two connections to the same agent
/// would replace each other. The error has the kind `Lost` if nothing answered at any address.
pub async fn dial<T, F: Future<Output = Result<T, Closed>>>(
    def: &ChannelDef,
    tls: Option<&TlsConnector>,
    handshake: impl Fn(Transport) -> F,
) -> Result<T, CloseReason> {
    let mut untried: VecDeque<_> =
        def.connect.iter().map(|endpoint| Candidate { endpoint, address: None }).collect();
    let mut attempts = FuturesUnordered::new();
    let mut failures = Vec::new();
    loop {
        if let Some(candidate) = untried.pop_front() {
            attempts.push(async move { (candidate, advance(candidate, def, tls).await) });
        }
        let (candidate, step) = match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(attempt)) => attempt,
            Ok(None) => return Err(summarise(&failures, def)),
            Err(_) => continue,
        };
        let (stage, why) = match step {
            Ok(Step::LookedUp(addresses)) => {
                for address in addresses.into_iter().rev() {
                    untried.push_front(Candidate { address: Some(address), ..candidate });
                }
                continue;
            }
            Ok(Step::Opened(transport)) => match handshake(*transport).await {
                Ok(connection) => return Ok(connection),
                Err(closed) => (Stage::Handshake, closed.reason().to_string()),
            },
            Err(
                error @ (TransportError::Io(_) | TransportError::Proxy(ProxyError::Unreachable(_))),
            ) => (Stage::Unreachable, error.to_string()),
            Err(error) => (Stage::Refused, error.to_string()),
        };
        debug!("the connection to {} failed: {why}", candidate.endpoint);
        failures.push(Failure { candidate, stage, why });
    }
}

/// Looks up the candidate's addresses, or connects to the address that it has.
async fn advance(
    Candidate { endpoint, address }: Candidate<'_>,
    def: &ChannelDef,
    tls: Option<&TlsConnector>,
) -> Result<Step, TransportError> {
    let step = async {
        let Some(address) = address else {
            let first_hop = def.proxy.as_ref().map_or(endpoint, |proxy| &proxy.endpoint);
            return Ok(Step::LookedUp(look_up(first_hop).await?));
        };
        debug!("connecting to {} at {endpoint}", def.partner);
        Ok(Step::Opened(Box::new(Transport::dial(address, endpoint, def, tls).await?)))
    };
    timeout(TIMEOUT, step).await.unwrap_or_else(|_| {
        let why = format!("the other end did not respond within {}", duration(TIMEOUT));
        Err(io::Error::other(why).into())
    })
}

async fn look_up(endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    let mut addresses = Vec::new();
    for address in tokio::net::lookup_host((endpoint.host.as_str(), endpoint.port)).await? {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    if addresses.is_empty() {
        return Err(io::Error::other("the host name does not resolve to any address"));
    }
    Ok(addresses)
}

/// Gives each failure once. An address is shown only if the addresses of one name have failed in
/// different ways.
fn summarise(failures: &[Failure], def: &ChannelDef) -> CloseReason {
    let through_proxy = def.proxy.as_ref().map(|proxy| format!(" through the proxy {proxy}"));
    let through_proxy = through_proxy.unwrap_or_default();
    let mut sentences = Vec::new();
    for Failure { candidate: Candidate { endpoint, address }, stage, why } in failures {
        let has_other_cause =
            failures.iter().any(|other| other.candidate.endpoint == *endpoint && other.why != *why);
        let which =
            address.filter(|_| has_other_cause).map(|address| format!(" ({})", address.ip()));
        let place = format!("{endpoint}{through_proxy}{}", which.unwrap_or_default());
        let sentence = match stage {
            Stage::Handshake if def.connect.len() == 1 && !has_other_cause => why.clone(),
            Stage::Handshake => format!("at {place}, {why}"),
            _ => format!("cannot connect to {} at {place}: {why}", def.partner),
        };
        if !sentences.contains(&sentence) {
            sentences.push(sentence);
        }
    }
    let is_unreachable = failures.iter().all(|failure| failure.stage == Stage::Unreachable);
    let kind = if is_unreachable { CloseKind::Lost } else { CloseKind::Fault };
    kind.because(joined(sentences, "; and "))
}
