//! Defines the tree of a parsed selector. Chains of one operator are lists, so only nesting makes
//! the tree deep.

use super::like::Like;
use std::borrow::Cow;

#[derive(Debug)]
pub enum Expr {
    Constant(Operand<'static>),
    Header(Header),
    Property(String),
    Sign {
        is_minus: bool,
        operand: Box<Expr>,
    },
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    Compare(Comparison, Box<[Expr; 2]>),
    /// IS NULL, BETWEEN, IN or LIKE. The negated form is not the same as NOT around the plain form.
    Test {
        operand: Box<Expr>,
        is_negated: bool,
        test: Test,
    },
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
}

#[derive(Debug)]
pub enum Test {
    Null,
    Between(Box<[Expr; 2]>),
    In(Vec<Expr>),
    Like(Like),
}

/// A value, as a selector sees it.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    Null,
    Bool(bool),
    /// This is wide enough for both `i64` and `u64`.
    Integer(i128),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    /// Whether the comparison needs its operands to have an order, which only numbers do.
    pub fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::Unequal)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Header {
    DeliveryMode,
    Priority,
    MessageId,
    Timestamp,
    CorrelationId,
    Type,
    Expiration,
    Redelivered,
    DeliveryCount,
    Group,
    Sequence,
    User,
    Application,
}

pub const HEADERS: [(&str, Header); 13] = [
    ("JMSDeliveryMode", Header::DeliveryMode),
    ("JMSPriority", Header::Priority),
    ("JMSMessageID", Header::MessageId),
    ("JMSTimestamp", Header::Timestamp),
    ("JMSCorrelationID", Header::CorrelationId),
    ("JMSType", Header::Type),
    ("JMSExpiration", Header::Expiration),
    ("JMSRedelivered", Header::Redelivered),
    ("JMSXDeliveryCount", Header::DeliveryCount),
    ("JMSXGroupID", Header::Group),
    ("JMSXGroupSeq", Header::Sequence),
    ("JMSXUserID", Header::User),
    ("JMSXAppID", Header::Application),
];
