//! Calling a library's hooks, and checking what they answer.
//!
//! # Safety
//! Each hook has the signature that the header gives it, its library is never unloaded,
//! and all that it is passed outlives the call. Every `unsafe` call below rests on that.

use super::Hosted;
use super::abi::{self, *};
use super::draft::Draft;
use super::host::{HOST, Log, Scratch, Shell};
use super::value::Lent;
use crate::{
    Answer, Answered, Answers, Exit, ExitContext, Halt, Hook, MAX_TOKEN, Setup, Verdict, each,
    not_offered,
};
use bytes::Bytes;
use std::cell::{RefCell, UnsafeCell};
use std::ptr::{from_ref, null, null_mut};
use std::rc::Rc;
use std::sync::Arc;
use xmitq_core::exit_call;
use xmitq_core::exit_call::{Partner, Retry, SecurityStep};
use xmitq_core::message::{Message, Reason};

pub struct Instance {
    hooks: Hooks,
    /// Not a `Box`, which would claim that C has no pointer to it.
    shell: Rc<Shell>,
    for_segments: bool,
    segment_size: usize,
    /// What the shell points to.
    lent: Lent,
}

/// A hook's answer, and what it did before giving it.
struct Said {
    answer: u32,
    scratch: Scratch,
}

impl Instance {
    pub(super) fn new(hooks: Hooks, setup: &Setup, site: &Arc<ExitContext>, log: Log) -> Self {
        let mut lent = Lent::default();
        let public = describe(setup, site, &mut lent);
        let for_segments = public.kind == SEGMENT_EXIT;
        let lend = |(key, values): &(String, Vec<String>)| {
            (key.clone(), values.iter().map(|value| lent.text(value)).collect())
        };
        let shell = Shell {
            public: UnsafeCell::new(public),
            log,
            site: site.clone(),
            settings: setup.settings.0.iter().map(lend).collect(),
            scratch: RefCell::default(),
        };
        Self { hooks, shell: Rc::new(shell), for_segments, segment_size: 0, lent }
    }

    fn call(&self, scratch: Scratch, hook: impl FnOnce(*mut abi::Instance) -> u32) -> Said {
        self.shell.scratch.replace(scratch);
        let answer = hook(Rc::as_ptr(&self.shell).cast_mut().cast());
        Said { answer, scratch: self.shell.scratch.take() }
    }

    fn call_plain(&self, name: &str, hook: Option<PlainHook>, scratch: Scratch) -> Answered<usize> {
        // SAFETY: the module's contract.
        let mut said = self.call(scratch, |this| hook.map_or(PASS, |hook| unsafe { hook(this) }));
        said.check(name, &[PASS], 0).map(|_| said.scratch.reserved)
    }

    fn with_draft(
        &self,
        hook: Hook,
        message: Message,
        call: impl FnOnce(*mut abi::Instance, *const abi::Message) -> u32,
    ) -> (Said, Draft) {
        let draft = RefCell::new(Draft::new(message, hook == Hook::Message));
        let mut said = self.call(Scratch { hook: Some(hook), ..Scratch::default() }, |this| {
            call(this, from_ref(&draft).cast())
        });
        let mut draft = draft.into_inner();
        said.scratch.mistake = said.scratch.mistake.or(draft.take_mistake());
        (said, draft)
    }
}

impl Hosted for Instance {
    fn segment(&mut self, hook: Hook, segment: Bytes) -> Answered<Answer<Verdict<Bytes>>> {
        let function = if hook == Hook::Send { self.hooks.send } else { self.hooks.receive };
        let function = function.ok_or_else(|| not_offered(hook))?;
        let scratch =
            Scratch { hook: Some(hook), max_output: self.segment_size, ..Scratch::default() };
        // SAFETY: the module's contract.
        let mut said =
            self.call(scratch, |this| unsafe { function(this, segment.as_ptr(), segment.len()) });
        let verdict = match said.check(hook.word(), &[PASS, REPLACE], SKIP_REST | LAST_CALL)? {
            REPLACE => Verdict::Replace(std::mem::take(&mut said.scratch.output).into()),
            _ => Verdict::Pass,
        };
        Ok(said.with_flags(verdict))
    }

    fn message(&mut self, message: Message) -> Answered<Answer<Verdict<Message>>> {
        let function = self.hooks.message.ok_or_else(|| not_offered(Hook::Message))?;
        // SAFETY: the module's contract.
        let (mut said, draft) =
            self.with_draft(Hook::Message, message, |this, draft| unsafe { function(this, draft) });
        let verdict = match said.check("message", &[PASS, REJECT, PAUSE], SKIP_REST | LAST_CALL)? {
            REJECT => Verdict::Reject(Reason::RejectedByExit.because(said.explanation())),
            _ => draft.finish(),
        };
        Ok(said.with_flags(verdict))
    }
}

