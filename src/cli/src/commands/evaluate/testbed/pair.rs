//! A pair of agents in which LONDON sends to INBOX on PARIS.

use super::{AgentProcess, depth, folder, listening_agent, parse_name};
use crate::failure::{Outcome, cannot};
use std::net::SocketAddr;
use std::path::Path;
use tempfile::TempDir;
use xmitq_core::wire::admin::{AdminRequest, ChannelAction};

pub const CHANNEL: &str = "LONDON.TO.PARIS";

pub struct AgentPair {
    pub london: AgentProcess,
    pub paris: AgentProcess,
    /// The address on which PARIS listens.
    pub address: SocketAddr,
    /// This field is last, so that the folder is removed after the agents have been killed.
    pub dir: TempDir,
}

impl AgentPair {
    /// Creates both agents, with extra keys for the sending and the receiving end of the channel.
    /// The channel starts stopped.
    pub fn create(parent: &Path, sending: &str, receiving: &str) -> Outcome<Self> {
        let (london, _held) = listening_agent("LONDON")?;
        let (paris, port) = listening_agent("PARIS")?;
        let address = port.local_addr().map_err(cannot("find a free port"))?;
        let dir = folder(parent, &[london.clone(), paris.clone()])?;
        let london = AgentProcess::new(dir.path(), &london);
        let paris = AgentProcess::new(dir.path(), &paris);
        london.add_keys(CHANNEL, &format!("start = \"manual\"\n{sending}"))?;
        paris.add_keys(CHANNEL, receiving)?;
        Ok(Self { london, paris, address, dir })
    }

    pub fn agents(&self) -> [&AgentProcess; 2] {
        [&self.london, &self.paris]
    }

    pub fn install(&self, file: &str, contents: &[u8]) -> Outcome {
        let write =
            |agent: &AgentProcess| std::fs::write(agent.dir.join("exits").join(file), contents);
        self.agents().into_iter().try_for_each(write).map_err(cannot("copy the exit"))
    }

    pub fn start_channel(&self) -> Outcome {
        let name = parse_name(CHANNEL)?;
        let action = ChannelAction::Start;
        self.london.admin_request(AdminRequest::Channel { name, partner: None, action })
    }

    /// Waits until INBOX holds at least `target`, and returns its depth.
    pub fn wait_for_arrivals(&self, target: u64) -> Outcome<u64> {
        self.paris.wait_for_count(target, "messages stopped arriving", |status| {
            Ok(depth(status, "INBOX"))
        })
    }
}
