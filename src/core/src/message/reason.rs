//! Says why something was refused, in a word for scripts and a sentence for people.

use super::text::serde_as_text;
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

macro_rules! reasons {
    ($($variant:ident $word:literal,)*) => {
        /// Why something was refused. The words are stored, sent and printed, so they never change.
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

            /// Returns a "did you mean" for a word that is not a known reason, or an empty string.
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
    NoReturnRoute "no_return_route",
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

    /// Adds the sentence that explains the reason to a person.
    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { reason: self, detail: detail.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A reason, with a sentence that explains it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail} ({reason})")]
pub struct Refusal {
    pub reason: Reason,
    pub detail: String,
}
