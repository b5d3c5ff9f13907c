//! One instance of an exit. It turns each of xmitq's hooks into the matching call of IBM's
//! interface.

use crate::call::{CallResult, Function, HookState};
use crate::channel_info::ChannelInfo;
use crate::credentials::{self, LentCredentials};
use crate::definition::Definition;
use crate::retry::RetryPolicy;
use crate::security::{self, Dialogue};
use bytes::Bytes;
use std::sync::Arc;
use xmitq_core::exit_call::{Credentials, FailedDelivery, Partner, Retry, SecurityStep};
use xmitq_core::message::Message;
use xmitq_core::message::text::joined;
use xmitq_exit::abi;
use xmitq_exit_base::library::{LibraryExit, LogFn};
use xmitq_exit_base::{
    Answer, BatchAnswers, Exit, ExitContext, ExitResult, ExitSetup, Halt, Hook, ItemAnswer,
    Verdict, answer_each, not_offered,
};
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::transmission::{self, BadOutput, PresentedHeaders};
use xmitq_ibm_structures::*;
use xmitq_platform::wall_clock;

/// Send and receive exits expect a prefix before each segment: these bytes, and then the length of
/// the segment with its prefix.
const EYECATCHER: &[u8; 4] = b"TSH ";
const PREFIX_LEN: usize = 8;
/// The minimum size of the agent's buffer in a call that has no segment or message.
const MIN_BUFFER_LEN: usize = 4000;

pub struct Instance {
    hooks: Vec<HookState>,
    definition: Definition,
    context: Arc<ExitContext>,
    log: LogFn,
    ids: Ids,
    /// The longest segment, with its prefix.
    max_segment: usize,
    /// The number of bytes of a segment that are reserved for the send exits after this exit.
    reserved_later: usize,
    dialogue: Dialogue,
    retry_policy: RetryPolicy,
    credentials: Option<LentCredentials>,
}

impl Instance {
    pub fn new(
        function: Function,
        info: &ChannelInfo,
        setup: &ExitSetup,
        context: &Arc<ExitContext>,
        log: LogFn,
    ) -> Self {
        let data = setup.settings.get("data").first().map_or("", String::as_str);
        let hook_state =
            |&hook| HookState::new(function, hook, info.exit_number(hook), data, &context.partner);
        Self {
            hooks: setup.hooks.iter().map(hook_state).collect(),
            definition: Definition::new(info, context),
            context: context.clone(),
            log,
            ids: Ids::default(),
            max_segment: 0,
            reserved_later: 0,
            dialogue: Dialogue::new(context),
            retry_policy: RetryPolicy::new(info.put_retries, context.put_retry_interval),
            credentials: None,
        }
    }

    /// Makes the user that a security exit has put in the MQCD the channel's user.
    fn adopt_user(&mut self) -> ExitResult<()> {
        if let Some(user) = self.definition.take_changed_user()? {
            self.context.set_user(user);
        }
        Ok(())
    }

    fn warn_of_ignored_changes(&self, before: &MQCD) {
        let mut changed = before.changed_fields(&self.definition.read());
        if self.hooks.iter().any(|state| state.hook == Hook::Security) {
            changed.retain(|field| !field.contains("MCAUser"));
        }
        if !changed.is_empty() {
            let fields = joined(changed, ", ");
            (self.log)(
                abi::WARN,
                &format!("the exit changed {fields} in MQCD, but xmitq ignores such changes"),
            );
        }
    }
}

fn state_of(hooks: &mut [HookState], hook: Hook) -> ExitResult<&mut HookState> {
    hooks.iter_mut().find(|state| state.hook == hook).ok_or_else(|| not_offered(hook))
}

