//! What is kept in memory about a queue. None of it grows with the backlog.

use super::readers::Audience;
use super::records::Progress;
use std::collections::BTreeSet;
use xmitq_core::config::{QueueDef, QueueKind};
use xmitq_core::message::{DynamicQueueKind, Lane, Name, QueueId};
use xmitq_store::{LaneKey, Span};

pub struct Queue {
    pub id: QueueId,
    pub name: Name,
    pub def: QueueDef,
    pub lanes: [LaneState; Lane::COUNT],
    /// Of a transmission queue.
    pub progress: Progress,
    /// It has refused a put for being full since it last shrank.
    pub turned_away: bool,
    /// The number of the last batch that a message has left it in.
    pub shrunk_in: Option<u64>,
    pub audience: Audience,
    /// Since the store was opened.
    pub arrivals: u64,
    pub departures: u64,
    /// Non-persistent messages that a restart or a broken connection has cost.
    pub dropped: u64,
}

#[derive(Default)]
pub struct LaneState {
    /// Staged changes and leased messages count.
    pub depth: u64,
    /// Everything up to here is gone, though the store may not have been told yet.
    pub floor: u64,
    /// Everything up to here has been seen by its channel, or by a reader with no filter.
    pub cursor: u64,
    /// No message is beyond this.
    pub newest: u64,
    /// No message with a dedupe key is beyond this.
    pub newest_keyed: u64,
    pub leased: BTreeSet<u64>,
    /// Readers may have seen these before the store was opened. They are in order, and disjoint.
    pub handed_out: Vec<Span>,
}

impl LaneState {
    pub fn was_handed_out(&self, n: u64) -> bool {
        let index = self.handed_out.partition_point(|span| span.through < n);
        self.handed_out.get(index).is_some_and(|span| span.after < n)
    }
}

impl Queue {
    pub fn new(id: QueueId, name: Name, def: QueueDef) -> Self {
        Self {
            id,
            name,
            def,
            lanes: Default::default(),
            progress: Progress::default(),
            turned_away: false,
            shrunk_in: None,
            audience: Audience::default(),
            arrivals: 0,
            departures: 0,
            dropped: 0,
        }
    }

    pub fn key(&self, lane: Lane) -> LaneKey {
        LaneKey { queue: self.id, lane }
    }

    pub fn lane(&self, lane: Lane) -> &LaneState {
        &self.lanes[lane.index()]
    }

    pub fn lane_mut(&mut self, lane: Lane) -> &mut LaneState {
        &mut self.lanes[lane.index()]
    }

    pub fn depth(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.depth).sum()
    }

    pub fn is_transmission(&self) -> bool {
        self.def.kind == QueueKind::Transmission
    }

    /// Programs are given copies of the retained publications, and never those on their queue.
    pub fn is_read_by_programs(&self) -> bool {
        !self.is_transmission() && self.name.dynamic_kind() != Some(DynamicQueueKind::Retained)
    }

    pub fn has_unread(&self) -> bool {
        self.lanes.iter().any(|lane| lane.depth > 0 && lane.cursor < lane.newest)
    }

    /// The part of `span` in which the lane may hold messages.
    pub fn occupied(&self, lane: Lane, span: Span) -> Option<Span> {
        let lane = self.lane(lane);
        let span =
            Span { after: span.after.max(lane.floor), through: span.through.min(lane.newest) };
        (lane.depth > 0 && span.after < span.through).then_some(span)
    }
}
