//! Calls a library's hooks, and checks what they answer.
//!
//! # Safety
//! Each hook has the signature that the header gives it, and its library is never unloaded. So a
//! call of a hook is sound if its arguments outlive the call.

use super::callbacks::{CALLBACKS, CallState, InstanceData};
use super::message::LentMessage;
use super::value::LentData;
use crate::draft::Draft;
use bytes::Bytes;
use std::cell::{RefCell, UnsafeCell};
use std::collections::BTreeMap;
use std::ptr::{from_ref, null, null_mut};
use std::rc::Rc;
use std::sync::Arc;
use xmitq_core::exit_call::{FailedDelivery, Partner, Retry, SecurityStep};
use xmitq_core::message::{Message, Reason};
use xmitq_exit::abi::{
    self, ACCEPT, CLOSE, GIVE_UP, LAST_CALL, PASS, PAUSE, REFUSE, REJECT, REPLACE, RETRY,
    SEND_AND_REQUIRE, SEND_TOKEN, SKIP_REST,
};
use xmitq_exit_base::library::{LibraryExit, LogFn};
use xmitq_exit_base::{
    Answer, BatchAnswers, Exit, ExitContext, ExitResult, ExitSetup, Halt, Hook, ItemAnswer,
    MAX_TOKEN, Verdict, answer_each, not_offered,
};

pub struct Instance {
    hooks: abi::Hooks,
    /// This is not a `Box`, which would promise the compiler that C has no pointer to the data.
    data: Rc<InstanceData>,
    is_for_segments: bool,
    segment_size: usize,
    /// The texts that `data` points to.
    lent: LentData,
}

impl Instance {
    pub fn new(
        hooks: abi::Hooks,
        setup: &ExitSetup,
        context: &Arc<ExitContext>,
        log: LogFn,
    ) -> Self {
        let mut lent = LentData::default();
        let public = public_instance(setup, context, &mut lent);
        let is_for_segments = public.kind == abi::SEGMENT_EXIT;
        let mut settings = BTreeMap::new();
        for (key, values) in &setup.settings.0 {
            settings.insert(key.clone(), values.iter().map(|value| lent.text(value)).collect());
        }
        let data = InstanceData {
            public: UnsafeCell::new(public),
            log,
            context: context.clone(),
            settings,
            call: RefCell::default(),
        };
        Self { hooks, data: Rc::new(data), is_for_segments, segment_size: 0, lent }
    }

    /// Runs `hook` with the pointer to the instance, while the callbacks work on `state`.
    fn call(&self, state: CallState, hook: impl FnOnce(*mut abi::Instance) -> u32) -> CallResult {
        self.data.call.replace(state);
        let answer = hook(Rc::as_ptr(&self.data).cast_mut().cast());
        CallResult { answer, state: self.data.call.take() }
    }

    /// Calls `init` or `connected`, which a library need not have.
    fn call_optional_hook(
        &self,
        name: &str,
        hook: Option<abi::PlainHook>,
        state: CallState,
    ) -> ExitResult<CallState> {
        let Some(hook) = hook else { return Ok(state) };
        // SAFETY: the instance outlives the call.
        let mut result = self.call(state, |instance| unsafe { hook(instance) });
        result.check(name, &[PASS], 0)?;
        Ok(result.state)
    }

    /// Calls a hook that is given a message. Only the message hook may change the message.
    fn call_with_message(
        &self,
        hook: Hook,
        message: Message,
        call: impl FnOnce(*mut abi::Instance, *const abi::Message) -> u32,
    ) -> (CallResult, Draft) {
        let held = RefCell::new(LentMessage::new(message, hook == Hook::Message));
        let state = CallState { hook: Some(hook), ..CallState::default() };
        let mut result = self.call(state, |instance| call(instance, from_ref(&held).cast()));
        let mut held = held.into_inner();
        result.state.misuse = result.state.misuse.or(held.take_misuse());
        (result, held.draft)
    }
}