impl Exit for Instance {
    fn init(&mut self) -> ExitResult<usize> {
        let before = self.definition.read();
        let mut reserved = 0;
        for state in &mut self.hooks {
            let result = state.call(MQXR_INIT, &mut self.definition, &[], MIN_BUFFER_LEN, |_| {});
            match result.response() {
                MQXCC_OK if state.hook == Hook::Send => {
                    reserved = usize::try_from(result.parameters.ExitSpace).map_err(|_| {
                        Halt::Close(
                            "the exit set a negative ExitSpace, but ExitSpace must be 0 or more"
                                .into(),
                        )
                    })?;
                }
                MQXCC_OK => {}
                MQXCC_SUPPRESS_EXIT if state.hook != Hook::Security => state.is_suppressed = true,
                _ => return Err(result.to_close_halt()),
            }
        }
        self.warn_of_ignored_changes(&before);
        Ok(reserved)
    }

    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        self.max_segment = PREFIX_LEN + partner.segment_size;
        self.reserved_later = partner.reserved_later;
        self.dialogue.partner_has_exit = partner.has_security_exit;
        let issuer = self.definition.set_certificate(partner.certificate.as_deref());
        for state in &mut self.hooks {
            state.connected(self.max_segment, issuer);
        }
        Ok(())
    }

    fn end(&mut self, _reason: &str) -> ExitResult<()> {
        for state in self.hooks.iter_mut().rev().filter(|state| state.has_been_called) {
            state.call(MQXR_TERM, &mut self.definition, &[], MIN_BUFFER_LEN, |_| {});
        }
        Ok(())
    }

    fn security(&mut self, _turn: u32, token: &[u8]) -> ExitResult<SecurityStep> {
        let step = match self.dialogue.receive(token) {
            Some(reason) => {
                let state = state_of(&mut self.hooks, Hook::Security)?;
                let result =
                    state.call(reason, &mut self.definition, &[token], MIN_BUFFER_LEN, |_| {});
                self.dialogue.send(security::read_step(&result, state)?)
            }
            None => SecurityStep::Accept,
        };
        self.adopt_user()?;
        Ok(step)
    }

    fn credentials(&mut self, given: Credentials) -> ExitResult<Credentials> {
        let address = self.credentials.insert(LentCredentials::new(&given)).address();
        if self.context.accepts_clients() {
            self.definition.set_credentials(&given);
        }
        let state = state_of(&mut self.hooks, Hook::Security)?;
        let adjust = |parameters: &mut MQCXP| parameters.SecurityParms = address;
        let result = state.call(MQXR_SEC_PARMS, &mut self.definition, &[], MIN_BUFFER_LEN, adjust);
        if result.check(&[MQXCC_OK, MQXCC_SUPPRESS_FUNCTION])? == MQXCC_SUPPRESS_FUNCTION {
            return Err(result.to_refuse_halt());
        }
        self.adopt_user()?;
        if let Some(credentials) = credentials::read(result.parameters.SecurityParms)? {
            return Ok(credentials);
        }
        // An exit that removes the client's MQCSP removes the user with the password. A user that
        // came without a password was never in an MQCSP, and stays.
        let user = if given.password.is_none() { given.user } else { None };
        Ok(Credentials { user, password: None })
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        answer_each(batch, |segment| self.segment(hook, segment))
    }

    fn messages(&mut self, batch: Vec<Message>) -> BatchAnswers<Message> {
        answer_each(batch, |message| self.message(message))
    }

    fn retry(&mut self, failure: &FailedDelivery) -> ExitResult<Answer<Retry>> {
        let state = state_of(&mut self.hooks, Hook::Retry)?;
        if state.is_suppressed {
            return Ok(self.retry_policy.decide_without_exit(failure));
        }
        let presented = PresentedHeaders::new(&failure.message, &mut self.ids, wall_clock());
        let data = [&presented.header[..], failure.message.content.body()];
        let result = state.call(MQXR_RETRY, &mut self.definition, &data, 0, |parameters| {
            parameters.HeaderLength = presented.header.len() as i32;
            parameters.MsgRetryCount = clamped(failure.attempts.saturating_sub(1));
            parameters.MsgRetryInterval = self.retry_policy.interval_ms(failure);
            parameters.MsgRetryReason = reasons::code_for_refusal(&failure.why);
        });
        self.retry_policy.interpret(&result, failure)
    }
}

