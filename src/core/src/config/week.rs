//! Parses the `days` and `hours` of a schedule's entry.

use jiff::civil::{Time, Weekday};
use std::str::FromStr;

const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const SHORTEST_DAY_NAME: usize = 3;
/// Word processors turn a hyphen between two values into an en dash.
const RANGE_SEPARATORS: [char; 2] = ['-', '\u{2013}'];

/// A set of days of the week. The first element is for Monday.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Days([bool; 7]);

impl Days {
    pub const ALL: Self = Self([true; 7]);

    pub fn contains(self, day: Weekday) -> bool {
        self.0[day.to_monday_zero_offset() as usize]
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|day| self.0[day] || other.0[day]))
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected English names of days, or ranges of them, separated by commas, such as \"Mon-Fri\" \
     or \"Sat,Sun\""
)]
pub(super) struct BadDays;

impl FromStr for Days {
    type Err = BadDays;

    fn from_str(text: &str) -> Result<Self, BadDays> {
        let mut days = [false; 7];
        for range in text.split(',') {
            let (first, last) = range.split_once(RANGE_SEPARATORS).unwrap_or((range, range));
            let first = day_number(first)?;
            // A range such as Fri-Mon runs over the end of the week.
            let span = (day_number(last)? + 7 - first) % 7;
            for day in first..=first + span {
                days[day % 7] = true;
            }
        }
        Ok(Self(days))
    }
}

fn day_number(name: &str) -> Result<usize, BadDays> {
    let name = name.trim().to_lowercase();
    let is_meant = |full: &&str| name.len() >= SHORTEST_DAY_NAME && full.starts_with(&name);
    DAY_NAMES.iter().position(is_meant).ok_or(BadDays)
}

/// A part of a day, which includes its start and not its end. If the end is not after the start,
/// it is on the next day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Hours {
    pub start: Time,
    pub end: Time,
}

impl Hours {
    pub const ALL: Self = Self { start: Time::midnight(), end: Time::midnight() };
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadHours {
    #[error(
        "expected two times on the 24-hour clock, such as \"08:00-20:00\", or \"22:00-06:00\" for \
         a night"
    )]
    Syntax,
    #[error("the range starts and ends at the same time; for the whole day, omit `hours`")]
    Empty,
}

impl FromStr for Hours {
    type Err = BadHours;

    fn from_str(text: &str) -> Result<Self, BadHours> {
        let (start, end) = text.split_once(RANGE_SEPARATORS).ok_or(BadHours::Syntax)?;
        let start = parse_time(start)?;
        if end.trim() == "24:00" {
            return Ok(Self { start, end: Time::midnight() });
        }
        let end = parse_time(end)?;
        if start == end { Err(BadHours::Empty) } else { Ok(Self { start, end }) }
    }
}

fn parse_time(text: &str) -> Result<Time, BadHours> {
    let parse = |format| Time::strptime(format, text.trim()).ok();
    ["%H:%M", "%H:%M:%S"].into_iter().find_map(parse).ok_or(BadHours::Syntax)
}
