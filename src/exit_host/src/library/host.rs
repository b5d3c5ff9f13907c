//! The functions that a library calls back. None of them may panic.
//!
//! # Safety
//! Each relies on the header's contract: it is called from within a hook, on its
//! thread, with the instance or message of that hook, and its other pointers are null
//! or valid for the call. Every `unsafe` block below rests on that.

use super::abi;
use super::draft::Draft;
use super::value::{self, Lent};
use crate::{ExitContext, Hook, MAX_DELAY};
use std::cell::{RefCell, UnsafeCell};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ptr::null;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::message::text::clipped;

const MAX_USER: usize = 256;

pub static HOST: abi::Host = abi::Host {
    size: size_of::<abi::Host>() as u32,
    log,
    explain,
    setting,
    user,
    random,
    reserve,
    output,
    set_user,
    set_delay,
    get,
    property,
    property_name,
    set,
    set_property,
};

/// Takes a level of the header's, and a line.
pub type Log = Box<dyn Fn(u32, &str)>;

/// C holds a pointer to `public`, which is also a pointer to the whole.
#[repr(C)]
pub struct Shell {
    pub public: UnsafeCell<abi::Instance>,
    pub log: Log,
    pub site: Arc<ExitContext>,
    pub settings: BTreeMap<String, Vec<*const c_char>>,
    pub scratch: RefCell<Scratch>,
}

/// What one call of a hook has done so far.
#[derive(Default)]
pub struct Scratch {
    pub hook: Option<Hook>,
    pub may_reserve: bool,
    pub max_output: usize,
    pub output: Vec<u8>,
    pub reserved: usize,
    pub delay: Option<Duration>,
    pub explanation: Option<String>,
    pub mistake: Option<String>,
    pub lent: Lent,
}

type Done = Result<(), String>;

const WRONG_HOOK: &str = "this hook may not call it";
const NULL_ARGUMENT: &str = "an argument is NULL";

/// Notes the first mistake, and gives C its status.
fn status(
    mistake: &mut Option<String>,
    function: &str,
    done: Result<(), impl std::fmt::Display>,
) -> i32 {
    let Err(why) = done else { return 0 };
    mistake.get_or_insert_with(|| format!("it misused {function}: {why}"));
    -1
}

unsafe fn shell<'a>(instance: *mut abi::Instance) -> Option<&'a Shell> {
    // SAFETY: the pointer was made from a `Shell`, which outlives every hook.
    unsafe { instance.cast::<Shell>().as_ref() }
}

unsafe fn act(
    instance: *mut abi::Instance,
    function: &str,
    act: impl FnOnce(&Shell, &mut Scratch) -> Done,
) -> i32 {
    // SAFETY: the module's contract.
    let Some(shell) = (unsafe { shell(instance) }) else { return -1 };
    let Ok(mut scratch) = shell.scratch.try_borrow_mut() else { return -1 };
    let done = act(shell, &mut scratch);
    status(&mut scratch.mistake, function, done)
}

unsafe fn with_draft<T>(
    message: *const abi::Message,
    look: impl FnOnce(&mut Draft) -> T,
) -> Option<T> {
    // SAFETY: the pointer was made from a draft that outlives the hook.
    Some(look(&mut *unsafe { message.cast::<RefCell<Draft>>().as_ref() }?.try_borrow_mut().ok()?))
}

fn require(condition: bool, problem: &str) -> Done {
    if condition { Ok(()) } else { Err(problem.into()) }
}

unsafe extern "C" fn log(instance: *mut abi::Instance, level: u32, text: *const c_char) {
    // SAFETY: the module's contract.
    let Some((shell, text)) = (unsafe { shell(instance).zip(value::text(text)) }) else { return };
    (shell.log)(level, &clipped(text.trim_end()));
}

unsafe extern "C" fn explain(instance: *mut abi::Instance, text: *const c_char) {
    // SAFETY: the module's contract.
    unsafe {
        act(instance, "explain", |_, scratch| {
            scratch.explanation = value::text(text).map(|text| clipped(text.trim_end()));
            Ok(())
        });
    }
}

unsafe extern "C" fn setting(
    instance: *mut abi::Instance,
    key: *const c_char,
    index: usize,
) -> *const c_char {
    // SAFETY: the module's contract.
    let asked = unsafe { shell(instance).zip(value::text(key)) };
    asked
        .and_then(|(shell, key)| shell.settings.get(&key.to_ascii_lowercase())?.get(index).copied())
        .unwrap_or(null())
}

unsafe extern "C" fn user(instance: *mut abi::Instance) -> *const c_char {
    // SAFETY: the module's contract.
    let shell = unsafe { shell(instance) };
    shell
        .and_then(|shell| Some(shell.scratch.try_borrow_mut().ok()?.lent.text(shell.site.user()?)))
        .unwrap_or(null())
}

