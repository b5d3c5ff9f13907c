//! Keeping other sites from using a browser's access to the agent.

use super::problem::{Answered, Problem};
use axum::http::header::{self, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use std::net::IpAddr;
use xmitq_core::config::ListenerDef;

/// Only the console's own files run, no page may frame it, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub fn harden(headers: &mut HeaderMap) {
    let all = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    headers.extend(all.map(|(name, value)| (name, HeaderValue::from_static(value))));
}

/// A browser says where a request comes from, and a page cannot change that. Programs say nothing.
pub fn check_origin(Parts { method, headers, .. }: &Parts) -> Answered<()> {
    let is_own = match (headers.get("sec-fetch-site"), headers.get(ORIGIN)) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => {
            let host = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            host.zip(headers.get(HOST)).is_some_and(|((_, theirs), ours)| ours == theirs)
        }
        (None, None) => true,
    };
    if is_own || method.is_safe() {
        return Ok(());
    }
    let detail = "a page of another site may not act on this agent; use its own console";
    Err(Problem::new(StatusCode::FORBIDDEN, "cross_site", detail))
}

/// Any site can point a name of its own at this address, and is then no other site to the browser.
/// A password or TLS stops that. Without either, the name must be one that no outsider can own.
pub fn check_host(headers: &HeaderMap, def: &ListenerDef) -> Answered<()> {
    let Some(given) = headers.get(HOST).filter(|_| def.tls.is_none()) else { return Ok(()) };
    let given = Authority::try_from(given.as_bytes());
    let given = given.map_err(|_| Problem::bad("the header Host names no host"))?;
    let host = given.host().trim_matches(['[', ']']).to_lowercase();
    let is_listed = def.listen.host.eq_ignore_ascii_case(&host) || def.hosts.contains(&host);
    if is_listed || !host.contains('.') || host.parse::<IpAddr>().is_ok() {
        return Ok(());
    }
    let detail = format!(
        "without TLS, an anonymous caller must use the agent's address or a name that it knows; \
         if {host:.100} is its name, add that to `hosts` in [http]"
    );
    Err(Problem::new(StatusCode::FORBIDDEN, "unknown_host", detail))
}
