//! Wording that the log lines of both ends share. No log line shows a body or a property.

use xmitq_core::message::text::{count, size};
use xmitq_core::message::{Lane, Refusal};
use xmitq_core::wire::{Marks, ResyncRequest, TrafficLimits, Window};
use xmitq_manager::Undelivered;

/// Warns of undelivered messages, in one line for each sequence with the same fate and reason.
pub fn warn_undelivered(messages: &[Undelivered]) {
    let is_alike = |first: &Undelivered, second: &Undelivered| {
        let (first_verb, _, first_why) = fate(first);
        let (second_verb, _, second_why) = fate(second);
        first_verb == second_verb && first_why.reason == second_why.reason
    };
    for alike in messages.chunk_by(is_alike) {
        let (verb, noun, why) = fate(&alike[0]);
        tracing::warn!("{verb} {}: {why}", count(alike.len(), noun));
    }
}

/// Returns the verb, the noun and the reason that describe what happened to a message.
fn fate(message: &Undelivered) -> (&'static str, &'static str, &Refusal) {
    match message {
        Undelivered::DeadLetter(why) => ("created", "dead letter", why),
        Undelivered::Dropped(why) => ("dropped", "message", why),
    }
}

/// Describes a window or an amount in flight.
pub fn amount(window: Window) -> String {
    format!("{} and {}", count(window.messages, "message"), size(window.bytes))
}

/// Describes the last position of a batch in each of its lanes. Both ends use this wording, so an
/// operator can match the lines of the two logs.
pub fn positions(lanes: &[(Lane, u64)]) -> String {
    let describe = |(lane, n): &(Lane, u64)| {
        let kind = if lane.persistent { "" } else { " (non-persistent)" };
        format!("n={n} at priority {}{kind}", lane.priority.index())
    };
    list(lanes.iter().map(describe))
}

/// Describes which marks a sending end asks for.
pub fn resync_request(request: &ResyncRequest) -> String {
    let runs = request
        .lanes
        .iter()
        .map(|(priority, run)| format!("run {run} at priority {}", priority.index()));
    format!("queue {} of store {}: {}", request.queue, request.store, list(runs))
}

/// Describes the marks that a receiving end reports.
pub fn marks(marks: &Marks) -> String {
    let positions = marks.marks.iter().map(|mark| {
        let position = mark.position;
        format!("{} in run {} at priority {}", position.n, position.run, mark.priority.index())
    });
    format!("store {}: {}", marks.store, list(positions))
}

/// Joins the items with commas. A partner chooses how many runs it names, so a long list is cut.
fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let total = items.len();
    let mut shown: Vec<_> = items.take(Lane::COUNT).collect();
    if total > shown.len() {
        shown.push(format!("and {} more", total - shown.len()));
    }
    if shown.is_empty() { "none".to_owned() } else { shown.join(", ") }
}

pub fn limits(limits: TrafficLimits) -> String {
    let rate = limits.max_rate.map_or("any rate".into(), |rate| format!("{}/s", size(rate)));
    match limits.min_priority() {
        Some(min) => format!("{rate} for priority {} and above", min.index()),
        None => "no messages".into(),
    }
}
