//! The configuration files that `init` writes.

use super::Site;
use std::net::IpAddr;
use xmitq_core::config::Endpoint;
use xmitq_core::message::Name;

pub fn one_of_two(site: &Site, partner: &Site) -> String {
    let (name, other) = (&site.name, &partner.name);
    with_partner(site, partner, [format!("{name}.TO.{other}"), format!("{other}.TO.{name}")])
}

pub fn spoke(site: &Site, hub: &Site) -> String {
    with_partner(site, hub, [format!("TO.{}", hub.name), format!("FROM.{}", hub.name)])
}

pub fn hub(site: &Site) -> String {
    let (name, head) = (
        &site.name,
        head(site, "include = [\"partners/*.toml\"]    # a transmission queue for each partner\n"),
    );
    format!(
        r#"{head}
# Partners put to it as INBOX@{name}.
[[queue]]
name = "INBOX"

# Each partner calls, and is sent what is on the transmission queue of its name.
[[channel]]
name = "FROM.{name}"
type = "server"
partner = "*"

# Only the partners in partners/ may call. To remove one, delete its file and reload.
[[channel]]
name = "TO.{name}"
type = "receiver"
partner = "*"
listed_only = true
allow_queues = ["INBOX", "SYSTEM.TEMP.*"]    # the second is for temporary reply queues
"#
    )
}

pub fn transmission_queue(partner: &Name) -> String {
    format!(
        r#"# Messages for any QUEUE@{partner} wait here until {partner} has them.
[[queue]]
name = "{partner}"
type = "transmission"
"#
    )
}

fn with_partner(site: &Site, partner: &Site, [outward, inward]: [String; 2]) -> String {
    let connect = partner
        .address
        .as_ref()
        .map(|address| format!("connect = \"{address}\"\n"))
        .unwrap_or_default();
    let sends = if partner.address.is_some() { "sender" } else { "server" };
    let (receives, calls) =
        if site.address.is_some() { ("receiver", "") } else { ("requester", &*connect) };
    let (name, head, queue, partner) =
        (&site.name, head(site, ""), transmission_queue(&partner.name), &partner.name);
    format!(
        r#"{head}
# {partner} puts to it as INBOX@{name}.
[[queue]]
name = "INBOX"

{queue}
[[channel]]
name = "{outward}"
type = "{sends}"
partner = "{partner}"
{connect}# max_message_size = "100MiB"    # default 4MiB; raise it on {partner}'s end and queue too
# message_exits = ["audit"]      # `xmitq exit list` shows what can be named

[[channel]]
name = "{inward}"
type = "{receives}"
partner = "{partner}"
{calls}"#
    )
}

fn head(site: &Site, more: &str) -> String {
    let (name, stem) = (&site.name, site.folder());
    let listen = site
        .address
        .as_ref()
        .map(|address| format!("listen = \"{}\"\n", listen(address)))
        .unwrap_or_default();
    format!(
        r#"# Paths are relative to this file. `xmitq check` validates it.
name = "{name}"
{listen}{more}
[tls]
cert = "certs/{stem}.pem"
key = "certs/{stem}.key"
ca = "certs/ca.pem"
"#
    )
}

/// All of the host's addresses, since the one that partners call may belong to a router.
fn listen(address: &Endpoint) -> Endpoint {
    let host = match address.host.parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => &address.host,
        Ok(IpAddr::V6(_)) => "::",
        _ if address.host == "localhost" => "localhost",
        _ => "0.0.0.0",
    };
    Endpoint { host: host.into(), port: address.port }
}
