//! One end of one connection: a handshake and then a link, driven as `agent::connection` does it.

use super::host::Downfall;
use super::line::Line;
use super::*;
use bytes::BytesMut;
use std::collections::VecDeque;
use xmitq_channel::{Action, Input, Link};
use xmitq_core::message::Message;
use xmitq_core::wire::segment::{self, Segment};
use xmitq_core::wire::{CloseKind, Frame, FrameReader};
use xmitq_handshake::{Closed, Handshake, Heard, Next, Opening, Peer, Terms};

const HANDSHAKE_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Sending,
    Receiving,
}

/// Its key is also its session with the queue manager.
pub struct End {
    pub host: usize,
    pub route: usize,
    pub side: Side,
    pub line: Line,
    /// What its message exit has been given, and has not answered for.
    pub screening: VecDeque<Message>,
    phase: Phase,
    buffer: BytesMut,
    tick_at: Duration,
}

enum Phase {
    Called,
    Shaking(Box<Handshake>),
    Linked(Box<Link>, FrameReader),
}

impl End {
    pub fn has_streamed(&self) -> bool {
        matches!(&self.phase, Phase::Linked(link, _) if link.is_streaming())
    }

    pub fn link(&mut self) -> Option<&mut Link> {
        if let Phase::Linked(link, _) = &mut self.phase { Some(link) } else { None }
    }
}

impl World {
    pub(super) fn connect(&mut self, route: usize) {
        let ids = [SessionId(self.new_id()), SessionId(self.new_id())];
        self.note(format_args!("route {route} connects {ids:?}"));
        let tick_at = self.now + HANDSHAKE_TIME;
        for side in [Side::Sending, Side::Receiving] {
            let (id, line) = (ids[side as usize], self.lay_line(ids[1 - side as usize]));
            let (host, (screening, buffer)) =
                (self.routes[route].posts[side as usize].host, Default::default());
            self.ends.insert(
                id,
                End { host, route, side, line, screening, phase: Phase::Called, buffer, tick_at },
            );
            self.at(tick_at, Happening::Tick(id));
        }
        let dialler = ids[usize::from(!self.routes[route].sending().def.dials())];
        self.greet(dialler, Opening::Dial).unwrap();
    }

    fn greet(&mut self, id: SessionId, opening: Opening) -> Result<(), Closed> {
        let end = self.ends.get_mut(&id).unwrap();
        let (def, name) = (
            &self.routes[end.route].posts[end.side as usize].def,
            &self.hosts[end.host].config.name,
        );
        let peer = Peer { address: "192.0.2.1:1".parse().unwrap(), identity: None };
        let (handshake, _) = Handshake::new(name, def, &peer, opening, [self.rng.u8(..); 32])?;
        end.phase = Phase::Shaking(Box::new(handshake));
        self.shake(id, Heard::Exit(ExitReply::Ready))
    }

    fn shake(&mut self, id: SessionId, heard: Heard) -> Result<(), Closed> {
        let Phase::Shaking(handshake) = &mut self.ends.get_mut(&id).unwrap().phase else {
            unreachable!()
        };
        let (next, frames) = (handshake.advance(heard)?, handshake.take_frames());
        self.send(id, frames, true);
        match next {
            Next::Frame => Ok(()),
            Next::Exit(_) => self.shake(id, Heard::Exit(ExitReply::Ready)),
            Next::Done(terms) => self.link(id, terms),
        }
    }

    fn link(&mut self, id: SessionId, terms: Terms) -> Result<(), Closed> {
        let End { route, side, .. } = self.ends[&id];
        let post = &self.routes[route].posts[side as usize];
        if post.is_stopped {
            return Err(CloseKind::Stopped.because("the channel is stopped").into());
        }
        let frames = FrameReader::new(terms.max_frame(post.def.sends()));
        let link = Link::new(post.def.clone(), None, terms, Default::default(), self.instant());
        self.adopt(route, side, id);
        self.ends.get_mut(&id).unwrap().phase = Phase::Linked(Box::new(link), frames);
        self.drive(id, Input::Tick);
        Ok(())
    }

