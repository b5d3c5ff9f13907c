//! One end of one connection: a handshake and then a link, driven as a real agent drives them.

use crate::host::Crash;
use crate::network::{Framing, Stream};
use crate::world::{ChannelId, Event, HostId, World};
use bytes::BytesMut;
use std::collections::VecDeque;
use std::time::Duration;
use xmitq_channel::{Action, Input, Link, Progress, Resumption};
use xmitq_core::exit_call::ExitReply;
use xmitq_core::message::Message;
use xmitq_core::wire::segment::{self, Segment};
use xmitq_core::wire::{CloseKind, Frame, FrameReader};
use xmitq_handshake::{Closed, Handshake, HandshakeInput, Next, Opening, Peer, Terms};
use xmitq_manager::{Request, SessionId};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Sending,
    Receiving,
}

/// An endpoint is identified by its session with the queue manager.
pub struct Endpoint {
    pub host: HostId,
    pub channel: ChannelId,
    pub side: Side,
    pub outgoing: Stream,
    /// The message exit has been given these messages, and has not yet returned their verdicts.
    pub awaiting_verdict: VecDeque<Message>,
    phase: Phase,
    /// Bytes that have arrived and do not yet form a whole segment.
    received: BytesMut,
    next_tick_at: Duration,
}

enum Phase {
    AwaitingHello,
    Handshaking(Box<Handshake>),
    Linked(Box<Link>, FrameReader),
}

impl Endpoint {
    pub fn has_streamed(&self) -> bool {
        matches!(&self.phase, Phase::Linked(link, _) if link.is_streaming())
    }

    pub fn link(&mut self) -> Option<&mut Link> {
        if let Phase::Linked(link, _) = &mut self.phase { Some(link) } else { None }
    }
}

impl World {
    pub fn endpoint_mut(&mut self, id: SessionId) -> &mut Endpoint {
        self.endpoints.get_mut(&id).expect("the endpoint is open")
    }

    pub fn connect(&mut self, channel: ChannelId) {
        let sender = self.new_session();
        let receiver = self.new_session();
        self.log(format_args!("route {channel} connects {:?}", [sender, receiver]));
        self.add_endpoint(sender, receiver, channel, Side::Sending);
        self.add_endpoint(receiver, sender, channel, Side::Receiving);
        let sender_connects = self.channels[channel].end(Side::Sending).def.dials();
        let connecting = if sender_connects { sender } else { receiver };
        self.start_handshake(connecting, Opening::Dial).unwrap();
    }

    fn add_endpoint(&mut self, id: SessionId, peer: SessionId, channel: ChannelId, side: Side) {
        let next_tick_at = self.now + HANDSHAKE_TIMEOUT;
        let endpoint = Endpoint {
            host: self.channels[channel].end(side).host,
            channel,
            side,
            outgoing: self.new_stream(peer),
            awaiting_verdict: VecDeque::new(),
            phase: Phase::AwaitingHello,
            received: BytesMut::new(),
            next_tick_at,
        };
        self.endpoints.insert(id, endpoint);
        self.schedule_at(next_tick_at, Event::Tick(id));
    }

    fn start_handshake(&mut self, id: SessionId, opening: Opening) -> Result<(), Closed> {
        let Endpoint { host, channel, side, .. } = self.endpoints[&id];
        let name = &self.hosts[host].config.name;
        let def = &self.channels[channel].end(side).def;
        let peer = Peer { address: "192.0.2.1:1".parse().unwrap(), identity: None };
        let (handshake, _) = Handshake::new(name, def, &peer, opening, [self.rng.u8(..); 32])?;
        self.endpoint_mut(id).phase = Phase::Handshaking(Box::new(handshake));
        self.advance_handshake(id, HandshakeInput::Exit(ExitReply::Ready))
    }

    fn advance_handshake(&mut self, id: SessionId, input: HandshakeInput) -> Result<(), Closed> {
        let Phase::Handshaking(handshake) = &mut self.endpoint_mut(id).phase else {
            panic!("{id:?} is not in its handshake")
        };
        let next = handshake.advance(input)?;
        let frames = handshake.take_frames();
        self.send(id, frames, Framing::Clear);
        match next {
            Next::Frame => Ok(()),
            Next::Exit(_) => self.advance_handshake(id, HandshakeInput::Exit(ExitReply::Ready)),
            Next::Done(terms) => self.start_link(id, terms),
        }
    }

    fn start_link(&mut self, id: SessionId, terms: Terms) -> Result<(), Closed> {
        let Endpoint { host, channel, side, .. } = self.endpoints[&id];
        let end = self.channels[channel].end(side);
        if end.is_stopped {
            return Err(CloseKind::Stopped.because("the channel is stopped").into());
        }
        let reader = FrameReader::new(terms.max_frame(end.def.sends()));
        let def = end.def.clone();
        let terms = Terms { has_parts: self.plan.has_parts, ..terms };
        self.replace_endpoint(channel, side, id);
        let link = Link::new(def, None, terms, self.hosts[host].memory.clone(), self.instant());
        self.endpoint_mut(id).phase = Phase::Linked(Box::new(link), reader);
        self.drive(id, Input::Tick);
        Ok(())
    }

    pub fn receive_bytes(&mut self, id: SessionId, bytes: &[u8]) {
        let Some(endpoint) = self.endpoints.get_mut(&id) else { return };
        endpoint.received.extend_from_slice(bytes);
        // Any segment may close the endpoint.
        while let Some(endpoint) = self.endpoints.get_mut(&id)
            && let Some(segment) = segment::read(&mut endpoint.received).unwrap()
        {
            if let Err(closed) = self.receive_segment(id, segment) {
                self.close(id, closed);
            }
        }
    }

