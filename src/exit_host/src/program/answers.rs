//! Checks a program's answers, and turns them into the answers of the `Exit` trait. Nothing here
//! touches a process, so that the fuzzer can run all of it.

use super::exception::Secrets;
use super::protocol::{Changes, Exception, HookReply, RawAnswer};
use super::values;
use crate::draft::Draft;
use bytes::Bytes;
use std::time::Duration;
use xmitq_core::exit_call::{Retry, SecurityStep};
use xmitq_core::message::text::{clipped, count as counted};
use xmitq_core::message::{MAX_PROPERTIES, Message, Oversized, Reason, Value};
use xmitq_exit_base::helper::Reply;
use xmitq_exit_base::{Answer, Halt, MAX_DELAY, MAX_TOKEN, MAX_USER, Verdict};

/// Why a call of a hook gave no answer that the channel can go on with.
pub enum Problem {
    /// The exit has asked to close, refuse or pause.
    Halt(Halt),
    Raised(Box<Exception>),
    /// The exit has asked for something that it may not do. The text is a whole clause.
    Invalid(String),
}

pub type Checked<T> = Result<T, Problem>;

/// One answer, with the item that came with it.
pub struct Call {
    raw: RawAnswer,
    data: Option<Bytes>,
}

/// Pairs the answers with their items. `asked` is the number of calls in the request. The error
/// says how the reply breaks the protocol.
pub fn calls(
    reply: Reply<HookReply>,
    asked: usize,
    secrets: &Secrets,
) -> Result<Vec<Call>, String> {
    let Reply { value: HookReply { mut answers }, items, counter_steps } = reply;
    let count = answers.len();
    if !(1..=asked).contains(&count) {
        return Err(format!("{} to {}", counted(count, "answer"), counted(asked, "call")));
    }
    if answers.iter().filter(|answer| answer.data).count() != items.len() {
        return Err("data frames that do not match the answers with `data`".into());
    }
    // Without the counter, the agent could neither time a call nor name the message of a crash.
    if counter_steps != 2 * count as u64 {
        return Err(format!(
            "a counter that moved by {counter_steps} for {}",
            counted(count, "call")
        ));
    }
    for reason in answers.iter_mut().filter_map(|answer| answer.reason.as_mut()) {
        *reason = secrets.hide(reason);
    }
    let mut items = items.into_iter();
    let with_data = |raw: RawAnswer| Call { data: raw.data.then(|| items.next()).flatten(), raw };
    Ok(answers.into_iter().map(with_data).collect())
}

impl Call {
    /// Reads the answer of `connected` or `end`.
    pub fn plain(mut self, hook: &str) -> Checked<()> {
        self.check_result(hook, &["pass"])?;
        self.finish(hook)
    }

    /// Reads the answer of `init`, which is how many bytes the exit reserves in each segment.
    pub fn init(mut self, is_for_segments: bool) -> Checked<usize> {
        self.check_result("init", &["pass"])?;
        let reserved = self.raw.reserve.take_if(|_| is_for_segments).unwrap_or(0);
        self.finish("init").map(|()| reserved)
    }

    /// Reads the answer of `security`, and the user that it names.
    pub fn security(mut self) -> Checked<(SecurityStep, Option<String>)> {
        let result = self.check_result("security", &["accept", "send", "ask", "refuse"])?;
        let user = self.raw.user.take();
        if user.as_ref().is_some_and(|user| !(1..=MAX_USER).contains(&user.len())) {
            let problem = format!("the user's name must be 1 to {MAX_USER} bytes long");
            return Err(Problem::Invalid(problem));
        }
        let step = if result == "accept" {
            SecurityStep::Accept
        } else {
            let token = self.take_data("token", MAX_TOKEN, "")?.unwrap_or_default();
            SecurityStep::Token { token, required: result == "ask" }
        };
        self.finish("security").map(|()| (step, user))
    }

    pub fn segment(mut self, hook: &str, max_len: usize) -> Checked<Answer<Verdict<Bytes>>> {
        self.check_result(hook, &["pass"])?;
        let hint = if hook == "send" { "; call `reserve` in the init hook for more" } else { "" };
        let verdict = self.take_data("segment", max_len, hint)?;
        let answer = self.with_flags(verdict.map_or(Verdict::Pass, Verdict::Replace));
        self.finish(hook).map(|()| answer)
    }

    pub fn message(mut self, message: Message) -> Checked<Answer<Verdict<Message>>> {
        let verdict = if self.check_result("message", &["pass", "reject", "pause"])? == "reject" {
            Verdict::Reject(Reason::RejectedByExit.because(self.take_reason()))
        } else {
            let mut draft = Draft::new(message);
            if let Some(body) = self.data.take() {
                draft.set_body(body);
            }
            if let Some(changes) = self.raw.changes.take() {
                apply(*changes, &mut draft).map_err(Problem::Invalid)?;
            }
            draft.finish()
        };
        let answer = self.with_flags(verdict);
        self.finish("message").map(|()| answer)
    }

