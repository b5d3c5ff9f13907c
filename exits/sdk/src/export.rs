//! The C hooks behind [`export!`](crate::export). No panic leaves them.
//!
//! # Safety
//! Only the agent calls a hook, as the header says: with its instance, on one thread, never two
//! at once, and with pointers that are valid for the call. Every `unsafe` block rests on that.

use crate::context::{bytes, c_string, text};
use crate::*;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

static PUBLISHED: OnceLock<Published> = OnceLock::new();

type Start = fn(&Context) -> Result<State>;

/// The exits of a library, while the macro lists them.
#[derive(Default)]
pub struct Library {
    starts: Vec<(u32, Start)>,
    settings: Vec<&'static str>,
    hooks: abi::Hooks,
}

struct Published {
    starts: Vec<(u32, Start)>,
    description: abi::Description,
}

// SAFETY: its pointers lead to memory that is never changed or freed.
unsafe impl Send for Published {}
// SAFETY: the same.
unsafe impl Sync for Published {}

enum State {
    Security(Box<dyn SecurityExit>),
    Segment(Box<dyn SegmentExit>),
    Message(Box<dyn MessageExit>),
    Retry(Box<dyn RetryExit>),
}

#[doc(hidden)]
impl Library {
    pub fn security<E: SecurityExit>(mut self) -> Self {
        self.hooks.security = Some(security);
        self.with::<E>(abi::SECURITY_EXIT, |cx| Ok(State::Security(Box::new(E::init(cx)?))))
    }

    pub fn segment<E: SegmentExit>(mut self) -> Self {
        self.hooks.send = Some(segment::<true>);
        self.hooks.receive = Some(segment::<false>);
        self.with::<E>(abi::SEGMENT_EXIT, |cx| {
            let exit = E::init(cx)?;
            cx.reserve(exit.growth());
            Ok(State::Segment(Box::new(exit)))
        })
    }

    pub fn message<E: MessageExit>(mut self) -> Self {
        self.hooks.message = Some(message);
        self.with::<E>(abi::MESSAGE_EXIT, |cx| Ok(State::Message(Box::new(E::init(cx)?))))
    }

    pub fn retry<E: RetryExit>(mut self) -> Self {
        self.hooks.retry = Some(retry);
        self.with::<E>(abi::RETRY_EXIT, |cx| Ok(State::Retry(Box::new(E::init(cx)?))))
    }

    fn with<E: Exit>(mut self, kind: u32, start: Start) -> Self {
        self.starts.push((kind, start));
        self.settings.extend(E::settings());
        self
    }

    /// Null if listing the exits panics.
    pub fn publish(version: &str, list: fn(Self) -> Self) -> *const abi::Description {
        let published = || PUBLISHED.get_or_init(|| list(Self::default()).describe(version));
        catch_unwind(published).map_or(null(), |published| &published.description)
    }

    fn describe(mut self, version: &str) -> Published {
        let leak = |text: &str| c_string(text).into_raw().cast_const();
        self.settings.sort_unstable();
        self.settings.dedup();
        let settings: Vec<_> = self.settings.into_iter().map(leak).chain([null()]).collect();
        let description = abi::Description {
            size: size_of::<abi::Description>() as u32,
            abi: abi::ABI,
            version: leak(version),
            settings: settings.leak().as_ptr(),
            hooks: abi::Hooks {
                init: Some(init),
                connected: Some(connected),
                end: Some(end),
                ..self.hooks
            },
        };
        Published { starts: self.starts, description }
    }
}

impl State {
    fn common(&mut self) -> &mut dyn Exit {
        match self {
            Self::Security(exit) => exit.as_mut(),
            Self::Segment(exit) => exit.as_mut(),
            Self::Message(exit) => exit.as_mut(),
            Self::Retry(exit) => exit.as_mut(),
        }
    }
}

/// Turns an error or a panic into a close with its text.
fn guard(cx: &Context, hook: impl FnOnce() -> Result<u32>) -> u32 {
    // The channel closes after a panic, so only `end` sees what it has left half done.
    let outcome = catch_unwind(AssertUnwindSafe(|| hook().map_err(|error| error.to_string())));
    match outcome {
        Ok(Ok(answer)) => answer | cx.flags(),
        Ok(Err(why)) => cx.because(abi::CLOSE, why),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no text");
            let answer = cx.because(abi::CLOSE, format_args!("it panicked: {text}"));
            // Dropping it could panic again.
            std::mem::forget(panic);
            answer
        }
    }
}

const WRONG_KIND: &str = "it was not started as this kind of exit";

unsafe fn with_state(
    instance: *mut abi::Instance,
    hook: impl FnOnce(&Context, &mut State) -> Result<u32>,
) -> u32 {
    // SAFETY: the module's contract. `state` is null, or the box that `init` made.
    let (cx, state) =
        unsafe { (Context::new(instance), (*instance).state.cast::<State>().as_mut()) };
    guard(&cx, || hook(&cx, state.ok_or(WRONG_KIND)?))
}

