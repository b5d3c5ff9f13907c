//! Reads a channel's `max_rate`, `schedule` and `time_zone`, and works out what they allow at any
//! time.

use super::table::{Item, Table};
use super::week::{Days, Hours};
use super::{ConfigError, key};
use crate::message::Priority;
use crate::message::text::{suggestion, timestamp};
use crate::wire::{Hold, MIN_RATE, TrafficLimits};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use std::collections::BTreeSet;

const MAX_ENTRIES: usize = 100;
/// A schedule repeats weekly, so any change comes within this many days.
const DAYS_AHEAD: usize = 9;

/// How fast and when a channel may move messages. `docs/reference/configuration.md` describes the
/// keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrafficDef {
    max_rate: Option<u64>,
    schedule: Option<Schedule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Schedule {
    entries: Vec<Entry>,
    time_zone: TimeZone,
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    days: Days,
    hours: Hours,
    max_rate: Option<u64>,
    /// This is `None` if the entry pauses the channel.
    min_priority: Option<Priority>,
}

impl TrafficDef {
    pub(super) fn read(table: &Table) -> Result<Self, ConfigError> {
        let max_rate = table.optional(key::MAX_RATE, read_rate)?;
        let entries = table.optional(key::SCHEDULE, read_entries)?.unwrap_or_default();
        let time_zone = table.optional(key::TIME_ZONE, read_time_zone)?;
        if !table.has(key::SCHEDULE) && time_zone.is_some() {
            let problem = "`time_zone` has no effect, because the channel has no `schedule`";
            return Err(table.error_at(
                key::TIME_ZONE,
                problem,
                "remove this key, or add `schedule`",
            ));
        }
        let schedule = (!entries.is_empty())
            .then(|| Schedule { entries, time_zone: time_zone.unwrap_or_else(TimeZone::system) });
        Ok(Self { max_rate, schedule })
    }

    /// Returns the limits at a time in milliseconds since 1970.
    pub fn limits_at(&self, wall: u64) -> TrafficLimits {
        let Some(schedule) = &self.schedule else {
            return TrafficLimits { max_rate: self.max_rate, ..TrafficLimits::default() };
        };
        let now = to_timestamp(wall);
        let min_priority = schedule.min_priority_at(now);
        let hold = (min_priority != Some(Priority::LOWEST)).then(|| {
            let mut boundaries = schedule.boundaries_after(now).into_iter();
            let until = boundaries.find(|&time| schedule.min_priority_at(time) != min_priority);
            Hold { min_priority, until: until.map(to_millis) }
        });
        let max_rate = schedule.entry_at(now).and_then(|entry| entry.max_rate).or(self.max_rate);
        TrafficLimits { max_rate, hold, schedules: 1 }
    }

    /// Returns the next time at which the limits may change.
    pub fn next_boundary(&self, wall: u64) -> Option<u64> {
        self.schedule.as_ref()?.boundaries_after(to_timestamp(wall)).first().copied().map(to_millis)
    }

    /// Formats a time for people, in the schedule's time zone, or in the host's if there is no
    /// schedule.
    pub fn local_time(&self, wall: u64) -> String {
        let zone = self.schedule.as_ref().map(|schedule| schedule.time_zone.clone());
        match Timestamp::from_millisecond(wall.try_into().unwrap_or(i64::MAX)) {
            Ok(time) => {
                let time = time.to_zoned_datetime(zone.unwrap_or_else(TimeZone::system));
                time.strftime("%a %Y-%m-%d %H:%M %Z").to_string()
            }
            Err(_) => timestamp(wall),
        }
    }
}

impl Schedule {
    fn entry_at(&self, time: Timestamp) -> Option<&Entry> {
        let local = self.time_zone.to_datetime(time);
        self.entries.iter().find(|entry| entry.matches(local))
    }

    fn min_priority_at(&self, time: Timestamp) -> Option<Priority> {
        self.entry_at(time).map_or(Some(Priority::LOWEST), |entry| entry.min_priority)
    }

    /// Returns, in order, the coming times at which an entry may begin or cease to match.
    fn boundaries_after(&self, now: Timestamp) -> Vec<Timestamp> {
        let times = boundary_times(&self.entries);
        // A change to or from summer time can skip over a boundary, or go back past one.
        let clock_change = self.time_zone.following(now).next();
        let mut boundaries = Vec::from_iter(clock_change.map(|change| change.timestamp()));
        for day in self.time_zone.to_datetime(now).date().series(1.day()).take(DAYS_AHEAD) {
            for &time in &times {
                let moment = self.time_zone.to_ambiguous_timestamp(day.to_datetime(time));
                boundaries.extend([moment.earlier(), moment.later()].into_iter().flatten());
            }
        }
        boundaries.retain(|&boundary| boundary > now);
        boundaries.sort();
        boundaries
    }
}