    pub fn retry(mut self, default_delay: Duration) -> Checked<Answer<Retry>> {
        let retry = if self.check_result("retry", &["retry", "give_up"])? == "retry" {
            let delay = self.raw.delay_ms.take().map_or(default_delay, Duration::from_millis);
            if delay > MAX_DELAY {
                let problem = "the delay is longer than 1 day, which is the maximum";
                return Err(Problem::Invalid(problem.into()));
            }
            Retry::After(delay)
        } else {
            Retry::GiveUp
        };
        let answer = Answer { last_call: std::mem::take(&mut self.raw.last_call), ..retry.into() };
        self.finish("retry").map(|()| answer)
    }

    /// Returns the result, if it is one of `allowed` and lets the channel go on.
    fn check_result(&mut self, hook: &str, allowed: &[&'static str]) -> Checked<&'static str> {
        if self.raw.result == "error"
            && let Some(exception) = self.raw.error.take()
        {
            return Err(Problem::Raised(exception));
        }
        let result = allowed.iter().chain(&["close"]).find(|&&word| word == self.raw.result);
        match result.copied() {
            Some("close") => Err(Problem::Halt(Halt::Close(self.take_reason()))),
            Some("refuse") => Err(Problem::Halt(Halt::Refuse(self.take_reason()))),
            Some("pause") => Err(Problem::Halt(Halt::Pause(self.take_reason()))),
            Some(result) => Ok(result),
            None => Err(Problem::Invalid(format!(
                "the {hook} hook answered `{:.20}`, which is not a valid result for that hook",
                self.raw.result
            ))),
        }
    }

    fn take_reason(&mut self) -> String {
        let reason = self.raw.reason.take().filter(|reason| !reason.trim().is_empty());
        reason.map_or("the exit gave no reason".into(), |reason| clipped(reason.trim_end()))
    }

    fn take_data(&mut self, what: &str, max_len: usize, hint: &str) -> Checked<Option<Bytes>> {
        match self.data.take() {
            Some(data) if data.len() > max_len => {
                Err(Problem::Invalid(format!("the {what} is longer than {max_len} bytes{hint}")))
            }
            data => Ok(data),
        }
    }

    fn with_flags<T>(&mut self, value: T) -> Answer<T> {
        Answer {
            skip_rest: std::mem::take(&mut self.raw.skip_rest),
            last_call: std::mem::take(&mut self.raw.last_call),
            ..value.into()
        }
    }

    /// Refuses any part of the answer that has not been taken, because it would have no effect.
    fn finish(self, hook: &str) -> Checked<()> {
        let RawAnswer { changes, skip_rest, last_call, reserve, user, delay_ms, error, .. } =
            self.raw;
        let left = [
            ("data", self.data.is_some()),
            ("changes", changes.is_some()),
            ("skip_rest", skip_rest),
            ("last_call", last_call),
            ("reserve", reserve.is_some()),
            ("user", user.is_some()),
            ("delay_ms", delay_ms.is_some()),
            ("error", error.is_some()),
        ];
        match left.into_iter().find(|&(_, is_left)| is_left) {
            Some((member, _)) => Err(Problem::Invalid(format!(
                "`{member}` is not allowed in this answer of the {hook} hook"
            ))),
            None => Ok(()),
        }
    }
}

fn apply(changes: Changes, draft: &mut Draft) -> Result<(), String> {
    const BAD_VALUE: &str = "the value is not valid, or is out of range for its type";
    // Each change searches the properties, so their number is limited before any is made.
    if changes.properties.len() > MAX_PROPERTIES {
        draft.oversized = Some(Oversized::Properties(changes.properties.len()));
        return Ok(());
    }
    if changes.remove.len() > MAX_PROPERTIES {
        return Err(format!("the exit removed more than {MAX_PROPERTIES} properties"));
    }
    for (name, json) in &changes.headers {
        let failed = |why: &str| format!("the exit cannot set the header `{name:.100}`: {why}");
        let number =
            values::header_number(name).ok_or_else(|| failed("there is no such header"))?;
        let value = match values::parse(json).ok_or_else(|| failed(BAD_VALUE))? {
            Value::Null => None,
            // Most languages have no unsigned integers, and the numbers in headers are unsigned.
            Value::I64(value @ 0..) => Some(Value::U64(value.cast_unsigned())),
            value => Some(value),
        };
        draft.set(number, value).map_err(failed)?;
    }
    for name in &changes.remove {
        draft.set_property(name, None);
    }
    for (name, json) in &changes.properties {
        let failed = || format!("the exit cannot set the property `{name:.100}`: {BAD_VALUE}");
        let value = values::parse(json).ok_or_else(failed)?;
        draft.set_property(name, Some(value));
    }
    Ok(())
}