impl LibraryExit for Instance {
    fn segment(&mut self, hook: Hook, segment: Bytes) -> ItemAnswer<Bytes> {
        let state = state_of(&mut self.hooks, hook)?;
        if state.is_suppressed {
            return Ok(Answer::last(Verdict::Pass));
        }
        let prefix = [*EYECATCHER, ((PREFIX_LEN + segment.len()) as u32).to_be_bytes()].concat();
        let reserved = if hook == Hook::Send { self.reserved_later } else { 0 };
        let capacity = self.max_segment.saturating_sub(reserved);
        let result =
            state.call(MQXR_XMIT, &mut self.definition, &[&prefix, &segment], capacity, |_| {});
        result.check(&[MQXCC_OK, MQXCC_SUPPRESS_EXIT])?;
        let Some(output) = state.output(&result, self.max_segment)?.strip_prefix(&prefix[..])
        else {
            return Err(Halt::Close(
                "the exit changed the first 8 bytes of the buffer, which are reserved for the agent"
                    .into(),
            ));
        };
        if *output == segment {
            Ok(result.to_answer(Verdict::Pass))
        } else {
            Ok(result.to_answer(Verdict::Replace(Bytes::copy_from_slice(output))))
        }
    }

    fn message(&mut self, message: Message) -> ItemAnswer<Message> {
        let state = state_of(&mut self.hooks, Hook::Message)?;
        if state.is_suppressed {
            return Ok(Answer::last(Verdict::Pass));
        }
        let now = wall_clock();
        let presented = PresentedHeaders::new(&message, &mut self.ids, now);
        let data = [&presented.header[..], message.content.body()];
        let capacity = transmission::MAX_HEADER_LEN + self.context.max_message_size;
        let result = state.call(MQXR_MSG, &mut self.definition, &data, capacity, |parameters| {
            parameters.HeaderLength = presented.header.len() as i32;
        });
        let response = result.check(&[MQXCC_OK, MQXCC_SUPPRESS_EXIT, MQXCC_SUPPRESS_FUNCTION])?;
        if response == MQXCC_SUPPRESS_FUNCTION {
            let refusal = reasons::suppression_refusal(result.parameters.Feedback);
            return Ok(result.to_answer(Verdict::Reject(refusal)));
        }
        let output = state.output(&result, usize::MAX)?;
        let mut changed = match presented.apply_output(message.clone(), output, &self.ids, now) {
            Ok(changed) => changed,
            Err(BadOutput::Oversized(oversized)) => {
                return Ok(result.to_answer(Verdict::Reject(oversized.into())));
            }
            Err(BadOutput::Broken(problem)) => {
                return Err(Halt::Close(format!("the exit {problem}")));
            }
        };
        if let Some(as_author) = puts_as_author(&result, &self.context)? {
            changed.get_or_insert(message).envelope.needs_author_permission = Some(as_author);
        }
        Ok(result.to_answer(changed.map_or(Verdict::Pass, Verdict::Replace)))
    }
}

/// Returns whether the put needs the permission of the message's user and not the channel's, or
/// `None` if the exit leaves that to the channel.
fn puts_as_author(result: &CallResult, context: &ExitContext) -> ExitResult<Option<bool>> {
    let as_channel = result.has_flag(MQXR2_PUT_WITH_DEF_USERID);
    let as_author = result.has_flag(MQXR2_PUT_WITH_MSG_USERID);
    if !as_channel && !as_author {
        Ok(None)
    } else if as_channel && as_author {
        Err(Halt::Close(
            "the exit set both MQXR2_PUT_WITH_DEF_USERID and MQXR2_PUT_WITH_MSG_USERID, but only \
             one of them is allowed"
                .into(),
        ))
    } else if context.sends {
        Err(Halt::Close(
            "the exit set MQXR2_PUT_WITH_DEF_USERID or MQXR2_PUT_WITH_MSG_USERID at the sending \
             end, but these flags are valid only at the receiving end"
                .into(),
        ))
    } else {
        Ok(Some(as_author))
    }
}
