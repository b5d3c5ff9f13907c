//! The C hooks behind [`export!`](crate::export). No panic leaves them.
//!
//! # Safety
//! Only the agent calls a hook, as the header says: with its instance, on one thread, never two
//! at once, and with pointers that are valid for the call. Every `unsafe` block rests on that.

use crate::context::{bytes, c_string, text};
use crate::{
    Context, Exit, Failure, Message, MessageExit, Result, Retry, RetryExit, SecurityExit,
    SegmentExit, Turn, Verdict, abi,
};
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

static PUBLISHED: OnceLock<Published> = OnceLock::new();

type Constructor = fn(&Context) -> Result<AnyExit>;

/// The exits of a library, while the macro lists them.
#[derive(Default)]
pub struct Library {
    constructors: Vec<(u32, Constructor)>,
    settings: Vec<&'static str>,
    hooks: abi::Hooks,
}

/// What the entry function has given the agent. There is one for the whole library.
struct Published {
    constructors: Vec<(u32, Constructor)>,
    description: abi::Description,
}

// SAFETY: its pointers lead to memory that is never changed or freed.
unsafe impl Send for Published {}
// SAFETY: its pointers lead to memory that is never changed or freed.
unsafe impl Sync for Published {}

/// The exit of one instance. `init` stores it in the `state` of that instance.
enum AnyExit {
    Security(Box<dyn SecurityExit>),
    Segment(Box<dyn SegmentExit>),
    Message(Box<dyn MessageExit>),
    Retry(Box<dyn RetryExit>),
}

#[doc(hidden)]
impl Library {
    pub fn security<E: SecurityExit>(mut self) -> Self {
        self.hooks.security = Some(security);
        self.with::<E>(abi::SECURITY_EXIT, |context| {
            Ok(AnyExit::Security(Box::new(E::init(context)?)))
        })
    }

    pub fn segment<E: SegmentExit>(mut self) -> Self {
        self.hooks.send = Some(segment::<true>);
        self.hooks.receive = Some(segment::<false>);
        self.with::<E>(abi::SEGMENT_EXIT, |context| {
            let exit = E::init(context)?;
            context.reserve(exit.growth());
            Ok(AnyExit::Segment(Box::new(exit)))
        })
    }

    pub fn message<E: MessageExit>(mut self) -> Self {
        self.hooks.message = Some(message);
        self.with::<E>(abi::MESSAGE_EXIT, |context| {
            Ok(AnyExit::Message(Box::new(E::init(context)?)))
        })
    }

    pub fn retry<E: RetryExit>(mut self) -> Self {
        self.hooks.retry = Some(retry);
        self.with::<E>(abi::RETRY_EXIT, |context| Ok(AnyExit::Retry(Box::new(E::init(context)?))))
    }

    fn with<E: Exit>(mut self, kind: u32, constructor: Constructor) -> Self {
        self.constructors.push((kind, constructor));
        self.settings.extend(E::settings());
        self
    }

    /// Returns the library's description, or null if `list` panics.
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
        Published { constructors: self.constructors, description }
    }
}

impl AnyExit {
    fn as_exit(&mut self) -> &mut dyn Exit {
        match self {
            Self::Security(exit) => exit.as_mut(),
            Self::Segment(exit) => exit.as_mut(),
            Self::Message(exit) => exit.as_mut(),
            Self::Retry(exit) => exit.as_mut(),
        }
    }
}

/// Runs a hook. An error or a panic closes the channel, with its text as the reason.
fn guard(context: &Context, hook: impl FnOnce() -> Result<u32>) -> u32 {
    // The channel closes after a panic, so only `end` sees what it has left half done.
    let outcome = catch_unwind(AssertUnwindSafe(|| hook().map_err(|error| error.to_string())));
    match outcome {
        Ok(Ok(answer)) => answer | context.flags(),
        Ok(Err(reason)) => context.with_reason(abi::CLOSE, reason),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text =
                text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no panic message)");
            let answer = context.with_reason(abi::CLOSE, format_args!("the exit panicked: {text}"));
            // Dropping the payload could panic again.
            std::mem::forget(panic);
            answer
        }
    }
}

const WRONG_KIND: &str = "the exit was not started as this kind of exit";

/// # Safety
/// `instance` is that of the running hook.
unsafe fn with_state(
    instance: *mut abi::Instance,
    hook: impl FnOnce(&Context, &mut AnyExit) -> Result<u32>,
) -> u32 {
    // SAFETY: the caller passes the instance of this hook.
    let context = unsafe { Context::new(instance) };
    // SAFETY: `state` is null, or the box that `init` made.
    let state = unsafe { (*instance).state.cast::<AnyExit>().as_mut() };
    guard(&context, || hook(&context, state.ok_or(WRONG_KIND)?))
}

unsafe extern "C" fn init(instance: *mut abi::Instance) -> u32 {
    // SAFETY: the agent passes the instance of this hook.
    let context = unsafe { Context::new(instance) };
    guard(&context, || {
        let mut constructors = PUBLISHED.get().ok_or(WRONG_KIND)?.constructors.iter();
        let (_, constructor) =
            constructors.find(|(kind, _)| *kind == context.instance().kind).ok_or(WRONG_KIND)?;
        let state = Box::into_raw(Box::new(constructor(&context)?));
        // SAFETY: `state` is the exit's to write, and nothing borrows the instance now.
        unsafe { (*instance).state = state.cast() };
        Ok(abi::PASS)
    })
}