unsafe extern "C" fn random(instance: *mut abi::Instance, buffer: *mut c_void, len: usize) -> i32 {
    let fill = |_: &Shell, _: &mut Scratch| {
        require(!buffer.is_null() && isize::try_from(len).is_ok(), "the buffer is not valid")?;
        // SAFETY: the module's contract. The bytes need not be initialised.
        let buffer = unsafe { std::slice::from_raw_parts_mut(buffer.cast(), len) };
        getrandom::fill_uninit(buffer).map(drop).map_err(|error| error.to_string())
    };
    // SAFETY: the module's contract.
    unsafe { act(instance, "random", fill) }
}

unsafe extern "C" fn reserve(instance: *mut abi::Instance, bytes: usize) -> i32 {
    // SAFETY: the module's contract.
    unsafe {
        act(instance, "reserve", |_, scratch| {
            require(scratch.may_reserve, WRONG_HOOK).map(|()| scratch.reserved = bytes)
        })
    }
}

unsafe extern "C" fn output(instance: *mut abi::Instance, data: *const c_void, len: usize) -> i32 {
    let append = |_: &Shell, scratch: &mut Scratch| {
        let (hook, max) = (scratch.hook, scratch.max_output);
        require(matches!(hook, Some(Hook::Security | Hook::Send | Hook::Receive)), WRONG_HOOK)?;
        if len > max - scratch.output.len() {
            let hint = if hook == Some(Hook::Send) { "; reserve the space in init" } else { "" };
            return Err(format!("the output is over {max} bytes{hint}"));
        }
        // SAFETY: the module's contract.
        scratch.output.extend_from_slice(unsafe { value::slice(data, len) }.ok_or(NULL_ARGUMENT)?);
        Ok(())
    };
    // SAFETY: the module's contract.
    unsafe { act(instance, "output", append) }
}

unsafe extern "C" fn set_user(instance: *mut abi::Instance, user: *const c_char) -> i32 {
    // SAFETY: the module's contract.
    unsafe {
        act(instance, "set_user", |shell, scratch| {
            require(scratch.hook == Some(Hook::Security), WRONG_HOOK)?;
            let user = value::text(user).filter(|user| (1..=MAX_USER).contains(&user.len()));
            shell
                .site
                .set_user(user.ok_or_else(|| format!("a user has 1 to {MAX_USER} bytes"))?.into());
            Ok(())
        })
    }
}

unsafe extern "C" fn set_delay(instance: *mut abi::Instance, milliseconds: u64) -> i32 {
    let delay = Duration::from_millis(milliseconds);
    // SAFETY: the module's contract.
    unsafe {
        act(instance, "set_delay", |_, scratch| {
            require(scratch.hook == Some(Hook::Retry), WRONG_HOOK)?;
            require(delay <= MAX_DELAY, "the delay is over a day")
                .map(|()| scratch.delay = Some(delay))
        })
    }
}

unsafe extern "C" fn get(message: *const abi::Message, field: u32) -> abi::Value {
    let get = |draft: &mut Draft| {
        let value = draft.get(field);
        draft.lent.value(value)
    };
    // SAFETY: the module's contract.
    unsafe { with_draft(message, get) }.unwrap_or(value::ABSENT)
}

unsafe extern "C" fn property(message: *const abi::Message, name: *const c_char) -> abi::Value {
    // SAFETY: the module's contract.
    let found = unsafe {
        with_draft(message, |draft| {
            let value = value::text(name).and_then(|name| draft.headers().property(&name).cloned());
            draft.lent.value(value)
        })
    };
    found.unwrap_or(value::ABSENT)
}

unsafe extern "C" fn property_name(message: *const abi::Message, index: usize) -> *const c_char {
    let name = |draft: &mut Draft| {
        let name = draft.headers().properties.get(index)?.0.clone();
        Some(draft.lent.text(name))
    };
    // SAFETY: the module's contract.
    unsafe { with_draft(message, name) }.flatten().unwrap_or(null())
}

unsafe extern "C" fn set(message: *const abi::Message, field: u32, value: abi::Value) -> i32 {
    // SAFETY: the module's contract.
    let outcome = unsafe {
        with_draft(message, |draft| {
            let done =
                draft.set(field, value::take(value)).map_err(|why| format!("field {field}: {why}"));
            status(&mut draft.mistake, "set", done)
        })
    };
    outcome.unwrap_or(-1)
}

unsafe extern "C" fn set_property(
    message: *const abi::Message,
    name: *const c_char,
    value: abi::Value,
) -> i32 {
    // SAFETY: the module's contract.
    let outcome = unsafe {
        with_draft(message, |draft| {
            let name = value::text(name).ok_or(NULL_ARGUMENT);
            let done = name.and_then(|name| draft.set_property(&name, value::take(value)));
            status(&mut draft.mistake, "set_property", done)
        })
    };
    outcome.unwrap_or(-1)
}
