//! Checks random selectors against a slow evaluator that shares no code with the real one.

use super::tests::verdict;
use crate::message::Value;
use proptest::prelude::*;
use proptest::sample::select;
use xmitq_testing::seeded;

#[derive(Clone, Debug, PartialEq)]
enum Plain {
    Null,
    Bool(bool),
    Long(i64),
    Double(f64),
    Text(String),
}

/// An expression, with the value that the reference evaluator gives it.
#[derive(Clone, Debug)]
struct Term {
    text: String,
    /// A higher number binds more tightly.
    precedence: u8,
    value: Plain,
}

use Plain::*;

/// Returns the properties of the message for which every case is evaluated.
fn properties() -> Vec<(&'static str, Value, Plain)> {
    vec![
        ("yes", Value::Bool(true), Bool(true)),
        ("byte", Value::I8(-3), Long(-3)),
        ("short", Value::I16(7), Long(7)),
        ("int", Value::I32(0), Long(0)),
        ("long", Value::I64(i64::MIN), Long(i64::MIN)),
        ("float", Value::F32(0.5), Double(0.5)),
        ("double", Value::F64(7.0), Double(7.0)),
        ("text", Value::String("abéab".into()), Text("abéab".into())),
        ("digit", Value::String("7".into()), Text("7".into())),
        ("nothing", Value::Null, Null),
    ]
}

fn compare(left: &Plain, operator: &str, right: &Plain) -> Plain {
    fn ordered<T: PartialOrd>(left: T, operator: &str, right: T) -> Plain {
        let lt = left < right;
        let eq = left == right;
        let gt = left > right;
        Bool(if operator == "<>" {
            !eq
        } else {
            operator.chars().any(|c| [(lt, '<'), (eq, '='), (gt, '>')].contains(&(true, c)))
        })
    }
    match (left, right) {
        (Null, _) | (_, Null) => Null,
        (Long(a), Long(b)) => ordered(a, operator, b),
        (Long(a), Double(b)) => ordered(*a as f64, operator, *b),
        (Double(a), Long(b)) => ordered(*a, operator, *b as f64),
        (Double(a), Double(b)) => ordered(a, operator, b),
        (Text(a), Text(b)) if ["=", "<>"].contains(&operator) => ordered(a, operator, b),
        (Bool(a), Bool(b)) if ["=", "<>"].contains(&operator) => ordered(a, operator, b),
        _ => Bool(false),
    }
}

fn calculate(left: &Plain, operator: &str, right: &Plain) -> Plain {
    match (left, operator, right) {
        (Long(_) | Double(_), "/" | "%", Long(0) | Double(0.0)) => Null,
        (Long(a), "+", Long(b)) => a.checked_add(*b).map_or(Null, Long),
        (Long(a), "-", Long(b)) => a.checked_sub(*b).map_or(Null, Long),
        (Long(a), "*", Long(b)) => a.checked_mul(*b).map_or(Null, Long),
        (Long(a), "/", Long(b)) => a.checked_div(*b).map_or(Null, Long),
        (Long(a), _, Long(b)) => Long(a.wrapping_rem(*b)),
        (Long(a), _, Double(_)) => calculate(&Double(*a as f64), operator, right),
        (Double(_), _, Long(b)) => calculate(left, operator, &Double(*b as f64)),
        (Double(a), _, Double(b)) => {
            Double([a + b, a - b, a * b, a / b, a % b]["+-*/%".find(operator).unwrap()])
        }
        _ => Null,
    }
}

/// With unknown between false and true, AND is the least and OR the greatest.
fn logic(left: &Plain, operator: &str, right: &Plain) -> Plain {
    let rank = |truth: &Plain| if let Bool(truth) = truth { 2 * usize::from(*truth) } else { 1 };
    let left = rank(left);
    let right = rank(right);
    [Bool(false), Null, Bool(true)]
        [if operator == "AND" { left.min(right) } else { left.max(right) }]
    .clone()
}

/// Matches by backtracking, with `!` as the escape.
fn like(pattern: &[char], text: &[char]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        (['%', rest @ ..], _) => (0..=text.len()).any(|taken| like(rest, &text[taken..])),
        (['!', expected, rest @ ..], [found, text @ ..]) => expected == found && like(rest, text),
        ([expected, rest @ ..], [found, text @ ..]) => {
            ['_', *found].contains(expected) && like(rest, text)
        }
        _ => false,
    }
}

fn is_like(pattern: &str, text: &str) -> bool {
    like(&pattern.chars().collect::<Vec<_>>(), &text.chars().collect::<Vec<_>>())
}

impl Term {
    fn new(text: String, precedence: u8, value: Plain) -> Self {
        Self { text, precedence, value }
    }

    /// Adds brackets only where they are needed, so that precedence is tested too.
    fn text_at(&self, level: u8) -> String {
        if self.precedence < level { format!("({})", self.text) } else { self.text.clone() }
    }
}

