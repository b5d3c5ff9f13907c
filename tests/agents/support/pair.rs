//! Two agents as `xmitq init` makes them: LONDON and PARIS, with a channel each way.

use super::agent::{Agent, CHANNEL};
use super::checks::until;
use super::command::xmitq;
use super::data::numbered_lines;
use super::library::EXIT_NAMES;
use super::port::reserve_port;
use super::proxy::Proxy;
use serde_json::Value as Json;
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub struct Pair {
    pub london: Agent,
    pub paris: Agent,
    /// The folder that holds both agents' folders and the CA.
    pub dir: TempDir,
    _ports: [TcpSocket; 2],
}

impl Pair {
    /// Writes the files of both agents, and starts neither. Their senders reconnect quickly.
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (london_socket, london_port) = reserve_port();
        let (paris_socket, paris_port) = reserve_port();
        let sites =
            [format!("LONDON=127.0.0.1:{london_port}"), format!("PARIS=127.0.0.1:{paris_port}")];
        xmitq(dir.path(), &["init", ".", &sites[0], &sites[1]], b"").ok();
        let london = Agent::new(dir.path().join("london"), london_port);
        let paris = Agent::new(dir.path().join("paris"), paris_port);
        for agent in [&london, &paris] {
            agent.edit("type = \"sender\"\n", "type = \"sender\"\nreconnect_max = \"100ms\"\n");
        }
        Self { london, paris, dir, _ports: [london_socket, paris_socket] }
    }

    /// Like [`Pair::new`], with more keys for each end of [`CHANNEL`]. Each test exit whose name
    /// appears in double quotes in an agent's keys is installed there.
    pub fn with(london_keys: &str, paris_keys: &str) -> Self {
        let pair = Self::new();
        for (agent, keys) in [(&pair.london, london_keys), (&pair.paris, paris_keys)] {
            agent.add_keys(CHANNEL, keys);
            for name in EXIT_NAMES {
                if keys.contains(&format!("\"{name}\"")) {
                    agent.install_exit(name);
                }
            }
        }
        pair
    }

    pub fn started(mut self) -> Self {
        self.paris.start();
        self.london.start();
        self
    }

    /// Gives both agents a new `NAME.key`, and `NAME.pub` if that kind of key has a public half.
    /// Returns the key's id.
    pub fn share_key(&self, name: &str, kind: &str) -> String {
        let id = self.london.new_key(name, kind);
        for file in [format!("{name}.key"), format!("{name}.pub")] {
            std::fs::copy(self.london.dir.join(&file), self.paris.dir.join(&file)).ok();
        }
        id
    }

    /// Makes LONDON's sender wait this long before each new connection, with no doubling.
    pub fn reconnect_after(&self, wait: &str) {
        let keys = format!("reconnect_min = \"{wait}\"\nreconnect_max = \"{wait}\"");
        self.london.edit("reconnect_max = \"100ms\"", &keys);
    }

    /// Puts a proxy between LONDON's sender and PARIS. Call this before LONDON starts.
    pub fn proxy(&self) -> Proxy {
        let proxy = Proxy::to(self.paris.port);
        self.london.edit(&format!(":{}\"", self.paris.port), &format!(":{}\"", proxy.port));
        proxy
    }

    /// Puts one message for each line, from LONDON to INBOX at PARIS.
    pub fn send(&self, lines: &str) {
        self.london.feed(&["put", "INBOX@PARIS", "--lines"], lines.as_bytes()).ok();
    }

    /// Sends the line "full" with a property that is larger than a segment. A large body would not
    /// do, because it may be sent in parts that are smaller.
    pub fn fill_a_segment(&self) {
        let property = format!("padding={}", "x".repeat(100_000));
        self.london.run(&["put", "INBOX@PARIS", "full", "--property", &property]).ok();
    }

    pub fn send_non_persistent(&self, lines: &str) {
        self.london
            .feed(&["put", "INBOX@PARIS", "--lines", "--non-persistent"], lines.as_bytes())
            .ok();
    }

    /// Sends the `count` numbers after `sent`, and waits for the first of them to arrive. Returns
    /// the last number.
    pub fn send_more(&self, sent: u64, count: u64) -> u64 {
        self.send(&numbered_lines(sent + 1..=sent + count));
        until("some have arrived", || self.paris.depth("INBOX") > sent);
        sent + count
    }

    /// Gets every message from INBOX at PARIS. It first waits until LONDON has nothing left to
    /// send, so any repeat is among them.
    pub fn delivered(&self) -> Vec<Json> {
        self.london.await_depth("PARIS", 0);
        self.paris.get_all("INBOX")
    }

    /// Waits until LONDON has nothing left to send, and asserts that INBOX at PARIS holds exactly
    /// these lines. It leaves INBOX empty.
    #[track_caller]
    pub fn assert_delivered(&self, lines: &str) {
        self.london.await_depth("PARIS", 0);
        let got = self.paris.run(&["get", "INBOX", "--all", "--lines"]).text();
        let wrong = got.lines().zip(lines.lines()).find(|(got, sent)| got != sent);
        assert!(
            got == lines,
            "{} arrived of {}; first wrong: {wrong:?}",
            got.lines().count(),
            lines.lines().count()
        );
    }
}
