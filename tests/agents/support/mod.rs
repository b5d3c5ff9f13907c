//! Agents, made with `init` and driven as a user would.

mod agent;
mod disk;
mod library;
mod load;
mod net;
mod process;
mod proxy;
pub mod raw;

pub use agent::Agent;
pub use disk::Disk;
pub use library::{compile, faulty};
pub use load::{Load, stored_and_unknown};
pub use net::*;
pub use process::Process;
pub use proxy::{Faults, Proxy, Tamper};

use serde_json::Value as Json;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub const CHANNEL: &str = "LONDON.TO.PARIS";
pub const BACK: &str = "PARIS.TO.LONDON";

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Fails unless the test runs as root. Mark such a test `#[ignore = "needs root: run tests/disks"]`.
#[track_caller]
pub fn assert_root(purpose: &str) {
    let is_root = rustix::process::geteuid().is_root();
    assert!(is_root, "this test needs root {purpose}; run it with tests/disks");
}

/// One line for each number.
pub fn numbered(numbers: impl Iterator<Item = u64>) -> String {
    numbers.map(|n| format!("{n}\n")).collect()
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn sha256(data: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, data))
}

/// A built-in with one key file.
pub fn keyed(exit: &str, file: &str) -> String {
    format!("{{ name = \"{exit}\", key_file = \"{file}\" }}")
}

pub fn bodies(messages: &[Json]) -> Vec<&str> {
    messages.iter().map(|message| message["body"].as_str().unwrap()).collect()
}

pub fn reasons(dead_letters: &[Json]) -> Vec<&str> {
    dead_letters.iter().map(|dead| dead["dead_letter"]["reason"].as_str().unwrap()).collect()
}

pub fn spawn(dir: &Path, args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xmitq"));
    command.args(args).current_dir(dir).env_remove("XMITQ_CONFIG");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn xmitq(dir: &Path, args: &[&str], input: &[u8]) -> Run {
    let mut child = spawn(dir, args);
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // A command that fails need not read it all.
        scope.spawn(move || stdin.write_all(input).ok());
        Run::of(child)
    })
}

pub struct Run {
    pub code: Option<i32>,
    pub out: Vec<u8>,
    pub err: String,
}

impl Run {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code(),
            out: output.stdout,
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self
    }

    #[track_caller]
    pub fn fails(self, code: i32, parts: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.err);
        assert_has(&self.err, parts);
        self
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.ok().out).unwrap()
    }

    #[track_caller]
    pub fn json(self) -> Vec<Json> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A socket that is bound and not listening keeps the port from others, and still lets
/// an agent listen on it, again and again.
fn reserve_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

pub struct Pair {
    pub london: Agent,
    pub paris: Agent,
    pub dir: TempDir,
    _ports: [TcpSocket; 2],
}

impl Pair {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let ((first, london), (second, paris)) = (reserve_port(), reserve_port());
        let sites = [format!("LONDON=127.0.0.1:{london}"), format!("PARIS=127.0.0.1:{paris}")];
        xmitq(dir.path(), &["init", ".", &sites[0], &sites[1]], b"").ok();
        let london = Agent::new(dir.path().join("london"), london);
        let paris = Agent::new(dir.path().join("paris"), paris);
        for agent in [&london, &paris] {
            agent.edit("type = \"sender\"\n", "type = \"sender\"\nreconnect_max = \"100ms\"\n");
        }
        Self { london, paris, dir, _ports: [first, second] }
    }

    /// With more keys on the channel at LONDON and at PARIS, and the libraries that they name.
    pub fn with(london: &str, paris: &str) -> Self {
        let pair = Self::new();
        for (agent, keys) in [(&pair.london, london), (&pair.paris, paris)] {
            agent.set(CHANNEL, keys);
            library::NAMES
                .iter()
                .filter(|name| keys.contains(&format!("\"{name}\"")))
                .for_each(|name| agent.install(name));
        }
        pair
    }

    pub fn started(mut self) -> Self {
        self.paris.start();
        self.london.start();
        self
    }

    /// Gives both agents `NAME.key`, and `NAME.pub` if it is a pair. Returns the key's id.
    pub fn share_key(&self, name: &str, kind: &str) -> String {
        let id = self.london.new_key(name, kind);
        for file in [format!("{name}.key"), format!("{name}.pub")] {
            std::fs::copy(self.london.dir.join(&file), self.paris.dir.join(&file)).ok();
        }
        id
    }

    /// Has LONDON's sender wait this long before each new call, with no doubling.
    pub fn reconnect_after(&self, wait: &str) {
        let keys = format!("reconnect_min = \"{wait}\"\nreconnect_max = \"{wait}\"");
        self.london.edit("reconnect_max = \"100ms\"", &keys);
    }

    /// Puts a proxy between LONDON's sender and PARIS.
    pub fn proxy(&self) -> Proxy {
        let proxy = Proxy::to(self.paris.port);
        self.london.edit(&format!(":{}\"", self.paris.port), &format!(":{}\"", proxy.port));
        proxy
    }

    pub fn send(&self, lines: &str) {
        self.london.feed(&["put", "INBOX@PARIS", "--lines"], lines.as_bytes()).ok();
    }

    pub fn send_non_persistent(&self, lines: &str) {
        self.london
            .feed(&["put", "INBOX@PARIS", "--lines", "--non-persistent"], lines.as_bytes())
            .ok();
    }

    /// Sends the numbers after `sent`, waits for the first to arrive, and returns the last.
    pub fn send_more(&self, sent: u64, count: u64) -> u64 {
        self.send(&numbered(sent + 1..=sent + count));
        until("some have arrived", || self.paris.depth("INBOX") > sent);
        sent + count
    }

    /// All that is in INBOX once LONDON has nothing left to send, so a repeat would be among it.
    pub fn delivered(&self) -> Vec<Json> {
        self.london.await_depth("PARIS", 0);
        self.paris.take("INBOX")
    }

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
