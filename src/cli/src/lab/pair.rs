//! Two agents: LONDON sends to INBOX on PARIS.

use super::{Agent, depth, folder, listening_site, parsed};
use crate::Outcome;
use crate::failure::cannot;
use std::net::SocketAddr;
use std::path::Path;
use tempfile::TempDir;
use xmitq_core::wire::admin::{AdminRequest, ChannelAction};
use xmitq_platform::library::SUFFIX;

pub const CHANNEL: &str = "LONDON.TO.PARIS";

pub struct Pair {
    pub london: Agent,
    pub paris: Agent,
    /// Where PARIS listens.
    pub address: SocketAddr,
    /// Last, so that it goes after the agents.
    pub dir: TempDir,
}

impl Pair {
    /// `keys` are for the sending and the receiving end of the channel. It starts stopped.
    pub fn create(parent: &Path, [sending, receiving]: [&str; 2]) -> Outcome<Self> {
        let ((london, _held), (paris, port)) =
            (listening_site("LONDON")?, listening_site("PARIS")?);
        let address = port.local_addr().map_err(cannot("find a free port"))?;
        let dir = folder(parent, &[london.clone(), paris.clone()])?;
        let (london, paris) = (Agent::of(dir.path(), &london), Agent::of(dir.path(), &paris));
        london.add_keys(CHANNEL, &format!("start = \"manual\"\n{sending}"))?;
        paris.add_keys(CHANNEL, receiving)?;
        Ok(Self { london, paris, address, dir })
    }

    pub fn agents(&self) -> [&Agent; 2] {
        [&self.london, &self.paris]
    }

    pub fn install(&self, exit: &str, library: &[u8]) -> Outcome {
        let write = |agent: &Agent| {
            std::fs::write(agent.dir.join(format!("exits/{exit}{SUFFIX}")), library)
        };
        self.agents().into_iter().try_for_each(write).map_err(cannot("copy the exit"))
    }

    pub fn start_channel(&self) -> Outcome {
        let (name, action) = (parsed(CHANNEL)?, ChannelAction::Start);
        self.london.order(AdminRequest::Channel { name, partner: None, action })
    }

    /// Waits until INBOX holds at least `wanted`, and returns its depth.
    pub fn await_arrivals(&self, wanted: u64) -> Outcome<u64> {
        self.paris
            .await_count(wanted, "messages stopped arriving", |status| Ok(depth(status, "INBOX")))
    }
}
