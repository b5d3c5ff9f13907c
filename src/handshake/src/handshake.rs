//! From a new connection to an authenticated one: the hellos, then the security exits.

use super::{Closed, Peer, Terms, fault, terms, unasked, unexpected_frame, violation};
use bytes::Bytes;
use ring::digest;
use xmitq_core::config::ChannelDef;
use xmitq_core::exit_call::{ExitCall, ExitReply, Partner, SecurityStep};
use xmitq_core::message::Name;
use xmitq_core::wire::{CloseReason, Frame, Hello};

/// Ends an exchange in which two exits pass tokens for ever.
const MAX_TURNS: u32 = 32;

/// The one thing that the handshake waits for.
#[derive(Debug)]
pub enum Next {
    Frame,
    Exit(ExitCall),
    Done(Terms),
}

#[derive(Debug)]
pub enum Heard {
    Frame(Frame),
    Exit(ExitReply),
}

/// How this end comes to the connection.
pub enum Opening {
    Dial,
    /// Dials for probes alone, beside any connection that moves messages.
    Probe,
    /// With the caller's hello.
    Answer(Bytes),
}

pub struct Handshake {
    ours: Hello,
    peer: Peer,
    dialled: bool,
    state: State,
    outbox: Vec<Frame>,
}

enum State {
    /// The answering end already has the partner's hello.
    Starting(Option<Greeting>),
    AwaitingHello,
    Connecting(Terms),
    OurTurn(Exchange),
    TheirTurn(Exchange),
    Over,
}

struct Greeting {
    encoded: Bytes,
    has_security_exit: bool,
    terms: Terms,
}

struct Exchange {
    terms: Terms,
    turns: u32,
    /// The last turn, whoever took it, was an accept.
    accepted: bool,
    /// Our last token must be answered with one.
    required: bool,
}

type Step = Result<(State, Next), Closed>;

