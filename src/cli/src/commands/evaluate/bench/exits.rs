//! Measures the cost of exits, by comparing a drain with each exit against a drain with none.

use super::drain;
use super::report::Case;
use super::setup::BenchSetup;
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentPair, compile};
use crate::failure::{Outcome, cannot};

const PASS: &str = include_str!("../../../../../../exits/examples/pass.c");

/// Each case has a name and the line for both ends. `A|B` means A at the sender and B at the
/// receiver.
const EXIT_CASES: [(&str, &str); 16] = [
    ("compress, deflate", "send_receive_exits = ['compress']"),
    ("compress, lz4", "send_receive_exits = [{ name = 'compress', algorithm = 'lz4' }]"),
    ("compress, zstd", "send_receive_exits = [{ name = 'compress', algorithm = 'zstd' }]"),
    ("compress on messages, deflate", "message_exits = ['compress']"),
    ("encrypt", "send_receive_exits = [{ name = 'encrypt', key_file = '../secret.key' }]"),
    ("encrypt on messages", "message_exits = [{ name = 'encrypt', key_file = '../secret.key' }]"),
    (
        "encrypt on messages, X25519",
        "message_exits = [{ name = 'encrypt', key_file = '../x25519.pub'|'../x25519.key' }]",
    ),
    ("sign, HMAC", "message_exits = [{ name = 'sign', key_file = '../secret.key' }]"),
    (
        "sign, Ed25519",
        "message_exits = [{ name = 'sign', key_file = '../ed25519.key'|'../ed25519.pub' }]",
    ),
    ("audit", "message_exits = ['audit']"),
    (
        "convert, to EBCDIC and back",
        "message_exits = [{ name = 'convert', to = 'IBM037'|'UTF-8' }]",
    ),
    ("auth", "security_exit = { name = 'auth', key_file = '../secret.key' }"),
    (
        "pki",
        "security_exit = { name = 'pki', cert_file = 'certs/london.pem'|'certs/paris.pem' , \
         key_file = 'certs/london.key'|'certs/paris.key' , ca_file = 'certs/ca.pem' }",
    ),
    ("backoff", "|retry_exit='backoff'"),
    ("a library, isolated", "message_exits = ['pass']"),
    ("a library, not isolated", "message_exits = [{ name = 'pass', isolate = false }]"),
];

pub fn cases(setup: &BenchSetup) -> Vec<Case<'_>> {
    let workload = Workload { is_text: true, ..setup.workload(2 << 10, 100_000, 250_000_000) };
    let exit_case = |(name, line): (&str, &'static str)| {
        let workload = Workload { may_change: false, ..workload };
        Case::new(name, workload, move || drain::measure(pair(setup, workload, line)?, workload))
    };
    let mut cases = vec![exit_case(("no exit", ""))];
    if setup.has_user_keys() {
        cases.push(Case::new("as set", workload, move || {
            drain::measure(setup.pair(workload)?, workload)
        }));
    } else {
        cases.extend(EXIT_CASES.map(exit_case));
    }
    cases
}

fn pair(setup: &BenchSetup, workload: Workload, line: &str) -> Outcome<AgentPair> {
    let words = || line.split(' ').map(|word| word.split_once('|').unwrap_or((word, word)));
    let (sending, receiving): (Vec<_>, Vec<_>) = words().unzip();
    let pair =
        setup.with_keys_replaced(&sending.join(" "), &receiving.join(" "))?.pair(workload)?;
    for kind in ["secret", "ed25519", "x25519"].into_iter().filter(|kind| line.contains(kind)) {
        pair.london.run(&["key", "new", &format!("../{kind}.key"), "--kind", kind])?;
    }
    if line.contains("'pass'") {
        pair.install("pass", &compile(PASS).map_err(cannot("build an exit with `cc`"))?)?;
    }
    Ok(pair)
}