fn leaf() -> impl Strategy<Value = Term> {
    let named = properties().into_iter().map(|(name, _, plain)| (name, plain));
    let written = [
        ("absent", Null),
        ("null", Null),
        ("False", Bool(false)),
        ("0", Long(0)),
        ("1", Long(1)),
        ("2", Long(2)),
        ("7", Long(7)),
        ("9223372036854775807", Long(i64::MAX)),
        (".5", Double(0.5)),
        ("1e308", Double(1e308)),
    ];
    select(
        named
            .chain(written)
            .map(|(text, plain)| Term::new(text.into(), 8, plain))
            .collect::<Vec<_>>(),
    )
}

fn pattern() -> impl Strategy<Value = String> {
    let part = select(&["a", "b", "é", "%", "%", "_", "!%", "!_", "!!"][..]);
    prop::collection::vec(part, 0..7).prop_map(|parts| parts.concat())
}

fn binary(a: Term, operator: &str, b: Term) -> Term {
    let (level, value): (_, fn(&_, &_, &_) -> _) = match operator {
        "OR" => (1, logic),
        "AND" => (2, logic),
        "+" | "-" => (5, calculate),
        "*" | "/" | "%" => (6, calculate),
        _ => (4, compare),
    };
    let left = a.text_at(if level == 4 { 5 } else { level });
    Term::new(
        format!("{left} {operator} {}", b.text_at(level + 1)),
        level,
        value(&a.value, operator, &b.value),
    )
}

fn test(a: Term, kind: u8, not: bool, [b, c]: [Term; 2], pattern: &str) -> Term {
    let word = if not { "NOT " } else { "" };
    let pick = |plain, negated| if not { negated } else { plain };
    let both = |first, join, second| {
        logic(&compare(&a.value, first, &b.value), join, &compare(&a.value, second, &c.value))
    };
    let (text, value) = match kind {
        0 => (format!("IS {word}NULL"), Bool((a.value == Null) != not)),
        1 => (
            format!("{word}BETWEEN {} AND {}", b.text_at(5), c.text_at(5)),
            both(pick(">=", "<"), pick("AND", "OR"), pick("<=", ">")),
        ),
        2 => (
            format!("{word}IN ({}, {})", b.text_at(5), c.text_at(5)),
            both(pick("=", "<>"), pick("OR", "AND"), pick("=", "<>")),
        ),
        _ => (
            format!("{word}LIKE '{pattern}' ESCAPE '!'"),
            match &a.value {
                Null => Null,
                Text(text) => Bool(is_like(pattern, text) != not),
                _ => Bool(false),
            },
        ),
    };
    Term::new(format!("{} {text}", a.text_at(5)), 4, value)
}

fn term() -> impl Strategy<Value = Term> {
    let operators =
        &["OR", "AND", "OR", "AND", "+", "-", "*", "/", "%", "=", "<>", "<", "<=", ">", ">="][..];
    leaf().prop_recursive(5, 40, 3, move |term| {
        let not = |a: Term| Term::new(format!("NOT {}", a.text_at(3)), 3, if let Bool(a) = a.value { Bool(!a) } else { Null });
        let minus = |a: Term| Term::new(format!("-{}", a.text_at(7)), 7, calculate(&Long(-1), "*", &a.value));
        let tested = (term.clone(), 0..4u8, any::<bool>(), [term.clone(), term.clone()], pattern());
        prop_oneof![
            6 => (term.clone(), select(operators), term.clone()).prop_map(|(a, operator, b)| binary(a, operator, b)),
            3 => tested.prop_map(|(a, kind, not, others, pattern)| test(a, kind, not, others, &pattern)),
            1 => term.clone().prop_map(not),
            1 => term.prop_map(minus),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(10_000))]

    #[test]
    fn the_evaluator_agrees_with_the_reference(Term { text, value, .. } in term()) {
        let properties: Vec<_> = properties().into_iter().map(|(name, value, _)| (name, value)).collect();
        let selector = match value {
            Bool(truth) => {
                prop_assert_eq!(verdict(&text, &properties), Some(truth));
                return Ok(());
            }
            Null => format!("({text}) IS NULL"),
            Long(long) => format!("({text}) = {long}"),
            Double(double) if double.is_finite() => format!("({text}) = {double:e}"),
            Double(_) | Text(_) => format!("({text}) IS NOT NULL"),
        };
        prop_assert_eq!(verdict(&selector, &properties), Some(true));
    }

    #[test]
    fn like_agrees_with_the_reference(pattern in pattern(), text in "[abé%_!]{0,8}") {
        let selector = format!("x LIKE '{pattern}' ESCAPE '!'");
        prop_assert_eq!(verdict(&selector, &[("x", Value::String(text.clone()))]), Some(is_like(&pattern, &text)));
    }
}