unsafe extern "C" fn connected(instance: *mut abi::Instance) -> u32 {
    let hook = |context: &Context, state: &mut AnyExit| {
        state.as_exit().connected(context)?;
        Ok(abi::PASS)
    };
    // SAFETY: the agent passes the instance of this hook.
    unsafe { with_state(instance, hook) }
}

unsafe extern "C" fn end(instance: *mut abi::Instance, reason: *const c_char) {
    // SAFETY: the agent passes the instance of this hook.
    let context = unsafe { Context::new(instance) };
    // SAFETY: the agent passes a C string that is valid for the call.
    let reason = unsafe { text(reason) };
    // SAFETY: `state` is the exit's to write, and nothing borrows the instance now.
    let state = unsafe { (&raw mut (*instance).state).replace(null_mut()) };
    if state.is_null() {
        return;
    }
    // SAFETY: it is the box that `init` made, and the instance no longer points to it.
    let mut state = unsafe { Box::from_raw(state.cast::<AnyExit>()) };
    // The two steps are caught separately, because a panic during a panic would abort.
    ignore_panic(|| state.as_exit().end(&context, reason.unwrap_or_default()));
    ignore_panic(|| drop(state));
}

fn ignore_panic(step: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(step)) {
        // Dropping the payload could panic again.
        std::mem::forget(panic);
    }
}

unsafe extern "C" fn security(
    instance: *mut abi::Instance,
    turn: u32,
    token: *const u8,
    len: usize,
) -> u32 {
    // SAFETY: the agent passes that many bytes, which are valid for the call.
    let token = unsafe { bytes(token, len) };
    let hook = |context: &Context, state: &mut AnyExit| {
        let AnyExit::Security(exit) = state else { return Err(WRONG_KIND.into()) };
        Ok(match exit.turn(context, turn, token)? {
            Turn::Accept => abi::ACCEPT,
            Turn::AcceptAs(user) => {
                context.set_user(&user);
                abi::ACCEPT
            }
            Turn::Refuse(reason) => context.with_reason(abi::REFUSE, reason),
            Turn::Send(token) => context.with_output(abi::SEND_TOKEN, &token),
            Turn::Ask(token) => context.with_output(abi::SEND_AND_REQUIRE, &token),
        })
    };
    // SAFETY: the agent passes the instance of this hook.
    unsafe { with_state(instance, hook) }
}

unsafe extern "C" fn segment<const SEND: bool>(
    instance: *mut abi::Instance,
    data: *const u8,
    len: usize,
) -> u32 {
    // SAFETY: the agent passes that many bytes, which are valid for the call.
    let segment = unsafe { bytes(data, len) };
    let hook = |context: &Context, state: &mut AnyExit| {
        let AnyExit::Segment(exit) = state else { return Err(WRONG_KIND.into()) };
        let output =
            if SEND { exit.send(context, segment) } else { exit.receive(context, segment) }?;
        Ok(output.map_or(abi::PASS, |output| context.with_output(abi::REPLACE, &output)))
    };
    // SAFETY: the agent passes the instance of this hook.
    unsafe { with_state(instance, hook) }
}

unsafe extern "C" fn message(instance: *mut abi::Instance, message: *const abi::Message) -> u32 {
    let hook = |context: &Context, state: &mut AnyExit| {
        let AnyExit::Message(exit) = state else { return Err(WRONG_KIND.into()) };
        // SAFETY: the agent passes the message of this hook, and the wrapper is dropped here.
        let mut message = unsafe { Message::new(message, context.host()) };
        Ok(match exit.message(context, &mut message)? {
            Verdict::Pass => abi::PASS,
            Verdict::Reject(reason) => context.with_reason(abi::REJECT, reason),
            Verdict::Pause(reason) => context.with_reason(abi::PAUSE, reason),
        })
    };
    // SAFETY: the agent passes the instance of this hook.
    unsafe { with_state(instance, hook) }
}

unsafe extern "C" fn retry(
    instance: *mut abi::Instance,
    message: *const abi::Message,
    failure: *const abi::Failure,
) -> u32 {
    // SAFETY: the agent passes a failure whose texts are valid for the call.
    let failure = unsafe {
        let abi::Failure { attempts, reason, detail, .. } = *failure;
        let [reason, detail] = [reason, detail].map(|pointer| text(pointer).unwrap_or_default());
        Failure { attempts, reason, detail }
    };
    let hook = |context: &Context, state: &mut AnyExit| {
        let AnyExit::Retry(exit) = state else { return Err(WRONG_KIND.into()) };
        // SAFETY: the agent passes the message of this hook, and the wrapper is dropped here.
        let message = unsafe { Message::new(message, context.host()) };
        Ok(match exit.retry(context, &message, &failure)? {
            Retry::After(delay) => {
                context.set_delay(delay);
                abi::RETRY
            }
            Retry::GiveUp => abi::GIVE_UP,
        })
    };
    // SAFETY: the agent passes the instance of this hook.
    unsafe { with_state(instance, hook) }
}
