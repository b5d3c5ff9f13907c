//! The descriptor codes that the AMQP 1.0 specification gives to the types that these tests send.

pub const OPEN: u8 = 0x10;
pub const BEGIN: u8 = 0x11;
pub const ATTACH: u8 = 0x12;
pub const FLOW: u8 = 0x13;
pub const TRANSFER: u8 = 0x14;
pub const DISPOSITION: u8 = 0x15;
pub const DETACH: u8 = 0x16;
pub const CLOSE: u8 = 0x18;
pub const ACCEPTED: u8 = 0x24;
pub const SOURCE: u8 = 0x28;
pub const TARGET: u8 = 0x29;
pub const COORDINATOR: u8 = 0x30;
pub const DECLARE: u8 = 0x31;
pub const DISCHARGE: u8 = 0x32;
pub const TRANSACTIONAL_STATE: u8 = 0x34;
pub const SASL_INIT: u8 = 0x41;
pub const SASL_RESPONSE: u8 = 0x43;
pub const HEADER: u8 = 0x70;
pub const MESSAGE_ANNOTATIONS: u8 = 0x72;
pub const PROPERTIES: u8 = 0x73;
pub const APPLICATION_PROPERTIES: u8 = 0x74;
pub const AMQP_VALUE: u8 = 0x77;
