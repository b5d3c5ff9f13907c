//! Tests of selectors, by example.

use super::*;
use crate::message::{Context, Id, Value};

/// Returns `None` for unknown, which neither the selector nor its negation matches.
fn evaluate(text: &str, envelope: &Envelope, headers: &Headers) -> Option<bool> {
    let takes = |text: &str| text.parse::<Selector>().expect(text).matches(envelope, headers);
    match (takes(text), takes(&format!("NOT ({text})"))) {
        (false, false) => None,
        (taken, negated) => {
            assert_ne!(taken, negated, "{text}");
            Some(taken)
        }
    }
}

pub fn verdict(text: &str, properties: &[(&str, Value)]) -> Option<bool> {
    let properties = properties.iter().map(|(name, value)| (name.to_string(), value.clone()));
    evaluate(
        text,
        &Envelope::default(),
        &Headers { properties: properties.collect(), ..Headers::default() },
    )
}

#[track_caller]
fn assert_all(expected: Option<bool>, selectors: &[&str]) {
    let text = |text: &str| Value::String(text.into());
    let properties = [
        ("n", Value::I32(7)),
        ("tenth", Value::F32(0.1)),
        ("big", Value::I64((1 << 53) + 1)),
        ("huge", Value::U64(u64::MAX)),
        ("nan", Value::F64(f64::NAN)),
        ("s", text("7")),
        ("b", text("b")),
        ("lines", text("a\n🎾.*")),
        ("yes", Value::Bool(true)),
        ("raw", Value::Bytes(vec![0x2f, 0].into())),
        ("none", Value::Null),
        ("null_count", Value::I8(1)),
        ("$a.größe", Value::I8(1)),
        ("odd \"name", Value::I8(1)),
    ];
    for text in selectors {
        assert_eq!(verdict(text, &properties), expected, "{text}");
    }
}

#[test]
fn these_are_true() {
    assert_all(
        Some(true),
        &[
            "n = 7.0 and n / 2 = 3 AND n / 2.0 = 3.5 AND -n / 2 = -3 AND n % 4 = 3 AND 3 - -n = 10",
            "1 + 2 * 3 = n AND n != 8 AND NOT n = 1 AND NOT NOT yes",
            "tenth <> 0.1 AND tenth = 0.1f AND big <> 9007199254740992 AND huge > 9223372036854775807",
            "2. = 2 AND .25 = 25e-2 AND 2.E3 = 2000 AND 6E+4 = 60_000L AND 7d = n AND 0x1.8p1 = 3",
            "010 = 8 AND 0b11 = 3 AND 0xFe+1 = 255 AND 0xFFFFFFFFFFFFFFFF = -1 AND -9223372036854775808 < 0",
            "yes OR none",
            "n OR yes",
            "yes = true",
            "none IS NULL AND absent IS NULL AND n + none IS NULL",
            "nan <> nan",
            "raw = 0x\"2F00\"",
            "'it''s' LIKE 'it_s'AND'' LIKE '%'",
            "'\\' = '\\'",
            "lines LIKE 'a%.*' AND lines LIKE '_____'",
            "'5%' LIKE '5🎾%' ESCAPE '🎾'",
            "n IN ('7', 3 + 4) AND s NOT IN ('a', 'b')",
            "n BETWEEN 7 AND 7.5 AND yes",
            "null_count = 1 AND $a.größe = 1 AND \"odd \"\"name\" = 1",
            "\tn\u{c}=\r\n7 ",
        ],
    );
}

#[test]
fn these_are_false() {
    assert_all(
        Some(false),
        &[
            "n = '7'",
            "n <> '7'",
            "yes = 1",
            "yes = 'TRUE'",
            "s < b",
            "s >= b",
            "N = 7 AND FALSE",
            "NOT n = 7 AND n = 2",
            "n LIKE '7'",
            "n NOT LIKE '7'",
            "b LIKE 'b%b'",
            "b LIKE 'B'",
            "'' LIKE '_'",
            "n IN ('a')",
            "n NOT IN ('a')",
            "s NOT BETWEEN 1 AND 2",
            "n BETWEEN 8 AND 6",
            "n BETWEEN none AND 6",
            "nan = nan",
            "nan < 1",
        ],
    );
}

#[test]
fn these_are_unknown() {
    assert_all(
        None,
        &[
            "absent = absent",
            "none <> 'a'",
            "none NOT LIKE 'a'",
            "none NOT IN ('a')",
            "n",
            "s",
            "none NOT BETWEEN 1 AND 2",
            "n BETWEEN none AND 8",
            "n IN (1, NULL)",
            "yes AND none",
            "n / 0 = 1",
            "n % 0 = 1",
            "n / 0.0 > 1",
            "-9223372036854775808 / -1 > 0",
            "big * big > 0",
            "-s = -7",
            "s + 1 = 8",
            "s + b = '7b'",
        ],
    );
}

#[test]
fn headers_are_selected_by_their_jms_names() {
    let headers = Headers {
        id: Some(Id::U64(1)),
        correlation_id: Some(Id::U64(2)),
        message_type: Some("3".into()),
        persistent: true,
        group: Some(Id::String("g".into())),
        sequence: Some(5),
        context: Context {
            user: Some("u".into()),
            application: Some("a".into()),
            put_time: Some(6),
            ..Context::default()
        },
        ..Headers::default()
    };
    let all = "JMSMessageID = 'ID:1' AND JMSCorrelationID = '2' AND JMSType = '3' AND JMSPriority = 4 \
        AND JMSDeliveryMode = 'PERSISTENT' AND JMSXGroupID = 'g' AND JMSXGroupSeq = 5 AND JMSTimestamp = 6 \
        AND JMSXUserID = 'u' AND JMSXAppID = 'a' AND JMSExpiration = 7 AND JMSRedelivered AND JMSXDeliveryCount = 2";
    let envelope = Envelope { expiry: Some(7), deliveries: 1, ..Envelope::default() };
    assert_eq!(evaluate(all, &envelope, &headers), Some(true));
    let bare = "JMSDeliveryMode = 'NON_PERSISTENT' AND JMSType IS NULL AND NOT JMSRedelivered";
    assert_eq!(verdict(bare, &[]), Some(true));
    assert!(" \n".parse::<Selector>().unwrap().matches(&envelope, &headers));
}

