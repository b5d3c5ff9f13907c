//! The source of ids, which the driver supplies so that a simulation can be replayed.

use xmitq_core::message::Id;

/// Makes ids that no other store or run may share.
pub type Random = Box<dyn FnMut() -> [u8; 16] + Send>;

pub struct Ids(Random);

impl Ids {
    pub fn new(random: Random) -> Self {
        Self(random)
    }

    pub fn random(&mut self) -> [u8; 16] {
        (self.0)()
    }

    /// Makes the id of a message that the queue manager itself puts.
    pub fn message_id(&mut self) -> Id {
        Id::Uuid(uuid::Builder::from_random_bytes(self.random()).into_uuid())
    }
}
