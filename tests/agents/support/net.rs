//! Any number of agents that trust one CA, each with only a queue `INBOX` to begin with.

use super::*;
use std::fs;

pub struct Net {
    pub dir: TempDir,
    ports: Vec<TcpSocket>,
}

impl Net {
    pub fn new<const N: usize>(names: [&str; N]) -> ([Agent; N], Self) {
        let mut net = Self { dir: tempfile::tempdir().unwrap(), ports: Vec::new() };
        xmitq(net.dir.path(), &["init", ".", "UNUSED=localhost:1", "SPARE"], b"").ok();
        (names.map(|name| net.add(name)), net)
    }

    pub fn spare_port(&mut self) -> u16 {
        let (socket, port) = reserve_port();
        self.ports.push(socket);
        port
    }

    pub fn add(&mut self, name: &str) -> Agent {
        xmitq(self.dir.path(), &["cert", "issue", name], b"").ok();
        let (port, stem) = (self.spare_port(), name.to_lowercase());
        let dir = self.dir.path().join(&stem);
        let text = format!(
            "name = \"{name}\"\nlisten = \"127.0.0.1:{port}\"\n\
             [tls]\ncert = \"certs/{stem}.pem\"\nkey = \"certs/{stem}.key\"\nca = \"certs/ca.pem\"\n\
             [[queue]]\nname = \"INBOX\"\n"
        );
        fs::create_dir(dir.join("exits")).unwrap();
        fs::write(dir.join("xmitq.toml"), text).unwrap();
        Agent::new(dir, port)
    }
}

impl Agent {
    pub fn name(&self) -> String {
        self.dir.file_name().unwrap().to_str().unwrap().to_uppercase()
    }

    /// The keys with which a channel calls this agent.
    pub fn address(&self) -> String {
        format!("connect = \"127.0.0.1:{}\"\nreconnect_max = \"100ms\"\n", self.port)
    }

    pub fn add_queue(&self, name: &str, keys: &str) {
        self.append(&format!("[[queue]]\nname = \"{name}\"\n{keys}"));
    }

    /// With the transmission queue that it needs.
    pub fn add_channel(&self, name: &str, kind: &str, partner: &Agent, keys: &str) {
        let partner = partner.name();
        if matches!(kind, "sender" | "server") {
            self.add_queue(&partner, "type = \"transmission\"");
        }
        self.append(&format!(
            "[[channel]]\nname = \"{name}\"\ntype = \"{kind}\"\npartner = \"{partner}\"\n{keys}"
        ));
    }

    /// Has messages for `manager` go by way of `through`.
    pub fn add_route(&self, manager: &str, through: &str) {
        self.add_queue(manager, &format!("type = \"remote\"\nremote_manager = \"{manager}\"\ntransmission_queue = \"{through}\""));
    }

    /// A sender here and a receiver there, named as `init` would.
    pub fn link(&self, to: &Agent, sending: &str, receiving: &str) {
        let name = format!("{}.TO.{}", self.name(), to.name());
        self.add_channel(&name, "sender", to, &(to.address() + sending));
        to.add_channel(&name, "receiver", self, receiving);
    }

    pub fn await_well(&self) {
        until(&format!("{} is well", self.name()), || self.sh("status --check").code == Some(0));
    }
}

pub fn start_all<const N: usize>(agents: [&mut Agent; N]) {
    agents.into_iter().for_each(Agent::start);
}