#[test]
fn an_id_may_be_written_as_qpid_jms_shows_it() {
    let id = Some(Id::Bytes(vec![0xab].into()));
    let correlation_id = Some(Id::U64(7));
    let both =
        "'ID:AMQP_BINARY:AB' = JMSMessageID AND JMSCorrelationID IN ('x', 'ID:AMQP_ULONG:7')";
    let headers = Headers { id, correlation_id, ..Headers::default() };
    assert_eq!(evaluate(both, &Envelope::default(), &headers), Some(true));
    let indexed: Selector = "JMSCorrelationID = 'ID:AMQP_ULONG:7'".parse().unwrap();
    assert_eq!(indexed.correlation_id(), Some("7"));
}

#[test]
fn only_a_correlation_id_that_is_required_is_looked_up() {
    let id = |text: &str| text.parse::<Selector>().unwrap().correlation_id().map(String::from);
    assert_eq!(id("a AND ('x' = JMSCorrelationID AND b)"), Some("x".into()));
    for text in
        ["a OR JMSCorrelationID = 'x'", "NOT JMSCorrelationID = 'x'", "JMSCorrelationID <> 'x'"]
    {
        assert_eq!(id(text), None);
    }
}

/// Each case has a `^` where the error must point.
#[test]
fn an_error_points_at_its_place() {
    let deep = format!("{}^(a", "(".repeat(33));
    let long = format!("{}^é", "é".repeat(MAX_LEN));
    let signs = format!("NOT {}^-1", "-".repeat(32));
    let pattern = format!("a LIKE ^'{}'", "_".repeat(1025));
    let many = format!("{}a LIKE ^'%b%'", "a LIKE 'b%' OR a LIKE '%b%' OR ".repeat(32));
    let much = format!("a LIKE '%{0}%' OR a LIKE ^'%{0}b%'", "b".repeat(512));
    for (marked, words) in [
        ("größe > ^", "expected a name or a value"),
        ("a = 1 ^b", "expected an operator"),
        ("(a = 1^", "earlier `(`"),
        ("a = 1^)", "no matching"),
        ("^12", "not a condition"),
        ("^a + 1", "not a condition"),
        ("a ^< 'x'", "cannot be compared"),
        ("a ^BETWEEN 'x' AND 'y'", "cannot be compared"),
        ("'a' ^+ 'b' = c", "cannot join"),
        ("a ^== 1", "use `=`"),
        ("a ^&& b", "AND, OR"),
        ("a = ^‘x’", "straight"),
        ("a = ^'x", "never closed"),
        ("a = ^1e", "not a valid number"),
        ("a = ^1e999", "not a valid number"),
        ("a = ^09", "not a valid number"),
        ("a = ^9223372036854775808", "64 bits"),
        ("a = -^9223372036854775809", "64 bits"),
        ("a = ^0x\"2\"", "pairs"),
        ("a IN (^)", "expected a name"),
        ("a IN ('x' ^'y')", "comma"),
        ("a IS ^5", "NULL"),
        ("a NOT ^= 1", "BETWEEN, IN or LIKE"),
        ("a BETWEEN 1 ^OR 2", "bound of BETWEEN"),
        ("a LIKE ^b", "single quotes"),
        ("a LIKE 'x' ESCAPE ^'ab'", "one character"),
        ("a LIKE 'x' ESCAPE ^'%'", "cannot be %"),
        ("a LIKE ^'x!' ESCAPE '!'", "ends with its escape"),
        ("^and = 1", "expected a name"),
        ("^XPATH '//a'", "body"),
        ("^JMSCorrelationId = 'x'", "did you mean JMSCorrelationID?"),
        ("^JMSXGroupId = 'x'", "did you mean JMSXGroupID?"),
        ("^UPPER(a) = 'X'", "not support functions"),
        (&deep, "32 levels deep"),
        (&signs, "32 levels deep"),
        (&long, "8192 characters"),
        (&pattern, "1024 characters"),
        (&many, "32 LIKE patterns"),
        (&much, "1024 characters of such text"),
    ] {
        let character = marked.chars().position(|c| c == '^').unwrap() + 1;
        let message = marked.replace('^', "").parse::<Selector>().expect_err(marked).to_string();
        assert!(
            message.starts_with(&format!("at character {character},")) && message.contains(words),
            "{marked}: {message}"
        );
    }
    let report = "a =\n\u{1b} 1".parse::<Selector>().unwrap_err().render();
    assert!(report.ends_with("\n  a = \\u{1b} 1\n      ^"), "{report}");
}

/// With backtracking the first would never end, and the chains would overflow the stack as trees.
#[test]
fn the_worst_selectors_are_evaluated() {
    let value = [("x", Value::String("a".repeat(100_000)))];
    assert_eq!(verdict(&format!("x LIKE '{}b%'", "%a".repeat(500)), &value), Some(false));
    assert_eq!(verdict(&format!("x LIKE '%{}b%'", "a_".repeat(500)), &value), Some(false));
    assert_eq!(verdict(&format!("x LIKE '%{}a%'", "a_".repeat(500)), &value), Some(true));
    assert_eq!(verdict(&format!("{}1 = 4001", "1+".repeat(4000)), &[]), Some(true));
}
