//! The functions that a library calls back, which are `xmitq_host` in C. None of them may panic.
//!
//! # Safety
//! Each function relies on the header's contract. It is called from within a hook, on the hook's
//! thread, with the instance or the message of that hook. Its other pointers are null or valid for
//! the call.

use super::message::LentMessage;
use super::value::{self, LentData};
use std::cell::{RefCell, UnsafeCell};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::fmt::Display;
use std::ptr::null;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::message::text::clipped;
use xmitq_exit::abi;
use xmitq_exit_base::library::{LogFn, c_text};
use xmitq_exit_base::{ExitContext, Hook, MAX_DELAY, MAX_USER};

const SUCCESS: i32 = 0;
const FAILURE: i32 = -1;

const WRONG_HOOK: &str = "the function is not allowed in this hook";
const NULL_ARGUMENT: &str = "an argument is NULL";

pub static CALLBACKS: abi::Host = abi::Host {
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

/// What the callbacks need of an instance. `public` comes first, so the pointer that C holds to it
/// is also a pointer to the whole.
#[repr(C)]
pub struct InstanceData {
    pub public: UnsafeCell<abi::Instance>,
    pub log: LogFn,
    pub context: Arc<ExitContext>,
    pub settings: BTreeMap<String, Vec<*const c_char>>,
    pub call: RefCell<CallState>,
}

/// What the running hook may do, and what it has done so far.
#[derive(Default)]
pub struct CallState {
    /// The running hook, which is `None` in `init`, `connected` and `end`.
    pub hook: Option<Hook>,
    pub may_reserve: bool,
    pub max_output: usize,
    pub output: Vec<u8>,
    pub reserved: usize,
    pub delay: Option<Duration>,
    pub explanation: Option<String>,
    /// The first misuse of a callback. It closes the channel even if the hook ignores the status.
    pub misuse: Option<String>,
    pub lent: LentData,
}

/// Records an error in `misuse`, unless an earlier error is there. Returns the callback's status
/// for C.
fn record_outcome(
    misuse: &mut Option<String>,
    function: &str,
    result: Result<(), impl Display>,
) -> i32 {
    let Err(problem) = result else { return SUCCESS };
    misuse
        .get_or_insert_with(|| format!("the exit made an invalid call to `{function}`: {problem}"));
    FAILURE
}

fn require(condition: bool, problem: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(problem.into()) }
}

/// # Safety
/// `instance` is null, or is the instance of the running hook.
unsafe fn instance_data<'a>(instance: *mut abi::Instance) -> Option<&'a InstanceData> {
    // SAFETY: the pointer was made from an `InstanceData`, which outlives every hook.
    unsafe { instance.cast::<InstanceData>().as_ref() }
}

/// Runs the body of the callback named `function`, and returns its status.
///
/// # Safety
/// `instance` is null, or is the instance of the running hook.
unsafe fn with_call(
    instance: *mut abi::Instance,
    function: &str,
    body: impl FnOnce(&InstanceData, &mut CallState) -> Result<(), String>,
) -> i32 {
    // SAFETY: the caller promises the same.
    let Some(data) = (unsafe { instance_data(instance) }) else { return FAILURE };
    let Ok(mut call) = data.call.try_borrow_mut() else { return FAILURE };
    let result = body(data, &mut call);
    record_outcome(&mut call.misuse, function, result)
}

/// # Safety
/// `message` is null, or is the message of the running hook.
unsafe fn with_message<T>(
    message: *const abi::Message,
    body: impl FnOnce(&mut LentMessage) -> T,
) -> Option<T> {
    // SAFETY: the pointer was made from a `LentMessage` that outlives the hook.
    let held = unsafe { message.cast::<RefCell<LentMessage>>().as_ref() }?;
    let mut held = held.try_borrow_mut().ok()?;
    Some(body(&mut held))
}

unsafe extern "C" fn log(instance: *mut abi::Instance, level: u32, text: *const c_char) {
    // SAFETY: by the contract, the instance is the hook's and the text is null or a C string.
    if let Some((data, text)) = unsafe { instance_data(instance).zip(c_text(text)) } {
        (data.log)(level, &clipped(text.trim_end()));
    }
}

unsafe extern "C" fn explain(instance: *mut abi::Instance, text: *const c_char) {
    let body = |_: &InstanceData, call: &mut CallState| {
        // SAFETY: by the contract, the text is null or a C string.
        call.explanation = unsafe { c_text(text) }.map(|text| clipped(text.trim_end()));
        Ok(())
    };
    // SAFETY: by the contract, the instance is the hook's.
    unsafe { with_call(instance, "explain", body) };
}

unsafe extern "C" fn setting(
    instance: *mut abi::Instance,
    key: *const c_char,
    index: usize,
) -> *const c_char {
    // SAFETY: by the contract, the instance is the hook's and the key is null or a C string.
    let Some((data, key)) = (unsafe { instance_data(instance).zip(c_text(key)) }) else {
        return null();
    };
    let values = data.settings.get(&key.to_ascii_lowercase());
    values.and_then(|values| values.get(index).copied()).unwrap_or(null())
}

unsafe extern "C" fn user(instance: *mut abi::Instance) -> *const c_char {
    // SAFETY: by the contract, the instance is the hook's.
    let Some(data) = (unsafe { instance_data(instance) }) else { return null() };
    let Ok(mut call) = data.call.try_borrow_mut() else { return null() };
    data.context.user().map_or(null(), |user| call.lent.text(user))
}

