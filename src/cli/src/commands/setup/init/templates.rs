//! The text of the configuration files that `init` writes.

use crate::agent_spec::AgentSpec;
use std::net::IpAddr;
use xmitq_core::config::Endpoint;
use xmitq_core::message::Name;

pub fn one_of_two(spec: &AgentSpec, partner: &AgentSpec) -> String {
    let name = &spec.name;
    let other = &partner.name;
    with_partner(spec, partner, &format!("{name}.TO.{other}"), &format!("{other}.TO.{name}"))
}

pub fn spoke(spec: &AgentSpec, hub: &AgentSpec) -> String {
    with_partner(spec, hub, &format!("TO.{}", hub.name), &format!("FROM.{}", hub.name))
}

pub fn hub(spec: &AgentSpec) -> String {
    let name = &spec.name;
    let head =
        head(spec, "include = [\"partners/*.toml\"]    # each partner's transmission queue\n");
    format!(
        r#"{head}
# Partners send messages to this queue with the address INBOX@{name}.
[[queue]]
name = "INBOX"

# Each partner connects, and receives the messages on the transmission queue named after it.
[[channel]]
name = "FROM.{name}"
type = "server"
partner = "*"

# Only partners with a file in partners/ may connect. To remove a partner, delete its file
# and run `xmitq reload`.
[[channel]]
name = "TO.{name}"
type = "receiver"
partner = "*"
listed_only = true
allow_queues = ["INBOX", "SYSTEM.TEMP.*"]    # SYSTEM.TEMP.* matches temporary reply queues
"#
    )
}

pub fn transmission_queue(partner: &Name) -> String {
    format!(
        r#"# Messages addressed to any QUEUE@{partner} wait here until {partner} has received them.
[[queue]]
name = "{partner}"
type = "transmission"
"#
    )
}

fn with_partner(spec: &AgentSpec, partner: &AgentSpec, outward: &str, inward: &str) -> String {
    let connect = partner
        .address
        .as_ref()
        .map(|address| format!("connect = \"{address}\"\n"))
        .unwrap_or_default();
    let outward_type = if partner.address.is_some() { "sender" } else { "server" };
    let (inward_type, inward_connect) =
        if spec.address.is_some() { ("receiver", "") } else { ("requester", &*connect) };
    let name = &spec.name;
    let head = head(spec, "");
    let queue = transmission_queue(&partner.name);
    let partner = &partner.name;
    format!(
        r#"{head}
# {partner} sends messages to this queue with the address INBOX@{name}.
[[queue]]
name = "INBOX"

{queue}
[[channel]]
name = "{outward}"
type = "{outward_type}"
partner = "{partner}"
{connect}# max_message_size = "100MiB"    # default 4MiB; set on {partner}'s channel and queue too
# message_exits = ["audit"]      # `xmitq exit list` shows the available exits

[[channel]]
name = "{inward}"
type = "{inward_type}"
partner = "{partner}"
{inward_connect}"#
    )
}

fn head(spec: &AgentSpec, more: &str) -> String {
    let name = &spec.name;
    let stem = spec.folder();
    let listen = spec
        .address
        .as_ref()
        .map(|address| format!("listen = \"{}\"\n", listen(address)))
        .unwrap_or_default();
    format!(
        r#"# Paths are relative to this file. Run `xmitq check` to validate this configuration.
name = "{name}"
{listen}{more}
[tls]
cert = "certs/{stem}.pem"
key = "certs/{stem}.key"
ca = "certs/ca.pem"
"#
    )
}

/// Listens on all of the host's addresses, since the address that partners use may belong to a
/// router.
fn listen(address: &Endpoint) -> Endpoint {
    let host = match address.host.parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => &address.host,
        Ok(IpAddr::V6(_)) => "::",
        _ if address.host == "localhost" => "localhost",
        _ => "0.0.0.0",
    };
    Endpoint { host: host.into(), port: address.port }
}