impl Handshake {
    /// Nothing runs for a peer that is not the partner.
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
        let hello = if let Opening::Answer(hello) = opening { Some(hello) } else { None };
        let handshake = Self {
            dialled: hello.is_none(),
            state: State::Starting(
                hello.map(|hello| Greeting::read(&ours, hello, false)).transpose()?,
            ),
            peer: peer.clone(),
            outbox: Vec::new(),
            ours,
        };
        Ok((handshake, Next::Exit(ExitCall::Init)))
    }

    /// To be sent, in the clear, before waiting for what comes next.
    pub fn take_frames(&mut self) -> Vec<Frame> {
        std::mem::take(&mut self.outbox)
    }

    pub fn advance(&mut self, heard: Heard) -> Result<Next, Closed> {
        let partner = &self.ours.partner;
        let (state, next) = match (std::mem::replace(&mut self.state, State::Over), heard) {
            (_, Heard::Frame(Frame::Close(ending))) => Err(Closed::said_by(partner, ending)),
            (_, Heard::Exit(ExitReply::Close(why))) => Err(fault(why).into()),
            (State::Starting(greeting), Heard::Exit(ExitReply::Ready)) => {
                self.outbox.push(Frame::Hello(self.ours.encode()));
                Ok(greeting
                    .map_or((State::AwaitingHello, Next::Frame), |greeting| self.connect(greeting)))
            }
            (State::AwaitingHello, Heard::Frame(Frame::Hello(hello))) => {
                Ok(self.connect(Greeting::read(&self.ours, hello, true)?))
            }
            (State::Connecting(terms), Heard::Exit(ExitReply::Ready)) => {
                let exchange = Exchange { terms, turns: 0, accepted: false, required: false };
                if self.dialled {
                    Ok((State::TheirTurn(exchange), Next::Frame))
                } else {
                    self.ask_exit(exchange, Bytes::new())
                }
            }
            (State::OurTurn(exchange), Heard::Exit(ExitReply::Security(turn))) => {
                self.take_turn(exchange, turn)
            }
            (State::TheirTurn(exchange), Heard::Frame(Frame::Token(token))) => {
                self.hear_turn(exchange, Some(token))
            }
            (State::TheirTurn(exchange), Heard::Frame(Frame::Accept)) => {
                self.hear_turn(exchange, None)
            }
            (_, Heard::Frame(frame)) => Err(unexpected_frame(partner, &frame).into()),
            (_, Heard::Exit(_)) => Err(unasked().into()),
        }?;
        self.state = state;
        Ok(next)
    }

    fn connect(&self, Greeting { encoded, has_security_exit, terms }: Greeting) -> (State, Next) {
        let partner = Partner {
            certificate: self
                .peer
                .identity
                .as_ref()
                .and_then(|identity| identity.certificate.clone()),
            binding: self.binding(encoded),
            segment_size: terms.segment_size,
            has_security_exit,
            reserved_later: 0,
        };
        (State::Connecting(terms), Next::Exit(ExitCall::Connected(partner)))
    }

    /// The same at both ends, unless something in between has changed a hello or ended TLS.
    fn binding(&self, theirs: Bytes) -> [u8; 32] {
        let ours = self.ours.encode();
        let (dialler, answerer) = if self.dialled { (&ours, &theirs) } else { (&theirs, &ours) };
        let exporter = self.peer.identity.as_ref().map_or(&[][..], |identity| &identity.exporter);
        let mut hash = digest::Context::new(&digest::SHA256);
        for part in [b"xmitq binding 1", &dialler[..], &answerer[..], exporter] {
            hash.update(&(part.len() as u32).to_be_bytes());
            hash.update(part);
        }
        let mut binding = [0; 32];
        binding.copy_from_slice(hash.finish().as_ref());
        binding
    }

    /// `token` is None if the partner accepted.
    fn hear_turn(&mut self, mut exchange: Exchange, token: Option<Bytes>) -> Step {
        let Hello { manager, partner, .. } = &self.ours;
        if exchange.required && token.as_ref().is_none_or(Bytes::is_empty) {
            return Err(fault(format!(
                "the security exit on {manager} required a reply, and {partner} gave none; \
                 check `security_exit` on {partner}"
            ))
            .into());
        }
        if exchange.count(token.is_none())? {
            return Ok((State::Over, Next::Done(exchange.terms)));
        }
        self.ask_exit(exchange, token.unwrap_or_default())
    }

    fn ask_exit(&mut self, exchange: Exchange, token: Bytes) -> Step {
        if !self.ours.has_security_exit {
            return self.take_turn(exchange, SecurityStep::Accept);
        }
        let call = ExitCall::Security { turn: exchange.turns + 1, token };
        Ok((State::OurTurn(exchange), Next::Exit(call)))
    }

    fn take_turn(&mut self, mut exchange: Exchange, turn: SecurityStep) -> Step {
        let done = exchange.count(turn == SecurityStep::Accept)?;
        let (frame, required) = match turn {
            SecurityStep::Accept => (Frame::Accept, false),
            SecurityStep::Token { token, required } => (Frame::Token(token), required),
        };
        self.outbox.push(frame);
        exchange.required = required;
        Ok(if done {
            (State::Over, Next::Done(exchange.terms))
        } else {
            (State::TheirTurn(exchange), Next::Frame)
        })
    }
}

impl Greeting {
    fn read(ours: &Hello, encoded: Bytes, dialled: bool) -> Result<Self, CloseReason> {
        let theirs = Hello::decode(&encoded).map_err(|why| {
            violation(&ours.partner, format_args!("its hello cannot be read: {why}"))
        })?;
        let terms = terms::agree(ours, &theirs, dialled)?;
        Ok(Self { terms, has_security_exit: theirs.has_security_exit, encoded })
    }
}

impl Exchange {
    /// Counts a turn, and says whether both ends have now accepted in a row.
    fn count(&mut self, accepts: bool) -> Result<bool, CloseReason> {
        self.turns += 1;
        if self.turns > MAX_TURNS {
            return Err(fault(format!(
                "the security exits did not agree in {MAX_TURNS} turns; check `security_exit` at both ends"
            )));
        }
        Ok(std::mem::replace(&mut self.accepted, accepts) && accepts)
    }
}
