//! The agent's proxy for an instance that runs in a helper. It checks every reply, because the
//! library may have overwritten the helper's memory.

use super::library_protocol::{BatchReply, HookCall, HookRequest, Packed};
use super::process::{GARBLED_REPLY, Helper};
use super::timeouts::Timeouts;
use crate::context::{ExitContext, ExitSetup};
use crate::exit::{
    Answer, BatchAnswers, Exit, ExitResult, Halt, Hook, MAX_DELAY, MAX_TOKEN, Verdict,
};
use crate::library::LibraryAbi;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use xmitq_core::exit_call::{Credentials, FailedDelivery, Partner, Retry, SecurityStep};
use xmitq_core::message::text::clipped;
use xmitq_core::message::{EnvelopeCodec, Message};
use xmitq_core::wire::Chunks;

pub struct IsolatedExit {
    /// Once the helper has failed, this holds the fault, which every later call returns.
    helper: Result<Helper, Halt>,
    abi: &'static str,
    setup: ExitSetup,
    context: Arc<ExitContext>,
    segment_size: usize,
}

impl IsolatedExit {
    pub fn new(
        helper: Helper,
        abi: &dyn LibraryAbi,
        setup: &ExitSetup,
        context: &Arc<ExitContext>,
    ) -> Self {
        Self {
            helper: Ok(helper),
            abi: abi.name(),
            setup: setup.clone(),
            context: context.clone(),
            segment_size: 0,
        }
    }

    /// Calls a hook in the helper. Returns the reply, and the packed items that came with it.
    fn call_with_items<R: DeserializeOwned, T: Packed>(
        &mut self,
        hook_name: &str,
        call: HookCall,
        items: &[T],
    ) -> ExitResult<(R, Vec<Bytes>)> {
        let helper = self.helper.as_mut().map_err(|halt| halt.clone())?;
        let mut packed = Chunks::default();
        let mut envelopes = EnvelopeCodec::default();
        for item in items {
            item.pack(&mut envelopes, &mut packed);
        }
        let timeouts = if items.is_empty() {
            Timeouts::capped(helper.timeout(), Some(&self.context))
        } else {
            Timeouts::full(helper.timeout(), &self.context)
        };
        let request = HookRequest { call, user: self.context.user() };
        match helper.request(&request, packed, items.len(), timeouts) {
            Ok(reply) => Ok((reply.value, reply.items)),
            Err(failure) => Err(self.fail(failure.in_hook(hook_name), failure.call_index)),
        }
    }

    fn call<R: DeserializeOwned>(&mut self, hook_name: &str, call: HookCall) -> ExitResult<R> {
        let (reply, _) = self.call_with_items::<ExitResult<R>, Bytes>(hook_name, call, &[])?;
        reply
    }

    /// Kills the helper, and returns the fault.
    fn fail(&mut self, problem: String, item: Option<usize>) -> Halt {
        let halt = Halt::Fault { problem, item };
        self.helper = Err(halt.clone());
        halt
    }

    fn fail_for_garbled_reply(&mut self, hook: Hook) -> Halt {
        self.fail(format!("{GARBLED_REPLY} in its {} hook", hook.as_str()), None)
    }

    fn adopt_user(&self, user: Option<String>) {
        if let Some(user) = user {
            self.context.set_user(clipped(&user));
        }
    }

    /// Calls a hook for a batch. `may_replace` says whether its second argument is a valid
    /// replacement for its first.
    fn call_batch<T: Packed>(
        &mut self,
        hook: Hook,
        call: HookCall,
        batch: &[T],
        may_replace: impl Fn(&T, &T) -> bool,
    ) -> BatchAnswers<T> {
        let (answers, replacements) = match self.call_with_items(hook.as_str(), call, batch) {
            Ok(reply) => reply,
            Err(halt) => return vec![Err(halt)],
        };
        attach_replacements(hook, batch, answers, &replacements, may_replace)
            .unwrap_or_else(|| vec![Err(self.fail_for_garbled_reply(hook))])
    }
}

