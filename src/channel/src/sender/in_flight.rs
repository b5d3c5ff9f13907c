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
    /// The stored size of the messages in flight.
    pub stored_bytes: u64,
    /// The stored size of all the messages that have been confirmed.
    pub stored_bytes_confirmed: u64,
}

#[derive(Clone, Copy)]
pub struct SentMessage {
    pub lane: Lane,
    pub n: u64,
    /// The number of bytes that the message takes from the window.
    pub size: usize,
    pub body_len: usize,
    /// The size of the content in the store, before the exits.
    pub stored_len: usize,
}

impl SentMessage {
    pub fn new(transfer: &Transfer, stored_len: usize) -> Self {
        Self {
            lane: transfer.lane(),
            n: transfer.position.n,
            size: transfer.size(),
            body_len: transfer.message.content.body().len(),
            stored_len,
        }
    }
}

impl InFlight {
    pub fn amount(&self) -> Window {
        Window { messages: self.messages, bytes: self.bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.messages == 0
    }

    pub fn add(&mut self, sent: SentMessage) {
        self.messages += 1;
        self.bytes += sent.size;
        self.stored_bytes += sent.stored_len as u64;
        self.lanes[sent.lane.index()].push_back(sent);
    }

    /// Removes the messages of a lane up to and including `n`, and adds them to `tally`. Returns
    /// false, and removes nothing, if `n` is not in flight.
    pub fn confirm(&mut self, lane: Lane, n: u64, tally: &mut Tally) -> bool {
        let lane = &mut self.lanes[lane.index()];
        let Ok(last) = lane.binary_search_by_key(&n, |sent| sent.n) else { return false };
        for sent in lane.drain(..=last) {
            self.messages -= 1;
            self.bytes -= sent.size;
            self.stored_bytes -= sent.stored_len as u64;
            self.stored_bytes_confirmed += sent.stored_len as u64;
            tally.add_message(sent.body_len);
        }
        true
    }

    /// Keeps only the messages of each of these lanes up to its `n`, and none of any other lane.
    pub fn truncate(&mut self, last_kept: &[(Lane, u64)]) {
        let mut through = [0; Lane::COUNT];
        for &(lane, n) in last_kept {
            through[lane.index()] = n;
        }
        for (lane, through) in self.lanes.iter_mut().zip(through) {
            for dropped in lane.drain(lane.partition_point(|sent| sent.n <= through)..) {
                self.messages -= 1;
                self.bytes -= dropped.size;
                self.stored_bytes -= dropped.stored_len as u64;
            }
        }
    }

    /// Returns the lane and the `n` of the last message of each lane.
    pub fn last_positions(&self) -> impl Iterator<Item = (Lane, u64)> {
        self.lanes.iter().filter_map(VecDeque::back).map(|last| (last.lane, last.n))
    }

    pub fn contains(&self, n: u64) -> bool {
        self.lanes.iter().any(|lane| lane.binary_search_by_key(&n, |message| message.n).is_ok())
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
