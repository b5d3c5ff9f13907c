//! Evaluates a selector for one message. A truth value is `None` where JMS says unknown.

use super::tree::{Comparison, Expr, Header, Operand, Operator, Test};
use crate::message::{Envelope, Headers, Id, Value};
use std::borrow::Cow;

/// The message for which a selector is evaluated.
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
                return self.headers.property(name).map_or(Operand::Null, to_operand);
            }
            Expr::Sign { is_minus, operand } => {
                let sign = Operand::Integer(if *is_minus { -1 } else { 1 });
                return calculate(sign, Operator::Multiply, self.value(operand));
            }
            Expr::Arithmetic(first, rest) => {
                let mut result = self.value(first);
                for (operator, right) in rest {
                    result = calculate(result, *operator, self.value(right));
                }
                return result;
            }
            Expr::Compare(comparison, sides) => {
                compare(&self.value(&sides[0]), *comparison, &self.value(&sides[1]))
            }
            Expr::Test { operand, is_negated, test } => {
                self.test(&self.value(operand), *is_negated, test)
            }
            Expr::Not(inner) => self.truth(inner).map(|truth| !truth),
            Expr::All(parts) => combine(false, truths(parts)),
            Expr::Any(parts) => combine(true, truths(parts)),
        };
        truth.map_or(Operand::Null, Operand::Bool)
    }

    /// Evaluates IS NULL, BETWEEN, IN or LIKE. BETWEEN and IN are evaluated as the comparisons that
    /// they stand for.
    fn test(&self, value: &Operand, is_negated: bool, test: &'a Test) -> Option<bool> {
        use Comparison::{AtLeast, AtMost, Equal, Greater, Less, Unequal};
        let compare_with = |(comparison, other): (Comparison, &'a Expr)| {
            compare(value, comparison, &self.value(other))
        };
        match (test, value) {
            (Test::Null, _) => Some((*value == Operand::Null) != is_negated),
            (_, Operand::Null) => None,
            (Test::Between(bounds), _) => {
                let comparisons = if is_negated { [Less, Greater] } else { [AtLeast, AtMost] };
                combine(is_negated, comparisons.into_iter().zip(&**bounds).map(compare_with))
            }
            (Test::In(members), _) => {
                let comparison = if is_negated { Unequal } else { Equal };
                combine(
                    !is_negated,
                    members.iter().map(|member| compare_with((comparison, member))),
                )
            }
            (Test::Like(like), Operand::Text(text)) => Some(like.matches(text) != is_negated),
            (Test::Like(_), _) => Some(false),
        }
    }

    fn header(&self, header: Header) -> Option<Operand<'a>> {
        let Self { envelope, headers } = self;
        let text = |text: &'a str| Operand::Text(text.into());
        let id = |id: &Id| Operand::Text(id.to_string().into());
        let integer = |number: u64| Operand::Integer(number.into());
        Some(match header {
            Header::DeliveryMode if headers.persistent => text("PERSISTENT"),
            Header::DeliveryMode => text("NON_PERSISTENT"),
            Header::Priority => integer(headers.priority.into()),
            Header::MessageId => {
                let id = headers.id.as_ref()?.to_string();
                Operand::Text(if id.starts_with("ID:") { id } else { format!("ID:{id}") }.into())
            }
            Header::Timestamp => integer(headers.timestamp().unwrap_or(0)),
            Header::CorrelationId => id(headers.correlation_id.as_ref()?),
            Header::Type => text(headers.message_type.as_ref()?),
            Header::Expiration => integer(envelope.expiry.unwrap_or(0)),
            Header::Redelivered => Operand::Bool(envelope.deliveries > 0),
            Header::DeliveryCount => integer(u64::from(envelope.deliveries) + 1),
            Header::Group => id(headers.group.as_ref()?),
            Header::Sequence => integer(headers.sequence?),
            Header::User => text(headers.context.user.as_ref()?),
            Header::Application => text(headers.context.application.as_ref()?),
        })
    }
}

/// Combines truth values with OR if `decisive` is true, and with AND if it is false.
fn combine(decisive: bool, truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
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

fn to_operand(value: &Value) -> Operand<'_> {
    match value {
        Value::Null => Operand::Null,
        Value::Bool(v) => Operand::Bool(*v),
        Value::I8(v) => Operand::Integer((*v).into()),
        Value::I16(v) => Operand::Integer((*v).into()),
        Value::I32(v) => Operand::Integer((*v).into()),
        Value::I64(v) | Value::Timestamp(v) => Operand::Integer((*v).into()),
        Value::U8(v) => Operand::Integer((*v).into()),
        Value::U16(v) => Operand::Integer((*v).into()),
        Value::U32(v) => Operand::Integer((*v).into()),
        Value::U64(v) => Operand::Integer((*v).into()),
        Value::F32(v) => Operand::Float((*v).into()),
        Value::F64(v) => Operand::Float(*v),
        Value::String(v) => Operand::Text(v.into()),
        Value::Uuid(v) => Operand::Text(v.to_string().into()),
        Value::Bytes(v) | Value::Other(_, v) => Operand::Bytes(v[..].into()),
    }
}

fn to_float(operand: &Operand) -> Option<f64> {
    match *operand {
        Operand::Integer(integer) => Some(integer as f64),
        Operand::Float(float) => Some(float),
        _ => None,
    }
}

fn compare(left: &Operand, comparison: Comparison, right: &Operand) -> Option<bool> {
    let is_same_type = std::mem::discriminant(left) == std::mem::discriminant(right);
    let order = match (left, right, to_float(left).zip(to_float(right))) {
        (Operand::Null, ..) | (_, Operand::Null, _) => return None,
        (Operand::Integer(left), Operand::Integer(right), _) => left.partial_cmp(right),
        (.., Some((left, right))) => left.partial_cmp(&right),
        _ if is_same_type && !comparison.is_ordering() => {
            return Some((left == right) == (comparison == Comparison::Equal));
        }
        _ => return Some(false),
    };
    // A NaN is unequal to everything, and no other comparison with it holds.
    let Some(order) = order else { return Some(comparison == Comparison::Unequal) };
    Some(match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::Unequal => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::AtMost => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::AtLeast => order.is_ge(),
    })
}

/// Returns null unless both operands are numbers. It is also null for a division by zero, and for
/// an integer result beyond 64 bits.
fn calculate(left: Operand, operator: Operator, right: Operand) -> Operand<'static> {
    if let (&Operand::Integer(left), &Operand::Integer(right)) = (&left, &right) {
        let result = match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Divide => left.checked_div(right),
            Operator::Remainder => left.checked_rem(right),
        };
        return result
            .filter(|&result| i64::try_from(result).is_ok())
            .map_or(Operand::Null, Operand::Integer);
    }
    let Some((left, right)) = to_float(&left).zip(to_float(&right)) else { return Operand::Null };
    Operand::Float(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide | Operator::Remainder if right == 0.0 => return Operand::Null,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
    })
}
