//! The identifiers of links and deliveries, and the frame that settles a delivery.

use fe2o3_amqp_types::definitions::Role;
use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::Disposition;
use fe2o3_amqp_types::transaction::TransactionId;
use std::ops::RangeInclusive;

/// A link's channel and handle. The agent uses the client's numbers for its own ends too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId {
    pub channel: u16,
    pub handle: u32,
}

impl LinkId {
    /// Returns the range that holds every link of one session.
    pub fn all_on(channel: u16) -> RangeInclusive<Self> {
        Self { channel, handle: 0 }..=Self { channel, handle: u32::MAX }
    }
}

/// Identifies a message from the client, so that the client can be sent its outcome.
#[derive(Clone)]
pub struct IncomingDelivery {
    pub link: LinkId,
    /// The delivery id is absent if the client has settled the delivery, and expects no outcome.
    pub unsettled_id: Option<u32>,
    pub transaction: Option<TransactionId>,
}

/// The delivery ids from `first` to `last`, which may wrap around.
#[derive(Clone, Copy)]
pub struct DeliveryRange {
    pub first: u32,
    pub last: u32,
}

impl DeliveryRange {
    pub fn single(id: u32) -> Self {
        Self { first: id, last: id }
    }

    /// Returns the ids as one ordinary range, or as two if they wrap around.
    pub fn segments(self) -> impl Iterator<Item = RangeInclusive<u32>> {
        let segments = if self.first <= self.last {
            [Some(self.first..=self.last), None]
        } else {
            [Some(self.first..=u32::MAX), Some(0..=self.last)]
        };
        segments.into_iter().flatten()
    }

    /// Returns the frame that settles these deliveries. `role` is the agent's role on their links.
    pub fn to_disposition(self, role: Role, state: DeliveryState) -> Disposition {
        let Self { first, last } = self;
        let last = (last != first).then_some(last);
        Disposition { role, first, last, settled: true, state: Some(state), batchable: false }
    }
}
