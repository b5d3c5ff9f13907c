//! The instances of one connection's exits.
//!
//! They form two groups that run on separate threads, so that a slow message exit does not stop
//! the heartbeats.

use crate::chain::{self, Item, PendingItems, RunningExit};
use crate::plan::{ExitPlan, PlannedExit};
use bytes::Bytes;
use std::sync::Arc;
use xmitq_core::exit_call::{Credentials, ExitCall, ExitReply, MessageVerdicts, Partner, Stop};
use xmitq_core::message::Message;
use xmitq_core::wire::segment::MIN_SIZE;
use xmitq_exit_base::{BatchAnswers, BatchItem, Exit, ExitContext, ExitResult, Hook};

/// The security, message and retry exits of a connection.
pub struct ControlExits {
    instances: ExitInstances,
    /// The messages of the last batch that have no verdict yet.
    pending: PendingItems<Message>,
}

impl ControlExits {
    pub fn new(plan: &ExitPlan, context: Arc<ExitContext>) -> Self {
        let instances = ExitInstances::new(plan, context, |exit| !exit.is_for_segments());
        Self { instances, pending: PendingItems::new(Vec::new()) }
    }

    pub fn call(&mut self, call: ExitCall) -> ExitReply {
        self.try_call(call).unwrap_or_else(ExitReply::Close)
    }

    fn try_call(&mut self, call: ExitCall) -> Result<ExitReply, String> {
        match call {
            ExitCall::Init => self.instances.init().map(|()| ExitReply::Ready),
            ExitCall::Connected(partner) => {
                self.instances.connected(&partner).map(|()| ExitReply::Ready)
            }
            ExitCall::Security { turn, token } => {
                let security = |exit: &mut dyn Exit| exit.security(turn, &token);
                self.instances.call_one(Hook::Security, None, security).map(ExitReply::Security)
            }
            ExitCall::Messages(batch) => {
                self.pending = PendingItems::new(batch);
                Ok(ExitReply::Messages(self.run_message_exits()))
            }
            ExitCall::MoreMessages => Ok(ExitReply::Messages(self.run_message_exits())),
            ExitCall::Retry(failure) => {
                let retry = |exit: &mut dyn Exit| exit.retry(&failure);
                let answer = self.instances.call_one(Hook::Retry, Some(&failure.message), retry)?;
                Ok(ExitReply::Retry { retry: answer.value, last_call: answer.last_call })
            }
        }
    }

    /// Passes a client's credentials to the security exit, and returns the credentials to use.
    pub fn credentials(&mut self, given: Credentials) -> Result<Credentials, String> {
        self.instances.call_one(Hook::Security, None, |exit| exit.credentials(given))
    }

    fn run_message_exits(&mut self) -> MessageVerdicts {
        let is_outgoing = self.instances.context.sends;
        let call = |exit: &mut dyn Exit, batch| exit.messages(batch);
        let (items, stop) = self.instances.run(Hook::Message, is_outgoing, &mut self.pending, call);
        let verdict = |item: Item<Message>| match item.rejection {
            Some(refusal) => Err(Box::new(refusal)),
            None => Ok(item.changed.then(|| Box::new(item.value))),
        };
        MessageVerdicts { verdicts: items.into_iter().map(verdict).collect(), stop }
    }

    /// Ends every exit. Returns the faults of the exits that fail while they end.
    pub fn end(&mut self, reason: &str) -> Vec<String> {
        self.instances.end(reason)
    }
}

/// The send and receive exits of a connection.
pub struct SegmentExits {
    instances: ExitInstances,
}

impl SegmentExits {
    pub fn new(plan: &ExitPlan, context: Arc<ExitContext>) -> Self {
        Self { instances: ExitInstances::new(plan, context, PlannedExit::is_for_segments) }
    }

    /// Creates and starts the instances.
    pub fn init(&mut self) -> Result<(), String> {
        self.instances.init()
    }

    /// Tells the exits about the partner. Returns how much of a segment they leave for frames.
    pub fn connected(&mut self, partner: &Partner) -> Result<usize, String> {
        let reserved = self.instances.reserved_bytes();
        let size = partner.segment_size;
        let room = size.saturating_sub(reserved);
        if room < MIN_SIZE {
            let manager = &self.instances.context.manager;
            return Err(format!(
                "the send exits on {manager} reserve {reserved} of the {size} bytes in a segment, \
                 but they must leave at least {MIN_SIZE} bytes free"
            ));
        }
        self.instances.connected(partner)?;
        Ok(room)
    }