    pub(super) fn hear(&mut self, id: SessionId, bytes: &[u8]) {
        let Some(end) = self.ends.get_mut(&id) else { return };
        end.buffer.extend_from_slice(bytes);
        while let Some(segment) =
            self.ends.get_mut(&id).and_then(|end| segment::read(&mut end.buffer).unwrap())
        {
            if let Err(outcome) = self.hear_segment(id, segment) {
                self.close(id, outcome);
            }
        }
    }

    fn hear_segment(&mut self, id: SessionId, segment: Segment) -> Result<(), Closed> {
        let mut frames = Vec::new();
        match (&mut self.ends.get_mut(&id).unwrap().phase, segment) {
            (Phase::Called, Segment::Clear(Frame::Hello(hello))) => {
                return self.greet(id, Opening::Answer(hello));
            }
            (Phase::Shaking(_), Segment::Clear(frame)) => {
                return self.shake(id, Heard::Frame(frame));
            }
            (Phase::Linked(_, reader), Segment::Data(payload)) => {
                segment::unpack(payload, reader, &mut frames).unwrap()
            }
            (Phase::Linked(..), Segment::Clear(close @ Frame::Close(_))) => frames.push(close),
            (_, segment) => panic!("{segment:?} is out of turn"),
        }
        self.drive(id, Input::Frames(frames));
        Ok(())
    }

    pub(super) fn tick(&mut self, id: SessionId) {
        match self
            .ends
            .get_mut(&id)
            .filter(|end| end.tick_at == self.now)
            .map(|end| end.link().is_some())
        {
            Some(true) => self.drive(id, Input::Tick),
            Some(false) => self.lose(id, "the handshake has timed out"),
            None => {}
        }
    }

    /// Does nothing if the end has gone.
    pub(super) fn drive(&mut self, id: SessionId, input: Input) {
        let Some(clock) = self.ends.get(&id).map(|end| self.time_at(end.host)) else { return };
        let now = clock.instant;
        let Some(End { host, phase: Phase::Linked(link, _), tick_at, .. }) = self.ends.get_mut(&id)
        else {
            return;
        };
        link.observe_clock(clock);
        let (host, handled, due) =
            (*host, link.handle(input, now), link.deadline(now) - self.start);
        let (actions, mut frames) = (link.take_actions(), Vec::new());
        if due < *tick_at || *tick_at <= self.now {
            *tick_at = due.max(self.now);
            self.at(due, Happening::Tick(id));
        }
        for action in actions {
            match action {
                Action::Send(frame) => frames.push(frame),
                Action::Queue(request) => self.request(host, id, request),
                Action::Exit(call) => self.call_exit(id, call),
            }
        }
        self.send(id, frames, false);
        if let Err(outcome) = handled {
            self.close(id, outcome);
        }
    }

    pub(super) fn lose(&mut self, id: SessionId, why: &str) {
        self.close(id, CloseKind::Lost.because(why).into());
    }

    pub(super) fn end_with_host(&mut self, id: SessionId, how: Downfall) {
        match how {
            Downfall::StoreClosed => {
                self.close(id, CloseKind::Fault.because("the store is closed").into())
            }
            Downfall::Kill | Downfall::PowerCut => {
                self.ends.get_mut(&id).unwrap().line.is_mute |= how == Downfall::PowerCut;
                self.close(id, Closed::Theirs(CloseKind::Lost.because("its process has gone")))
            }
        }
    }

    fn close(&mut self, id: SessionId, outcome: Closed) {
        let Some(end) = self.ends.get(&id) else { return };
        let (has_spoken, is_clear) =
            (!matches!(end.phase, Phase::Called), matches!(end.phase, Phase::Shaking(_)));
        self.note(format_args!("{id:?} ends: {outcome:?}"));
        if let (Closed::Ours(ending), true) = (&outcome, has_spoken) {
            self.send(id, vec![Frame::Close(ending.clone())], is_clear);
        }
        let end = self.ends.remove(&id).unwrap();
        self.hang_up(&end.line);
        self.request(end.host, id, Request::Close);
        self.disconnected(&end, &outcome);
    }
}
