//! Names the forms that message exits give a body, which no consumer can use until an exit undoes
//! them.

use super::{Headers, Reason, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Compressed,
    Encrypted,
}

impl Encoding {
    /// Returns the form that must be undone first. Encryption is applied last, so it takes
    /// precedence.
    pub(super) fn from_headers(headers: &Headers) -> Option<Self> {
        [Self::Encrypted, Self::Compressed]
            .into_iter()
            .find(|encoding| matches!(headers.property(encoding.property()), Some(Value::Bytes(_))))
    }

    /// Returns the property in which the exit leaves what it needs to undo its work.
    pub const fn property(self) -> &'static str {
        match self {
            Self::Compressed => "xmitq.compressed",
            Self::Encrypted => "xmitq.encrypted",
        }
    }

    /// Returns the built-in exit that applies this form and undoes it.
    pub fn exit(self) -> &'static str {
        match self {
            Self::Compressed => "compress",
            Self::Encrypted => "encrypt",
        }
    }

    /// Returns the reason for which a message in this form is refused.
    pub fn reason(self) -> Reason {
        match self {
            Self::Compressed => Reason::Compressed,
            Self::Encrypted => Reason::Encrypted,
        }
    }
}
