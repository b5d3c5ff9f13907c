//! The table of MQI calls that an exit finds in `pEntryPoints`. Every call fails, because an exit
//! runs outside the channel's transaction, so its puts could not be committed with the channel's
//! message.

use xmitq_ibm_structures::{MQCC_FAILED, MQRC_ENVIRONMENT_ERROR, Pointer};

/// The layout of IBM's MQIEP.
#[repr(C)]
struct Table {
    id: [u8; 4],
    version: i32,
    length: i32,
    flags: i32,
    reserved: Pointer,
    calls: [*const (); 30],
}

// SAFETY: the table points only to functions, and nothing writes to the table.
unsafe impl Sync for Table {}

/// Defines a function that always fails. It takes one `_` for each argument that comes before the
/// completion code and the reason. Those arguments are numbers or pointers, and are not read.
macro_rules! failing {
    ($($before:tt)*) => {{
        extern "C" fn fail($($before: usize,)* code: Option<&mut i32>, reason: Option<&mut i32>) {
            if let Some(code) = code {
                *code = MQCC_FAILED;
            }
            if let Some(reason) = reason {
                *reason = MQRC_ENVIRONMENT_ERROR;
            }
        }
        fail as *const ()
    }};
}

/// Stands in for MQXDX, which has no codes to set.
extern "C" fn nothing() {}

static TABLE: Table = Table {
    id: *b"IEP ",
    version: 1,
    length: size_of::<Table>() as i32,
    flags: 0,
    reserved: 0,
    calls: [
        failing!(_),                 // MQBACK
        failing!(_ _),               // MQBEGIN
        failing!(_ _ _ _ _ _ _),     // MQBUFMH
        failing!(_ _ _ _ _ _),       // MQCB
        failing!(_ _ _),             // MQCLOSE
        failing!(_),                 // MQCMIT
        failing!(_ _),               // MQCONN
        failing!(_ _ _),             // MQCONNX
        failing!(_ _ _),             // MQCRTMH
        failing!(_ _ _),             // MQCTL
        failing!(_),                 // MQDISC
        failing!(_ _ _),             // MQDLTMH
        failing!(_ _ _ _),           // MQDLTMP
        failing!(_ _ _ _ _ _ _),     // MQGET
        failing!(_ _ _ _ _ _ _ _),   // MQINQ
        failing!(_ _ _ _ _ _ _ _ _), // MQINQMP
        failing!(_ _ _ _ _ _ _ _),   // MQMHBUF
        failing!(_ _ _ _),           // MQOPEN
        failing!(_ _ _ _ _ _),       // MQPUT
        failing!(_ _ _ _ _ _),       // MQPUT1
        failing!(_ _ _ _ _ _ _ _),   // MQSET
        failing!(_ _ _ _ _ _ _ _),   // MQSETMP
        failing!(_ _ _),             // MQSTAT
        failing!(_ _ _ _),           // MQSUB
        failing!(_ _ _ _),           // MQSUBRQ
        failing!(_ _ _ _),           // MQXCLWLN
        failing!(_ _ _ _ _ _ _ _ _), // MQXCNVC
        nothing as *const (),        // MQXDX
        failing!(_ _ _ _ _),         // MQXEP
        failing!(_ _ _),             // MQZEP
    ],
};

/// Returns the value for `pEntryPoints`.
pub fn address() -> Pointer {
    (&raw const TABLE).expose_provenance() as Pointer
}
