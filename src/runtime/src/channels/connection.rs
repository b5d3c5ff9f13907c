//! An authenticated connection to a partner, and the task that drives a channel over it.
//!
//! The channel itself is the state machine [`Link`]. The driver carries out the link's actions, and
//! feeds it frames, events from the store, replies from exits, and the time.

use super::ChannelStatusCell;
use super::frame_stream::{FrameStream, StreamError};
use super::probes::Probes;
use super::status_cell::ConnectionReport;
use super::timetable::Timetable;
use crate::Agent;
use crate::store::{self, StoreSession};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use xmitq_channel::{Action, Input, Link, Skip};
use xmitq_core::config::TrafficDef;
use xmitq_core::exit_call::ExitReply;
use xmitq_core::message::Position;
use xmitq_core::message::text::duration;
use xmitq_core::wire::{CloseKind, CloseReason, Frame, Probe, ProbeReply};
use xmitq_handshake::{Closed, Peer, Terms};
use xmitq_manager::{ChannelEvent, IncomingChannel};
use xmitq_net::exits::Exits;
use xmitq_net::transport::{Transport, TransportError};

/// A connection that is authenticated, and not yet resynchronised.
pub struct Connection {
    pub peer: Peer,
    pub exits: Exits,
    stream: FrameStream,
    terms: Terms,
    /// These frames arrived before the link was made.
    early_frames: Vec<Frame>,
}

/// What a supervisor asks of a connection that runs.
pub enum ConnectionCommand {
    /// Closes for this reason, once the messages in flight are confirmed.
    Settle(String),
    Close(CloseReason),
    /// A reload has changed `max_rate`, `schedule` or `time_zone`.
    SetTraffic(TrafficDef),
    /// The reply says whether this end was paused on a message, and so has skipped it.
    Skip {
        user: String,
        reply: oneshot::Sender<bool>,
    },
    Probe(Box<Probe>, oneshot::Sender<ProbeReply>),
}

pub struct ConnectionEnd {
    pub closed: Closed,
    /// The connection worked, so the next attempt need not wait long.
    pub was_healthy: bool,
    /// An exit closed the connection on this message.
    pub failed_message: Option<Position>,
}

impl Connection {
    pub fn open(transport: Transport, terms: Terms, exits: Exits) -> Self {
        let peer = transport.peer.clone();
        let stream = FrameStream::open(transport, &terms, &exits);
        if exits.channel.plan.has_segment_exits()
            && exits.context.dialled
            && !exits.channel.def.sends()
        {
            // A receiving end has nothing to say yet, but its partner may wait for a first frame.
            let _ = stream.send(vec![Frame::Heartbeat { progress: 0 }]);
        }
        Self { peer, exits, stream, terms, early_frames: Vec::new() }
    }

    pub fn has_parts(&self) -> bool {
        self.terms.has_parts
    }

    pub fn is_probe(&self) -> bool {
        self.terms.is_probe
    }

    /// Closes the connection in the background, and tells the partner why.
    pub fn close(self, reason: CloseReason) {
        tokio::spawn(shut_down(self.stream, self.exits, reason.into(), false));
    }

    /// Sends one probe on a connection that was dialled for it, and returns the reply.
    pub async fn probe(mut self, probe: Probe) -> Result<ProbeReply, CloseReason> {
        let sent = self.stream.send(vec![Frame::Probe(0, Box::new(probe))]);
        sent.map_err(|error| error.into_close_reason(&self.exits))?;
        loop {
            let received = self.stream.next().await;
            for frame in received.map_err(|error| error.into_close_reason(&self.exits))? {
                match frame {
                    Frame::Trace(_, reply) => {
                        self.close(
                            CloseKind::Stopped
                                .because("the ping, route test or trace has finished"),
                        );
                        return Ok(reply);
                    }
                    Frame::Close(reason) => {
                        let closed = Closed::by_partner(&self.exits.channel.def.partner, reason);
                        return Err(closed.reason().clone());
                    }
                    _ => {}
                }
            }
        }
    }

    /// Acts as the other end of [`Connection::probe`], until the partner closes.
    pub async fn serve_probes(mut self, agent: Arc<Agent>) {
        let mut probes = Probes::new(agent, self.incoming_channel());
        let mut frames = std::mem::take(&mut self.early_frames);
        while !frames.iter().any(|frame| matches!(frame, Frame::Close(_))) {
            probes.intercept(&mut frames);
            let received = tokio::select! {
                received = self.stream.next() => received,
                reply = probes.next_reply() => self.stream.send(vec![reply]).map(|()| Vec::new()),
            };
            frames = match received {
                Ok(frames) => frames,
                Err(error) => {
                    let closed = error.into_close_reason(&self.exits).into();
                    return shut_down(self.stream, self.exits, closed, true).await;
                }
            };
        }
        self.exits.end("the ping, route test or trace has finished");
    }

