//! The sending end's record of the messages that it has sent and that are not yet confirmed.

use crate::output::Tally;
use std::collections::VecDeque;
use xmitq_core::message::Lane;
use xmitq_core::wire::{Transfer, Window};

#[derive(Default)]
pub struct InFlight {
    lanes: [VecDeque<SentMessage>; Lane::COUNT],
    messages: usize,
    bytes: usize,
}

struct SentMessage {
    n: u64,
    /// The number of bytes that the message takes from the window.
    size: usize,
    body_len: usize,
}

impl InFlight {
    pub fn amount(&self) -> Window {
        Window { messages: self.messages, bytes: self.bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.messages == 0
    }

    pub fn add(&mut self, transfer: &Transfer) {
        let sent = SentMessage {
            n: transfer.position.n,
            size: transfer.size(),
            body_len: transfer.message.content.body().len(),
        };
        self.messages += 1;
        self.bytes += sent.size;
        self.lanes[transfer.lane().index()].push_back(sent);
    }

    /// Removes the messages of a lane up to and including `n`, and adds them to `tally`. Returns
    /// false, and removes nothing, if `n` is not in flight.
    pub fn confirm(&mut self, lane: Lane, n: u64, tally: &mut Tally) -> bool {
        let lane = &mut self.lanes[lane.index()];
        let Ok(last) = lane.binary_search_by_key(&n, |sent| sent.n) else { return false };
        for sent in lane.drain(..=last) {
            self.messages -= 1;
            self.bytes -= sent.size;
            tally.add_message(sent.body_len);
        }
        true
    }

    /// For each non-persistent lane, returns the `n` just before its first message in flight.
    /// Persistent lanes are omitted, because the marks show which of their messages arrived.
    pub fn positions_before_non_persistent(&self) -> Vec<(Lane, u64)> {
        let position_before = |lane: Lane| {
            let first = self.lanes[lane.index()].front()?;
            Some((lane, first.n - 1))
        };
        Lane::all().filter(|lane| !lane.persistent).filter_map(position_before).collect()
    }

    pub fn shrink(&mut self) {
        for lane in &mut self.lanes {
            lane.shrink_to_fit();
        }
    }
}
