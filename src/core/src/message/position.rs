//! Says where a message sits in a store. Channels name messages by their positions, not by their
//! ids.

use super::Priority;
use std::fmt;

macro_rules! random_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; 16]);

        impl fmt::Display for $name {
            /// Writes only the first four bytes, which are enough to tell two ids apart in a log.
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&hex::encode(&self.0[..4]))
            }
        }
    };
}

random_id! {
    /// Identifies a store. It is created along with the data directory.
    StoreId
}
random_id! {
    /// Identifies a run of a store. A new one is created each time the store is opened.
    RunId
}
random_id! {
    /// Identifies a queue, so that a new queue with an old name is a different queue.
    QueueId
}

/// The place of a message in its store. `n` counts arrivals from 1 and goes on across runs. The run
/// keeps positions unique even if a restore sets the counter back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub run: RunId,
    pub n: u64,
}

/// The part of a queue within which order is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub priority: Priority,
    pub persistent: bool,
}

impl Lane {
    pub const COUNT: usize = 20;

    /// Returns every lane, in the order of [`Lane::index`].
    pub fn all() -> impl Iterator<Item = Lane> {
        Priority::all().flat_map(Lane::pair)
    }

    /// Returns the non-persistent and the persistent lane of a priority.
    pub fn pair(priority: Priority) -> [Lane; 2] {
        [false, true].map(|persistent| Lane { priority, persistent })
    }

    /// Returns the persistent lane of a priority.
    pub fn persistent(priority: Priority) -> Lane {
        Lane { priority, persistent: true }
    }

    pub fn index(self) -> usize {
        self.priority.index() * 2 + usize::from(self.persistent)
    }
}

impl From<Lane> for u64 {
    fn from(lane: Lane) -> u64 {
        lane.index() as u64
    }
}

impl TryFrom<u64> for Lane {
    type Error = ();

    fn try_from(index: u64) -> Result<Lane, ()> {
        Ok(Lane { priority: (index / 2).try_into()?, persistent: index % 2 == 1 })
    }
}
