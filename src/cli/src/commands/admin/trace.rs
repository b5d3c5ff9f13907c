//! `xmitq trace` shows what has happened to a message, and where it is now.

use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, unexpected_reply};
use crate::terminal::{print_line, print_note, table};
use clap::builder::NonEmptyStringValueParser;
use serde::Serialize;
use std::time::Duration;
use xmitq_core::message::json;
use xmitq_core::message::text::{count, duration, joined, timestamp};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::trace::{EventKind, Journey, Trace, TraceEvent, TraceQuery, Whereabouts};

#[derive(clap::Args)]
pub struct TraceArgs {
    /// The id of the message, or of a file's transfer
    #[arg(required_unless_present = "correlation_id", conflicts_with = "correlation_id")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Trace every message that has this correlation id
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    correlation_id: Option<String>,
    /// Print each event as a JSON object, one per line
    #[arg(long)]
    json: bool,
}

/// One event, with what the rest of its journey says about it.
#[derive(Serialize)]
struct EventLine<'a> {
    #[serde(flatten)]
    event: &'a TraceEvent,
    id: &'a Option<String>,
    /// The events of one copy have the same number.
    copy: usize,
    elapsed_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<&'a Whereabouts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    now: Option<&'a Whereabouts>,
}

pub fn run(agent: &AgentArgs, TraceArgs { id, correlation_id, json }: TraceArgs) -> Outcome {
    let hint = id.is_some().then(|| "for a correlation id, use --correlation-id".to_owned());
    let (what, query) = match (id, correlation_id) {
        (Some(id), _) => (format!("message {id}"), TraceQuery::Id(id)),
        (None, id) => {
            let id = id.unwrap_or_default();
            (format!("a message with the correlation id {id}"), TraceQuery::CorrelationId(id))
        }
    };
    let response = agent.connect("xmitq trace")?.admin_request(AdminRequest::Trace(query))?;
    let AdminResponse::Trace(Trace { journeys, notes }) = response else {
        return Err(unexpected_reply());
    };
    if journeys.is_empty() {
        let notes = joined(notes.into_iter().chain(hint), "; ");
        return Err(
            ExitStatus::NoMessage.because(format_args!("nothing is known of {what}; {notes}"))
        );
    }
    for (index, journey) in journeys.iter().enumerate() {
        if json {
            print_json(journey, index + 1)?;
        } else {
            print_timeline(journey, index + 1, journeys.len())?;
        }
    }
    notes.iter().for_each(print_note);
    Ok(())
}

/// Pairs each event with the milliseconds since the one before. Clocks differ between agents, so a
/// step across a channel may seem to take no time.
fn with_elapsed(events: &[TraceEvent]) -> impl Iterator<Item = (&TraceEvent, Option<u64>)> {
    let elapsed = events.windows(2).map(|pair| Some(pair[1].time.saturating_sub(pair[0].time)));
    events.iter().zip(std::iter::once(None).chain(elapsed))
}

fn print_json(Journey { id, before, events, now, .. }: &Journey, copy: usize) -> Outcome {
    for (index, (event, elapsed_ms)) in with_elapsed(events).enumerate() {
        let before = before.as_ref().filter(|_| index == 0);
        let now = (index + 1 == events.len()).then_some(now);
        print_line(json::line(&EventLine { event, id, copy, elapsed_ms, before, now }))?;
    }
    for gap in before.iter().chain([now]).filter(|place| place.state.is_unknown()) {
        print_note(format_args!("the trace is incomplete: {}", gap.detail));
    }
    Ok(())
}

fn print_timeline(journey: &Journey, copy: usize, copies: usize) -> Outcome {
    let Journey { id, file_parts, before, events, now } = journey;
    if copy > 1 {
        print_line("")?;
    }
    let id = id.as_deref().unwrap_or("with a very long id");
    let title = match file_parts {
        Some(parts) => format!("File transfer {id}, the latest of {}", count(*parts, "part")),
        None => format!("Message {id}"),
    };
    print_line(if copies > 1 { format!("{title} ({copy} of {copies})") } else { title })?;
    if let Some(before) = before {
        print_line(format_args!("Earlier: unknown; {}", before.detail))?;
    }
    let rows = with_elapsed(events).map(|(event, elapsed)| {
        [
            timestamp(event.time),
            elapsed
                .map(|ms| format!("+{}", duration(Duration::from_millis(ms))))
                .unwrap_or_default(),
            event.manager.clone(),
            event.event.to_string(),
            describe(event),
        ]
    });
    table(["TIME", "AFTER", "AGENT", "EVENT", "DETAILS"], rows).iter().try_for_each(print_line)?;
    let unknown = if now.state.is_unknown() { "unknown; " } else { "" };
    print_line(format_args!("Now: {unknown}{}", now.detail))
}

fn describe(event: &TraceEvent) -> String {
    let part = |label: &str, value: &Option<String>| {
        value.as_ref().map(|value| format!("{label} {value}"))
    };
    let (partner, queue) = match event.event {
        EventKind::Sent => ("to", None),
        EventKind::Got | EventKind::Expired | EventKind::Discarded => ("from", Some("from queue")),
        _ => ("from", Some("onto queue")),
    };
    let parts = [
        queue.and_then(|label| part(label, &event.queue)),
        part(partner, &event.partner),
        part(if event.partner.is_some() { "on channel" } else { "by channel" }, &event.channel),
        part("for", &event.destination),
        part("by", &event.user),
        event.reason.as_ref().map(|reason| format!("({reason})")),
    ];
    joined(parts.into_iter().flatten(), " ")
}
