//! Measures the cost of exits, by comparing a drain with each exit against a drain with none.

use super::report::Case;
use super::setup::BenchSetup;
use super::workload::Workload;
use super::{drain, programs};
use crate::commands::evaluate::testbed::{AgentPair, compile};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::terminal::print_note;
use xmitq_exit_host::Language;
use xmitq_platform::library::SUFFIX;

const PASS: &str = include_str!("../../../../../../exits/examples/pass.c");

/// Each case has a name and the line for both ends. `A|B` means A at the sender and B at the
/// receiver.
const EXIT_CASES: [(&str, &str); 18] = [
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
    (
        "route",
        "message_exits = [{ name = 'route', rules = [{ when = 'JMSPriority>4', to = 'BIG' }] }]",
    ),
    ("backoff", "|retry_exit='backoff'"),
    ("a library, isolated", "message_exits = ['pass']"),
    ("a library, confined", "message_exits = [{ name = 'pass', isolate = {} }]"),
    ("a library, not isolated", "message_exits = [{ name = 'pass', isolate = false }]"),
];

/// Each program is measured in these two ways. The text follows the language in the case's name.
const PROGRAM_CASES: [(&str, &str); 2] = [
    ("", "message_exits = ['program']"),
    (", no sandbox", "message_exits = [{ name = 'program', isolate = false }]"),
];

/// `wanted` has parts of the names of the cases to measure. If it is empty, all are measured.
pub fn cases<'a>(setup: &'a BenchSetup, wanted: &[String]) -> Outcome<Vec<Case<'a>>> {
    let workload = Workload { is_text: true, ..setup.workload(2 << 10, 100_000, 250_000_000) };
    let unchanged = Workload { may_change: false, ..workload };
    let exit_case = |(name, line): (&str, &'static str)| {
        Case::new(name, unchanged, move || drain::measure(pair(setup, unchanged, line)?, unchanged))
    };
    let mut cases = vec![exit_case(("no exit", ""))];
    if setup.has_user_keys() {
        cases.push(Case::new("as set", workload, move || {
            drain::measure(setup.pair(workload)?, workload)
        }));
        return Ok(cases);
    }
    let is_wanted = |name: &str| {
        let has = |part: &String| name.to_lowercase().contains(&part.to_lowercase());
        wanted.is_empty() || wanted.iter().any(has)
    };
    cases.extend(EXIT_CASES.into_iter().filter(|(name, _)| is_wanted(name)).map(exit_case));
    for language in Language::ALL {
        let named = PROGRAM_CASES.map(|(suffix, line)| (format!("{language:?}{suffix}"), line));
        let named: Vec<_> = named.into_iter().filter(|(name, _)| is_wanted(name)).collect();
        if !named.is_empty() {
            cases.extend(program_cases(setup, unchanged, language, named)?);
        }
    }
    if cases.len() == 1 {
        let why = "`--case` matches no case that can run here; omit it to see all the cases";
        return Err(ExitStatus::Usage.because(why));
    }
    Ok(cases)
}

fn program_cases<'a>(
    setup: &'a BenchSetup,
    workload: Workload,
    language: Language,
    named: Vec<(String, &'static str)>,
) -> Outcome<Vec<Case<'a>>> {
    if let Some(command) = programs::missing_command(language) {
        print_note(format_args!(
            "{language:?} is not measured, because `{command}` is not installed"
        ));
        return Ok(Vec::new());
    }
    let code =
        programs::build(language).map_err(cannot(format_args!("build an exit in {language:?}")))?;
    let case = |(name, line)| {
        let code = code.clone();
        Case::new(name, workload, move || {
            let pair = pair(setup, workload, line)?;
            pair.install(&format!("program.{}", language.extension()), &code)?;
            drain::measure(pair, workload)
        })
    };
    Ok(named.into_iter().map(case).collect())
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
        let library = compile(PASS).map_err(cannot("build an exit with `cc`"))?;
        pair.install(&format!("pass{SUFFIX}"), &library)?;
    }
    Ok(pair)
}
