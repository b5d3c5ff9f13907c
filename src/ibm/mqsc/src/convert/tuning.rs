//! Converts a channel's sizes and timers.

use super::Converter;
use super::queues::{UNLIMITED, set_max_message_size};
use crate::notes::Level;
use crate::object::Object;
use crate::table::Table;
use std::time::Duration;
use xmitq_core::message::text::joined;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Where one of these attributes has IBM's default value, presumably nobody chose it. xmitq's own
/// default is then used, because it suits xmitq's channels better.
const TUNING_ATTRIBUTES: [&str; 7] =
    ["BATCHSZ", "HBINT", "DISCINT", "SHORTTMR", "LONGTMR", "MRRTY", "MRTMR"];

/// Takes the attribute, and returns its value if that differs from IBM's default.
fn take_non_default(channel: &Object, name: &str) -> Option<u64> {
    channel
        .take_number(name)
        .filter(|_| channel.attributes.get(name).is_some_and(|attribute| !attribute.is_default()))
}

impl Converter<'_> {
    pub(super) fn set_tuning(
        &self,
        channel: &Object,
        sends: bool,
        connects: bool,
        table: &mut Table,
    ) {
        let size = channel.take_number("MAXMSGL");
        set_max_message_size(
            table,
            if size == Some(0) {
                self.definitions.manager.peek("MAXMSGL").parse().ok()
            } else {
                size
            },
        );
        if let Some(size) = take_non_default(channel, "BATCHSZ") {
            table
                .set_number("batch_size", self.clamp_with_note(channel, "BATCHSZ", size, 1..=4000));
        }
        self.set_heartbeat(channel, table);
        let mut set_seconds = |key, name, min_seconds| {
            let chosen = take_non_default(channel, name).map(|seconds| {
                self.clamp_with_note(channel, name, seconds, min_seconds..=DAY.as_secs())
            });
            if let Some(seconds) = chosen {
                table.set_duration(key, Duration::from_secs(seconds));
            }
            chosen
        };
        if sends && !channel.take_equals("DISCINT", "0") {
            set_seconds("idle_disconnect", "DISCINT", 1);
        }
        if sends && connects {
            let shortest = set_seconds("reconnect_min", "SHORTTMR", 1);
            set_seconds("reconnect_max", "LONGTMR", shortest.unwrap_or(1));
        }
        if !sends {
            // A retry exit reads the retry count from the channel, and would never give up if the
            // count were unlimited.
            let has_exit = !channel.peek("MREXIT").is_empty();
            let mut retries = take_non_default(channel, "MRRTY");
            if retries.is_none() && has_exit {
                retries = channel.peek("MRRTY").parse().ok();
            }
            if let Some(retries) = retries
                && retries < UNLIMITED
            {
                table.set_number("put_retries", retries);
            }
            if let Some(millis) = take_non_default(channel, "MRTMR") {
                let millis =
                    self.clamp_with_note(channel, "MRTMR", millis, 1..=DAY.as_secs() * 1000);
                table.set_duration("put_retry_interval", Duration::from_millis(millis));
            }
        }
        let mut at_default = TUNING_ATTRIBUTES
            .into_iter()
            .filter(|name| {
                channel.attributes.get(*name).is_some_and(|attribute| attribute.is_default())
            })
            .peekable();
        if let Some(&first) = at_default.peek() {
            self.note(
                channel,
                first,
                Level::Remark,
                format_args!(
                    "the script has IBM's default for {}, so the imported channel uses xmitq's own \
                     default instead",
                    joined(at_default, ", ")
                ),
            );
        }
    }

    pub(super) fn set_heartbeat(&self, channel: &Object, table: &mut Table) {
        match take_non_default(channel, "HBINT") {
            Some(0) => self.note(
                channel,
                "HBINT",
                Level::Remark,
                "HBINT(0) is not imported: heartbeats cannot be turned off",
            ),
            Some(seconds) => table.set_duration(
                "heartbeat",
                Duration::from_secs(self.clamp_with_note(
                    channel,
                    "HBINT",
                    seconds,
                    1..=DAY.as_secs(),
                )),
            ),
            None => {}
        }
    }

    /// Clamps a value to the range that xmitq allows, with a note if that changes it.
    pub(super) fn clamp_with_note(
        &self,
        channel: &Object,
        name: &str,
        value: u64,
        range: std::ops::RangeInclusive<u64>,
    ) -> u64 {
        let clamped = value.clamp(*range.start(), *range.end());
        if clamped != value {
            self.note(
                channel,
                name,
                Level::Remark,
                format_args!(
                    "{name}({value}) becomes {clamped}, the nearest value that xmitq allows"
                ),
            );
        }
        clamped
    }
}
