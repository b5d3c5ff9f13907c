//! Defines and encodes the limits that one end of a channel places on its traffic.

use crate::message::Priority;
use crate::message::fields::{Malformed, Record, WriteFields};

/// The lowest `max_rate`, in bytes per second.
pub const MIN_RATE: u64 = 1000;

/// What an end's `max_rate` and `schedule` allow at the moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrafficLimits {
    /// The most bytes per second on the wire.
    pub max_rate: Option<u64>,
    pub hold: Option<Hold>,
    /// How many of the ends that these limits come from have a schedule. If both do, one end's hold
    /// may follow the other's, so messages may wait longer than `hold` says.
    pub schedules: u8,
}

/// A period in which a schedule makes some or all messages wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    /// Messages of this priority or higher still move. With `None`, no message does.
    pub min_priority: Option<Priority>,
    /// When the period ends, in milliseconds since 1970, or `None` if it never does.
    pub until: Option<u64>,
}

impl TrafficLimits {
    /// Combines the limits of two ends, taking the stricter of each.
    pub fn stricter(self, other: Self) -> Self {
        let strictness = |hold: &Hold| {
            (
                hold.min_priority.map_or(Priority::COUNT, Priority::index),
                hold.until.unwrap_or(u64::MAX),
            )
        };
        Self {
            max_rate: self.max_rate.into_iter().chain(other.max_rate).min(),
            hold: self.hold.into_iter().chain(other.hold).max_by_key(strictness),
            schedules: self.schedules + other.schedules,
        }
    }

    /// Returns the lowest priority that may be sent, or `None` if nothing may be.
    pub fn min_priority(self) -> Option<Priority> {
        self.hold.map_or(Some(Priority::LOWEST), |hold| hold.min_priority)
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.optional_number(1, self.max_rate);
        if let Some(hold) = self.hold {
            out.number(2, true);
            out.optional_number(3, hold.min_priority);
            out.optional_number(4, hold.until);
        }
        out.nonzero(5, self.schedules);
    }

    pub(super) fn read(frame: &Record) -> Result<Self, Malformed> {
        let hold =
            Hold { min_priority: frame.optional_number(3)?, until: frame.optional_number(4)? };
        Ok(Self {
            max_rate: frame.optional_number(1)?.map(|rate: u64| rate.max(MIN_RATE)),
            hold: frame.flag(2)?.then_some(hold),
            schedules: frame.flag(5)?.into(),
        })
    }
}
