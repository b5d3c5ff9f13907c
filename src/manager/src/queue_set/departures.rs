//! Noting where messages with dedupe keys may have left their queues.

use crate::queue::Queue;
use std::collections::BTreeMap;
use xmitq_core::message::Lane;
use xmitq_store::{LaneKey, Span};

/// Beyond this many in one lane, spans are joined into one. That costs reading, but no accuracy.
const MAX_SPANS: usize = 4096;

/// The spans whose watches have yet to be looked up.
#[derive(Default)]
pub struct Departures(BTreeMap<LaneKey, Vec<Span>>);

impl Departures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes the part of a removed span in which a message may have had a key.
    pub fn note(&mut self, queue: &Queue, lane: Lane, span: Span) {
        let through = span.through.min(queue.lane(lane).newest_keyed);
        self.add(queue.key(lane), Span { through, ..span });
    }

    pub fn add(&mut self, lane: LaneKey, span: Span) {
        if span.after >= span.through {
            return;
        }
        let spans = self.0.entry(lane).or_default();
        match spans.last_mut() {
            Some(last) if last.after <= span.through && span.after <= last.through => {
                *last = last.joined(span);
            }
            _ => spans.push(span),
        }
        if spans.len() > MAX_SPANS {
            *spans = vec![spans.iter().copied().fold(span, Span::joined)];
        }
    }

    pub fn pop(&mut self) -> Option<(LaneKey, Span)> {
        let mut entry = self.0.first_entry()?;
        let lane = *entry.key();
        let span = entry.get_mut().pop().expect("a lane is removed with its last span");
        if entry.get().is_empty() {
            entry.remove();
        }
        Some((lane, span))
    }
}