    fn incoming_channel(&self) -> IncomingChannel {
        IncomingChannel { def: self.exits.channel.def.clone(), user: self.exits.context.user() }
    }

    /// Waits for the peer's first frame to pass the receive exits. Those may be all that tells the
    /// partner from a stranger, who must not displace a connection that works.
    pub async fn wait_for_first_frame(mut self, timeout: Duration) -> Result<Self, Closed> {
        let partner = self.exits.channel.def.partner.clone();
        let receive = async {
            while self.early_frames.is_empty() {
                self.early_frames = self.stream.next().await?;
            }
            Ok::<_, StreamError>(())
        };
        let closed = match tokio::time::timeout(timeout, receive).await {
            Ok(Ok(())) => match self.early_frames.first() {
                Some(Frame::Close(reason)) => Closed::by_partner(&partner, reason.clone()),
                _ => return Ok(self),
            },
            Ok(Err(error)) => error.into_close_reason(&self.exits).into(),
            Err(_) => {
                let silent = format!("received nothing from {partner} for {}", duration(timeout));
                CloseKind::Fault
                    .because(self.exits.describe_hang(timeout / 2).unwrap_or(silent))
                    .into()
            }
        };
        tokio::spawn(shut_down(self.stream, self.exits, closed.clone(), true));
        Err(closed)
    }

    /// Runs the channel until the connection ends. By the time that this returns, the store has
    /// been told. Telling the partner and the exits goes on in the background.
    pub async fn run(
        self,
        agent: Arc<Agent>,
        status: Arc<ChannelStatusCell>,
        traffic: TrafficDef,
        skip: Option<Skip>,
        mut commands: UnboundedReceiver<ConnectionCommand>,
    ) -> ConnectionEnd {
        let probes = Probes::new(agent.clone(), self.incoming_channel());
        let Self { stream, terms, exits, early_frames, .. } = self;
        let heartbeat = terms.heartbeat;
        let def = exits.channel.def.clone();
        let memory = agent.channel_memory.clone();
        let mut link = Link::new(def.clone(), exits.context.user(), terms, memory, Instant::now());
        link.skip_on_sight(skip);
        let (exit_reply_sender, exit_replies) = unbounded_channel();
        let mut driver = Driver {
            link,
            timetable: Timetable::new(traffic, store::now()),
            stream,
            exits,
            session: agent.store.channel_session(),
            exit_reply_sender,
            exit_replies,
            probes,
            status,
            has_moved_messages: false,
            is_garbled: false,
        };
        let Err(mut closed) = driver.run(early_frames, &mut commands).await;
        let Driver { link, stream, exits, status, has_moved_messages, is_garbled, .. } = driver;

        // The partner's silence is this end's fault if one of its own exits has hung.
        if closed.reason().kind == CloseKind::Lost
            && let Some(why) = exits.describe_hang(heartbeat)
        {
            closed = CloseKind::Fault.because(why).into();
        }
        status.end_connection(closed.reason());
        let ended_normally = match closed.reason().kind {
            CloseKind::Lost | CloseKind::Stopped => true,
            // Only the sending end can know that no message waits.
            CloseKind::Idle => matches!(closed, Closed::Ours(_)) == def.sends(),
            _ => false,
        };
        let shutting_down = shut_down(stream, exits, closed.clone(), is_garbled);
        let guard = agent.shutdown_guard();
        tokio::spawn(async move {
            shutting_down.await;
            drop(guard);
        });
        ConnectionEnd {
            closed,
            was_healthy: has_moved_messages || (link.is_streaming() && ended_normally),
            failed_message: link.culprit(),
        }
    }
}

/// Tells the partner, unless it was the one to close, and then ends the exits.
async fn shut_down(stream: FrameStream, exits: Exits, closed: Closed, bypass_exits: bool) {
    let own_reason = match &closed {
        Closed::Ours(reason) => Some(reason.clone()),
        Closed::Theirs(_) => None,
    };
    stream.close(own_reason, bypass_exits).await;
    exits.end(&closed.reason().text);
}

