//! The agent's proxy for one instance of a program.

use super::answers::{self, Call, Checked, Problem};
use super::exception::{Origin, Secrets};
use super::loaded::Started;
use super::protocol::{HookRequest, InitRequest, Request};
use super::values::{pack_data, pack_message};
use bytes::Bytes;
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xmitq_core::exit_call::{FailedDelivery, Partner, Retry, SecurityStep};
use xmitq_core::message::Message;
use xmitq_core::wire::Chunks;
use xmitq_exit_base::helper::{GARBLED_REPLY, Helper, Timeouts};
use xmitq_exit_base::{
    Answer, BatchAnswers, BatchItem, Exit, ExitContext, ExitResult, ExitSetup, Halt, Hook, Verdict,
};

/// A request ends with the item that takes it to this size, so that a full window of messages does
/// not count against the exit's memory all at once.
const MAX_REQUEST: usize = 4 << 20;

pub struct ProgramExit {
    /// Once the helper has failed, this holds the fault, which every later call returns.
    helper: Result<Helper, Halt>,
    origin: Origin,
    scratch: PathBuf,
    pub(super) setup: ExitSetup,
    context: Arc<ExitContext>,
    segment_size: usize,
}

impl ProgramExit {
    pub fn new(
        started: Started,
        setup: &ExitSetup,
        secrets: &Secrets,
        context: &Arc<ExitContext>,
    ) -> Self {
        let Started { helper, mut origin, scratch, .. } = started;
        origin.secrets = secrets.clone();
        let (setup, context) = (setup.clone(), context.clone());
        Self { helper: Ok(helper), origin, scratch, setup, context, segment_size: 0 }
    }

    /// Sends a request about `item_count` items, whose frames are `items`. There is at least one
    /// answer.
    pub(super) fn exchange(
        &mut self,
        hook: &str,
        request: impl Serialize,
        items: Chunks,
        item_count: usize,
    ) -> ExitResult<Vec<Call>> {
        let helper = self.helper.as_mut().map_err(|halt| halt.clone())?;
        let timeouts = if matches!(hook, "send" | "receive" | "message" | "retry") {
            Timeouts::full(helper.timeout(), &self.context)
        } else {
            Timeouts::capped(helper.timeout(), Some(&self.context))
        };
        let request = HookRequest { request, user: self.context.user() };
        let (problem, item) = match helper.request(&request, items, item_count, timeouts) {
            Ok(reply) => match answers::calls(reply, item_count.max(1), &self.origin.secrets) {
                Ok(calls) => return Ok(calls),
                Err(what) => (format!("{GARBLED_REPLY} ({what}) in its {hook} hook"), None),
            },
            Err(failure) => (failure.in_hook(hook), failure.call_index),
        };
        let fault = Halt::Fault { problem, item };
        self.helper = Err(fault.clone());
        Err(fault)
    }

    /// Calls a hook once. `item` holds the frames of its token or message, if it has one.
    fn call<T>(
        &mut self,
        hook: &str,
        request: Request,
        item: Chunks,
        read: impl FnOnce(Call) -> Checked<T>,
    ) -> ExitResult<T> {
        let item_count = usize::from(!item.is_empty());
        let call = self.exchange(hook, request, item, item_count)?.remove(0);
        read(call).map_err(|problem| self.halt_for(problem, hook, 0))
    }

    fn call_batch<T: BatchItem>(
        &mut self,
        hook: Hook,
        request: Request,
        batch: Vec<T>,
        pack: impl Fn(&T, &mut Chunks),
        read: impl Fn(Call, T) -> Checked<Answer<Verdict<T>>>,
    ) -> BatchAnswers<T> {
        let mut items = Chunks::default();
        let (mut count, mut size) = (0, 0);
        while count < batch.len() && size < MAX_REQUEST {
            pack(&batch[count], &mut items);
            size += batch[count].size();
            count += 1;
        }
        let calls = match self.exchange(hook.as_str(), request, items, count) {
            Ok(calls) => calls,
            Err(halt) => return vec![Err(halt)],
        };
        let mut answers = Vec::new();
        for (index, (call, item)) in calls.into_iter().zip(batch).enumerate() {
            let answer = read(call, item).map_err(|why| self.halt_for(why, hook.as_str(), index));
            if !matches!(answers.push_mut(answer), Ok(Answer { last_call: false, .. })) {
                break;
            }
        }
        answers
    }

