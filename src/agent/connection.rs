//! Drives one link: carries out its actions, and brings it frames, answers and the time.

use super::Shared;
use super::board::Board;
use super::exits::Exits;
use super::line::{Break, Line};
use super::storage::Session;
use super::transport::{LineError, Transport};
use crate::channel::{Action, Input, Link, Outcome, Peer, Terms};
use crate::exit::Reply;
use crate::message::text::duration;
use crate::wire::{Ending, EndingKind, Frame};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Authenticated, and not yet resynchronised.
pub struct Connection {
    pub peer: Peer,
    pub exits: Exits,
    line: Line,
    terms: Terms,
    /// What has come before the link is made.
    heard: Vec<Frame>,
}

pub enum Halt {
    /// Once what is in flight is settled.
    Settle(String),
    Now(Ending),
}

pub struct Finished {
    pub outcome: Outcome,
    /// It worked, so the next attempt need not wait long.
    pub was_healthy: bool,
}

struct Driver {
    link: Link,
    line: Line,
    exits: Exits,
    session: Session,
    replies: (UnboundedSender<Reply>, UnboundedReceiver<Reply>),
    board: Arc<Board>,
    moved: bool,
    /// The segments are not to be trusted.
    garbled: bool,
}

impl Connection {
    pub fn open(transport: Transport, terms: Terms, exits: Exits) -> Self {
        let (peer, line) = (transport.peer.clone(), Line::open(transport, &terms, &exits));
        Self { peer, exits, line, terms, heard: Vec::new() }
    }

    /// Waits for the caller's first frame to pass the receive exits. They may be all that tells
    /// the partner from a stranger, who must not displace the connection that works.
    pub async fn vet(mut self, patience: Duration) -> Result<Self, Outcome> {
        let partner = self.exits.kit.def.partner.clone();
        let hear = async {
            while self.heard.is_empty() {
                self.heard = self.line.next().await?;
            }
            Ok::<_, Break>(())
        };
        let outcome = match (tokio::time::timeout(patience, hear).await, self.heard.first()) {
            (Ok(Ok(())), Some(Frame::Close(ending))) => Outcome::said_by(&partner, ending.clone()),
            (Ok(Ok(())), _) => return Ok(self),
            (Ok(Err(broken)), _) => broken.explain(&self.exits).into(),
            (Err(_), _) => {
                let silent = format!("{partner} has been silent for {}", duration(patience));
                EndingKind::Fault.because(self.exits.stall(patience / 2).unwrap_or(silent)).into()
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
        mut halts: UnboundedReceiver<Halt>,
    ) -> Finished {
        let Self { line, terms, exits, heard, .. } = self;
        let heartbeat = terms.heartbeat;
        let mut driver = Driver {
            link: Link::new(exits.kit.def.clone(), terms, Instant::now()),
            session: shared.storage.session(),
            replies: unbounded_channel(),
            moved: false,
            garbled: false,
            line,
            exits,
            board,
        };
        let Err(outcome) = driver.drive(heard, &mut halts).await;
        let Driver { link, line, exits, moved, garbled, .. } = driver;
        let stall = exits.stall(heartbeat).filter(|_| outcome.ending().kind == EndingKind::Lost);
        let outcome = stall.map_or(outcome, |why| EndingKind::Fault.because(why).into());
        let faultless = matches!(outcome.ending().kind, EndingKind::Lost | EndingKind::Stopped);
        let (parting, work) = (part(line, exits, outcome.clone(), garbled), shared.work());
        tokio::spawn(async move {
            parting.await;
            drop(work);
        });
        Finished { outcome, was_healthy: moved || (link.is_streaming() && faultless) }
    }
}

/// Tells the partner, unless it was the one to decide, and then the exits.
async fn part(line: Line, exits: Exits, outcome: Outcome, garbled: bool) {
    let ours = if let Outcome::Ours(ending) = &outcome { Some(ending.clone()) } else { None };
    line.close(ours, garbled).await;
    exits.end(&outcome.ending().text);
}

impl Driver {
    async fn drive(
        &mut self,
        heard: Vec<Frame>,
        halts: &mut UnboundedReceiver<Halt>,
    ) -> Result<std::convert::Infallible, Outcome> {
        let mut input = if heard.is_empty() { Input::Tick } else { Input::Frames(heard) };
        let mut timer = std::pin::pin!(tokio::time::sleep(Default::default()));
        loop {
            let now = Instant::now();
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
                event = self.session.next() => Input::Queue(event.map_err(|why| EndingKind::Fault.because(why.detail))?),
                Some(reply) = self.replies.1.recv() => Input::Exit(reply),
                Some(halt) = halts.recv() => match halt {
                    Halt::Settle(why) => Input::Stop(why),
                    Halt::Now(ending) => return Err(ending.into()),
                },
                () = &mut timer => Input::Tick,
            };
        }
    }

    fn act(&mut self) -> Result<(), Ending> {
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
        self.board.follow(self.link.condition(), tally);
        if frames.is_empty() {
            Ok(())
        } else {
            self.line.send(frames).map_err(|broken| self.broken(broken))
        }
    }

    fn broken(&mut self, broken: Break) -> Ending {
        self.garbled = !matches!(broken, Break::Line(LineError::Io(_)));
        broken.explain(&self.exits)
    }
}