/// Builds the `xmitq_instance` that C sees.
fn public_instance(setup: &ExitSetup, context: &ExitContext, lent: &mut LentData) -> abi::Instance {
    let kind = match setup.hooks[..] {
        [Hook::Security] => abi::SECURITY_EXIT,
        [Hook::Message] => abi::MESSAGE_EXIT,
        [Hook::Retry] => abi::RETRY_EXIT,
        _ => abi::SEGMENT_EXIT,
    };
    let ip = context.address.map(|address| address.ip().to_string()).unwrap_or_default();
    abi::Instance {
        size: size_of::<abi::Instance>() as u32,
        kind,
        host: &CALLBACKS,
        state: null_mut(),
        sends: context.sends.into(),
        dialled: context.dialled.into(),
        checking: context.address.is_none().into(),
        port: context.address.map_or(0, |address| address.port().into()),
        address: lent.text(ip),
        partner: lent.text(&context.partner),
        manager: lent.text(&context.manager),
        channel: lent.text(&context.channel),
        channel_type: lent.text(&context.channel_type),
        name: lent.text(&setup.name),
        directory: lent.text(setup.directory.as_encoded_bytes()),
        certificate: null(),
        certificate_len: 0,
        segment_size: 0,
        binding: [0; 32],
    }
}

impl Exit for Instance {
    fn init(&mut self) -> ExitResult<usize> {
        let state = CallState { may_reserve: self.is_for_segments, ..CallState::default() };
        Ok(self.call_optional_hook("init", self.hooks.init, state)?.reserved)
    }

    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        // SAFETY: no hook is running, so nothing else reads or writes the instance.
        let public = unsafe { &mut *self.data.public.get() };
        if let Some(certificate) = &partner.certificate {
            public.certificate = self.lent.bytes(certificate.clone());
            public.certificate_len = certificate.len();
        }
        public.binding = partner.binding;
        public.segment_size = partner.segment_size;
        self.segment_size = partner.segment_size;
        self.call_optional_hook("connected", self.hooks.connected, CallState::default())?;
        Ok(())
    }

    fn end(&mut self, reason: &str) -> ExitResult<()> {
        let Some(end) = self.hooks.end else { return Ok(()) };
        let reason = self.lent.text(reason);
        self.call(CallState::default(), |instance| {
            // SAFETY: the instance and the reason outlive the call.
            unsafe { end(instance, reason) };
            PASS
        });
        Ok(())
    }

    fn security(&mut self, turn: u32, token: &[u8]) -> ExitResult<SecurityStep> {
        let function = self.hooks.security.ok_or_else(|| not_offered(Hook::Security))?;
        let state =
            CallState { hook: Some(Hook::Security), max_output: MAX_TOKEN, ..CallState::default() };
        // SAFETY: the instance and the token outlive the call.
        let call = |instance| unsafe { function(instance, turn, token.as_ptr(), token.len()) };
        let mut result = self.call(state, call);
        match result.check("security", &[ACCEPT, REFUSE, SEND_TOKEN, SEND_AND_REQUIRE], 0)? {
            ACCEPT => Ok(SecurityStep::Accept),
            code => Ok(SecurityStep::Token {
                token: result.take_output(),
                required: code == SEND_AND_REQUIRE,
            }),
        }
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        answer_each(batch, |segment| self.segment(hook, segment))
    }

    fn messages(&mut self, batch: Vec<Message>) -> BatchAnswers<Message> {
        answer_each(batch, |message| self.message(message))
    }

    fn retry(&mut self, failure: &FailedDelivery) -> ExitResult<Answer<Retry>> {
        let function = self.hooks.retry.ok_or_else(|| not_offered(Hook::Retry))?;
        let mut lent = LentData::default();
        let c_failure = abi::Failure {
            size: size_of::<abi::Failure>() as u32,
            attempts: failure.attempts,
            reason: lent.text(failure.why.reason.as_str()),
            detail: lent.text(&failure.why.detail),
        };
        // SAFETY: the instance, the draft and the failure with its texts outlive the call.
        let call = |instance, draft| unsafe { function(instance, draft, from_ref(&c_failure)) };
        let (mut result, _) = self.call_with_message(Hook::Retry, failure.message.clone(), call);
        let delay = result.state.delay.unwrap_or(self.data.context.put_retry_interval);
        let retry = match result.check("retry", &[RETRY, GIVE_UP], LAST_CALL)? {
            RETRY => Retry::After(delay),
            _ => Retry::GiveUp,
        };
        Ok(result.to_answer(retry))
    }
}

