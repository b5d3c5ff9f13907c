//! An agent as the command line names it, `NAME[=HOST:PORT]`, and the names of its files.

use std::net::IpAddr;
use std::str::FromStr;
use xmitq_core::config::Endpoint;
use xmitq_core::message::Name;

#[derive(Clone)]
pub struct AgentSpec {
    pub name: Name,
    /// The address at which other agents reach this one, if they can.
    pub address: Option<Endpoint>,
}

/// Parses a name that is also valid for a folder and for a transmission queue.
pub fn parse_agent_name(text: &str) -> Result<Name, String> {
    let name = text.parse::<Name>().map_err(|why| why.to_string())?;
    if text.contains('/') || text.starts_with('.') {
        return Err(
            "the name is also used as a folder name, so it cannot contain / or start with a dot"
                .into(),
        );
    }
    if matches!(text, "INBOX" | "DLQ") || text.eq_ignore_ascii_case("ca") {
        return Err(format!(
            "{name} is reserved, because xmitq uses that name for a queue or for the CA; choose \
             another name"
        ));
    }
    Ok(name)
}

impl FromStr for AgentSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, address)) = text.split_once('=') else {
            let name = parse_agent_name(text)
                .map_err(|why| format!("{why}; expected NAME or NAME=HOST:PORT"))?;
            return Ok(Self { name, address: None });
        };
        let name = parse_agent_name(name)?;
        let address = address.parse::<Endpoint>().map_err(|why| why.to_string())?;
        if address.port == 0 || address.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            return Err(
                "the host cannot be 0.0.0.0 or [::], and the port cannot be 0; use the address and \
                 port at which others connect to this agent"
                    .into(),
            );
        }
        Ok(Self { name, address: Some(address) })
    }
}

impl AgentSpec {
    pub fn folder(&self) -> String {
        file_stem(&self.name)
    }
}

/// Returns the name that an agent's or a user's folder and files get.
pub fn file_stem(name: &Name) -> String {
    name.as_str().to_lowercase()
}
