//! Drives one link: carries out its actions, and brings it frames, answers and the time.

use super::Shared;
use super::board::Board;
use super::exits::Exits;
use super::line::{Break, Line};
use super::storage::Session;
use super::transport::{LineError, Transport};
use crate::channel::{Action, Input, Link, Outcome, Terms};
use crate::exit::Reply;
use crate::wire::{Ending, EndingKind};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Authenticated, and not yet resynchronised.
pub struct Connection {
    pub transport: Transport,
    pub terms: Terms,
    pub exits: Exits,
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
    /// When this returns, the store has been told that the connection is over. Telling
    /// the partner and the exits goes on in the background.
    pub async fn run(
        self,
        shared: Arc<Shared>,
        board: Arc<Board>,
        mut halts: UnboundedReceiver<Halt>,
    ) -> Finished {
        let Self { transport, terms, exits } = self;
        let heartbeat = terms.heartbeat;
        let mut driver = Driver {
            line: Line::open(transport, &terms, &exits),
            link: Link::new(exits.kit.def.clone(), terms, Instant::now()),
            session: shared.storage.session(),
            replies: unbounded_channel(),
            moved: false,
            garbled: false,
            exits,
            board,
        };
        let Err(outcome) = driver.drive(&mut halts).await;
        let Driver { link, line, exits, moved, garbled, .. } = driver;
        let stall = exits.stall(heartbeat).filter(|_| outcome.ending().kind == EndingKind::Lost);
        let outcome = stall.map_or(outcome, |why| EndingKind::Fault.because(why).into());
        let faultless = matches!(outcome.ending().kind, EndingKind::Lost | EndingKind::Stopped);
        let (ending, tell, work) =
            (outcome.ending().clone(), matches!(outcome, Outcome::Ours(_)), shared.work());
        tokio::spawn(async move {
            line.close(tell.then(|| ending.clone()), garbled).await;
            exits.end(&ending.text);
            drop(work);
        });
        Finished { outcome, was_healthy: moved || (link.is_streaming() && faultless) }
    }
}

impl Driver {
    async fn drive(
        &mut self,
        halts: &mut UnboundedReceiver<Halt>,
    ) -> Result<std::convert::Infallible, Outcome> {
        let mut input = Input::Tick;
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
        let (manager, partner) = (&self.exits.manager, &self.exits.kit.def.partner);
        self.garbled = !matches!(broken, Break::Line(LineError::Io(_)));
        match broken {
            Break::Exit(why) => EndingKind::Fault.because(why),
            Break::Line(error @ LineError::Io(_)) => {
                EndingKind::Lost.because(format!("lost the connection to {partner}: {error}"))
            }
            Break::Line(error) => {
                EndingKind::Fault.because(format!("{manager} cannot understand {partner}: {error}"))
            }
        }
    }
}
