//! A fuzz target that treats any bytes as a configuration, a script, an argument, or lines to put.
//!
//! Each must be refused with a message that is safe to print, or parsed into something usable.

use crate::agent_spec::AgentSpec;
use crate::commands::messaging::{context_args, put};
use crate::lines::Lines;
use std::fmt::{Debug, Display};
use std::path::Path;
use std::str::FromStr;
use xmitq_core::config::{CertName, Config, Endpoint, Location};
use xmitq_core::message::text::is_unprintable;
use xmitq_core::message::{
    Address, AddressPattern, Charset, Context, Selector, Topic, TopicPattern,
};
use xmitq_mqsc::ImportOptions;

pub fn check(input: &[u8]) {
    let mut lines = Lines::new(input);
    while let Ok(Some(line)) = lines.next() {
        assert!(!line.contains(&b'\n'));
    }
    let Ok(text) = str::from_utf8(input) else { return };
    check_round_trip::<Address>(text);
    check_round_trip::<Endpoint>(text);
    check_round_trip::<Charset>(text);
    check_round_trip::<Topic>(text);
    check_round_trip::<TopicPattern>(text);
    match text.parse::<Selector>() {
        Ok(selector) => {
            _ = selector.matches(&Default::default(), &xmitq_core::message::fuzz::every_header())
        }
        Err(bad) => assert!(!bad.render().contains(|c| c != '\n' && is_unprintable(c))),
    }
    let _ = (text.parse::<AddressPattern>(), text.parse::<CertName>(), text.parse::<AgentSpec>());
    let _ = (text.parse::<put::Destinations>(), xmitq_core::message::user_input::property(text));
    if let Some((field, value)) = text.split_once('=') {
        let _ = context_args::set(&mut Context::default(), field, value);
    }
    import(text);
    // A path in the text must not escape from the nonexistent folder to real files.
    if !text.contains(['/', '\\']) {
        check_configuration(text);
        let _ = Location::from_text(Path::new("/dev/null/xmitq.toml"), text.into(), None);
    }
}

fn check_round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

/// Given a name for the agent, the importer must always write valid TOML.
fn import(script: &str) {
    let options = ImportOptions { manager: "QM".parse().ok(), ..ImportOptions::default() };
    let Ok(xmitq_mqsc::Imported { config, .. }) = xmitq_mqsc::import(script, &options) else {
        return;
    };
    assert!(config.parse::<toml::Table>().is_ok(), "{config}");
}

fn check_configuration(text: &str) {
    let config = match Config::from_text(Path::new("/dev/null/xmitq.toml"), text.into()) {
        Ok(config) => config,
        Err(error) => return assert!(!error.report().contains(|c| c != '\n' && is_unprintable(c))),
    };
    for name in config.queues.by_name.keys() {
        for address in [name.clone().into(), Address::new(name.clone(), name.clone())] {
            for target in config.queues.resolve(&address).into_iter().flatten() {
                let is_stored = || config.queues.by_name[&target.queue].kind.holds_messages();
                assert!(
                    target.publishes
                        || target.needs_host()
                        || target.queue.dynamic_kind().is_some()
                        || is_stored()
                );
            }
        }
        for def in config.channels.one_per_name() {
            assert!(
                config.channels.find(&def.name, name).is_none_or(|found| found.name == def.name)
            );
        }
    }
}

const CONFIGURATION: &str = r#"name = "A"
listen = "0.0.0.0:1414"
default_transmission_queue = "B"
max_hops = 4
dedupe_window = "1h"
tls = { cert = "a.pem", key = "a.key", ca = "ca.pem" }
queue = [
  { name = "IN", max_depth = 10, max_message_size = "1MiB", max_deliveries = 3 },
  { name = "B", type = "transmission" },
  { name = "SHOP1", type = "transmission" },
  { name = "R", type = "remote", remote_queue = "Q", remote_manager = "B" },
  { name = "L", type = "alias", target = ["IN", "R", "Q@SHOP1"] },
  { name = "T", type = "topic", topic = '#' },
]
topics = { max_depth = 5, when_full = "dead_letter" }
subscription = [{ name = "s", topic = "+", selector = "a", queue = "L" }]

[[channel]]
name = "CLIENTS"
type = "client"
max_connections = 5

[[channel]]
name = "OUT"
type = "sender"
partner = "B"
connect = ["b.example:1414", "[::1]:1414"]
heartbeat = "5s"
window = "1MiB"
start = "on_message"
message_exits = ["x", { name = "sign", key_file = "k" }]

[[channel]]
name = "SHOPS"
type = "receiver"
partner = "SHOP*"
partner_cert_name = "CN={partner}"
allow_queues = ["IN", "*@B"]
security_exit = { name = "auth", key_file = "{partner}.key" }
"#;

pub fn specimens() -> Vec<Vec<u8>> {
    Config::parse(CONFIGURATION).unwrap();
    let access = "name = 'A'\n[[queue]]\nname = 'Q'\n[[access]]\nuser = 'u'\nput = ['Q*']\n";
    let words =
        ["Q@B,R", "B=[::1]:1414", "n:=-1.5e3", "user=u", "CN=a, O=b", "IBM037", "\u{feff}a\r\nb\n"];
    let client =
        "connect = 'a:1'\npartner = 'A'\nuser = 'u'\npassword = 'p'\ntls = { ca = 'ca.pem' }\n";
    let selector = "NOT (a IN ('x', -1.5e3) OR JMSPriority * 0xF BETWEEN 1 AND 2) AND JMSType LIKE '%t_!%' ESCAPE '!'";
    let scripts = [
        include_str!("../../../mqi/examples/london.mqsc"),
        include_str!("../../../mqi/examples/paris.mqsc"),
    ];
    [CONFIGURATION, access, client, selector]
        .into_iter()
        .chain(scripts)
        .chain(words)
        .map(Vec::from)
        .collect()
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
