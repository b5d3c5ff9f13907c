//! `xmitq_exit.h` in Rust, for this crate and for the agent. The header explains each item.

use std::ffi::{c_char, c_void};

/// The version of the interface.
pub const ABI: u32 = 1;

// The answers that a hook may give.
pub const PASS: u32 = 1;
pub const REPLACE: u32 = 2;
pub const REJECT: u32 = 3;
pub const CLOSE: u32 = 4;
pub const PAUSE: u32 = 11;
pub const ACCEPT: u32 = 5;
pub const REFUSE: u32 = 6;
pub const SEND_TOKEN: u32 = 7;
pub const SEND_AND_REQUIRE: u32 = 8;
pub const RETRY: u32 = 9;
pub const GIVE_UP: u32 = 10;

// The flags that may be added to an answer.
pub const SKIP_REST: u32 = 0x100;
pub const LAST_CALL: u32 = 0x200;

// The types of a value.
pub const ABSENT: u32 = 0;
pub const NULL: u32 = 1;
pub const BOOL: u32 = 2;
pub const I8: u32 = 3;
pub const I16: u32 = 4;
pub const I32: u32 = 5;
pub const I64: u32 = 6;
pub const U8: u32 = 7;
pub const U16: u32 = 8;
pub const U32: u32 = 9;
pub const U64: u32 = 10;
pub const F32: u32 = 11;
pub const F64: u32 = 12;
pub const TEXT: u32 = 13;
pub const BYTES: u32 = 14;
pub const UUID: u32 = 15;
pub const TIMESTAMP: u32 = 16;
pub const AMQP: u32 = 17;

// The fields of a message.
pub const BODY: u32 = 1;
pub const DESTINATION: u32 = 2;
pub const ID: u32 = 3;
pub const CORRELATION_ID: u32 = 4;
pub const PRIORITY: u32 = 5;
pub const PERSISTENT: u32 = 6;
pub const HOPS: u32 = 7;
pub const TYPE: u32 = 8;
pub const REPLY_TO: u32 = 9;
pub const ADDRESSED_TO: u32 = 10;
pub const GROUP: u32 = 11;
pub const SEQUENCE: u32 = 12;
pub const LAST_IN_GROUP: u32 = 13;
pub const REPORT: u32 = 14;
pub const FEEDBACK: u32 = 15;
pub const BODY_KIND: u32 = 16;
pub const CONTENT_TYPE: u32 = 17;
pub const FORMAT: u32 = 18;
pub const CHARSET: u32 = 19;
pub const USER: u32 = 20;
pub const ACCOUNTING_TOKEN: u32 = 21;
pub const IDENTITY_DATA: u32 = 22;
pub const APPLICATION_TYPE: u32 = 23;
pub const APPLICATION: u32 = 24;
pub const PUT_TIME: u32 = 25;
pub const ORIGIN_DATA: u32 = 26;
pub const TOPIC: u32 = 27;

// The kinds of exit.
pub const SECURITY_EXIT: u32 = 1;
pub const SEGMENT_EXIT: u32 = 2;
pub const MESSAGE_EXIT: u32 = 3;
pub const RETRY_EXIT: u32 = 4;

// The levels of the log.
pub const INFO: u32 = 1;
pub const WARN: u32 = 2;
pub const ERROR: u32 = 3;

#[repr(C)]
pub struct Message {
    _opaque: [u8; 0],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Value {
    pub kind: u32,
    pub integer: i64,
    pub real: f64,
    pub data: *const c_void,
    pub len: usize,
}

#[repr(C)]
pub struct Instance {
    pub size: u32,
    pub kind: u32,
    pub host: *const Host,
    pub state: *mut c_void,
    pub sends: u32,
    pub dialled: u32,
    pub checking: u32,
    pub port: u32,
    pub address: *const c_char,
    pub partner: *const c_char,
    pub manager: *const c_char,
    pub channel: *const c_char,
    pub channel_type: *const c_char,
    pub name: *const c_char,
    pub directory: *const c_char,
    pub certificate: *const u8,
    pub certificate_len: usize,
    pub segment_size: usize,
    pub binding: [u8; 32],
}

#[repr(C)]
pub struct Failure {
    pub size: u32,
    pub attempts: u32,
    pub reason: *const c_char,
    pub detail: *const c_char,
}

#[repr(C)]
pub struct Host {
    pub size: u32,
    pub log: unsafe extern "C" fn(*mut Instance, u32, *const c_char),
    pub explain: unsafe extern "C" fn(*mut Instance, *const c_char),
    pub setting: unsafe extern "C" fn(*mut Instance, *const c_char, usize) -> *const c_char,
    pub user: unsafe extern "C" fn(*mut Instance) -> *const c_char,
    pub random: unsafe extern "C" fn(*mut Instance, *mut c_void, usize) -> i32,
    pub reserve: unsafe extern "C" fn(*mut Instance, usize) -> i32,
    pub output: unsafe extern "C" fn(*mut Instance, *const c_void, usize) -> i32,
    pub set_user: unsafe extern "C" fn(*mut Instance, *const c_char) -> i32,
    pub set_delay: unsafe extern "C" fn(*mut Instance, u64) -> i32,
    pub get: unsafe extern "C" fn(*const Message, u32) -> Value,
    pub property: unsafe extern "C" fn(*const Message, *const c_char) -> Value,
    pub property_name: unsafe extern "C" fn(*const Message, usize) -> *const c_char,
    pub set: unsafe extern "C" fn(*const Message, u32, Value) -> i32,
    pub set_property: unsafe extern "C" fn(*const Message, *const c_char, Value) -> i32,
}

pub type PlainHook = unsafe extern "C" fn(*mut Instance) -> u32;
pub type SegmentHook = unsafe extern "C" fn(*mut Instance, *const u8, usize) -> u32;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Description {
    pub size: u32,
    pub abi: u32,
    pub version: *const c_char,
    pub settings: *const *const c_char,
    pub hooks: Hooks,
}

/// The members of `xmitq_exit` that follow its settings.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Hooks {
    pub init: Option<PlainHook>,
    pub connected: Option<PlainHook>,
    pub end: Option<unsafe extern "C" fn(*mut Instance, *const c_char)>,
    pub security: Option<unsafe extern "C" fn(*mut Instance, u32, *const u8, usize) -> u32>,
    pub send: Option<SegmentHook>,
    pub receive: Option<SegmentHook>,
    pub message: Option<unsafe extern "C" fn(*mut Instance, *const Message) -> u32>,
    pub retry: Option<unsafe extern "C" fn(*mut Instance, *const Message, *const Failure) -> u32>,
}

pub type Entry = unsafe extern "C" fn(u32) -> *const Description;