fn describe(setup: &Setup, site: &ExitContext, lent: &mut Lent) -> abi::Instance {
    let kind = match setup.hooks[..] {
        [Hook::Security] => SECURITY_EXIT,
        [Hook::Message] => MESSAGE_EXIT,
        [Hook::Retry] => RETRY_EXIT,
        _ => SEGMENT_EXIT,
    };
    abi::Instance {
        size: size_of::<abi::Instance>() as u32,
        kind,
        host: &HOST,
        state: null_mut(),
        sends: site.sends.into(),
        dialled: site.dialled.into(),
        checking: site.address.is_none().into(),
        port: site.address.map_or(0, |address| address.port().into()),
        address: lent
            .text(site.address.map(|address| address.ip().to_string()).unwrap_or_default()),
        partner: lent.text(&site.partner),
        manager: lent.text(&site.manager),
        channel: lent.text(&site.channel),
        channel_type: lent.text(&site.channel_type),
        name: lent.text(&setup.name),
        directory: lent.text(setup.directory.as_encoded_bytes()),
        certificate: null(),
        certificate_len: 0,
        segment_size: 0,
        binding: [0; 32],
    }
}

impl Said {
    /// Returns the answer without its flags, if the hook may give it and may go on.
    fn check(&mut self, hook: &str, allowed: &[u32], flags: u32) -> Answered<u32> {
        match (self.answer & !flags, self.scratch.mistake.take()) {
            (CLOSE, _) => Err(Halt::Close(self.explanation())),
            (code, _) if !allowed.contains(&code) => {
                Err(Halt::Close(format!("{:#x} is not an answer of the {hook} hook", self.answer)))
            }
            (REFUSE, _) => Err(Halt::Refuse(self.explanation())),
            (PAUSE, _) => Err(Halt::Pause(self.explanation())),
            (code, Some(mistake)) if code != REJECT => Err(Halt::Close(mistake)),
            (code, _) => Ok(code),
        }
    }

    fn explanation(&mut self) -> String {
        self.scratch.explanation.take().unwrap_or_else(|| "it gave no reason".into())
    }

    fn with_flags<T>(&self, value: T) -> Answer<T> {
        Answer {
            value,
            skip_rest: self.answer & SKIP_REST != 0,
            show_rest: false,
            last_call: self.answer & LAST_CALL != 0,
        }
    }
}

impl Exit for Instance {
    fn init(&mut self) -> Answered<usize> {
        self.call_plain(
            "init",
            self.hooks.init,
            Scratch { may_reserve: self.for_segments, ..Scratch::default() },
        )
    }

    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        // SAFETY: no hook is running, so nothing else reads or writes the instance.
        let public = unsafe { &mut *self.shell.public.get() };
        if let Some(certificate) = &partner.certificate {
            (public.certificate, public.certificate_len) =
                (self.lent.bytes(certificate.clone()), certificate.len());
        }
        (public.binding, public.segment_size) = (partner.binding, partner.segment_size);
        self.segment_size = partner.segment_size;
        self.call_plain("connected", self.hooks.connected, Scratch::default()).map(drop)
    }

    fn end(&mut self, why: &str) -> Answered<()> {
        let Some(end) = self.hooks.end else { return Ok(()) };
        let why = self.lent.text(why);
        self.call(Scratch::default(), |this| {
            // SAFETY: the module's contract.
            unsafe { end(this, why) };
            PASS
        });
        Ok(())
    }

    fn security(&mut self, turn: u32, token: &[u8]) -> Answered<SecurityStep> {
        let function = self.hooks.security.ok_or_else(|| not_offered(Hook::Security))?;
        let scratch =
            Scratch { hook: Some(Hook::Security), max_output: MAX_TOKEN, ..Scratch::default() };
        // SAFETY: the module's contract.
        let mut said =
            self.call(scratch, |this| unsafe { function(this, turn, token.as_ptr(), token.len()) });
        Ok(match said.check("security", &[ACCEPT, REFUSE, SEND_TOKEN, SEND_AND_REQUIRE], 0)? {
            ACCEPT => SecurityStep::Accept,
            code => SecurityStep::Token {
                token: said.scratch.output.into(),
                required: code == SEND_AND_REQUIRE,
            },
        })
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> Answers<Bytes> {
        each(batch, |segment| self.segment(hook, segment))
    }

    fn messages(&mut self, batch: Vec<Message>) -> Answers<Message> {
        each(batch, |message| self.message(message))
    }

    fn retry(
        &mut self,
        exit_call::FailedDelivery { message, why, attempts }: &exit_call::FailedDelivery,
    ) -> Answered<Answer<Retry>> {
        let function = self.hooks.retry.ok_or_else(|| not_offered(Hook::Retry))?;
        let mut lent = Lent::default();
        let (reason, detail) = (lent.text(why.reason.as_str()), lent.text(&why.detail));
        let failure =
            Failure { size: size_of::<Failure>() as u32, attempts: *attempts, reason, detail };
        // SAFETY: the module's contract.
        let call = |this, draft| unsafe { function(this, draft, from_ref(&failure)) };
        let (mut said, _) = self.with_draft(Hook::Retry, message.clone(), call);
        let retry = match said.check("retry", &[RETRY, GIVE_UP], LAST_CALL)? {
            RETRY => Retry::After(said.scratch.delay.unwrap_or(self.shell.site.put_retry_interval)),
            _ => Retry::GiveUp,
        };
        Ok(said.with_flags(retry))
    }
}
