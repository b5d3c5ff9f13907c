//! The network between two endpoints. As with TCP, what arrives is a prefix of what was sent.

use crate::faults::Fault;
use crate::world::{Event, World};
use std::time::Duration;
use xmitq_core::wire::{Chunks, Frame, segment};
use xmitq_manager::SessionId;

/// One direction of a connection.
pub struct Stream {
    to: SessionId,
    /// Nothing more arrives, not even the close of the connection.
    pub is_broken: bool,
    /// Nothing that is sent now arrives before this time, which keeps the bytes in order.
    earliest_arrival: Duration,
    pub planned_cut: Option<PlannedCut>,
}

#[derive(Clone, Copy)]
pub struct PlannedCut {
    after_frames: usize,
    kind: Cut,
}

#[derive(Clone, Copy, Debug)]
enum Cut {
    /// Both ends are told.
    Reset,
    /// Neither end is told.
    HalfOpen,
    /// The other direction still works.
    OneWay,
    /// Only the endpoint that writes to this stream is told, and immediately. Its last frames
    /// arrive much later, when a new connection may be up.
    Late,
}

/// How frames are put into segments.
#[derive(Clone, Copy)]
pub enum Framing {
    /// Each frame has a segment of its own, as in the handshake.
    Clear,
    /// The frames form a byte stream, which is split into data segments.
    Data,
}

impl World {
    pub fn new_stream(&mut self, to: SessionId) -> Stream {
        let will_be_cut = self.plan.has(Fault::Cut) && self.is_unlucky(8);
        let planned_cut = will_be_cut.then(|| self.random_cut());
        Stream { to, is_broken: false, earliest_arrival: self.now, planned_cut }
    }

    pub fn random_cut(&mut self) -> PlannedCut {
        PlannedCut {
            after_frames: self.rng.usize(..8),
            kind: self.rng.choice([Cut::Reset, Cut::HalfOpen, Cut::OneWay, Cut::Late]).unwrap(),
        }
    }

    pub fn send(&mut self, from: SessionId, frames: Vec<Frame>, framing: Framing) {
        if frames.is_empty() {
            return;
        }
        self.log(format_args!("{from:?} sends {frames:?}"));
        let Some(PlannedCut { after_frames, kind }) = self.take_cut_within(from, frames.len())
        else {
            let bytes = self.encode(&frames, framing);
            self.transmit(from, bytes);
            return;
        };
        let before_cut = self.encode(&frames[..after_frames], framing);
        let mut after_cut = self.encode(&frames[after_frames..], framing);
        self.transmit(from, before_cut);
        self.log(format_args!("{from:?} is cut after {after_frames} of them: {kind:?}"));
        self.checker.count(format!("cut {kind:?}"));
        if let Cut::Late = kind {
            self.stall(from);
        } else {
            // Half of the cuts fall between two frames, and the others at a random byte.
            after_cut.truncate(self.rng.usize(..after_cut.len()) * self.rng.usize(..2));
        }
        self.transmit(from, after_cut);
        self.cut(from, kind);
    }

    /// Returns the stream's planned cut if it falls within the next `frame_count` frames. Otherwise
    /// the cut comes that many frames closer. A cut that is still planned when the fault phase ends
    /// is cancelled.
    fn take_cut_within(&mut self, from: SessionId, frame_count: usize) -> Option<PlannedCut> {
        let is_fault_phase = self.is_fault_phase();
        let planned = &mut self.endpoint_mut(from).outgoing.planned_cut;
        let cut = planned.take().filter(|_| is_fault_phase)?;
        if cut.after_frames < frame_count {
            return Some(cut);
        }
        *planned = Some(PlannedCut { after_frames: cut.after_frames - frame_count, ..cut });
        None
    }

    fn encode(&mut self, frames: &[Frame], framing: Framing) -> Vec<u8> {
        let mut chunks = Chunks::default();
        let mut bytes = Vec::new();
        for frame in frames {
            match framing {
                Framing::Clear => segment::write_clear(frame, &mut bytes),
                Framing::Data => frame.encode(&mut chunks),
            }
        }
        while !chunks.is_empty() {
            segment::pack_data(&mut chunks, self.rng.usize(64..4000), &mut bytes);
        }
        bytes
    }

    /// Schedules the arrival of the bytes, in packets of random size.
    fn transmit(&mut self, from: SessionId, mut bytes: Vec<u8>) {
        while !bytes.is_empty() && !self.endpoints[&from].outgoing.is_broken {
            let len = bytes.len().min(self.rng.usize(1..3000));
            let packet = bytes.drain(..len).collect();
            let arrival = self.now + self.random_delay(0..self.plan.max_latency_millis);
            let micros = self.plan.network_rate.map_or(0, |rate| len as u64 * 1_000_000 / rate);
            let stream = &mut self.endpoint_mut(from).outgoing;
            stream.earliest_arrival =
                stream.earliest_arrival.max(arrival) + Duration::from_micros(micros);
            let Stream { earliest_arrival, to, .. } = *stream;
            self.schedule_at(earliest_arrival, Event::Receive(to, packet));
        }
    }

    pub fn stall(&mut self, from: SessionId) {
        let until = self.now + self.random_delay(100..3000);
        let stream = &mut self.endpoint_mut(from).outgoing;
        stream.earliest_arrival = stream.earliest_arrival.max(until);
    }

    fn cut(&mut self, from: SessionId, kind: Cut) {
        let to = self.endpoints[&from].outgoing.to;
        let (broken, told): (&[_], &[_]) = match kind {
            Cut::Reset => (&[from, to], &[from, to]),
            Cut::HalfOpen => (&[from, to], &[]),
            Cut::OneWay => (&[from], &[]),
            Cut::Late => (&[from, to], &[from]),
        };
        for id in broken {
            if let Some(endpoint) = self.endpoints.get_mut(id) {
                endpoint.outgoing.is_broken = true;
            }
        }
        for &id in told {
            self.schedule_in(0..self.plan.max_latency_millis, Event::Reset(id));
        }
    }

    pub fn close_stream(&mut self, stream: &Stream) {
        if !stream.is_broken {
            self.schedule_at(stream.earliest_arrival, Event::Reset(stream.to));
        }
    }
}
