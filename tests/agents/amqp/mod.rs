//! AMQP, frame by frame: what real clients cannot be made to send. `tests/interop` has those.

mod delivery;
mod guards;
mod keys;
mod lifetimes;
mod listener;
mod peer;
mod transactions;

use crate::support::*;
use fe2o3_amqp_types::performatives::Performative;
use peer::*;

const APP: &str = "[[access]]\nuser = 'app'\nput = '*@*'\nget = '*'";

/// Gives the agent a listener, and returns its port.
fn listen(agent: &Agent, net: &mut Net, keys: &str) -> u16 {
    let port = net.spare_port();
    agent.append(&format!("[amqp]\nlisten = '127.0.0.1:{port}'\n{keys}\n{APP}"));
    port
}

/// LONDON, running, where anyone is `app`.
fn served(keys: &str) -> (Agent, u16, Net) {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let port = listen(&london, &mut net, &format!("tls = false\nanonymous = 'app'\n{keys}"));
    london.start();
    (london, port, net)
}
