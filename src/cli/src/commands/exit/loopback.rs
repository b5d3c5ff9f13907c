//! Connects the two ends of a channel in one thread, with the real handshake and exits but no
//! agent.

use crate::failure::{ExitStatus, Failure, Outcome, cannot};
use bytes::Bytes;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::{
    CertSubject, ChannelDef, Config, ConfigError, ExitDef, ExitDefs, ExitPaths, Grants, Isolation,
};
use xmitq_core::exit_call::{ExitCall, ExitReply};
use xmitq_core::message::Name;
use xmitq_core::wire::Frame;
use xmitq_exit_host::{ControlExits, ExitContext, ExitPlan, SegmentExits};
use xmitq_handshake::{Handshake, HandshakeInput, Identity, Next, Opening, Peer};

const CLOSE_REASON: &str = "the test is over";

pub struct ChannelEnd {
    pub name: Name,
    pub plan: ExitPlan,
    pub context: Arc<ExitContext>,
    pub control: ControlExits,
    pub segments: SegmentExits,
    /// The bytes of a segment that remain once the send exits have reserved theirs.
    pub segment_capacity: usize,
    def: Arc<ChannelDef>,
    peer: Peer,
}

/// The definition of one end of the channel, with the paths of its exits.
pub struct Definition {
    pub def: Arc<ChannelDef>,
    pub paths: Arc<ExitPaths>,
}

/// The exit to test.
pub struct TestedExit {
    pub name: String,
    pub paths: ExitPaths,
    /// The entry of a real channel whose `host` and `isolate` the test takes over.
    pub entry: Option<ExitDef>,
    /// The agent's configuration cannot be read, so the exit may be one that it confines.
    pub must_confine: bool,
}

impl Definition {
    /// `keys` holds the lines of the channel's definition that name the exit.
    pub fn new(
        name: &Name,
        partner: &Name,
        sends: bool,
        tested: &TestedExit,
        keys: &str,
    ) -> Outcome<Self> {
        let role = if sends {
            "type = 'sender'\nconnect = 'localhost:1'\ntransmission_queue = 'OUT'"
        } else {
            "type = 'receiver'"
        };
        let text = format!(
            "name = '{name}'\nlisten = 'localhost:1'\n\
             [tls]\ncert = 'unread'\nkey = 'unread'\nca = 'unread'\n\
             [[queue]]\nname = 'OUT'\ntype = 'transmission'\n\
             [[channel]]\nname = 'TEST'\npartner = '{partner}'\n{role}\n{keys}"
        );
        let mut config = Config::from_text(Path::new("test"), text).map_err(without_position)?;
        let mut paths = tested.paths.clone();
        paths.config_folders.extend(config.exit_paths.config_folders.clone());
        let mut def = Arc::unwrap_or_clone(config.channels.known.remove(0));
        let ExitDefs { security, message, segment, retry } = &mut def.exits;
        let segment = segment.iter_mut().map(|(_, exit)| exit);
        for exit in segment.chain(security).chain(message).chain(retry) {
            if let Some(entry) = &tested.entry {
                exit.host = entry.host.clone();
                exit.isolate = entry.isolate.clone();
                // The paths in `host` are relative to the entry's file.
                exit.place = entry.place.clone();
            } else if tested.must_confine {
                exit.isolate.get_or_insert(Isolation::Sandbox(Grants::default()));
            }
        }
        Ok(Self { def: Arc::new(def), paths: Arc::new(paths) })
    }
}

impl ChannelEnd {
    /// `certificate` is the partner's, and is treated as if TLS had verified it.
    pub fn new(
        name: &Name,
        Definition { def, paths }: Definition,
        certificate: &Bytes,
    ) -> Outcome<Self> {
        let plan = ExitPlan::load(&def, &paths)
            .map_err(|mut errors| without_position(errors.remove(0)))?;
        let certificate = certificate.clone();
        let names = vec![def.partner.to_string()];
        let identity = Some(Identity {
            certificate: Some(certificate),
            subject: CertSubject { names, ..CertSubject::default() },
            exporter: [0; 32],
        });
        let peer = Peer { address: ([127, 0, 0, 1], 1414).into(), identity };
        let context = ExitContext::new(name, &def, def.sends(), Some(peer.address));
        let control = ControlExits::new(&plan, context.clone());
        let segments = SegmentExits::new(&plan, context.clone());
        Ok(Self {
            name: name.clone(),
            plan,
            context,
            control,
            segments,
            segment_capacity: 0,
            def,
            peer,
        })
    }

