//! Tests of channels on slow and breaking links. `tests/interop` tests them with real proxies.

mod connecting;
mod resumption;
mod sharing;
mod traffic;

use crate::support::*;

const MIB: usize = 1 << 20;

/// Makes `agent` connect through a new line in place of the port `target`.
fn insert_line(agent: &Agent, target: u16, state: LineState) -> Line {
    let line = Line::to(target, state);
    agent.edit(&format!(":{target}\""), &format!(":{}\"", line.port));
    line
}

/// Returns two running agents with a line between them, and these keys at each end.
fn pair_on_line(london_keys: &str, paris_keys: &str, state: LineState) -> (Pair, Line) {
    let pair = Pair::with(london_keys, paris_keys);
    let line = insert_line(&pair.london, pair.paris.port, state);
    (pair.started(), line)
}

/// Puts a message of this size for INBOX at PARIS, and returns its body.
fn put_large(london: &Agent, len: usize) -> Vec<u8> {
    let body = random_bytes(len as u64, len);
    london.feed(&["put", "INBOX@PARIS"], &body).ok();
    body
}

#[track_caller]
fn assert_arrives(paris: &Agent, body: &[u8]) {
    assert!(paris.sh("get INBOX --wait 90s").ok().stdout == body, "another body has arrived");
}

/// Waits until the agent shows that a large message has begun to cross.
fn await_transfer(agent: &Agent) {
    until("a message is under way", || agent.channel()["transfer"]["bytes"].as_u64() > Some(0));
}
