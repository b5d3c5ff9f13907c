//! The reports that a message can ask for.

use xmitq_core::message::report::{Excerpt, Kind};

/// An event in a message's life that an agent reports to the message's reply queue.
///
/// A report is a message of the type `report`, with the original's id as its correlation id. Its
/// properties `report`, `manager` and `queue` say what happened and where. An exception report
/// also has `reason` and `detail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Report {
    /// The message has been put on its destination queue.
    Arrival,
    /// A consumer has removed the message from its destination queue.
    Delivery,
    /// The message has expired, at any hop.
    Expiry,
    /// The message has become a dead letter, or has been discarded as undeliverable.
    Exception,
}

/// How much of the original message's body each [`Report`] carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReportBody {
    /// The report's body is empty.
    #[default]
    None,
    /// The report carries the first 100 bytes.
    Start,
    /// The report carries the whole body.
    All,
}

impl Report {
    /// Returns the bits of the `report` header that ask for this report.
    pub(crate) fn option_bits(self, body: ReportBody) -> u32 {
        let kind = match self {
            Self::Arrival => Kind::Arrival,
            Self::Delivery => Kind::Delivery,
            Self::Expiry => Kind::Expiry,
            Self::Exception => Kind::Exception,
        };
        kind.option(match body {
            ReportBody::None => Excerpt::None,
            ReportBody::Start => Excerpt::Start,
            ReportBody::All => Excerpt::All,
        })
    }
}
