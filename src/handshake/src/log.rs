//! The debug lines with which an operator can follow a handshake.
//!
//! Every line has the peer's address, because the accepting end may not know the channel yet and
//! several handshakes may be under way. No line has a token, a nonce or a key.

use crate::terms::Terms;
use bytes::Bytes;
use std::net::SocketAddr;
use std::time::Duration;
use tracing::debug;
use xmitq_core::message::text::count;
use xmitq_core::wire::Hello;

pub fn sending_hello(peer: SocketAddr, hello: &Hello) {
    debug!("sending a hello to {peer}: {}", describe_hello(hello));
}

pub fn received_hello(peer: SocketAddr, hello: &Hello) {
    debug!("received a hello from {peer}: {}", describe_hello(hello));
}

pub fn agreed(peer: SocketAddr, terms: &Terms) {
    debug!("agreed on connection settings with {peer}: {}", describe_terms(terms));
}

/// Logs this end's turn in the security exchange. An accept has no token.
pub fn our_turn(peer: SocketAddr, turn: u32, token: Option<&Bytes>, requires_reply: bool) {
    let demand = if requires_reply { ", which requires a reply" } else { "" };
    debug!("security turn {turn}: sending {} to {peer}{demand}", describe_turn(token));
}

/// Logs the peer's turn in the security exchange. An accept has no token.
pub fn their_turn(peer: SocketAddr, turn: u32, token: Option<&Bytes>) {
    debug!("security turn {turn}: received {} from {peer}", describe_turn(token));
}

fn describe_turn(token: Option<&Bytes>) -> String {
    match token {
        Some(token) => format!("a token of {}", count(token.len() as u64, "byte")),
        None => "an accept".into(),
    }
}

fn describe_hello(hello: &Hello) -> String {
    format!(
        "agent={} partner={} channel={} type={} protocol={}-{} max_message_size={} segment_size={} \
         window_bytes={} window_messages={} heartbeat={:?} idle_disconnect={} security_exit={} \
         send_receive_exits=[{}] listens={} probe={}",
        hello.manager,
        hello.partner,
        hello.channel,
        hello.channel_type,
        hello.versions.start(),
        hello.versions.end(),
        hello.max_message_size,
        hello.segment_size,
        hello.window_bytes,
        hello.window_messages,
        hello.heartbeat,
        describe_idle_time(hello.idle_disconnect),
        hello.has_security_exit,
        hello.paired_exits.join(","),
        !hello.does_not_listen,
        hello.is_probe,
    )
}

fn describe_terms(terms: &Terms) -> String {
    format!(
        "max_message_size={} segment_size={} window_bytes={} window_messages={} heartbeat={:?} \
         idle_disconnect={}",
        terms.max_message_size,
        terms.segment_size,
        terms.window.bytes,
        terms.window.messages,
        terms.heartbeat,
        describe_idle_time(terms.idle_disconnect),
    )
}

fn describe_idle_time(time: Option<Duration>) -> String {
    time.map_or("never".into(), |time| format!("{time:?}"))
}
