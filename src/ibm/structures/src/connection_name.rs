//! Parses connection names as IBM writes them: `host(port),host`.

use xmitq_core::config::Endpoint;

const DEFAULT_PORT: &str = "1414";

/// Returns `None` if any address in the list is not valid.
pub fn endpoints(text: &str) -> Option<Vec<Endpoint>> {
    let endpoint = |part: &str| {
        let (host, port) = match part.trim().split_once('(') {
            Some((host, rest)) => (host.trim_end(), rest.strip_suffix(')')?.trim()),
            None => (part.trim(), DEFAULT_PORT),
        };
        let is_ipv6 = host.contains(':');
        let address = if is_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        address.parse().ok()
    };
    text.split(',').map(endpoint).collect()
}