impl Entry {
    fn read(table: &Table) -> Result<Self, ConfigError> {
        let is_paused = table.flag(key::PAUSED)?;
        if is_paused && let Some(item) = table.first_of(&[key::MAX_RATE, key::MIN_PRIORITY]) {
            return Err(item.key_place.error(
                format!("`{}` has no effect, because this entry has `paused = true`", item.key),
                "remove one of the two keys",
            ));
        }
        let days = table.optional(key::DAYS, |item| item.non_empty_list(Item::parse::<Days>))?;
        let number = table.optional(key::MIN_PRIORITY, |item| item.count(0..=9))?;
        let min_priority = number.and_then(|number| number.try_into().ok());
        Ok(Self {
            days: days.into_iter().flatten().reduce(Days::union).unwrap_or(Days::ALL),
            hours: table.optional(key::HOURS, read_hours)?.unwrap_or(Hours::ALL),
            max_rate: table.optional(key::MAX_RATE, read_rate)?,
            min_priority: (!is_paused).then(|| min_priority.unwrap_or(Priority::LOWEST)),
        })
    }

    /// Hours that run past midnight belong to the day on which they start.
    fn matches(&self, local: DateTime) -> bool {
        let Hours { start, end } = self.hours;
        let time = local.time();
        let has_started_today = self.days.contains(local.weekday()) && start <= time;
        if start < end {
            has_started_today && time < end
        } else {
            has_started_today || (self.days.contains(local.weekday().previous()) && time < end)
        }
    }
}

/// Reads a schedule's entries, and refuses those that would have no effect.
fn read_entries(schedule: &Item) -> Result<Vec<Entry>, ConfigError> {
    let items = schedule.elements();
    if items.len() > MAX_ENTRIES {
        let problem = format!("`schedule` has more than {MAX_ENTRIES} entries");
        return Err(schedule.place().error(problem, "combine entries with `days`"));
    }
    if items.iter().any(|item| !item.value().is_table()) {
        return Err(
            schedule.expected("a list of tables", "[{ hours = \"08:00-20:00\", paused = true }]")
        );
    }
    let entries = schedule.list(|item| Entry::read(&item.table(key::SCHEDULE_KEYS)?))?;

    let mut is_used = vec![false; entries.len()];
    let times = boundary_times(&entries);
    for day in Date::default().series(1.day()).take(7) {
        for &time in &times {
            if let Some(first) =
                entries.iter().position(|entry| entry.matches(day.to_datetime(time)))
            {
                is_used[first] = true;
            }
        }
    }
    if let Some(unused) = is_used.iter().position(|is_used| !is_used) {
        return Err(items[unused].place().error(
            format!(
                "entry {} of `schedule` never applies, because earlier entries match at all of its \
                 times",
                unused + 1
            ),
            "the first entry that matches applies, so move this entry before the more general ones",
        ));
    }
    let limits_nothing =
        |entry: &Entry| entry.max_rate.is_none() && entry.min_priority == Some(Priority::LOWEST);
    if !entries.is_empty() && entries.iter().all(limits_nothing) {
        return Err(schedule.place().error(
            "`schedule` has no effect, because no entry has `max_rate`, `min_priority` or `paused`",
            "to move messages only at the listed times, add `{ paused = true }` as the last entry",
        ));
    }
    Ok(entries)
}

/// Returns each time of day at which an entry may begin or cease to match.
fn boundary_times(entries: &[Entry]) -> BTreeSet<Time> {
    entries.iter().flat_map(|entry| [entry.hours.start, entry.hours.end]).collect()
}

fn read_hours(item: &Item) -> Result<Hours, ConfigError> {
    if item.value().is_array() || item.text()?.contains(',') {
        return Err(item.place().error(
            "`hours` must be a single range of times",
            "write a separate entry for each range",
        ));
    }
    item.parse()
}