unsafe extern "C" fn init(instance: *mut abi::Instance) -> u32 {
    // SAFETY: the module's contract.
    let cx = unsafe { Context::new(instance) };
    guard(&cx, || {
        let mut starts = PUBLISHED.get().into_iter().flat_map(|published| &published.starts);
        let (_, start) = starts.find(|(kind, _)| *kind == cx.instance().kind).ok_or(WRONG_KIND)?;
        let state = Box::into_raw(Box::new(start(&cx)?));
        // SAFETY: `state` is the exit's to write, and nothing borrows the instance now.
        unsafe { (*instance).state = state.cast() };
        Ok(abi::PASS)
    })
}

unsafe extern "C" fn connected(instance: *mut abi::Instance) -> u32 {
    // SAFETY: the module's contract.
    unsafe { with_state(instance, |cx, state| state.common().connected(cx).map(|()| abi::PASS)) }
}

unsafe extern "C" fn end(instance: *mut abi::Instance, why: *const c_char) {
    // SAFETY: the module's contract.
    let (cx, why, state) = unsafe {
        (Context::new(instance), text(why), (&raw mut (*instance).state).replace(null_mut()))
    };
    if state.is_null() {
        return;
    }
    // SAFETY: it is the box that `init` made, and the instance no longer points to it.
    let mut state = unsafe { Box::from_raw(state.cast::<State>()) };
    // One after the other, since a panic during a panic would abort.
    let _ = catch_unwind(AssertUnwindSafe(|| state.common().end(&cx, why.unwrap_or_default())))
        .map_err(std::mem::forget);
    let _ = catch_unwind(AssertUnwindSafe(|| drop(state))).map_err(std::mem::forget);
}

unsafe extern "C" fn security(
    instance: *mut abi::Instance,
    turn: u32,
    token: *const u8,
    len: usize,
) -> u32 {
    // SAFETY: the module's contract.
    let token = unsafe { bytes(token, len) };
    let hook = |cx: &Context, state: &mut State| {
        let State::Security(exit) = state else { return Err(WRONG_KIND.into()) };
        Ok(match exit.turn(cx, turn, token)? {
            Turn::Accept => abi::ACCEPT,
            Turn::AcceptAs(user) => {
                cx.set_user(&user);
                abi::ACCEPT
            }
            Turn::Refuse(why) => cx.because(abi::REFUSE, why),
            Turn::Send(token) => cx.with_output(abi::SEND_TOKEN, &token),
            Turn::Ask(token) => cx.with_output(abi::SEND_AND_REQUIRE, &token),
        })
    };
    // SAFETY: the module's contract.
    unsafe { with_state(instance, hook) }
}

unsafe extern "C" fn segment<const SEND: bool>(
    instance: *mut abi::Instance,
    data: *const u8,
    len: usize,
) -> u32 {
    // SAFETY: the module's contract.
    let segment = unsafe { bytes(data, len) };
    let hook = |cx: &Context, state: &mut State| {
        let State::Segment(exit) = state else { return Err(WRONG_KIND.into()) };
        let output = if SEND { exit.send(cx, segment) } else { exit.receive(cx, segment) }?;
        Ok(output.map_or(abi::PASS, |output| cx.with_output(abi::REPLACE, &output)))
    };
    // SAFETY: the module's contract.
    unsafe { with_state(instance, hook) }
}

unsafe extern "C" fn message(instance: *mut abi::Instance, message: *const abi::Message) -> u32 {
    let hook = |cx: &Context, state: &mut State| {
        let State::Message(exit) = state else { return Err(WRONG_KIND.into()) };
        // SAFETY: the module's contract.
        Ok(match exit.message(cx, &mut unsafe { Message::new(message, cx.host()) })? {
            Verdict::Pass => abi::PASS,
            Verdict::Reject(why) => cx.because(abi::REJECT, why),
            Verdict::Pause(why) => cx.because(abi::PAUSE, why),
        })
    };
    // SAFETY: the module's contract.
    unsafe { with_state(instance, hook) }
}

unsafe extern "C" fn retry(
    instance: *mut abi::Instance,
    message: *const abi::Message,
    failure: *const abi::Failure,
) -> u32 {
    // SAFETY: the module's contract.
    let failure = unsafe {
        let abi::Failure { attempts, reason, detail, .. } = *failure;
        let [reason, detail] = [reason, detail].map(|words| text(words).unwrap_or_default());
        Failure { attempts, reason, detail }
    };
    let hook = |cx: &Context, state: &mut State| {
        let State::Retry(exit) = state else { return Err(WRONG_KIND.into()) };
        // SAFETY: the module's contract.
        Ok(match exit.retry(cx, &unsafe { Message::new(message, cx.host()) }, &failure)? {
            Retry::After(delay) => {
                cx.set_delay(delay);
                abi::RETRY
            }
            Retry::GiveUp => abi::GIVE_UP,
        })
    };
    // SAFETY: the module's contract.
    unsafe { with_state(instance, hook) }
}
