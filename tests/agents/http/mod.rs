//! Tests of HTTP byte by byte. `tests/interop` has the tests with a browser, curl, Prometheus and
//! schemathesis.

mod client;
mod console;
mod faults;
mod guards;
mod load;
mod messages;
mod monitoring;

use crate::support::*;
use client::{Http, Response};
use serde_json::json;

const APP_ACCESS: &str = "[[access]]\nuser = 'app'\nput = '*@*'\nget = '*'\npublish = '#'";

/// Gives the agent an HTTP listener without TLS, and returns a client for it.
fn add_listener(agent: &Agent, net: &mut Net, keys: &str) -> Http {
    let port = net.spare_port();
    agent
        .append(&format!("[http]\nlisten = '127.0.0.1:{port}'\ntls = false\n{keys}\n{APP_ACCESS}"));
    Http::new(port)
}

/// Starts LONDON with an HTTP listener on which every client is the user `app`.
fn start_london(tables: &str) -> (Agent, Http, Net) {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = add_listener(&london, &mut net, "anonymous = 'app'");
    london.append(tables);
    london.start();
    (london, http, net)
}

/// Returns an `[[access]]` table for a user whose password is "sesame".
fn access_table(agent: &Agent, name: &str, keys: &str) -> String {
    let hash = agent.feed(&["client", "password"], b"sesame\n").text();
    format!("[[access]]\nuser = '{name}'\n{hash}\n{keys}")
}
