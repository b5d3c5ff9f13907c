//! The forms that message exits give a body, and that no reader can use until an exit undoes them.

use super::{Headers, Reason, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Compressed,
    Encrypted,
}

impl Encoding {
    /// Encryption is applied last, so it is the form that must be undone first.
    pub(super) fn of(headers: &Headers) -> Option<Self> {
        [Self::Encrypted, Self::Compressed]
            .into_iter()
            .find(|encoding| matches!(headers.property(encoding.property()), Some(Value::Bytes(_))))
    }

    /// The property in which the exit leaves what it needs to undo its work.
    pub const fn property(self) -> &'static str {
        match self {
            Self::Compressed => "xmitq.compressed",
            Self::Encrypted => "xmitq.encrypted",
        }
    }

    /// The built-in exit that applies it and undoes it.
    pub fn exit(self) -> &'static str {
        match self {
            Self::Compressed => "compress",
            Self::Encrypted => "encrypt",
        }
    }

    pub fn reason(self) -> Reason {
        match self {
            Self::Compressed => Reason::Compressed,
            Self::Encrypted => Reason::Encrypted,
        }
    }
}
