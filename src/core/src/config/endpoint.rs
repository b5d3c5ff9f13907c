//! Parses the addresses at which agents listen and to which they connect.

use std::fmt;
use std::str::FromStr;

/// A `HOST:PORT`. The host is not looked up until it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected HOST:PORT, such as \"paris.example:1414\", \"192.0.2.1:1414\" or \
     \"[2001:db8::1]:1414\"; to give several addresses to connect to, use a list such as \
     [\"a:1414\", \"b:1414\"]"
)]
pub struct BadEndpoint;

impl FromStr for Endpoint {
    type Err = BadEndpoint;

    fn from_str(text: &str) -> Result<Self, BadEndpoint> {
        let text = text.trim();
        if let Ok(address) = text.parse::<std::net::SocketAddr>() {
            return Ok(Self { host: address.ip().to_string(), port: address.port() });
        }
        let (host, port) = text.split_once(':').ok_or(BadEndpoint)?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        if host.is_empty() || !host.chars().all(allowed) {
            return Err(BadEndpoint);
        }
        Ok(Self { host: host.to_owned(), port: port.parse().map_err(|_| BadEndpoint)? })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Whether the host is this machine, judging only by its text.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
