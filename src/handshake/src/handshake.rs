//! The state machine that takes a new connection to an authenticated one.

use crate::close::{Closed, fault, unexpected_frame, unrequested_reply, violation};
use crate::log;
use crate::peer::Peer;
use crate::terms::{self, Terms};
use bytes::Bytes;
use ring::digest;
use std::net::SocketAddr;
use xmitq_core::config::ChannelDef;
use xmitq_core::exit_call::{ExitCall, ExitReply, Partner, SecurityStep};
use xmitq_core::message::Name;
use xmitq_core::wire::{CloseReason, Frame, Hello};

/// This limit keeps two security exits from exchanging tokens forever.
const MAX_TURNS: u32 = 32;

/// What the driver must do next. A handshake waits for one thing at a time.
#[derive(Debug)]
pub enum Next {
    /// Read a frame from the peer.
    Frame,
    /// Make this call to the exits.
    Exit(ExitCall),
    /// Start to use the connection, because the handshake has succeeded.
    Done(Terms),
}

/// The outcome of what [`Next`] asked for.
#[derive(Debug)]
pub enum HandshakeInput {
    Frame(Frame),
    Exit(ExitReply),
}

/// How this end came to have the connection.
pub enum Opening {
    /// This end connected.
    Dial,
    /// This end connected only to send probes, beside any connection that moves messages.
    Probe,
    /// This end accepted the connection, and has read the peer's hello.
    Accept(Bytes),
}

/// One end of a handshake. It does no I/O: its driver sends the frames, and does what [`Next`]
/// says.
pub struct Handshake {
    ours: Hello,
    peer: Peer,
    dialled: bool,
    state: State,
    outbox: Vec<Frame>,
}

enum State {
    /// The exits are starting. The accepting end already has the peer's hello.
    Starting(Option<PeerHello>),
    AwaitingHello,
    NotifyingExits(Terms),
    OurTurn(Exchange),
    TheirTurn(Exchange),
    Done,
}

/// The peer's hello, once it has been found to match ours.
struct PeerHello {
    encoded: Bytes,
    has_security_exit: bool,
    terms: Terms,
}

/// The security exchange, in which the ends take turns until both accept in a row. The accepting
/// end goes first.
struct Exchange {
    terms: Terms,
    turns: u32,
    /// Whether the last turn, whichever end took it, was an accept.
    last_turn_accepted: bool,
    /// Whether the peer must reply to our last token with a token of its own.
    requires_reply: bool,
}

type Step = Result<(State, Next), Closed>;

impl Handshake {
    /// Begins a handshake. The peer's certificate is checked first, so that no exit runs for a peer
    /// that is not the partner.
    pub fn new(
        manager: &Name,
        def: &ChannelDef,
        peer: &Peer,
        opening: Opening,
        nonce: [u8; 32],
    ) -> Result<(Self, Next), CloseReason> {
        peer.check(manager, def)?;
        let is_probe = matches!(opening, Opening::Probe);
        let ours = Hello { is_probe, ..terms::offer(manager, def, nonce) };
        let theirs = match opening {
            Opening::Accept(encoded) => Some(PeerHello::read(&ours, encoded, false, peer.address)?),
            Opening::Dial | Opening::Probe => None,
        };
        let handshake = Self {
            ours,
            peer: peer.clone(),
            dialled: theirs.is_none(),
            state: State::Starting(theirs),
            outbox: Vec::new(),
        };
        Ok((handshake, Next::Exit(ExitCall::Init)))
    }

    /// Returns the frames to send before waiting for what comes next. They do not pass through the
    /// send exits.
    pub fn take_frames(&mut self) -> Vec<Frame> {
        std::mem::take(&mut self.outbox)
    }

    pub fn advance(&mut self, input: HandshakeInput) -> Result<Next, Closed> {
        let partner = &self.ours.partner;
        let (state, next) = match (std::mem::replace(&mut self.state, State::Done), input) {
            (_, HandshakeInput::Frame(Frame::Close(reason))) => {
                Err(Closed::by_partner(partner, reason))
            }
            (_, HandshakeInput::Exit(ExitReply::Close(why))) => Err(fault(why).into()),
            (State::Starting(theirs), HandshakeInput::Exit(ExitReply::Ready)) => {
                log::sending_hello(self.peer.address, &self.ours);
                self.outbox.push(Frame::Hello(self.ours.encode()));
                Ok(match theirs {
                    Some(theirs) => self.notify_exits(theirs),
                    None => (State::AwaitingHello, Next::Frame),
                })
            }
            (State::AwaitingHello, HandshakeInput::Frame(Frame::Hello(encoded))) => {
                let theirs = PeerHello::read(&self.ours, encoded, true, self.peer.address)?;
                Ok(self.notify_exits(theirs))
            }
            (State::NotifyingExits(terms), HandshakeInput::Exit(ExitReply::Ready)) => {
                let exchange =
                    Exchange { terms, turns: 0, last_turn_accepted: false, requires_reply: false };
                if self.dialled {
                    Ok((State::TheirTurn(exchange), Next::Frame))
                } else {
                    self.begin_our_turn(exchange, Bytes::new())
                }
            }
            (State::OurTurn(exchange), HandshakeInput::Exit(ExitReply::Security(turn))) => {
                self.send_our_turn(exchange, turn)
            }
            (State::TheirTurn(exchange), HandshakeInput::Frame(Frame::Token(token))) => {
                self.handle_their_turn(exchange, Some(token))
            }
            (State::TheirTurn(exchange), HandshakeInput::Frame(Frame::Accept)) => {
                self.handle_their_turn(exchange, None)
            }
            (_, HandshakeInput::Frame(frame)) => Err(unexpected_frame(partner, &frame).into()),
            (_, HandshakeInput::Exit(_)) => Err(unrequested_reply().into()),
        }?;
        self.state = state;
        Ok(next)
    }

