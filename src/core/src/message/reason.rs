//! Why something was refused, in a word for scripts and a sentence for people.

use super::text::serde_as_text;
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

macro_rules! reasons {
    ($($variant:ident $word:literal,)*) => {
        /// The words are stable. They are what is stored, sent and printed.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Reason {
            $($variant,)*
            /// A word from a later version.
            Other(String),
        }

        impl Reason {
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Other(word) => word,
                }
            }

            pub fn suggestion(word: &str) -> String {
                super::text::suggestion(word, [$($word,)*])
            }
        }

        impl FromStr for Reason {
            type Err = Infallible;

            fn from_str(word: &str) -> Result<Self, Infallible> {
                Ok(match word {
                    $($word => Self::$variant,)*
                    _ => Self::Other(word.to_owned()),
                })
            }
        }
    };
}

reasons! {
    QueueFull "queue_full",
    DiskFull "disk_full",
    PutInhibited "put_inhibited",
    GetInhibited "get_inhibited",
    UnknownQueue "unknown_queue",
    UnknownManager "unknown_manager",
    UnknownChannel "unknown_channel",
    UnknownSubscription "unknown_subscription",
    WrongType "wrong_type",
    TooBig "too_big",
    NotAuthorized "not_authorized",
    RejectedByExit "rejected_by_exit",
    RejectedByConsumer "rejected_by_consumer",
    TooManyHops "too_many_hops",
    TooManyDeliveries "too_many_deliveries",
    Skipped "skipped",
    Expired "expired",
    Encrypted "encrypted",
    Compressed "compressed",
    KeyReused "key_reused",
    ChannelDown "channel_down",
    TwoCopies "two_copies",
    BackupFailed "backup_failed",
    AlreadyDelivered "already_delivered",
    Damaged "damaged",
    Unreadable "unreadable",
    NoDeadLetterQueue "no_dead_letter_queue",
    InUse "in_use",
    InDoubt "in_doubt",
    StoreUnavailable "store_unavailable",
    NotActive "not_active",
    BadRequest "bad_request",
}

serde_as_text!(Reason);

impl Reason {
    /// Whether the same put can succeed later with no change to any definition.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::QueueFull | Self::DiskFull | Self::PutInhibited)
    }

    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { reason: self, detail: detail.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail} ({reason})")]
pub struct Refusal {
    pub reason: Reason,
    pub detail: String,
}
