//! HTTP, byte by byte. `tests/interop` has a browser, curl, Prometheus and schemathesis.

mod call;
mod faults;
mod guards;
mod messages;
mod watching;

use crate::support::*;
use call::*;
use serde_json::json;

const USERS: &str = "[[access]]\nuser = 'app'\nput = '*@*'\nget = '*'\npublish = '#'";

/// Gives the agent a listener without TLS.
fn listen(agent: &Agent, net: &mut Net, keys: &str) -> Http {
    let port = net.spare_port();
    agent.append(&format!("[http]\nlisten = '127.0.0.1:{port}'\ntls = false\n{keys}\n{USERS}"));
    Http::new(port)
}

/// LONDON, running, where anyone is `app`.
fn served(tables: &str) -> (Agent, Http, Net) {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = listen(&london, &mut net, "anonymous = 'app'");
    london.append(tables);
    london.start();
    (london, http, net)
}

/// An `[[access]]` table for a user whose password is "sesame".
fn user(agent: &Agent, name: &str, keys: &str) -> String {
    let hash = agent.feed(&["client", "password"], b"sesame\n").text();
    format!("[[access]]\nuser = '{name}'\n{hash}\n{keys}")
}