    /// Tells the exits what the hellos have agreed.
    fn notify_exits(&self, theirs: PeerHello) -> (State, Next) {
        let PeerHello { encoded, has_security_exit, terms } = theirs;
        let identity = self.peer.identity.as_ref();
        let partner = Partner {
            certificate: identity.and_then(|identity| identity.certificate.clone()),
            binding: self.binding(encoded),
            segment_size: terms.segment_size,
            has_security_exit,
            reserved_later: 0,
        };
        (State::NotifyingExits(terms), Next::Exit(ExitCall::Connected(partner)))
    }

    /// Returns a hash that is the same at both ends, unless something in between has changed a
    /// hello or terminated TLS.
    fn binding(&self, theirs: Bytes) -> [u8; 32] {
        let ours = self.ours.encode();
        let (dialler, acceptor) = if self.dialled { (&ours, &theirs) } else { (&theirs, &ours) };
        let exporter = self.peer.identity.as_ref().map_or(&[][..], |identity| &identity.exporter);
        let mut hash = digest::Context::new(&digest::SHA256);
        for part in [b"xmitq binding 1", &dialler[..], &acceptor[..], exporter] {
            hash.update(&(part.len() as u32).to_be_bytes());
            hash.update(part);
        }
        let mut binding = [0; 32];
        binding.copy_from_slice(hash.finish().as_ref());
        binding
    }

    /// Handles the peer's token, or its accept if `token` is `None`.
    fn handle_their_turn(&mut self, mut exchange: Exchange, token: Option<Bytes>) -> Step {
        log::their_turn(self.peer.address, exchange.turns + 1, token.as_ref());
        let Hello { manager, partner, .. } = &self.ours;
        if exchange.requires_reply && token.as_ref().is_none_or(Bytes::is_empty) {
            return Err(fault(format!(
                "the security exit on {manager} required a reply, but {partner} did not send one; \
                 check `security_exit` on {partner}"
            ))
            .into());
        }
        if exchange.record_turn(token.is_none())? {
            return Ok((State::Done, Next::Done(exchange.terms)));
        }
        self.begin_our_turn(exchange, token.unwrap_or_default())
    }

    /// Passes the peer's token to the security exit. An end without that exit always accepts.
    fn begin_our_turn(&mut self, exchange: Exchange, token: Bytes) -> Step {
        if !self.ours.has_security_exit {
            return self.send_our_turn(exchange, SecurityStep::Accept);
        }
        let call = ExitCall::Security { turn: exchange.turns + 1, token };
        Ok((State::OurTurn(exchange), Next::Exit(call)))
    }

    fn send_our_turn(&mut self, mut exchange: Exchange, turn: SecurityStep) -> Step {
        let done = exchange.record_turn(turn == SecurityStep::Accept)?;
        let (token, required) = match turn {
            SecurityStep::Accept => (None, false),
            SecurityStep::Token { token, required } => (Some(token), required),
        };
        log::our_turn(self.peer.address, exchange.turns, token.as_ref(), required);
        self.outbox.push(token.map_or(Frame::Accept, Frame::Token));
        exchange.requires_reply = required;
        Ok(if done {
            (State::Done, Next::Done(exchange.terms))
        } else {
            (State::TheirTurn(exchange), Next::Frame)
        })
    }
}

impl PeerHello {
    fn read(
        ours: &Hello,
        encoded: Bytes,
        dialled: bool,
        from: SocketAddr,
    ) -> Result<Self, CloseReason> {
        let theirs = Hello::decode(&encoded).map_err(|why| {
            violation(&ours.partner, format_args!("it sent an invalid handshake: {why}"))
        })?;
        log::received_hello(from, &theirs);
        let terms = terms::agree(ours, &theirs, dialled)?;
        log::agreed(from, &terms);
        Ok(Self { terms, has_security_exit: theirs.has_security_exit, encoded })
    }
}

impl Exchange {
    /// Counts a turn, and says whether both ends have now accepted in a row.
    fn record_turn(&mut self, accepts: bool) -> Result<bool, CloseReason> {
        self.turns += 1;
        if self.turns > MAX_TURNS {
            return Err(fault(format!(
                "the security exits did not finish their exchange within {MAX_TURNS} turns (steps \
                 of the exchange); check `security_exit` at both ends"
            )));
        }
        let both_accept = self.last_turn_accepted && accepts;
        self.last_turn_accepted = accepts;
        Ok(both_accept)
    }
}
