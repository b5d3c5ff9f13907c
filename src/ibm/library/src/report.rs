//! Wraps every call: it catches panics, sets the completion and reason codes, and logs failures.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use xmitq_ibm_structures::*;
use xmitq_mqi_calls::{Failure, Outcome, failed};

thread_local! {
    static IS_IN_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// Forbids MQI calls on this thread. The exit host calls this function because an exit runs outside
/// its channel's transaction, so the exit's puts would not be committed with the channel's message.
#[unsafe(no_mangle)]
pub extern "C" fn xmitq_mqi_forbid() {
    IS_IN_EXIT.set(true);
}

/// Runs a call, and sets its completion code and its reason.
pub unsafe fn run(name: &str, code: *mut i32, reason: *mut i32, call: impl FnOnce() -> Outcome) {
    let outcome = if IS_IN_EXIT.get() {
        Err(failed(MQRC_ENVIRONMENT_ERROR, "a channel exit cannot make MQI calls"))
    } else {
        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| {
            Err(failed(MQRC_UNEXPECTED_ERROR, "internal error in xmitq's MQI library"))
        })
    };
    let (completion_code, reason_code) = match outcome {
        Ok(()) => (MQCC_OK, MQRC_NONE),
        Err(failure) => {
            log(name, &failure);
            (failure.completion, failure.reason)
        }
    };
    // SAFETY: each pointer is null or valid, and the two references do not live at the same time.
    unsafe {
        if let Some(code) = code.as_mut() {
            *code = completion_code;
        }
        if let Some(reason) = reason.as_mut() {
            *reason = reason_code;
        }
    }
}

fn log(name: &str, failure: &Failure) {
    if failure.reason == MQRC_NO_MSG_AVAILABLE {
        return;
    }
    // A log that cannot be written is ignored, since the program gets the reason code anyway.
    if let Some(path) = std::env::var_os("XMITQ_MQI_LOG")
        && let Ok(mut file) = std::fs::File::options().create(true).append(true).open(path)
    {
        let _ = file.write_all(format!("{name}: {failure}\n").as_bytes());
    }
}