    fn receive_segment(&mut self, id: SessionId, segment: Segment) -> Result<(), Closed> {
        let mut frames = Vec::new();
        match (&mut self.endpoint_mut(id).phase, segment) {
            (Phase::AwaitingHello, Segment::Clear(Frame::Hello(hello))) => {
                return self.start_handshake(id, Opening::Accept(hello));
            }
            (Phase::Handshaking(_), Segment::Clear(frame)) => {
                return self.advance_handshake(id, HandshakeInput::Frame(frame));
            }
            (Phase::Linked(_, reader), Segment::Data(payload)) => {
                segment::unpack(payload, reader, &mut frames).unwrap();
            }
            (Phase::Linked(..), Segment::Clear(close @ Frame::Close(_))) => frames.push(close),
            (_, segment) => panic!("{segment:?} is out of turn"),
        }
        self.drive(id, Input::Frames(frames));
        Ok(())
    }

    pub fn tick(&mut self, id: SessionId) {
        let Some(endpoint) = self.endpoints.get_mut(&id) else { return };
        if endpoint.next_tick_at != self.now {
            // Another tick has replaced this one.
            return;
        }
        if endpoint.link().is_some() {
            self.drive(id, Input::Tick);
        } else {
            self.lose_connection(id, "the handshake has timed out");
        }
    }

    /// Gives a link one input, and carries out its actions. Does nothing if the endpoint has
    /// closed.
    pub fn drive(&mut self, id: SessionId, input: Input) {
        let Some(&Endpoint { host, channel, side, .. }) = self.endpoints.get(&id) else { return };
        let limits = self.channels[channel].end(side).limits;
        let clock = self.time_at(host);
        let link = self.endpoint_mut(id).link().expect("only a link asks for inputs");
        link.observe_clock(clock);
        link.set_limits(limits);
        let before = link.progress();
        let result = link.handle(input, clock.instant);
        let actions = link.take_actions();
        let deadline = link.deadline(clock.instant);
        let after = link.progress();
        self.schedule_tick(id, deadline - self.start);
        self.count_link_events(before, after, &actions);

        let mut frames = Vec::new();
        for action in actions {
            match action {
                Action::Send(frame) => frames.push(frame),
                Action::Queue(request) => self.send_request(host, id, request),
                Action::Exit(call) => self.call_exit(id, call),
            }
        }
        self.send(id, frames, Framing::Data);
        if let Err(closed) = result {
            self.close(id, closed);
        }
    }

    /// Counts what a step has done, so that the tests can show that the runs cover it.
    fn count_link_events(&mut self, before: Progress, after: Progress, actions: &[Action]) {
        match after.resumption.filter(|_| after.resumption != before.resumption) {
            Some(Resumption::Continued { .. }) => self.checker.count("large message continued"),
            Some(Resumption::Restarted { .. }) => self.checker.count("large message restarted"),
            None => {}
        }
        let sends = |is_wanted: fn(&Frame) -> bool| {
            actions.iter().any(|action| matches!(action, Action::Send(frame) if is_wanted(frame)))
        };
        let is_same_unfinished = before.transfer.is_some() && before.transfer == after.transfer;
        if is_same_unfinished && sends(|frame| matches!(frame, Frame::Message(_))) {
            self.checker.count("large message overtaken");
        }
        if sends(|frame| matches!(frame, Frame::Rewind(_))) {
            self.checker.count("messages given back");
        }
        if sends(|frame| matches!(frame, Frame::Forget(_))) {
            self.checker.count("partial message forgotten");
        }
    }

    /// As in a real agent, a tick that is already scheduled stays if it comes early enough.
    fn schedule_tick(&mut self, id: SessionId, due: Duration) {
        let now = self.now;
        let next_tick_at = &mut self.endpoint_mut(id).next_tick_at;
        if due < *next_tick_at || *next_tick_at <= now {
            *next_tick_at = due.max(now);
            self.schedule_at(due, Event::Tick(id));
        }
    }

    pub fn lose_connection(&mut self, id: SessionId, why: &str) {
        self.close(id, CloseKind::Lost.because(why).into());
    }

    pub fn close_after_crash(&mut self, id: SessionId, crash: Crash) {
        if crash == Crash::PowerCut {
            self.endpoint_mut(id).outgoing.is_broken = true;
        }
        let closed = match crash {
            Crash::StoreClosed => CloseKind::Fault.because("the store is closed").into(),
            // A dead process sends no close frame, and `close` sends none for `Closed::Theirs`.
            Crash::Kill | Crash::PowerCut => {
                Closed::Theirs(CloseKind::Lost.because("its process has gone"))
            }
        };
        self.close(id, closed);
    }

    /// Does nothing if the endpoint has already closed.
    fn close(&mut self, id: SessionId, closed: Closed) {
        let Some(endpoint) = self.endpoints.get(&id) else { return };
        let framing = match endpoint.phase {
            Phase::AwaitingHello => None,
            Phase::Handshaking(_) => Some(Framing::Clear),
            Phase::Linked(..) => Some(Framing::Data),
        };
        self.log(format_args!("{id:?} ends: {closed:?}"));
        if let Closed::Ours(reason) = &closed
            && let Some(framing) = framing
        {
            self.send(id, vec![Frame::Close(reason.clone())], framing);
        }
        let endpoint = self.endpoints.remove(&id).unwrap();
        self.close_stream(&endpoint.outgoing);
        self.send_request(endpoint.host, id, Request::Close);
        self.handle_disconnect(&endpoint, &closed);
    }
}
