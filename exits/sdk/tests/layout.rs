//! Has the C compiler confirm that the header and `abi.rs` say the same.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};
use xmitq_exit::abi::*;

const HEADER: &str = include_str!("../../include/xmitq_exit.h");

fn size_of_member<T, M>(_: fn(&T) -> &M) -> usize {
    size_of::<M>()
}

/// Lists the C expressions for a struct's layout, each with the value that Rust gives it.
macro_rules! layout {
    ($rust:ty, $c:literal, $($($member:ident).+),*) => {
        [
            (format!("sizeof({})", $c), size_of::<$rust>()),
            (format!("_Alignof({})", $c), align_of::<$rust>()),
        ]
        .into_iter()
        .chain([$((
            stringify!($($member).+),
            offset_of!($rust, $($member).+),
            size_of_member(|whole: &$rust| &whole.$($member).+),
        )),*].into_iter().flat_map(|(path, offset, size)| {
            let member = match ($c, path.rsplit('.').next().unwrap().trim()) {
                ("xmitq_value", "kind") => "type",
                (_, member) => member,
            };
            [
                (format!("offsetof({}, {member})", $c), offset),
                (format!("sizeof((({} *)0)->{member})", $c), size),
            ]
        }))
    };
}

fn constants() -> Vec<(String, usize)> {
    let lines = include_str!("../src/abi.rs").lines();
    let pairs = lines.filter_map(|line| line.strip_prefix("pub const ")?.split_once(": u32 = "));
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(hex) => usize::from_str_radix(hex, 16).unwrap(),
        None => text.parse().unwrap(),
    };
    pairs.map(|(name, n)| (format!("XMITQ_{name}"), number(n.trim_end_matches(';')))).collect()
}

fn c_agrees(facts: impl IntoIterator<Item = (String, usize)>) -> Result<(), String> {
    let mut cc = Command::new("cc")
        .args(["-std=c11", "-fsyntax-only", "-x", "c", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("the tests need a C compiler named cc");
    let assert = |(c, n)| format!("_Static_assert({c} == {n}, \"{c} is {n} in Rust\");\n");
    let source = HEADER.to_owned() + &facts.into_iter().map(assert).collect::<String>();
    cc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = cc.wait_with_output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
#[rustfmt::skip]
fn every_struct_has_the_same_layout() {
    let facts = layout!(Value, "xmitq_value", kind, integer, real, data, len)
        .chain(layout!(Failure, "xmitq_failure", size, attempts, reason, detail))
        .chain(layout!(
            Instance, "xmitq_instance", size, kind, host, state, sends, dialled, checking, port,
            address, partner, manager, channel, channel_type, name, directory, certificate,
            certificate_len, segment_size, binding
        ))
        .chain(layout!(
            Host, "xmitq_host", size, log, explain, setting, user, random, reserve, output,
            set_user, set_delay, get, property, property_name, set, set_property
        ))
        .chain(layout!(
            Description, "xmitq_exit", size, abi, version, settings, hooks.init, hooks.connected,
            hooks.end, hooks.security, hooks.send, hooks.receive, hooks.message, hooks.retry
        ));
    c_agrees(facts).unwrap();
}

#[test]
fn every_number_is_the_same() {
    let constants = constants();
    let words: Vec<_> = HEADER.split_whitespace().collect();
    let is_constant = |word: &str| word.starts_with("XMITQ_") && !word.contains('(');
    for pair in words.windows(2).filter(|pair| is_constant(pair[0]) && pair[1] == "=") {
        assert!(constants.iter().any(|(name, _)| name == pair[0]), "Rust lacks {}", pair[0]);
    }
    c_agrees(constants).unwrap();
}

#[test]
fn a_difference_would_be_noticed() {
    assert!(c_agrees([("XMITQ_PASS".into(), 2)]).unwrap_err().contains("is 2 in Rust"));
}
