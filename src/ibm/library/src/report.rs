//! What surrounds every call: its two codes, the log, and the guards.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use xmitq_mqi_calls::*;

thread_local! {
    static IS_IN_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// The host of exits calls this. An exit runs outside its channel's transaction, so what it put
/// through a connection of its own would not be committed with its message.
#[unsafe(no_mangle)]
pub extern "C" fn xmitq_mqi_forbid() {
    IS_IN_EXIT.set(true);
}

/// Runs a call, and sets its completion code and its reason.
pub unsafe fn run(name: &str, code: *mut i32, reason: *mut i32, call: impl FnOnce() -> Outcome) {
    let outcome = match IS_IN_EXIT.get() {
        true => Err(failed(MQRC_ENVIRONMENT_ERROR, "a channel exit cannot make MQI calls")),
        false => catch_unwind(AssertUnwindSafe(call))
            .unwrap_or_else(|_| Err(failed(MQRC_UNEXPECTED_ERROR, "xmitq has an internal error"))),
    };
    let codes = outcome.inspect_err(|failure| log(name, failure)).err();
    let codes = codes.map_or((MQCC_OK, MQRC_NONE), |it| (it.completion, it.reason));
    // SAFETY: the crate's contract.
    unsafe {
        code.as_mut().into_iter().for_each(|code| *code = codes.0);
        reason.as_mut().into_iter().for_each(|reason| *reason = codes.1);
    }
}

fn log(name: &str, failure: &Failure) {
    let path =
        std::env::var_os("XMITQ_MQI_LOG").filter(|_| failure.reason != MQRC_NO_MSG_AVAILABLE);
    let file = path.map(|path| std::fs::File::options().create(true).append(true).open(path));
    // The program is told the reason in any case.
    if let Some(Ok(mut file)) = file {
        let _ = file.write_all(format!("{name}: {failure}\n").as_bytes());
    }
}
