//! Exports the calls that xmitq does not support, so that programs link. Each fails with a reason
//! code.

use crate::report::run;
use xmitq_ibm_structures::MQRC_FUNCTION_NOT_SUPPORTED;
use xmitq_mqi_calls::failed;

/// Each `_` is an argument before the two codes: a number or a pointer, which is not read.
macro_rules! unsupported {
    ($($name:ident($($before:tt)*))*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($before: usize,)* code: *mut i32, reason: *mut i32) {
            let refuse = || Err(failed(MQRC_FUNCTION_NOT_SUPPORTED, "xmitq does not support this call"));
            // SAFETY: the two codes are null or valid, by the crate's contract.
            unsafe { run(stringify!($name), code, reason, refuse) }
        }
    )*};
}

unsupported! {
    MQBEGIN(_ _)
    MQBUFMH(_ _ _ _ _ _ _)
    MQCB(_ _ _ _ _ _)
    MQCRTMH(_ _ _)
    MQCTL(_ _ _)
    MQDLTMH(_ _ _)
    MQDLTMP(_ _ _ _)
    MQINQMP(_ _ _ _ _ _ _ _ _)
    MQMHBUF(_ _ _ _ _ _ _ _)
    MQSET(_ _ _ _ _ _ _ _)
    MQSETMP(_ _ _ _ _ _ _ _)
    MQSTAT(_ _ _)
    MQSUBRQ(_ _ _ _)
    mqAddByteString(_ _ _ _)
    mqAddInquiry(_ _)
    mqAddInteger(_ _ _)
    mqAddIntegerFilter(_ _ _ _)
    mqAddString(_ _ _ _)
    mqAddStringFilter(_ _ _ _ _)
    mqCountItems(_ _ _)
    mqCreateBag(_ _)
    mqDeleteBag(_)
    mqExecute(_ _ _ _ _ _ _)
    mqInquireBag(_ _ _ _)
    mqInquireByteString(_ _ _ _ _ _)
    mqInquireInteger(_ _ _ _)
    mqInquireItemInfo(_ _ _ _ _)
    mqInquireString(_ _ _ _ _ _ _)
}
