//! Converts text, bytes and values as they cross the C interface.

use bytes::Bytes;
use std::ffi::{c_char, c_void};
use xmitq_core::message::{MAX_BODY, Value};
use xmitq_exit::abi;

pub const ABSENT: abi::Value =
    abi::Value { kind: abi::ABSENT, integer: 0, real: 0.0, data: std::ptr::null(), len: 0 };

/// The highest number of a type. In C, each type's number is one more than its stored tag.
const MAX_KIND: u32 = u8::MAX as u32 + 1;

/// Keeps alive the data that C has been given pointers to.
#[derive(Default)]
pub struct LentData(Vec<Bytes>);

impl LentData {
    pub fn bytes(&mut self, bytes: Bytes) -> *const u8 {
        self.0.push_mut(bytes).as_ptr()
    }

    /// Lends a copy of the text that ends with a NUL.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> *const c_char {
        self.bytes([text.as_ref(), &[0]].concat().into()).cast()
    }

    pub fn value(&mut self, value: Option<Value>) -> abi::Value {
        let Some(value) = value else { return ABSENT };
        let integer = |kind, integer| abi::Value { kind, integer, ..ABSENT };
        match value {
            Value::Null => integer(abi::NULL, 0),
            Value::Bool(flag) => integer(abi::BOOL, flag.into()),
            Value::I8(number) => integer(abi::I8, number.into()),
            Value::I16(number) => integer(abi::I16, number.into()),
            Value::I32(number) => integer(abi::I32, number.into()),
            Value::I64(number) => integer(abi::I64, number),
            Value::U8(number) => integer(abi::U8, number.into()),
            Value::U16(number) => integer(abi::U16, number.into()),
            Value::U32(number) => integer(abi::U32, number.into()),
            Value::U64(number) => integer(abi::U64, number.cast_signed()),
            Value::F32(real) => abi::Value { kind: abi::F32, real: real.into(), ..ABSENT },
            Value::F64(real) => abi::Value { kind: abi::F64, real, ..ABSENT },
            Value::String(text) => {
                let len = text.len();
                abi::Value { kind: abi::TEXT, len, data: self.text(text).cast(), ..ABSENT }
            }
            Value::Bytes(bytes) => self.with_data(abi::BYTES, bytes),
            Value::Uuid(uuid) => self.with_data(abi::UUID, Bytes::copy_from_slice(uuid.as_bytes())),
            Value::Timestamp(time) => integer(abi::TIMESTAMP, time),
            Value::Other(tag, bytes) => self.with_data(u32::from(tag) + 1, bytes),
        }
    }

    fn with_data(&mut self, kind: u32, bytes: Bytes) -> abi::Value {
        abi::Value { kind, len: bytes.len(), data: self.bytes(bytes).cast(), ..ABSENT }
    }
}

/// Why a value from C cannot be used.
#[derive(Debug)]
pub enum BadValue {
    Invalid(&'static str),
    TooLong(usize),
}

/// Copies a value from C. Returns `None` for the absent value.
///
/// # Safety
/// If the value's type has data, then `data` is null or points to `len` bytes.
pub unsafe fn copy_from_c(value: abi::Value) -> Result<Option<Value>, BadValue> {
    let data = || {
        if value.len > MAX_BODY {
            return Err(BadValue::TooLong(value.len));
        }
        // SAFETY: the caller promises what `slice` requires.
        unsafe { slice(value.data, value.len) }.ok_or(BadValue::Invalid("the data is NULL"))
    };
    let integer = value.integer;
    Ok(Some(match value.kind {
        abi::ABSENT => return Ok(None),
        abi::NULL => Value::Null,
        abi::BOOL => Value::Bool(integer != 0),
        abi::I8 => Value::I8(narrow(integer)?),
        abi::I16 => Value::I16(narrow(integer)?),
        abi::I32 => Value::I32(narrow(integer)?),
        abi::I64 => Value::I64(integer),
        abi::U8 => Value::U8(narrow(integer)?),
        abi::U16 => Value::U16(narrow(integer)?),
        abi::U32 => Value::U32(narrow(integer)?),
        abi::U64 => Value::U64(integer.cast_unsigned()),
        abi::F32 => Value::F32(value.real as f32),
        abi::F64 => Value::F64(value.real),
        abi::TEXT => Value::String(
            str::from_utf8(data()?).map_err(|_| BadValue::Invalid("the text is not UTF-8"))?.into(),
        ),
        abi::BYTES => Value::Bytes(Bytes::copy_from_slice(data()?)),
        abi::UUID => Value::Uuid(
            uuid::Uuid::from_slice(data()?)
                .map_err(|_| BadValue::Invalid("a UUID must be 16 bytes long"))?,
        ),
        abi::TIMESTAMP => Value::Timestamp(integer),
        // An exit must be able to set any value that it can be given.
        kind @ abi::AMQP..=MAX_KIND => {
            Value::Other((kind - 1) as u8, Bytes::copy_from_slice(data()?))
        }
        _ => return Err(BadValue::Invalid("the value's type is unknown")),
    }))
}

fn narrow<T: TryFrom<i64>>(integer: i64) -> Result<T, BadValue> {
    T::try_from(integer).map_err(|_| BadValue::Invalid("the integer is out of range for its type"))
}

/// Borrows bytes from C. Returns `None` if the pointer is null and the length is not zero.
///
/// # Safety
/// `data` is null, or points to `len` bytes that outlive the result.
pub unsafe fn slice<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    if len == 0 {
        return Some(&[]);
    }
    // SAFETY: the pointer is not null, and the caller promises the rest.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), len) })
}
