//! Drives one link: carries out its actions, and brings it frames, answers and the time.

use super::Shared;
use super::board::Board;
use super::line::{Break, Line};
use super::probes::Probes;
use super::storage::Session;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use xmitq_channel::{Action, Input, Link, Skip};
use xmitq_core::exit_call::ExitReply;
use xmitq_core::message::Position;
use xmitq_core::message::text::duration;
use xmitq_core::wire::{CloseKind, CloseReason, Frame, Probe, RouteStep};
use xmitq_handshake::{Closed, Peer, Terms};
use xmitq_manager::IncomingChannel;
use xmitq_net::exits::Exits;
use xmitq_net::transport::{Transport, TransportError};

/// Authenticated, and not yet resynchronised.
pub struct Connection {
    pub peer: Peer,
    pub exits: Exits,
    line: Line,
    terms: Terms,
    /// What has come before the link is made.
    heard: Vec<Frame>,
}

/// What the rest of the agent asks of a connection that runs.
pub enum Control {
    /// Close once what is in flight is settled.
    Settle(String),
    Close(CloseReason),
    /// With who orders it. Answers whether this end was paused on a message.
    Skip(String, oneshot::Sender<bool>),
    Probe(Box<Probe>, oneshot::Sender<Vec<RouteStep>>),
}

pub struct Finished {
    pub outcome: Closed,
    /// It worked, so the next attempt need not wait long.
    pub was_healthy: bool,
    /// The message on which an exit closed it.
    pub culprit: Option<Position>,
}

struct Driver {
    link: Link,
    line: Line,
    exits: Exits,
    session: Session,
    replies: (UnboundedSender<ExitReply>, UnboundedReceiver<ExitReply>),
    probes: Probes,
    board: Arc<Board>,
    moved: bool,
    /// The segments are not to be trusted.
    garbled: bool,
}

impl Connection {
    pub fn open(transport: Transport, terms: Terms, exits: Exits) -> Self {
        let (peer, line) = (transport.peer.clone(), Line::open(transport, &terms, &exits));
        if exits.kit.plan.has_segment_exits() && exits.site.dialled && !exits.kit.def.sends() {
            // An end that receives has nothing to say yet, and its partner may be vetting it.
            let _ = line.send(vec![Frame::Heartbeat { progress: 0 }]);
        }
        Self { peer, exits, line, terms, heard: Vec::new() }
    }

    pub fn is_probe(&self) -> bool {
        self.terms.is_probe
    }

    /// Hangs up, and says why.
    pub fn dismiss(self, ending: CloseReason) {
        tokio::spawn(part(self.line, self.exits, ending.into(), false));
    }

    /// Puts one probe on a connection that was dialled for it.
    pub async fn probe(mut self, probe: Probe) -> Result<Vec<RouteStep>, CloseReason> {
        let mut frames =
            self.line.send(vec![Frame::Probe(0, Box::new(probe))]).map(|()| Vec::new());
        loop {
            for frame in frames.map_err(|broken| broken.explain(&self.exits))? {
                match frame {
                    Frame::Trace(_, steps) => {
                        self.dismiss(CloseKind::Stopped.because("the probe is answered"));
                        return Ok(steps);
                    }
                    Frame::Close(ending) => {
                        return Err(Closed::said_by(&self.exits.kit.def.partner, ending)
                            .ending()
                            .clone());
                    }
                    _ => {}
                }
            }
            frames = self.line.next().await;
        }
    }

    /// The other end of [`Connection::probe`], until the caller hangs up.
    pub async fn answer_probes(mut self, shared: Arc<Shared>) {
        let (mut probes, mut frames) =
            (Probes::new(shared, self.source()), std::mem::take(&mut self.heard));
        while !frames.iter().any(|frame| matches!(frame, Frame::Close(_))) {
            probes.sift(&mut frames);
            let heard = tokio::select! {
                heard = self.line.next() => heard,
                answer = probes.answer() => self.line.send(vec![answer]).map(|()| Vec::new()),
            };
            frames = match heard {
                Ok(frames) => frames,
                Err(broken) => {
                    let outcome = broken.explain(&self.exits).into();
                    return part(self.line, self.exits, outcome, true).await;
                }
            };
        }
        self.exits.end("the probe is answered");
    }

    fn source(&self) -> IncomingChannel {
        IncomingChannel { def: self.exits.kit.def.clone(), user: self.exits.site.user() }
    }

    /// Waits for the caller's first frame to pass the receive exits. They may be all that tells
    /// the partner from a stranger, who must not displace the connection that works.
    pub async fn vet(mut self, patience: Duration) -> Result<Self, Closed> {
        let partner = self.exits.kit.def.partner.clone();
        let hear = async {
            while self.heard.is_empty() {
                self.heard = self.line.next().await?;
            }
            Ok::<_, Break>(())
        };
        let outcome = match (tokio::time::timeout(patience, hear).await, self.heard.first()) {
            (Ok(Ok(())), Some(Frame::Close(ending))) => Closed::said_by(&partner, ending.clone()),
            (Ok(Ok(())), _) => return Ok(self),
            (Ok(Err(broken)), _) => broken.explain(&self.exits).into(),
            (Err(_), _) => {
                let silent = format!("{partner} has been silent for {}", duration(patience));
                CloseKind::Fault.because(self.exits.stall(patience / 2).unwrap_or(silent)).into()
            }
        };
        tokio::spawn(part(self.line, self.exits, outcome.clone(), true));
        Err(outcome)
    }

