//! One direction of a connection. As with TCP, what arrives is a prefix of what was sent.

use super::faults::Fault;
use super::*;
use xmitq_core::wire::{Chunks, Frame, segment};

pub struct Line {
    to: SessionId,
    /// Nothing more arrives, not even its close.
    pub is_mute: bool,
    /// Nothing arrives before this.
    pub clear_at: Duration,
    /// It is cut after so many more frames.
    pub fuse: Option<(usize, Cut)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// Both ends are told.
    Reset,
    /// Neither is.
    HalfOpen,
    /// The other direction goes on.
    OneWay,
    /// This end is told at once. Its last words arrive much later, when a new connection may be up.
    Late,
}

impl World {
    pub(super) fn lay_line(&mut self, to: SessionId) -> Line {
        let fuse =
            (self.plan.faults.contains(&Fault::Cut) && self.mishap(8)).then(|| self.draw_fuse());
        Line { to, is_mute: false, clear_at: self.now, fuse }
    }

    pub(super) fn draw_fuse(&mut self) -> (usize, Cut) {
        (
            self.rng.usize(..8),
            self.rng.choice([Cut::Reset, Cut::HalfOpen, Cut::OneWay, Cut::Late]).unwrap(),
        )
    }

    pub(super) fn send(&mut self, from: SessionId, frames: Vec<Frame>, is_clear: bool) {
        if frames.is_empty() {
            return;
        }
        self.note(format_args!("{from:?} sends {frames:?}"));
        let (before, cut) = self.burn_fuse(from, frames.len());
        let (early, late) = frames.split_at(before);
        let (early, mut late) = (self.encode(early, is_clear), self.encode(late, is_clear));
        self.carry(from, early);
        let Some(cut) = cut else { return };
        self.note(format_args!("{from:?} is cut after {before} of them: {cut:?}"));
        self.ledger.count(format!("cut {cut:?}"));
        if let Cut::Late = cut {
            self.stall(from);
        } else {
            late.truncate(self.rng.usize(..late.len()) * self.rng.usize(..2));
        }
        self.carry(from, late);
        self.sever(from, cut);
    }

    /// How many of the frames come before the cut.
    fn burn_fuse(&mut self, from: SessionId, frames: usize) -> (usize, Option<Cut>) {
        let (is_stormy, fuse) =
            (self.is_stormy(), &mut self.ends.get_mut(&from).unwrap().line.fuse);
        match fuse.take().filter(|_| is_stormy) {
            Some((left, cut)) if left < frames => return (left, Some(cut)),
            unburnt => *fuse = unburnt.map(|(left, cut)| (left - frames, cut)),
        }
        (frames, None)
    }

    fn encode(&mut self, frames: &[Frame], is_clear: bool) -> Vec<u8> {
        let (mut chunks, mut bytes) = (Chunks::default(), Vec::new());
        for frame in frames {
            if is_clear {
                segment::write_clear(frame, &mut bytes)
            } else {
                frame.encode(&mut chunks)
            }
        }
        while !chunks.is_empty() {
            segment::pack_data(&mut chunks, self.rng.usize(64..4000), &mut bytes);
        }
        bytes
    }

    fn carry(&mut self, from: SessionId, mut bytes: Vec<u8>) {
        while !bytes.is_empty() && !self.ends[&from].line.is_mute {
            let rest = bytes.split_off(bytes.len().min(self.rng.usize(1..3000)));
            let arrival = self.now + self.delay(0..self.plan.latency);
            let line = &mut self.ends.get_mut(&from).unwrap().line;
            line.clear_at = line.clear_at.max(arrival);
            let (time, to) = (line.clear_at, line.to);
            self.at(time, Happening::Bytes(to, std::mem::replace(&mut bytes, rest)));
        }
    }

    pub(super) fn stall(&mut self, from: SessionId) {
        let until = self.now + self.delay(100..3000);
        let line = &mut self.ends.get_mut(&from).unwrap().line;
        line.clear_at = line.clear_at.max(until);
    }

    fn sever(&mut self, from: SessionId, cut: Cut) {
        let to = self.ends[&from].line.to;
        let (muted, told): (&[_], &[_]) = match cut {
            Cut::Reset => (&[from, to], &[from, to]),
            Cut::HalfOpen => (&[from, to], &[]),
            Cut::OneWay => (&[from], &[]),
            Cut::Late => (&[from, to], &[from]),
        };
        for id in muted {
            self.ends.entry(*id).and_modify(|end| end.line.is_mute = true);
        }
        told.iter().for_each(|&id| self.soon(0..self.plan.latency, Happening::Reset(id)));
    }

    pub(super) fn hang_up(&mut self, line: &Line) {
        if !line.is_mute {
            self.at(line.clear_at, Happening::Reset(line.to));
        }
    }
}