impl LibraryExit for Instance {
    fn segment(&mut self, hook: Hook, segment: Bytes) -> ItemAnswer<Bytes> {
        let function = if hook == Hook::Send { self.hooks.send } else { self.hooks.receive };
        let function = function.ok_or_else(|| not_offered(hook))?;
        let state =
            CallState { hook: Some(hook), max_output: self.segment_size, ..CallState::default() };
        // SAFETY: the instance and the segment outlive the call.
        let call = |instance| unsafe { function(instance, segment.as_ptr(), segment.len()) };
        let mut result = self.call(state, call);
        let verdict = match result.check(hook.as_str(), &[PASS, REPLACE], SKIP_REST | LAST_CALL)? {
            REPLACE => Verdict::Replace(result.take_output()),
            _ => Verdict::Pass,
        };
        Ok(result.to_answer(verdict))
    }

    fn message(&mut self, message: Message) -> ItemAnswer<Message> {
        let function = self.hooks.message.ok_or_else(|| not_offered(Hook::Message))?;
        // SAFETY: the instance and the draft outlive the call.
        let call = |instance, draft| unsafe { function(instance, draft) };
        let (mut result, draft) = self.call_with_message(Hook::Message, message, call);
        let code = result.check("message", &[PASS, REJECT, PAUSE], SKIP_REST | LAST_CALL)?;
        let verdict = match code {
            REJECT => Verdict::Reject(Reason::RejectedByExit.because(result.take_explanation())),
            _ => draft.finish(),
        };
        Ok(result.to_answer(verdict))
    }
}

/// A hook's answer, and what the hook did before it answered.
struct CallResult {
    answer: u32,
    state: CallState,
}

impl CallResult {
    /// Returns the answer without its flags. It is an error if the answer halts the channel, if
    /// the hook may not give that answer, or if the hook misused a callback and did not reject.
    fn check(&mut self, hook_name: &str, allowed: &[u32], allowed_flags: u32) -> ExitResult<u32> {
        let code = self.answer & !allowed_flags;
        if code != CLOSE && !allowed.contains(&code) {
            let problem = format!(
                "the {hook_name} hook returned {:#x}, which is not a valid result for that hook",
                self.answer
            );
            return Err(Halt::Close(problem));
        }
        match code {
            CLOSE => Err(Halt::Close(self.take_explanation())),
            REFUSE => Err(Halt::Refuse(self.take_explanation())),
            PAUSE => Err(Halt::Pause(self.take_explanation())),
            REJECT => Ok(code),
            _ => self.state.misuse.take().map_or(Ok(code), |misuse| Err(Halt::Close(misuse))),
        }
    }

    fn take_explanation(&mut self) -> String {
        self.state.explanation.take().unwrap_or_else(|| "the exit gave no reason".into())
    }

    fn take_output(&mut self) -> Bytes {
        std::mem::take(&mut self.state.output).into()
    }

    /// Returns an answer with the flags that the hook has set.
    fn to_answer<T>(&self, value: T) -> Answer<T> {
        Answer {
            value,
            skip_rest: self.answer & SKIP_REST != 0,
            continue_chain: false,
            last_call: self.answer & LAST_CALL != 0,
        }
    }
}
