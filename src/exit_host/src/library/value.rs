//! Text, bytes and values as they cross the C interface.

use super::abi;
use bytes::Bytes;
use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use xmitq_core::message::{MAX_BODY, Value};

pub const ABSENT: abi::Value =
    abi::Value { kind: 0, integer: 0, real: 0.0, data: std::ptr::null(), len: 0 };

/// Keeps alive what C has been given pointers to.
#[derive(Default)]
pub struct Lent(Vec<Bytes>);

impl Lent {
    pub fn bytes(&mut self, bytes: Bytes) -> *const u8 {
        self.0.push_mut(bytes).as_ptr()
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) -> *const c_char {
        self.bytes([text.as_ref(), &[0]].concat().into()).cast()
    }

    pub fn value(&mut self, value: Option<Value>) -> abi::Value {
        let integer = |kind, integer| abi::Value { kind, integer, ..ABSENT };
        let mut data = |kind, bytes: Bytes| abi::Value {
            kind,
            len: bytes.len(),
            data: self.bytes(bytes).cast(),
            ..ABSENT
        };
        match value {
            None => ABSENT,
            Some(Value::Null) => integer(1, 0),
            Some(Value::Bool(v)) => integer(2, v.into()),
            Some(Value::I8(v)) => integer(3, v.into()),
            Some(Value::I16(v)) => integer(4, v.into()),
            Some(Value::I32(v)) => integer(5, v.into()),
            Some(Value::I64(v)) => integer(6, v),
            Some(Value::U8(v)) => integer(7, v.into()),
            Some(Value::U16(v)) => integer(8, v.into()),
            Some(Value::U32(v)) => integer(9, v.into()),
            Some(Value::U64(v)) => integer(10, v.cast_signed()),
            Some(Value::F32(v)) => abi::Value { kind: 11, real: v.into(), ..ABSENT },
            Some(Value::F64(real)) => abi::Value { kind: 12, real, ..ABSENT },
            Some(Value::String(v)) => {
                abi::Value { kind: 13, len: v.len(), data: self.text(v).cast(), ..ABSENT }
            }
            Some(Value::Bytes(v)) => data(14, v),
            Some(Value::Uuid(v)) => data(15, Bytes::copy_from_slice(v.as_bytes())),
            Some(Value::Timestamp(v)) => integer(16, v),
            Some(Value::Other(kind, v)) => data(u32::from(kind) + 1, v),
        }
    }
}

#[derive(Debug)]
pub enum BadValue {
    Invalid(&'static str),
    TooLong(usize),
}

/// Copies a value from C.
///
/// # Safety
/// If its type has data, `data` is null or points to `len` bytes.
pub unsafe fn take(value: abi::Value) -> Result<Option<Value>, BadValue> {
    fn narrow<T: TryFrom<i64>>(integer: i64) -> Result<T, BadValue> {
        T::try_from(integer).map_err(|_| BadValue::Invalid("the integer does not fit its type"))
    }
    let data = || match value.len {
        len if len > MAX_BODY => Err(BadValue::TooLong(len)),
        // SAFETY: the caller's promise.
        len => unsafe { slice(value.data, len) }.ok_or(BadValue::Invalid("the data is NULL")),
    };
    let n = value.integer;
    Ok(Some(match value.kind {
        0 => return Ok(None),
        1 => Value::Null,
        2 => Value::Bool(n != 0),
        3 => Value::I8(narrow(n)?),
        4 => Value::I16(narrow(n)?),
        5 => Value::I32(narrow(n)?),
        6 => Value::I64(n),
        7 => Value::U8(narrow(n)?),
        8 => Value::U16(narrow(n)?),
        9 => Value::U32(narrow(n)?),
        10 => Value::U64(n.cast_unsigned()),
        11 => Value::F32(value.real as f32),
        12 => Value::F64(value.real),
        13 => Value::String(
            str::from_utf8(data()?).map_err(|_| BadValue::Invalid("the text is not UTF-8"))?.into(),
        ),
        14 => Value::Bytes(Bytes::copy_from_slice(data()?)),
        15 => Value::Uuid(
            uuid::Uuid::from_slice(data()?)
                .map_err(|_| BadValue::Invalid("a UUID has 16 bytes"))?,
        ),
        16 => Value::Timestamp(n),
        // What an exit can be given, it must be able to give back.
        kind @ 17..=256 => Value::Other((kind - 1) as u8, Bytes::copy_from_slice(data()?)),
        _ => return Err(BadValue::Invalid("the value's type is unknown")),
    }))
}

/// None if there should be bytes and the pointer is null.
///
/// # Safety
/// `data` is null, or points to `len` bytes that outlive the result.
pub unsafe fn slice<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    match len {
        0 => Some(&[]),
        // SAFETY: not null, and the caller promises the rest.
        _ => (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), len) }),
    }
}

/// # Safety
/// `text` is null, or a C string that outlives the result.
pub unsafe fn text<'a>(text: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: not null, and the caller promises the rest.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy())
}
