//! A channel's sizes and timers.

use super::Converter;
use super::queues::{ENDLESS, max_message_size};
use crate::notes::Level;
use crate::object::Object;
use crate::table::Table;
use std::time::Duration;
use xmitq_core::message::text::joined;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Where these have IBM's defaults, nobody has chosen them, and ours suit our channels better.
const TUNING: [&str; 7] = ["BATCHSZ", "HBINT", "DISCINT", "SHORTTMR", "LONGTMR", "MRRTY", "MRTMR"];

/// Takes it, and returns it if somebody has chosen it.
fn tuning(channel: &Object, name: &str) -> Option<u64> {
    channel.number(name).filter(|_| channel.attributes.get(name).is_some_and(|it| !it.is_default()))
}

impl Converter<'_> {
    pub(super) fn tune(&self, channel: &Object, sends: bool, dials: bool, table: &mut Table) {
        let size = channel.number("MAXMSGL");
        max_message_size(
            table,
            if size == Some(0) { self.estate.manager.peek("MAXMSGL").parse().ok() } else { size },
        );
        if let Some(size) = tuning(channel, "BATCHSZ") {
            table.set_number("batch_size", self.within(channel, "BATCHSZ", size, 1..=4000));
        }
        self.heartbeat(channel, table);
        let mut seconds = |key, name, least| {
            let chosen = tuning(channel, name)
                .map(|it| self.within(channel, name, it, least..=DAY.as_secs()));
            chosen.inspect(|&it| table.set_duration(key, Duration::from_secs(it)))
        };
        if sends && !channel.is("DISCINT", "0") {
            seconds("idle_disconnect", "DISCINT", 1);
        }
        if sends && dials {
            let shortest = seconds("reconnect_min", "SHORTTMR", 1);
            seconds("reconnect_max", "LONGTMR", shortest.unwrap_or(1));
        }
        if !sends {
            // A retry exit reads the count, and would never give up without one.
            let has_exit = !channel.peek("MREXIT").is_empty();
            tuning(channel, "MRRTY")
                .or_else(|| channel.peek("MRRTY").parse().ok().filter(|_| has_exit))
                .filter(|&it| it < ENDLESS)
                .into_iter()
                .for_each(|it| table.set_number("put_retries", it));
            let interval = tuning(channel, "MRTMR")
                .map(|it| self.within(channel, "MRTMR", it, 1..=DAY.as_secs() * 1000));
            interval
                .into_iter()
                .for_each(|it| table.set_duration("put_retry_interval", Duration::from_millis(it)));
        }
        let mut unchosen = TUNING
            .into_iter()
            .filter(|name| channel.attributes.get(*name).is_some_and(|it| it.is_default()))
            .peekable();
        if let Some(&first) = unchosen.peek() {
            self.say(
                channel,
                first,
                Level::Remark,
                format_args!(
                    "xmitq's defaults take the place of IBM's for {}",
                    joined(unchosen, ", ")
                ),
            );
        }
    }

    pub(super) fn heartbeat(&self, channel: &Object, table: &mut Table) {
        match tuning(channel, "HBINT") {
            Some(0) => self.say(
                channel,
                "HBINT",
                Level::Remark,
                "HBINT(0) is not carried over: there are always heartbeats",
            ),
            Some(it) => table.set_duration(
                "heartbeat",
                Duration::from_secs(self.within(channel, "HBINT", it, 1..=DAY.as_secs())),
            ),
            None => {}
        }
    }

    pub(super) fn within(
        &self,
        channel: &Object,
        name: &str,
        value: u64,
        range: std::ops::RangeInclusive<u64>,
    ) -> u64 {
        let fitted = value.clamp(*range.start(), *range.end());
        if fitted != value {
            self.say(
                channel,
                name,
                Level::Remark,
                format_args!("{name}({value}) becomes {fitted}, which is the limit"),
            );
        }
        fitted
    }
}