    /// `index` is the position of the call in its request.
    fn halt_for(&self, problem: Problem, hook: &str, index: usize) -> Halt {
        match problem {
            Problem::Halt(halt) => halt,
            Problem::Invalid(why) => Halt::Close(why),
            Problem::Raised(exception) => {
                if let Ok(helper) = &self.helper {
                    self.origin.log_traceback(&exception, helper);
                }
                let problem = self.origin.describe_in_hook(&exception, hook);
                Halt::Fault { problem, item: Some(index) }
            }
        }
    }

    /// Waits for the helper to end after `end`. Returns whether it has.
    pub(super) fn wait_for_end(&mut self) -> bool {
        let Ok(helper) = &mut self.helper else { return true };
        helper.wait_for_end(Timeouts::capped(helper.timeout(), Some(&self.context)))
    }
}

impl Exit for ProgramExit {
    fn init(&mut self) -> ExitResult<usize> {
        let (setup, context, scratch) =
            (self.setup.clone(), self.context.clone(), self.scratch.clone());
        let kind = match setup.hooks[..] {
            [Hook::Security] => "security",
            [Hook::Message] => "message",
            [Hook::Retry] => "retry",
            _ => "segment",
        };
        let request = InitRequest {
            name: &setup.name,
            kind,
            settings: setup.settings.0.iter().map(|(key, values)| (&**key, &**values)).collect(),
            directory: Path::new(&setup.directory),
            scratch: &scratch,
            manager: &context.manager,
            partner: &context.partner,
            channel: &context.channel,
            channel_type: &context.channel_type,
            sends: context.sends,
            dialled: context.dialled,
            checking: context.address.is_none(),
            address: context.address.map(|address| address.ip().to_string()),
            port: context.address.map(|address| address.port()),
        };
        let read = |call: Call| call.init(kind == "segment");
        self.call("init", Request::Init(request), Chunks::default(), read)
    }

    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        self.segment_size = partner.segment_size;
        let request = Request::Connected {
            certificate: partner.certificate.as_ref().map(hex::encode),
            binding: hex::encode(partner.binding),
            segment_size: partner.segment_size,
        };
        self.call("connected", request, Chunks::default(), |call| call.plain("connected"))
    }

    fn end(&mut self, reason: &str) -> ExitResult<()> {
        // If the helper failed earlier, that fault has already been reported.
        if self.helper.is_err() {
            return Ok(());
        }
        let request = Request::End { reason };
        let ended = self.call("end", request, Chunks::default(), |call| call.plain("end"));
        self.wait_for_end();
        ended
    }

    fn security(&mut self, turn: u32, token: &[u8]) -> ExitResult<SecurityStep> {
        let mut item = Chunks::default();
        pack_data(token, &mut item);
        let (step, user) =
            self.call("security", Request::Security { turn }, item, Call::security)?;
        if let Some(user) = user {
            self.context.set_user(user);
        }
        Ok(step)
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        let request = if hook == Hook::Send { Request::Send } else { Request::Receive };
        let max_len = self.segment_size;
        let read = |call: Call, _| call.segment(hook.as_str(), max_len);
        self.call_batch(hook, request, batch, |segment, out| pack_data(segment, out), read)
    }

    fn messages(&mut self, batch: Vec<Message>) -> BatchAnswers<Message> {
        self.call_batch(Hook::Message, Request::Message, batch, pack_message, Call::message)
    }

    fn retry(&mut self, failure: &FailedDelivery) -> ExitResult<Answer<Retry>> {
        let FailedDelivery { message, why, attempts } = failure;
        let request = Request::Retry {
            attempts: *attempts,
            reason: why.reason.as_str(),
            detail: &why.detail,
        };
        let mut item = Chunks::default();
        pack_message(message, &mut item);
        let default_delay = self.context.put_retry_interval;
        self.call("retry", request, item, |call| call.retry(default_delay))
    }
}
