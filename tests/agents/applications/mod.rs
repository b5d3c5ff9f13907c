//! Tests of programs and their agent: client channels, the Rust client, selectors and topics.

mod channel;
mod examples;
mod library;
mod selectors;
mod topics;

use crate::support::*;
use std::path::{Path, PathBuf};
use std::time::Duration;
use xmitq::{Client, Settings};

const NOW: Duration = Duration::ZERO;
/// Only a test that is failing waits this long.
const LONG: Duration = Duration::from_secs(90);

const CLIENTS: &str = "[[channel]]\nname = \"CLIENTS\"\ntype = \"client\"\n";
const ALL_PERMISSIONS: &str =
    "put = '*@*'\nget = '*'\npublish = '#'\nsubscribe = '#'\ncontext = true";

/// Returns LONDON, which has a client channel and is not started, and the folder of its user `app`.
/// That user may do everything except operate the agent.
fn served(keys: &str) -> (Agent, Agent, Net) {
    let ([london], net) = Net::new(["LONDON"]);
    london.append(&format!("{CLIENTS}{keys}\n[[access]]\nuser = \"app\"\n{ALL_PERMISSIONS}"));
    let app = new_client_folder(&net, &london, "app");
    (london, app, net)
}

/// Makes a client's folder, in which commands run as they do in an agent's folder.
fn new_client_folder(net: &Net, agent: &Agent, name: &str) -> Agent {
    let site = format!("{}=127.0.0.1:{}", agent.name(), agent.port);
    xmitq(net.dir.path(), &["client", "new", name, &site], b"").ok();
    Agent::new(net.dir.path().join(name), agent.port)
}

fn settings(folder: &Agent) -> Settings {
    Settings::load(folder.dir.join("xmitq.toml")).unwrap()
}

async fn connect(folder: &Agent) -> Client {
    Client::connect(&settings(folder)).await.unwrap()
}

/// Returns the path of a compiled program from `examples/`.
fn example(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_xmitq")).with_file_name("examples").join(name);
    assert!(
        path.exists(),
        "a plain `cargo test` builds the examples, and so does `cargo build --examples`"
    );
    path
}