/// Reads a rate in bytes per second. Network speeds are often written in bits, as in "2Mb/s", and
/// to read that as bytes would allow eight times too much. So a unit that could mean bits is
/// refused.
fn read_rate(item: &Item) -> Result<u64, ConfigError> {
    let invalid = || {
        item.place().error(
            format!("`{}` must be a size per second, of at least 1kB/s", item.key),
            "write a rate such as \"256KiB/s\"; for no limit, remove this key",
        )
    };
    let is_number = |text: &&str| text.trim_start().starts_with(|c: char| c.is_ascii_digit());
    let text = item.value().as_str().filter(is_number).ok_or_else(invalid)?;
    let (size, period) = text.split_once('/').unwrap_or((text, ""));
    let size = size.trim();
    let unit = size.trim_start_matches(|c: char| !c.is_alphabetic());
    let is_binary_unit = unit.to_lowercase().ends_with("ib");
    if !is_binary_unit && !unit.is_empty() && !unit.ends_with('B') {
        return Err(item.place().error(
            format!("`{}` must be in bytes per second, but its unit may mean bits", item.key),
            "use kB/s, KiB/s, MB/s or MiB/s, with a capital B; for example, 2 Mbit/s is \
             \"250kB/s\"",
        ));
    }
    let rate = size.parse::<bytesize::ByteSize>().map_err(|_| invalid())?.as_u64();
    if period.trim().eq_ignore_ascii_case("s") && rate >= MIN_RATE {
        Ok(rate)
    } else {
        Err(invalid())
    }
}

fn read_time_zone(item: &Item) -> Result<TimeZone, ConfigError> {
    let name = item.text()?.trim();
    TimeZone::get(name).map_err(|_| {
        let known: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        // The nearest name to an offset, such as UTC+1, would be a zone with another offset.
        let is_offset = name.contains(|c: char| c.is_ascii_digit());
        let hint = if is_offset {
            String::new()
        } else {
            suggestion(name, known.iter().map(String::as_str))
        };
        item.place().error(
            format!("\"{name:.100}\" is not a known time zone"),
            format!("use a name from the tz database, such as \"Europe/Paris\" or \"UTC\"{hint}"),
        )
    })
}

fn to_timestamp(wall: u64) -> Timestamp {
    Timestamp::from_millisecond(wall.try_into().unwrap_or(i64::MAX)).unwrap_or(Timestamp::MAX)
}

