//! Asking an HTTP or SOCKS5 proxy for a tunnel to the partner.
//!
//! The proxy looks up the partner's name, since a host behind a proxy often cannot. TLS then runs
//! inside the tunnel, so the proxy can read nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::ext::ReasonPhrase;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_socks::tcp::Socks5Stream;
use xmitq_core::config::{Endpoint, ProxyDef, ProxyLogin, ProxyProtocol};
use xmitq_core::message::text::{duration, printable};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const LOGIN_REMEDY: &str = "check the user and password in `proxy`";
const TARGET_REMEDY: &str =
    "check that the partner is running, and that the proxy allows connections to its host and port";
const KIND_REMEDY: &str = "check the address in `proxy`, and whether it should start with http:// \
                           or socks5://";

/// Why a proxy has opened no tunnel. The text gives the proxy's answer, and a remedy.
#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    /// The proxy would open the tunnel, but cannot reach the partner.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Refused(String),
}

/// Makes a new connection to the proxy into a tunnel to `target`.
pub(crate) async fn open_tunnel(
    tcp: &mut TcpStream,
    proxy: &ProxyDef,
    target: &Endpoint,
) -> Result<(), ProxyError> {
    let login = proxy.login.as_ref();
    let opening = async {
        match proxy.protocol {
            ProxyProtocol::Http => http_connect(tcp, login, target).await,
            ProxyProtocol::Socks5 => socks5_connect(tcp, login, target).await,
        }
    };
    timeout(ANSWER_TIMEOUT, opening).await.unwrap_or_else(|_| {
        Err(ProxyError::Unreachable(format!(
            "the proxy did not answer within {}; check that it can reach the partner, and whether \
             `proxy` should start with http:// or socks5://",
            duration(ANSWER_TIMEOUT)
        )))
    })
}

async fn http_connect(
    tcp: &mut TcpStream,
    login: Option<&ProxyLogin>,
    target: &Endpoint,
) -> Result<(), ProxyError> {
    let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some(ProxyLogin { user, password }) = login {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        request = request.header(PROXY_AUTHORIZATION, format!("Basic {encoded}"));
    }
    let request =
        request.body(String::new()).map_err(|error| ProxyError::Refused(error.to_string()))?;
    let response = exchange(tcp, request).await.map_err(|error| {
        ProxyError::Refused(format!("the proxy gave no HTTP answer ({error}); {KIND_REMEDY}"))
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let phrase = match response.extensions().get::<ReasonPhrase>() {
        Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()),
        None => status.canonical_reason().unwrap_or_default().into(),
    };
    let is_about_login =
        matches!(status, StatusCode::PROXY_AUTHENTICATION_REQUIRED | StatusCode::UNAUTHORIZED);
    let remedy = if is_about_login { LOGIN_REMEDY } else { TARGET_REMEDY };
    let why =
        format!("the proxy answered \"{} {:.200}\"; {remedy}", status.as_u16(), printable(&phrase));
    Err(if status.is_server_error() {
        ProxyError::Unreachable(why)
    } else {
        ProxyError::Refused(why)
    })
}

/// Sends one request, and returns the head of the response. The partner never speaks first, so no
/// byte of the tunnel can have been read along with that head.
async fn exchange(tcp: &mut TcpStream, request: Request<String>) -> hyper::Result<Response<()>> {
    let mut builder = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) =
        builder.title_case_headers(true).handshake(TokioIo::new(tcp)).await?;
    let mut response = std::pin::pin!(sender.send_request(request));
    let response = tokio::select! {
        biased;
        response = &mut response => response,
        _ = connection.without_shutdown() => response.await,
    };
    Ok(response?.map(drop))
}

async fn socks5_connect(
    tcp: &mut TcpStream,
    login: Option<&ProxyLogin>,
    target: &Endpoint,
) -> Result<(), ProxyError> {
    use tokio_socks::Error;
    let target = (target.host.as_str(), target.port);
    let connected = match login {
        Some(ProxyLogin { user, password }) => {
            Socks5Stream::connect_with_password_and_socket(tcp, target, user, password).await
        }
        None => Socks5Stream::connect_with_socket(tcp, target).await,
    };
    connected.map(drop).map_err(|error| match error {
        Error::Io(_) | Error::InvalidResponseVersion | Error::InvalidReservedByte => {
            ProxyError::Refused(format!("the proxy gave no SOCKS5 answer ({error}); {KIND_REMEDY}"))
        }
        Error::NoAcceptableAuthMethods
        | Error::AuthorizationRequired
        | Error::PasswordAuthFailure(_) => {
            ProxyError::Refused(format!("the proxy answered \"{error}\"; {LOGIN_REMEDY}"))
        }
        Error::NetworkUnreachable
        | Error::HostUnreachable
        | Error::ConnectionRefused
        | Error::TtlExpired
        | Error::GeneralSocksServerFailure => {
            ProxyError::Unreachable(format!("the proxy answered \"{error}\"; {TARGET_REMEDY}"))
        }
        _ => ProxyError::Refused(format!("the proxy answered \"{error}\"; {TARGET_REMEDY}")),
    })
}