    /// When this returns, the store has been told that the connection is over. Telling
    /// the partner and the exits goes on in the background.
    pub async fn run(
        self,
        shared: Arc<Shared>,
        board: Arc<Board>,
        skip: Option<Skip>,
        mut controls: UnboundedReceiver<Control>,
    ) -> Finished {
        let probes = Probes::new(shared.clone(), self.source());
        let Self { line, terms, exits, heard, .. } = self;
        let heartbeat = terms.heartbeat;
        let mut driver = Driver {
            link: Link::new(
                exits.kit.def.clone(),
                exits.site.user(),
                terms,
                shared.pool.clone(),
                Instant::now(),
            ),
            session: shared.storage.session(),
            replies: unbounded_channel(),
            moved: false,
            garbled: false,
            line,
            exits,
            probes,
            board,
        };
        driver.link.skip_on_sight(skip);
        let Err(outcome) = driver.drive(heard, &mut controls).await;
        let Driver { link, line, exits, moved, garbled, .. } = driver;
        let stall = exits.stall(heartbeat).filter(|_| outcome.ending().kind == CloseKind::Lost);
        let outcome = stall.map_or(outcome, |why| CloseKind::Fault.because(why).into());
        let faultless = match outcome.ending().kind {
            CloseKind::Lost | CloseKind::Stopped => true,
            // Only the sending end can know that nothing waits.
            CloseKind::Idle => matches!(outcome, Closed::Ours(_)) == exits.kit.def.sends(),
            _ => false,
        };
        let (parting, work) = (part(line, exits, outcome.clone(), garbled), shared.work());
        tokio::spawn(async move {
            parting.await;
            drop(work);
        });
        let was_healthy = moved || (link.is_streaming() && faultless);
        Finished { outcome, was_healthy, culprit: link.culprit() }
    }
}

/// Tells the partner, unless it was the one to decide, and then the exits.
async fn part(line: Line, exits: Exits, outcome: Closed, garbled: bool) {
    let ours = if let Closed::Ours(ending) = &outcome { Some(ending.clone()) } else { None };
    line.close(ours, garbled).await;
    exits.end(&outcome.ending().text);
}

impl Driver {
    async fn drive(
        &mut self,
        heard: Vec<Frame>,
        controls: &mut UnboundedReceiver<Control>,
    ) -> Result<std::convert::Infallible, Closed> {
        let mut input = if heard.is_empty() { Input::Tick } else { Input::Frames(heard) };
        let mut timer = std::pin::pin!(tokio::time::sleep(Default::default()));
        loop {
            if let Input::Frames(frames) = &mut input {
                self.probes.sift(frames);
            }
            let clock = super::storage::now();
            let now = clock.instant;
            self.link.observe_clock(clock);
            let handled = self.link.handle(input, now);
            self.act()?;
            handled?;
            // A timer that rings early costs less than moving it for every frame.
            let deadline = self.link.deadline(now).into();
            if timer.is_elapsed() || deadline < timer.deadline() {
                timer.as_mut().reset(deadline);
            }
            input = tokio::select! {
                frames = self.line.next() => Input::Frames(frames.map_err(|broken| self.broken(broken))?),
                event = self.session.next() => Input::Queue(event.map_err(|why| CloseKind::Fault.because(why.detail))?),
                Some(reply) = self.replies.1.recv() => Input::Exit(reply),
                Some(control) = controls.recv() => self.control(control)?,
                answer = self.probes.answer() => self.send(vec![answer]).map(|()| Input::Tick)?,
                () = &mut timer => Input::Tick,
            };
        }
    }

    fn control(&mut self, control: Control) -> Result<Input, Closed> {
        match control {
            Control::Settle(why) => return Ok(Input::Stop(why)),
            Control::Close(ending) => return Err(ending.into()),
            Control::Skip(by, reply) => {
                // The store has the request before the operator has the answer.
                let is_skipped = self.link.skip(&by);
                let handled = self.link.handle(Input::Tick, Instant::now());
                self.act()?;
                let _ = reply.send(is_skipped);
                handled?;
            }
            Control::Probe(probe, reply) => {
                let frame = self.probes.ask(probe, reply);
                self.send(vec![frame])?;
            }
        }
        Ok(Input::Tick)
    }

    fn act(&mut self) -> Result<(), CloseReason> {
        let mut frames = Vec::new();
        for action in self.link.take_actions() {
            match action {
                Action::Send(frame) => frames.push(frame),
                Action::Queue(request) => self.session.send(request),
                Action::Exit(call) => {
                    let replies = self.replies.0.clone();
                    self.exits.post(call, move |reply| drop(replies.send(reply)));
                }
            }
        }
        let tally = self.link.take_tally();
        self.moved |= tally.messages > 0;
        self.board.follow(self.link.condition(), tally, self.link.partner_ahead());
        if frames.is_empty() { Ok(()) } else { self.send(frames) }
    }

    fn send(&mut self, frames: Vec<Frame>) -> Result<(), CloseReason> {
        self.line.send(frames).map_err(|broken| self.broken(broken))
    }

    fn broken(&mut self, broken: Break) -> CloseReason {
        self.garbled = !matches!(broken, Break::Line(TransportError::Io(_)));
        broken.explain(&self.exits)
    }
}
