//! The log, which has one line for each event and goes to standard error.

use std::fmt;
use tracing::{Event, Level, Span, Subscriber};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;
use xmitq_core::config::{ChannelKey, Protocol};
use xmitq_core::message::json;
use xmitq_core::message::text::{printable, timestamp};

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

/// Does as [`channel_span`], with the name of a listener's protocol.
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
