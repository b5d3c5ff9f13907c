//! The log, which has one line for each event and goes to standard error.

use std::fmt;
use std::time::{Duration, Instant};
use tracing::{Event, Level, Span, Subscriber};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;
use xmitq_core::config::{ChannelKey, Protocol};
use xmitq_core::message::json;
use xmitq_core::message::text::{count, printable, timestamp};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

/// Starts logging every event that is at least as severe as `level`.
pub fn start(format: Format, level: Level) {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .log_internal_errors(false)
        .fmt_fields(debug_fn(|writer, _, value| write!(writer, "{value:?}")))
        .event_format(format)
        .with_writer(std::io::stderr)
        .init();
}

/// Starts the log of a command that is not the agent, but that loads exits or opens a store.
pub fn start_default() {
    start(Format::Text, Level::INFO);
}

/// Puts the channel's name on every line that is logged within it. The span has the level of an
/// error so that no choice of level turns it off.
pub fn channel_span(key: &ChannelKey) -> Span {
    tracing::error_span!(parent: None, "channel", name = %key)
}

/// Does the same for a listener.
pub fn listener_span(protocol: Protocol) -> Span {
    tracing::error_span!(parent: None, "listener", name = %protocol)
}

impl<S, N> FormatEvent<S, N> for Format
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        let time = timestamp(xmitq_platform::wall_clock());
        let level = event.metadata().level();
        // A span is named for its kind, and its one field is the channel's or the listener's name.
        let subject = context.lookup_current().and_then(|span| {
            Some((span.name(), span.extensions().get::<FormattedFields<N>>()?.to_string()))
        });
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        if *self == Self::Text {
            let prefix = subject.map(|(_, name)| name + ": ").unwrap_or_default();
            return writeln!(out, "{time} {level:<5} {prefix}{}", printable(&text));
        }
        let mut line = serde_json::json!({ "time": time, "level": level.as_str().to_lowercase() });
        if let Some((kind, name)) = subject {
            line[kind] = name.into();
        }
        line["message"] = text.into();
        writeln!(out, "{}", json::line(&line))
    }
}

/// Keeps a trouble that repeats, or that outsiders can cause, from flooding the log.
pub struct Throttle {
    /// Each recent line, and when it was logged.
    recent: Vec<(String, Instant)>,
    held_back: u64,
    max_lines: usize,
    allows_repeats: bool,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { recent: Vec::new(), held_back: 0, max_lines: 20, allows_repeats: false }
    }
}

impl Throttle {
    const PERIOD: Duration = Duration::from_secs(60);

    /// For events that are news each time, such as a connection.
    pub fn for_events() -> Self {
        Self { max_lines: 120, allows_repeats: true, ..Self::default() }
    }

    pub fn info(&mut self, line: &str) -> bool {
        self.log(line, |line| tracing::info!("{line}"))
    }

    /// Says whether the line was logged.
    pub fn warn(&mut self, line: &str) -> bool {
        self.log(line, |line| tracing::warn!("{line}"))
    }

    pub fn error(&mut self, line: &str) -> bool {
        self.log(line, |line| tracing::error!("{line}"))
    }

    /// As [`Throttle::warn`], at any level.
    pub fn log(&mut self, line: &str, write: impl FnOnce(&str)) -> bool {
        self.recent.retain(|(_, logged)| logged.elapsed() < Self::PERIOD);
        let is_repeat = !self.allows_repeats && self.recent.iter().any(|(known, _)| known == line);
        if is_repeat || self.recent.len() >= self.max_lines {
            self.held_back += 1;
            return false;
        }
        self.recent.push((line.to_owned(), Instant::now()));
        match std::mem::take(&mut self.held_back) {
            0 => write(line),
            held_back => {
                write(&format!("{line} ({} not logged)", count(held_back, "similar line")))
            }
        }
        true
    }
}