/// Joins a helper's answers with the replacements, which it sends separately. Returns `None` if the
/// reply is not one that a healthy helper could have sent.
fn attach_replacements<T: Packed>(
    hook: Hook,
    batch: &[T],
    BatchReply { count, mut exceptions }: BatchReply,
    replacements: &[Bytes],
    may_replace: impl Fn(&T, &T) -> bool,
) -> Option<BatchAnswers<T>> {
    let mut replacements = replacements.iter();
    let mut attached = Vec::with_capacity(batch.len());
    let mut envelopes = EnvelopeCodec::default();
    for (index, original) in batch.iter().enumerate().take(count) {
        let answer = match exceptions.remove(&index).unwrap_or(Ok(Verdict::Pass.into())) {
            Ok(answer) => answer,
            Err(halt) => {
                attached.push(Err(halt));
                continue;
            }
        };
        let verdict = match &answer.value {
            Verdict::Pass => Verdict::Pass,
            Verdict::Reject(refusal) if hook == Hook::Message => Verdict::Reject(refusal.clone()),
            Verdict::Reject(_) => return None,
            Verdict::Replace(()) => {
                let replacement = T::unpack(replacements.next()?, &mut envelopes)?;
                if !may_replace(original, &replacement) {
                    return None;
                }
                Verdict::Replace(replacement)
            }
        };
        attached.push(Ok(answer.with_value(verdict)));
    }
    (!attached.is_empty()).then_some(attached)
}

impl Exit for IsolatedExit {
    fn init(&mut self) -> ExitResult<usize> {
        let call = HookCall::Init {
            abi: self.abi.into(),
            setup: self.setup.clone(),
            context: self.context.clone(),
        };
        self.call("init", call)
    }

    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        self.segment_size = partner.segment_size;
        self.call("connected", HookCall::Connected(partner.clone()))
    }

    fn end(&mut self, reason: &str) -> ExitResult<()> {
        // If the helper failed earlier, that fault has already been reported.
        if self.helper.is_ok() {
            self.call::<()>("end", HookCall::End(reason.into()))?;
        }
        if let Ok(helper) = &mut self.helper {
            helper.wait_for_end(Timeouts::capped(helper.timeout(), Some(&self.context)));
        }
        Ok(())
    }

    fn security(&mut self, turn: u32, token: &[u8]) -> ExitResult<SecurityStep> {
        let call = HookCall::Security { turn, token: Bytes::copy_from_slice(token) };
        let (step, user) = self.call("security", call)?;
        if matches!(&step, SecurityStep::Token { token, .. } if token.len() > MAX_TOKEN) {
            return Err(self.fail_for_garbled_reply(Hook::Security));
        }
        self.adopt_user(user);
        Ok(step)
    }

    fn credentials(&mut self, given: Credentials) -> ExitResult<Credentials> {
        let (credentials, user) = self.call("security", HookCall::Credentials(given))?;
        self.adopt_user(user);
        Ok(credentials)
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        let max_len = self.segment_size;
        self.call_batch(hook, HookCall::Segments(hook), &batch, |_, new| new.len() <= max_len)
    }

    fn messages(&mut self, batch: Vec<Message>) -> BatchAnswers<Message> {
        let same_lane = |old: &Message, new: &Message| old.content.lane() == new.content.lane();
        self.call_batch(Hook::Message, HookCall::Messages, &batch, same_lane)
    }

    fn retry(&mut self, failure: &FailedDelivery) -> ExitResult<Answer<Retry>> {
        let call = HookCall::Retry { refusal: failure.why.clone(), attempts: failure.attempts };
        let (answer, _): (ExitResult<Answer<Retry>>, _) =
            self.call_with_items("retry", call, std::slice::from_ref(&failure.message))?;
        let answer = answer?;
        if matches!(answer.value, Retry::After(delay) if delay > MAX_DELAY) {
            return Err(self.fail_for_garbled_reply(Hook::Retry));
        }
        Ok(answer)
    }
}
