//! Messages on their way to a client, and the memory that they take.

use super::message::{self, Position};
use bytes::Bytes;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use xmitq_core::message::Message;

/// No more is asked for while so much waits to be sent.
const MAX_WAITING: usize = 32 << 20;
/// No long message is begun while so much is under way.
const MAX_SENDING: usize = 16 << 20;
const SHORT: usize = 64 << 10;

/// Of one connection.
#[derive(Default)]
pub struct Scales {
    waiting: Arc<AtomicUsize>,
    sending: Arc<AtomicUsize>,
}

/// Counts for as long as it lives.
struct Weight(Arc<AtomicUsize>, usize);

/// It is encoded only when its turn comes, since many subscribers may share its content.
pub struct Parcel {
    pub lease: Option<u64>,
    message: Message,
    position: Position,
    weight: Weight,
}

/// What is left of a message that is being sent.
pub struct Sending {
    pub rest: Bytes,
    _weight: Weight,
}

impl Weight {
    fn on(total: &Arc<AtomicUsize>, bytes: usize) -> Self {
        total.fetch_add(bytes, Ordering::Relaxed);
        Self(total.clone(), bytes)
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Scales {
    pub fn waiting(&self) -> usize {
        self.waiting.load(Ordering::Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.waiting() >= MAX_WAITING
    }

    pub fn pack(&self, message: Message, position: Position, lease: Option<u64>) -> Parcel {
        let weight =
            Weight::on(&self.waiting, message.content.encoded().len() + size_of::<Parcel>());
        Parcel { lease, message, position, weight }
    }

    pub fn may_begin(&self, parcel: &Parcel) -> bool {
        parcel.weight.1 <= SHORT || self.sending.load(Ordering::Relaxed) < MAX_SENDING
    }

    pub fn begin(&self, parcel: Parcel, now: u64) -> Sending {
        let rest = Bytes::from(message::write(&parcel.message, Some(&parcel.position), now));
        Sending { _weight: Weight::on(&self.sending, rest.len()), rest }
    }
}
