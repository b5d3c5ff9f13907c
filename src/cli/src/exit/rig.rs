//! The two ends of a channel in one thread, with the real handshake and chains, and no agent.

use crate::Outcome;
use crate::failure::{Code, Failure, cannot};
use bytes::Bytes;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use toml::Value;
use xmitq_core::config::{CertSubject, ChannelDef, Config, ConfigError};
use xmitq_core::exit_call::{ExitCall, ExitReply};
use xmitq_core::message::Name;
use xmitq_core::wire::Frame;
use xmitq_exit_host::{ControlExits, ExitContext, ExitPlan, SegmentExits};
use xmitq_handshake::{Handshake, Heard, Identity, Next, Opening, Peer};

const OVER: &str = "the test is over";

pub struct End {
    pub name: Name,
    pub plan: ExitPlan,
    pub site: Arc<ExitContext>,
    pub control: ControlExits,
    pub segments: SegmentExits,
    /// What the send exits leave of a segment.
    pub room: usize,
    def: Arc<ChannelDef>,
    peer: Peer,
}

impl End {
    /// `exits` are the lines of the channel's definition that name them. `certificate` is the
    /// partner's, as if TLS had proved it.
    pub fn new(
        [name, partner]: [&Name; 2],
        sends: bool,
        exits_dir: &Path,
        exits: &str,
        certificate: &Bytes,
    ) -> Outcome<Self> {
        let role = if sends {
            "type = 'sender'\nconnect = 'localhost:1'\ntransmission_queue = 'OUT'"
        } else {
            "type = 'receiver'"
        };
        let dir = Value::from(exits_dir.display().to_string());
        let text = format!(
            "name = '{name}'\nlisten = 'localhost:1'\nexits_dir = {dir}\n\
             [tls]\ncert = 'unread'\nkey = 'unread'\nca = 'unread'\n\
             [[queue]]\nname = 'OUT'\ntype = 'transmission'\n\
             [[channel]]\nname = 'TEST'\npartner = '{partner}'\nmax_message_size = '100MiB'\n{role}\n{exits}"
        );
        let def =
            Config::from_text(Path::new("test"), text).map_err(unplaced)?.channels.known.remove(0);
        let plan =
            ExitPlan::load(&def, exits_dir).map_err(|mut errors| unplaced(errors.remove(0)))?;
        let (certificate, names) = (certificate.clone(), vec![partner.to_string()]);
        let identity = Some(Identity {
            certificate: Some(certificate),
            bearer: CertSubject { names, ..CertSubject::default() },
            exporter: [0; 32],
        });
        let peer = Peer { address: ([127, 0, 0, 1], 1414).into(), identity };
        let site = ExitContext::new(name, &def, sends, Some(peer.address));
        let (control, segments) =
            (ControlExits::new(&plan, site.clone()), SegmentExits::new(&plan, site.clone()));
        Ok(Self { name: name.clone(), plan, site, control, segments, room: 0, def, peer })
    }

    pub fn end(&mut self) -> Outcome {
        let faults = [self.control.end(OVER), self.segments.end(OVER)].concat();
        faults.first().map_or(Ok(()), |fault| Err(closed(fault)))
    }

    fn begin(&self, opening: Opening) -> Outcome<Greeting> {
        let mut nonce = [0; 32];
        getrandom::fill(&mut nonce).map_err(cannot("get random bytes"))?;
        let (handshake, next) =
            Handshake::new(&self.name, &self.def, &self.peer, opening, nonce).map_err(closed)?;
        Ok(Greeting { handshake, next })
    }

    fn call(&mut self, call: ExitCall) -> ExitReply {
        let prepared = match &call {
            ExitCall::Init => self.segments.init(),
            ExitCall::Connected(partner) => {
                self.segments.connected(partner).map(|room| self.room = room)
            }
            _ => Ok(()),
        };
        prepared.map_or_else(ExitReply::Close, |()| self.control.call(call))
    }

    /// Goes on until it needs a frame that has not come. Returns the frames that it sends.
    fn greet(
        &mut self,
        greeting: &mut Greeting,
        mut heard: VecDeque<Frame>,
    ) -> Outcome<VecDeque<Frame>> {
        loop {
            let heard = match &greeting.next {
                Next::Exit(call) => Some(Heard::Exit(self.call(call.clone()))),
                Next::Frame => heard.pop_front().map(Heard::Frame),
                Next::Done(_) => None,
            };
            let Some(heard) = heard else { return Ok(greeting.handshake.take_frames().into()) };
            greeting.next =
                greeting.handshake.advance(heard).map_err(|outcome| closed(outcome.ending()))?;
        }
    }
}

struct Greeting {
    handshake: Handshake,
    next: Next,
}

/// Returns how many tokens the security exits sent.
pub fn connect(sender: &mut End, receiver: &mut End) -> Outcome<usize> {
    let mut calling = sender.begin(Opening::Dial)?;
    let mut frames = sender.greet(&mut calling, VecDeque::new())?;
    let Some(Frame::Hello(hello)) = frames.pop_front() else {
        return Err(closed("no hello was sent"));
    };
    let (mut answering, mut tokens) = (receiver.begin(Opening::Answer(hello))?, 0);
    let mut turns = [(receiver, &mut answering), (sender, &mut calling)];
    loop {
        frames = turns[0].0.greet(turns[0].1, frames)?;
        if frames.is_empty() {
            return Ok(tokens);
        }
        tokens += frames.iter().filter(|frame| matches!(frame, Frame::Token(_))).count();
        turns.swap(0, 1);
    }
}

pub fn closed(why: impl std::fmt::Display) -> Failure {
    Code::Failed.because(why)
}

/// The user has never seen the definition, so its lines would only confuse.
fn unplaced(error: ConfigError) -> Failure {
    ConfigError::new(error.problem, error.remedy).into()
}
