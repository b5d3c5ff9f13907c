//! Any number of agents that trust one CA, each with only a queue `INBOX` to begin with.

use super::agent::Agent;
use super::command::xmitq;
use super::port::reserve_port;
use std::fs;
use tempfile::TempDir;
use tokio::net::TcpSocket;

/// Holds the agents' folders and ports, so a test must keep it until it ends.
pub struct Net {
    pub dir: TempDir,
    ports: Vec<TcpSocket>,
}

impl Net {
    pub fn new<const N: usize>(names: [&str; N]) -> ([Agent; N], Self) {
        let mut net = Self { dir: tempfile::tempdir().unwrap(), ports: Vec::new() };
        // This is only to make the CA. The two agents that it writes are never started.
        xmitq(net.dir.path(), &["init", ".", "UNUSED=localhost:1", "SPARE"], b"").ok();
        (names.map(|name| net.add(name)), net)
    }

    /// Reserves one more port, on which nothing listens yet.
    pub fn spare_port(&mut self) -> u16 {
        let (socket, port) = reserve_port();
        self.ports.push(socket);
        port
    }

    /// Issues a certificate for one more agent, and writes its configuration.
    pub fn add(&mut self, name: &str) -> Agent {
        xmitq(self.dir.path(), &["cert", "issue", name], b"").ok();
        let port = self.spare_port();
        let stem = name.to_lowercase();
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
