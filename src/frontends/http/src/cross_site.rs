//! Keeps other web sites from using a browser's access to the agent.

use crate::problem::{ApiResult, Problem};
use axum::http::header::{self, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use std::net::IpAddr;
use xmitq_core::config::ListenerDef;

/// Only the console's own files may run, no page may frame it, and no string can become markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// Adds the headers that every response has.
pub fn add_security_headers(headers: &mut HeaderMap) {
    let added = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    headers.extend(added.map(|(name, value)| (name, HeaderValue::from_static(value))));
}

/// Refuses a request that could change something, if a page of another site has sent it.
///
/// A browser reports where a request comes from, and a page cannot forge that. Other clients send
/// neither header.
pub fn check_origin(Parts { method, headers, .. }: &Parts) -> ApiResult<()> {
    let is_same_origin = match (headers.get("sec-fetch-site"), headers.get(ORIGIN)) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => {
            let parts = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            match (parts, headers.get(HOST)) {
                (Some((_scheme, origin_host)), Some(host)) => host == origin_host,
                _ => false,
            }
        }
        (None, None) => true,
    };
    if is_same_origin || method.is_safe() {
        return Ok(());
    }
    let detail = "a web page from another site is not allowed to make changes on this agent; use \
                  the agent's own console";
    Err(Problem::new(StatusCode::FORBIDDEN, "cross_site", detail))
}

/// Protects a listener that allows anonymous requests against DNS rebinding.
///
/// Any site can point its own host name at the agent's address, and the browser then treats the two
/// as the same site. A password or TLS defeats that. Without either, the request must use a host
/// name that no outsider can own.
pub fn check_host(headers: &HeaderMap, listener: &ListenerDef) -> ApiResult<()> {
    if listener.tls.is_some() {
        return Ok(());
    }
    let Some(header) = headers.get(HOST) else { return Ok(()) };
    let authority = Authority::try_from(header.as_bytes())
        .map_err(|_| Problem::bad_request("the Host header does not contain a valid host name"))?;
    let host = authority.host().trim_matches(['[', ']']).to_lowercase();
    let is_listed =
        listener.listen.host.eq_ignore_ascii_case(&host) || listener.hosts.contains(&host);
    if is_listed || !host.contains('.') || host.parse::<IpAddr>().is_ok() {
        return Ok(());
    }
    let detail = format!(
        "the agent does not recognise the host name {host:.100}, so it refuses this anonymous \
         request without TLS; use the agent's IP address, or add the name to `hosts` in [http] if \
         the name belongs to this agent"
    );
    Err(Problem::new(StatusCode::FORBIDDEN, "unknown_host", detail))
}