    /// Runs segments through the send exits or the receive exits. If an exit closes the channel,
    /// it returns the segments before that point, and the reason.
    pub fn run(&mut self, hook: Hook, batch: Vec<Bytes>) -> (Vec<Bytes>, Option<String>) {
        let mut pending = PendingItems::new(batch);
        let mut passed = Vec::new();
        while !pending.is_empty() {
            let call = |exit: &mut dyn Exit, batch| exit.segments(hook, batch);
            let (items, stop) = self.instances.run(hook, hook == Hook::Send, &mut pending, call);
            passed.extend(items.into_iter().map(|item| item.value));
            if let Some(Stop::Close(reason) | Stop::Pause(reason)) = stop {
                return (passed, Some(reason));
            }
        }
        (passed, None)
    }

    /// Ends every exit. Returns the faults of the exits that fail while they end.
    pub fn end(&mut self, reason: &str) -> Vec<String> {
        self.instances.end(reason)
    }
}

/// The instances of one group. Each error is a sentence for the operator that names the exit.
struct ExitInstances {
    context: Arc<ExitContext>,
    /// The exits that `init` has yet to start.
    planned: Vec<PlannedExit>,
    running: Vec<RunningExit>,
    ended: bool,
}

impl ExitInstances {
    fn new(
        plan: &ExitPlan,
        context: Arc<ExitContext>,
        is_in_group: fn(&PlannedExit) -> bool,
    ) -> Self {
        let planned = plan.exits.iter().filter(|exit| is_in_group(exit)).cloned().collect();
        Self { context, planned, running: Vec::new(), ended: false }
    }

    fn init(&mut self) -> Result<(), String> {
        for planned in self.planned.drain(..) {
            // The instance joins the list first, so that it is ended with the others even if `init`
            // fails.
            let running = self.running.push_mut(planned.instantiate(&self.context));
            let reserved = running.exit.init().map_err(|halt| running.describe_halt(halt, None))?;
            if running.has_hook(Hook::Send) {
                running.reserved_bytes = reserved;
            }
        }
        Ok(())
    }

    /// Returns how many bytes the send exits reserve in each segment.
    fn reserved_bytes(&self) -> usize {
        self.running.iter().map(|running| running.reserved_bytes).fold(0, usize::saturating_add)
    }

    fn connected(&mut self, partner: &Partner) -> Result<(), String> {
        let mut partner = Partner { reserved_later: self.reserved_bytes(), ..partner.clone() };
        for running in &mut self.running {
            partner.reserved_later = partner.reserved_later.saturating_sub(running.reserved_bytes);
            running.exit.connected(&partner).map_err(|halt| running.describe_halt(halt, None))?;
        }
        Ok(())
    }

    /// Calls the security exit or the retry exit, of which a channel has at most one each. An
    /// error names `message`, if the call is about a message.
    fn call_one<T>(
        &mut self,
        hook: Hook,
        message: Option<&Message>,
        call: impl FnOnce(&mut dyn Exit) -> ExitResult<T>,
    ) -> Result<T, String> {
        let Some(running) = self.running.iter_mut().find(|running| running.has_hook(hook)) else {
            return Err(format!("the channel has no {} exit", hook.as_str()));
        };
        call(running.exit.as_mut())
            .map_err(|halt| running.describe_halt(halt, message.and_then(Message::label)))
    }

    /// Runs pending items through the chain. Outgoing data runs through the list forwards, and
    /// incoming data backwards.
    fn run<T: BatchItem>(
        &mut self,
        hook: Hook,
        is_outgoing: bool,
        pending: &mut PendingItems<T>,
        call: impl Fn(&mut dyn Exit, Vec<T>) -> BatchAnswers<T>,
    ) -> (Vec<Item<T>>, Option<Stop>) {
        // The list is empty once the exits have ended, and an empty chain would pass everything.
        if self.ended {
            return (
                Vec::new(),
                Some(Stop::Close(
                    "the channel's exits cannot be called, because they have already been shut \
                     down"
                        .into(),
                )),
            );
        }
        let exits = self.running.iter_mut();
        if is_outgoing {
            chain::run(exits, hook, pending, call)
        } else {
            chain::run(exits.rev(), hook, pending, call)
        }
    }

    fn end(&mut self, reason: &str) -> Vec<String> {
        self.ended = true;
        self.running.drain(..).filter_map(|mut running| running.end(reason).err()).collect()
    }
}