    /// Returns what the host of this end's program has been seen to do right.
    pub fn check_host(&self) -> Outcome<Vec<&'static str>> {
        let certificate = self.peer.identity.as_ref().and_then(|peer| peer.certificate.as_ref());
        // The check has its own context, so that a user that it sets does not reach the test.
        let context =
            ExitContext::new(&self.name, &self.def, self.def.sends(), Some(self.peer.address));
        self.plan.check_hosts(&context, certificate).map_err(failed)
    }

    pub fn end(&mut self) -> Outcome {
        let faults = [self.control.end(CLOSE_REASON), self.segments.end(CLOSE_REASON)].concat();
        faults.first().map_or(Ok(()), |fault| Err(failed(fault)))
    }

    fn begin(&self, opening: Opening) -> Outcome<PendingHandshake> {
        let mut nonce = [0; 32];
        getrandom::fill(&mut nonce).map_err(cannot("get random bytes"))?;
        let (handshake, next) =
            Handshake::new(&self.name, &self.def, &self.peer, opening, nonce).map_err(failed)?;
        Ok(PendingHandshake { handshake, next })
    }

    fn call(&mut self, call: ExitCall) -> ExitReply {
        let prepared = match &call {
            ExitCall::Init => self.segments.init(),
            ExitCall::Connected(partner) => self
                .segments
                .connected(partner)
                .map(|segment_capacity| self.segment_capacity = segment_capacity),
            _ => Ok(()),
        };
        prepared.map_or_else(ExitReply::Close, |()| self.control.call(call))
    }

    /// Advances the handshake until it needs a frame that has not arrived. Returns the frames to
    /// send.
    fn advance_handshake(
        &mut self,
        pending: &mut PendingHandshake,
        mut incoming: VecDeque<Frame>,
    ) -> Outcome<VecDeque<Frame>> {
        loop {
            let input = match &pending.next {
                Next::Exit(call) => Some(HandshakeInput::Exit(self.call(call.clone()))),
                Next::Frame => incoming.pop_front().map(HandshakeInput::Frame),
                Next::Done(_) => None,
            };
            let Some(input) = input else { return Ok(pending.handshake.take_frames().into()) };
            pending.next =
                pending.handshake.advance(input).map_err(|outcome| failed(outcome.reason()))?;
        }
    }
}

struct PendingHandshake {
    handshake: Handshake,
    next: Next,
}

/// Runs the handshake, and returns how many tokens the security exits sent.
pub fn connect(sender: &mut ChannelEnd, receiver: &mut ChannelEnd) -> Outcome<usize> {
    let mut connecting = sender.begin(Opening::Dial)?;
    let mut frames = sender.advance_handshake(&mut connecting, VecDeque::new())?;
    let Some(Frame::Hello(hello)) = frames.pop_front() else {
        return Err(failed("the sending end did not start the handshake"));
    };
    let mut accepting = receiver.begin(Opening::Accept(hello))?;
    let mut tokens = 0;
    let mut turns = [(receiver, &mut accepting), (sender, &mut connecting)];
    loop {
        frames = turns[0].0.advance_handshake(turns[0].1, frames)?;
        if frames.is_empty() {
            return Ok(tokens);
        }
        tokens += frames.iter().filter(|frame| matches!(frame, Frame::Token(_))).count();
        turns.swap(0, 1);
    }
}

pub fn failed(why: impl std::fmt::Display) -> Failure {
    ExitStatus::Failed.because(why)
}

/// Drops the error's position, since the user has never seen the generated definition.
fn without_position(error: ConfigError) -> Failure {
    ConfigError::new(error.problem, error.remedy).into()
}