unsafe extern "C" fn random(instance: *mut abi::Instance, buffer: *mut c_void, len: usize) -> i32 {
    let body = |_: &InstanceData, _: &mut CallState| {
        require(!buffer.is_null() && isize::try_from(len).is_ok(), "the buffer is not valid")?;
        // SAFETY: by the contract, the buffer has `len` bytes. They need not be initialised.
        let buffer = unsafe { std::slice::from_raw_parts_mut(buffer.cast(), len) };
        getrandom::fill_uninit(buffer).map_err(|error| error.to_string())?;
        Ok(())
    };
    // SAFETY: by the contract, the instance is the hook's.
    unsafe { with_call(instance, "random", body) }
}

unsafe extern "C" fn reserve(instance: *mut abi::Instance, bytes: usize) -> i32 {
    let body = |_: &InstanceData, call: &mut CallState| {
        require(call.may_reserve, WRONG_HOOK)?;
        call.reserved = bytes;
        Ok(())
    };
    // SAFETY: by the contract, the instance is the hook's.
    unsafe { with_call(instance, "reserve", body) }
}

unsafe extern "C" fn output(instance: *mut abi::Instance, data: *const c_void, len: usize) -> i32 {
    let body = |_: &InstanceData, call: &mut CallState| {
        let has_output = matches!(call.hook, Some(Hook::Security | Hook::Send | Hook::Receive));
        require(has_output, WRONG_HOOK)?;
        if len > call.max_output - call.output.len() {
            let is_send = call.hook == Some(Hook::Send);
            let hint = if is_send {
                "; call `reserve` in the init hook to reserve more space"
            } else {
                ""
            };
            return Err(format!("the output is longer than {} bytes{hint}", call.max_output));
        }
        // SAFETY: by the contract, `data` is null or has `len` bytes.
        let bytes = unsafe { value::slice(data, len) }.ok_or(NULL_ARGUMENT)?;
        call.output.extend_from_slice(bytes);
        Ok(())
    };
    // SAFETY: by the contract, the instance is the hook's.
    unsafe { with_call(instance, "output", body) }
}

unsafe extern "C" fn set_user(instance: *mut abi::Instance, user: *const c_char) -> i32 {
    let body = |data: &InstanceData, call: &mut CallState| {
        require(call.hook == Some(Hook::Security), WRONG_HOOK)?;
        // SAFETY: by the contract, the user is null or a C string.
        let user = unsafe { c_text(user) }.unwrap_or_default();
        if !(1..=MAX_USER).contains(&user.len()) {
            return Err(format!(
                "the user name is empty or too long; it must be 1 to {MAX_USER} bytes long"
            ));
        }
        data.context.set_user(user.into());
        Ok(())
    };
    // SAFETY: by the contract, the instance is the hook's.
    unsafe { with_call(instance, "set_user", body) }
}

unsafe extern "C" fn set_delay(instance: *mut abi::Instance, milliseconds: u64) -> i32 {
    let delay = Duration::from_millis(milliseconds);
    let body = |_: &InstanceData, call: &mut CallState| {
        require(call.hook == Some(Hook::Retry), WRONG_HOOK)?;
        require(delay <= MAX_DELAY, "the delay is longer than 1 day, which is the maximum")?;
        call.delay = Some(delay);
        Ok(())
    };
    // SAFETY: by the contract, the instance is the hook's.
    unsafe { with_call(instance, "set_delay", body) }
}

unsafe extern "C" fn get(message: *const abi::Message, field: u32) -> abi::Value {
    let body = |held: &mut LentMessage| {
        let value = held.draft.get(field);
        held.lent.value(value)
    };
    // SAFETY: by the contract, the message is the hook's.
    unsafe { with_message(message, body) }.unwrap_or(value::ABSENT)
}

unsafe extern "C" fn property(message: *const abi::Message, name: *const c_char) -> abi::Value {
    let body = |held: &mut LentMessage| {
        // SAFETY: by the contract, the name is null or a C string.
        let name = unsafe { c_text(name) };
        let value = name.and_then(|name| held.draft.headers().property(&name).cloned());
        held.lent.value(value)
    };
    // SAFETY: by the contract, the message is the hook's.
    unsafe { with_message(message, body) }.unwrap_or(value::ABSENT)
}

unsafe extern "C" fn property_name(message: *const abi::Message, index: usize) -> *const c_char {
    let body = |held: &mut LentMessage| {
        let name = held.draft.headers().properties.get(index)?.0.clone();
        Some(held.lent.text(name))
    };
    // SAFETY: by the contract, the message is the hook's.
    unsafe { with_message(message, body) }.flatten().unwrap_or(null())
}

unsafe extern "C" fn set(message: *const abi::Message, field: u32, value: abi::Value) -> i32 {
    let body = |held: &mut LentMessage| {
        // SAFETY: by the contract, the value's data is null or has its length.
        let value = unsafe { value::copy_from_c(value) };
        let result = held.check_write(value).and_then(|value| held.draft.set(field, value));
        let result = result.map_err(|problem| format!("field {field}: {problem}"));
        record_outcome(&mut held.misuse, "set", result)
    };
    // SAFETY: by the contract, the message is the hook's.
    unsafe { with_message(message, body) }.unwrap_or(FAILURE)
}

unsafe extern "C" fn set_property(
    message: *const abi::Message,
    name: *const c_char,
    value: abi::Value,
) -> i32 {
    let body = |held: &mut LentMessage| {
        // SAFETY: by the contract, the name is null or a C string.
        let result = match unsafe { c_text(name) } {
            // SAFETY: by the contract, the value's data is null or has its length.
            Some(name) => held
                .check_write(unsafe { value::copy_from_c(value) })
                .map(|value| held.draft.set_property(&name, value)),
            None => Err(NULL_ARGUMENT),
        };
        record_outcome(&mut held.misuse, "set_property", result)
    };
    // SAFETY: by the contract, the message is the hook's.
    unsafe { with_message(message, body) }.unwrap_or(FAILURE)
}