struct Driver {
    link: Link,
    timetable: Timetable,
    stream: FrameStream,
    exits: Exits,
    session: StoreSession<ChannelEvent>,
    exit_reply_sender: UnboundedSender<ExitReply>,
    exit_replies: UnboundedReceiver<ExitReply>,
    probes: Probes,
    status: Arc<ChannelStatusCell>,
    has_moved_messages: bool,
    /// The two ends have failed to understand each other's segments.
    is_garbled: bool,
}

impl Driver {
    async fn run(
        &mut self,
        early_frames: Vec<Frame>,
        commands: &mut UnboundedReceiver<ConnectionCommand>,
    ) -> Result<Infallible, Closed> {
        let mut input =
            if early_frames.is_empty() { Input::Tick } else { Input::Frames(early_frames) };
        let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let flow = self.stream.flow.clone();
        loop {
            if let Input::Frames(frames) = &mut input {
                self.probes.intercept(frames);
            }
            let now = store::now();
            self.link.observe_clock(now);
            self.link.set_limits(self.timetable.limits(now));
            for len in flow.take_packed() {
                self.link.note_ping_packed(len);
            }
            self.step(input, now.instant)?;
            // A timer that fires early costs less than moving it for every frame.
            let deadline = self.link.deadline(now.instant);
            let deadline =
                self.timetable.deadline(now).map_or(deadline, |due| due.min(deadline)).into();
            if timer.is_elapsed() || deadline < timer.deadline() {
                timer.as_mut().reset(deadline);
            }
            input = tokio::select! {
                frames = self.stream.next() => {
                    Input::Frames(frames.map_err(|error| self.on_stream_error(error))?)
                }
                event = self.session.next() => {
                    Input::Queue(event.map_err(|refusal| CloseKind::Fault.because(refusal.detail))?)
                }
                Some(reply) = self.exit_replies.recv() => Input::Exit(reply),
                Some(command) = commands.recv() => self.handle_command(command)?,
                reply = self.probes.next_reply() => {
                    self.send(vec![reply])?;
                    Input::Tick
                }
                () = flow.has_packed.notified() => Input::Tick,
                () = &mut timer => Input::Tick,
            };
        }
    }

    /// The link's actions are carried out even if it has closed, since it may have final frames or
    /// requests to send.
    fn step(&mut self, input: Input, now: Instant) -> Result<(), Closed> {
        let handled = self.link.handle(input, now);
        self.carry_out_actions()?;
        handled
    }

    fn handle_command(&mut self, command: ConnectionCommand) -> Result<Input, Closed> {
        match command {
            ConnectionCommand::Settle(why) => return Ok(Input::Stop(why)),
            ConnectionCommand::Close(reason) => return Err(reason.into()),
            ConnectionCommand::SetTraffic(def) => {
                self.timetable = Timetable::new(def, store::now())
            }
            ConnectionCommand::Skip { user, reply } => {
                // The store must have the request before the operator has the reply.
                let is_skipped = self.link.skip(&user);
                let handled = self.link.handle(Input::Tick, Instant::now());
                self.carry_out_actions()?;
                let _ = reply.send(is_skipped);
                handled?;
            }
            ConnectionCommand::Probe(probe, reply) => {
                let frame = self.probes.begin(probe, reply);
                self.send(vec![frame])?;
            }
        }
        Ok(Input::Tick)
    }

    fn carry_out_actions(&mut self) -> Result<(), CloseReason> {
        let mut frames = Vec::new();
        for action in self.link.take_actions() {
            match action {
                Action::Send(frame) => frames.push(frame),
                Action::Queue(request) => self.session.send(request),
                Action::Exit(call) => {
                    let replies = self.exit_reply_sender.clone();
                    self.exits.post(call, move |reply| {
                        let _ = replies.send(reply);
                    });
                }
            }
        }
        let moved = self.link.take_tally();
        self.has_moved_messages |= moved.messages > 0;
        self.stream.flow.set_rate(self.link.pacing_rate());
        self.status.update(ConnectionReport {
            condition: self.link.condition(),
            blocker: self.link.blocker(),
            moved,
            wire_bytes: self.stream.flow.take_bytes(),
            progress: self.link.progress(),
            limits: self.link.limits(),
            partner_clock_ahead_ms: self.link.partner_ahead_millis(),
        });
        if frames.is_empty() { Ok(()) } else { self.send(frames) }
    }

    fn send(&mut self, frames: Vec<Frame>) -> Result<(), CloseReason> {
        self.stream.send(frames).map_err(|error| self.on_stream_error(error))
    }

    fn on_stream_error(&mut self, error: StreamError) -> CloseReason {
        self.is_garbled = !matches!(error, StreamError::Transport(TransportError::Io(_)));
        error.into_close_reason(&self.exits)
    }
}
