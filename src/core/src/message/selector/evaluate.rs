//! What a selector makes of one message. A truth is None where JMS says unknown.

use super::tree::{Comparison, Expr, Header, Operand, Operator, Test};
use crate::message::{Envelope, Headers, Id, Value};
use std::borrow::Cow;

pub struct Subject<'a> {
    pub envelope: &'a Envelope,
    pub headers: &'a Headers,
}

impl<'a> Subject<'a> {
    pub fn truth(&self, expr: &'a Expr) -> Option<bool> {
        if let Operand::Bool(truth) = self.value(expr) { Some(truth) } else { None }
    }

    fn value(&self, expr: &'a Expr) -> Operand<'a> {
        let truths = |parts: &'a [Expr]| parts.iter().map(|part| self.truth(part));
        let truth = match expr {
            Expr::Constant(Operand::Text(text)) => return Operand::Text(Cow::Borrowed(text)),
            Expr::Constant(constant) => return constant.clone(),
            Expr::Header(header) => return self.header(*header).unwrap_or(Operand::Null),
            Expr::Property(name) => {
                return self.headers.property(name).map_or(Operand::Null, operand);
            }
            Expr::Sign { is_minus, of } => {
                let sign = Operand::Whole(if *is_minus { -1 } else { 1 });
                return calculate(sign, Operator::Multiply, self.value(of));
            }
            Expr::Arithmetic(first, rest) => {
                let step =
                    |left, (operator, right): &'a _| calculate(left, *operator, self.value(right));
                return rest.iter().fold(self.value(first), step);
            }
            Expr::Compare(how, sides) => {
                compare(&self.value(&sides[0]), *how, &self.value(&sides[1]))
            }
            Expr::Test { of, is_negated, test } => self.test(&self.value(of), *is_negated, test),
            Expr::Not(inner) => self.truth(inner).map(|truth| !truth),
            Expr::All(parts) => decide(false, truths(parts)),
            Expr::Any(parts) => decide(true, truths(parts)),
        };
        truth.map_or(Operand::Null, Operand::Bool)
    }

    /// BETWEEN and IN are the comparisons that they stand for.
    fn test(&self, value: &Operand, is_negated: bool, test: &'a Test) -> Option<bool> {
        use Comparison::*;
        let against =
            |(how, other): (Comparison, &'a Expr)| compare(value, how, &self.value(other));
        match (test, value) {
            (Test::Null, _) => Some((*value == Operand::Null) != is_negated),
            (_, Operand::Null) => None,
            (Test::Between(bounds), _) => {
                let ways = if is_negated { [Less, Greater] } else { [AtLeast, AtMost] };
                decide(is_negated, ways.into_iter().zip(&**bounds).map(against))
            }
            (Test::In(members), _) => {
                let how = if is_negated { Unequal } else { Equal };
                decide(!is_negated, members.iter().map(|member| against((how, member))))
            }
            (Test::Like(like), Operand::Text(text)) => Some(like.matches(text) != is_negated),
            (Test::Like(_), _) => Some(false),
        }
    }

    fn header(&self, header: Header) -> Option<Operand<'a>> {
        let Self { envelope, headers } = self;
        let text = |text: &'a str| Operand::Text(text.into());
        let (id, whole) =
            (|id: &Id| Operand::Text(id.to_string().into()), |n: u64| Operand::Whole(n.into()));
        Some(match header {
            Header::DeliveryMode if headers.persistent => text("PERSISTENT"),
            Header::DeliveryMode => text("NON_PERSISTENT"),
            Header::Priority => whole(headers.priority.into()),
            Header::MessageId => {
                let id = headers.id.as_ref()?.to_string();
                Operand::Text(if id.starts_with("ID:") { id } else { format!("ID:{id}") }.into())
            }
            Header::Timestamp => whole(headers.timestamp().unwrap_or(0)),
            Header::CorrelationId => id(headers.correlation_id.as_ref()?),
            Header::Type => text(headers.message_type.as_ref()?),
            Header::Expiration => whole(envelope.expiry.unwrap_or(0)),
            Header::Redelivered => Operand::Bool(envelope.deliveries > 0),
            Header::DeliveryCount => whole(u64::from(envelope.deliveries) + 1),
            Header::Group => id(headers.group.as_ref()?),
            Header::Sequence => whole(headers.sequence?),
            Header::User => text(headers.context.user.as_ref()?),
            Header::Application => text(headers.context.application.as_ref()?),
        })
    }
}

/// OR if `decisive` is true, and AND if it is false.
fn decide(decisive: bool, truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(!decisive);
    for truth in truths {
        match truth {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => outcome = None,
        }
    }
    outcome
}

fn operand(value: &Value) -> Operand<'_> {
    match value {
        Value::Null => Operand::Null,
        Value::Bool(v) => Operand::Bool(*v),
        Value::I8(v) => Operand::Whole((*v).into()),
        Value::I16(v) => Operand::Whole((*v).into()),
        Value::I32(v) => Operand::Whole((*v).into()),
        Value::I64(v) | Value::Timestamp(v) => Operand::Whole((*v).into()),
        Value::U8(v) => Operand::Whole((*v).into()),
        Value::U16(v) => Operand::Whole((*v).into()),
        Value::U32(v) => Operand::Whole((*v).into()),
        Value::U64(v) => Operand::Whole((*v).into()),
        Value::F32(v) => Operand::Float((*v).into()),
        Value::F64(v) => Operand::Float(*v),
        Value::String(v) => Operand::Text(v.into()),
        Value::Uuid(v) => Operand::Text(v.to_string().into()),
        Value::Bytes(v) | Value::Other(_, v) => Operand::Bytes(v[..].into()),
    }
}

fn float(operand: &Operand) -> Option<f64> {
    match *operand {
        Operand::Whole(whole) => Some(whole as f64),
        Operand::Float(float) => Some(float),
        _ => None,
    }
}

fn compare(left: &Operand, how: Comparison, right: &Operand) -> Option<bool> {
    let is_alike = std::mem::discriminant(left) == std::mem::discriminant(right);
    let order = match (left, right, float(left).zip(float(right))) {
        (Operand::Null, ..) | (_, Operand::Null, _) => return None,
        (Operand::Whole(left), Operand::Whole(right), _) => left.partial_cmp(right),
        (.., Some((left, right))) => left.partial_cmp(&right),
        _ if is_alike && !how.orders() => {
            return Some((left == right) == (how == Comparison::Equal));
        }
        _ => return Some(false),
    };
    Some(order.map_or(how == Comparison::Unequal, |order| match how {
        Comparison::Equal => order.is_eq(),
        Comparison::Unequal => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::AtMost => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::AtLeast => order.is_ge(),
    }))
}

/// Null unless both are numbers, and where the result is none or does not fit.
fn calculate(left: Operand, operator: Operator, right: Operand) -> Operand<'static> {
    if let (&Operand::Whole(left), &Operand::Whole(right)) = (&left, &right) {
        let result = match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Divide => left.checked_div(right),
            Operator::Remainder => left.checked_rem(right),
        };
        return result
            .filter(|&it| i64::try_from(it).is_ok())
            .map_or(Operand::Null, Operand::Whole);
    }
    let Some((left, right)) = float(&left).zip(float(&right)) else { return Operand::Null };
    Operand::Float(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide | Operator::Remainder if right == 0.0 => return Operand::Null,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
    })
}