fn to_millis(time: Timestamp) -> u64 {
    time.as_millisecond().try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn read(keys: &str) -> Result<TrafficDef, ConfigError> {
        let channel = "[[channel]]\nname = 'C'\ntype = 'receiver'\npartner = 'B'\ntls = false";
        let config = Config::parse(&format!("name = 'A'\nlisten = 'h:1'\n{channel}\n{keys}"))?;
        Ok(config.channels.known[0].traffic.clone())
    }

    fn millis(time: &str) -> u64 {
        to_millis(time.parse().unwrap())
    }

    /// Returns the rate, the lowest priority that moves, and the local time at which that changes.
    fn at(traffic: &TrafficDef, time: &str) -> (Option<u64>, Option<usize>, String) {
        let limits = traffic.limits_at(millis(time));
        let until = limits.hold.and_then(|hold| hold.until).map(|until| traffic.local_time(until));
        (limits.max_rate, limits.min_priority().map(Priority::index), until.unwrap_or_default())
    }

    #[test]
    fn the_first_entry_that_matches_applies_until_the_hold_changes() {
        let shop = read(
            "max_rate = '256KiB/s'\ntime_zone = 'europe/paris'\nschedule = [\n\
             { days = 'Mon-Sat', hours = '12:00-14:00', max_rate = '1MB/s', min_priority = 5 },\n\
             { days = 'mon - SATURDAY', hours = '8:00-20:00', max_rate = '32KiB/s', min_priority = 5 },\n\
             { days = ['Sun'], paused = true },\n]",
        )
        .unwrap();
        let evening = "Sat 2027-01-02 20:00 CET".to_owned();
        assert_eq!(at(&shop, "2027-01-02T06:59:59Z"), (Some(256 << 10), Some(0), String::new()));
        assert_eq!(at(&shop, "2027-01-02T07:00:00Z"), (Some(32 << 10), Some(5), evening.clone()));
        assert_eq!(at(&shop, "2027-01-02T11:00:00Z"), (Some(1_000_000), Some(5), evening));
        assert_eq!(at(&shop, "2027-01-02T19:00:00Z"), (Some(256 << 10), Some(0), String::new()));
        let monday = "Mon 2027-01-04 00:00 CET".to_owned();
        assert_eq!(at(&shop, "2027-01-02T23:00:00Z"), (Some(256 << 10), None, monday));
        let next = shop.next_boundary(millis("2027-01-02T07:00:00Z"));
        assert_eq!(next, Some(millis("2027-01-02T11:00:00Z")));
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_starts() {
        let keys = "time_zone = 'UTC'\nschedule = { days = 'Sat-Sun', hours = '22:00-06:00', paused = true }";
        let nights = read(keys).unwrap();
        assert_eq!(at(&nights, "2027-01-02T05:00:00Z").1, Some(0));
        assert_eq!(at(&nights, "2027-01-02T22:00:00Z").2, "Sun 2027-01-03 06:00 UTC");
        assert_eq!(at(&nights, "2027-01-04T05:59:00Z").2, "Mon 2027-01-04 06:00 UTC");
        assert_eq!(at(&nights, "2027-01-04T22:00:00Z").1, Some(0));
    }

    #[test]
    fn a_schedule_follows_the_wall_clock_through_a_change_of_summer_time() {
        let keys =
            "time_zone = 'Europe/Paris'\nschedule = { hours = '00:00-02:30', paused = true }";
        let early = read(keys).unwrap();
        assert_eq!(at(&early, "2027-03-28T00:30:00Z").2, "Sun 2027-03-28 03:00 CEST");
        assert_eq!(at(&early, "2027-10-31T00:10:00Z").2, "Sun 2027-10-31 02:30 CEST");
        assert_eq!(at(&early, "2027-10-31T01:10:00Z").2, "Sun 2027-10-31 02:30 CET");
        let next = early.next_boundary(millis("2027-10-31T00:40:00Z"));
        assert_eq!(next, Some(millis("2027-10-31T01:00:00Z")));
    }

    #[test]
    fn a_hold_that_never_ends_and_a_clock_that_is_far_off_are_handled() {
        let always = read("schedule = { hours = '00:00-24:00', paused = true }").unwrap();
        for wall in [0, millis("2027-01-01T00:00:00Z"), u64::MAX] {
            assert_eq!(always.limits_at(wall).hold, Some(Hold { min_priority: None, until: None }));
        }
        assert!(always.local_time(u64::MAX).starts_with("9999"));
    }

    #[test]
    fn a_rate_may_be_written_in_several_ways() {
        for rate in ["32KiB/s", "32 kib / S", "32768B/s", "32768/s", "32.768kB/s"] {
            let traffic = read(&format!("max_rate = '{rate}'")).unwrap();
            assert_eq!(traffic.limits_at(0).max_rate, Some(32 << 10), "{rate}");
        }
    }

    #[test]
    fn a_bad_value_is_an_error_with_its_line() {
        let cases = [
            ("max_rate = '2Mbit/s'", "may mean bits"),
            ("max_rate = '256kb/s'", "may mean bits"),
            ("max_rate = '2Mbps'", "may mean bits"),
            ("max_rate = '256KiB'", "a size per second"),
            ("max_rate = '1MB/h'", "a size per second"),
            ("max_rate = '0B/s'", "at least 1kB/s"),
            ("max_rate = '-5kB/s'", "a size per second"),
            ("max_rate = 'unlimited'", "remove this key"),
            ("schedule = '22:00-06:00'", "a list of tables"),
            ("schedule = [{ hours = ['08:00-12:00', '14:00-18:00'] }]", "a separate entry"),
            ("schedule = [{ hours = '22:00-06:00' }]", "as the last entry"),
            (
                "schedule = [{ paused = true }, { hours = '22:00-06:00' }]",
                "entry 2 of `schedule` never",
            ),
            ("paused = true", "belongs in an entry of `schedule`"),
            ("max_rate = 32000", "a size per second"),
            ("schedule = [{ hours = '08:00' }]", "two times"),
            ("schedule = [{ hours = '08:00-25:00' }]", "two times"),
            ("schedule = [{ hours = '8am-8pm' }]", "two times"),
            ("schedule = [{ hours = '08:00-08:00' }]", "the same time"),
            ("schedule = [{ days = 'Lun-Ven' }]", "English names"),
            ("schedule = [{ days = 'S' }]", "English names"),
            ("schedule = [{ min_priority = 10 }]", "from 0 to 9"),
            ("schedule = [{ paused = true, min_priority = 5 }]", "has no effect"),
            ("schedule = [{ pause = true }]", "did you mean `paused`"),
            ("time_zone = 'Europe/Pari'\nschedule = []", "Europe/Paris?"),
            ("time_zone = '../../etc/passwd'\nschedule = []", "not a known time zone"),
            ("time_zone = 'UTC'", "has no `schedule`"),
        ];
        for (keys, explanation) in cases {
            let error = read(keys).unwrap_err();
            assert!(error.to_string().contains(explanation), "{keys}: {error}");
            assert_eq!(error.place.unwrap().line(), 8, "{keys}");
        }
    }
}
