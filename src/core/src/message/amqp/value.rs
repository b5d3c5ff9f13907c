//! Converts between a [`Value`] and its encoding in AMQP. The numbers are AMQP's format codes.

use super::{Item, code, write_code, write_sized};
use crate::message::Value;
use bytes::Bytes;

/// The type of a [`Value::Other`] whose data is one encoded value, of a type that has no variant.
pub const ENCODED: u8 = 16;

/// Converts an encoded value. If [`Value`] has no variant for its type, the value stays encoded, as
/// [`ENCODED`].
pub fn read_value(item: Item) -> Value {
    let bits = || item.data.iter().fold(0, |value, &byte| value << 8 | u128::from(byte));
    let known = match item.code {
        code::NULL => Some(Value::Null),
        0x41 => Some(Value::Bool(true)),
        0x42 | 0x56 => Some(Value::Bool(bits() != 0)),
        0x50 => Some(Value::U8(bits() as u8)),
        0x60 => Some(Value::U16(bits() as u16)),
        0x43 | 0x52 | 0x70 => Some(Value::U32(bits() as u32)),
        0x44 | 0x53 | 0x80 => Some(Value::U64(bits() as u64)),
        0x51 => Some(Value::I8(bits() as i8)),
        0x61 => Some(Value::I16(bits() as i16)),
        0x54 => Some(Value::I32((bits() as i8).into())),
        0x71 => Some(Value::I32(bits() as i32)),
        0x55 => Some(Value::I64((bits() as i8).into())),
        0x81 => Some(Value::I64(bits() as i64)),
        0x72 => Some(Value::F32(f32::from_bits(bits() as u32))),
        0x82 => Some(Value::F64(f64::from_bits(bits() as u64))),
        0x83 => Some(Value::Timestamp(bits() as i64)),
        0x98 => Some(Value::Uuid(uuid::Uuid::from_u128(bits()))),
        _ if item.is(code::BINARY) => Some(Value::Bytes(Bytes::copy_from_slice(item.data))),
        _ => item.text().map(Value::from),
    };
    known.unwrap_or_else(|| {
        let mut encoded = Vec::new();
        item.write(&mut encoded);
        Value::Other(ENCODED, encoded.into())
    })
}

/// Writes a value in its shortest form.
pub fn write_value(value: &Value, out: &mut Vec<u8>) {
    let mut fixed = |code, data: &[u8]| Item { code, data }.write(out);
    match *value {
        Value::Null => fixed(code::NULL, &[]),
        Value::Bool(v) => fixed(if v { 0x41 } else { 0x42 }, &[]),
        Value::U8(v) => fixed(0x50, &[v]),
        Value::U16(v) => fixed(0x60, &v.to_be_bytes()),
        Value::U32(0) => fixed(0x43, &[]),
        Value::U32(v @ ..=0xff) => fixed(0x52, &[v as u8]),
        Value::U32(v) => fixed(0x70, &v.to_be_bytes()),
        Value::U64(0) => fixed(0x44, &[]),
        Value::U64(v @ ..=0xff) => fixed(0x53, &[v as u8]),
        Value::U64(v) => fixed(0x80, &v.to_be_bytes()),
        Value::I8(v) => fixed(0x51, &v.to_be_bytes()),
        Value::I16(v) => fixed(0x61, &v.to_be_bytes()),
        Value::I32(v @ -128..=127) => fixed(0x54, &[v as u8]),
        Value::I32(v) => fixed(0x71, &v.to_be_bytes()),
        Value::I64(v @ -128..=127) => fixed(0x55, &[v as u8]),
        Value::I64(v) => fixed(0x81, &v.to_be_bytes()),
        Value::F32(v) => fixed(0x72, &v.to_be_bytes()),
        Value::F64(v) => fixed(0x82, &v.to_be_bytes()),
        Value::Timestamp(v) => fixed(0x83, &v.to_be_bytes()),
        Value::Uuid(v) => fixed(0x98, v.as_bytes()),
        Value::String(ref v) => write_sized(code::STRING, v, out),
        Value::Other(ENCODED, ref v) if Item::only(v).is_some() => out.extend_from_slice(v),
        Value::Bytes(ref v) | Value::Other(_, ref v) => write_sized(code::BINARY, v, out),
    }
}

pub fn write_map(pairs: &[(String, Value)], out: &mut Vec<u8>) {
    let mut items = Vec::new();
    for (name, value) in pairs {
        write_sized(code::STRING, name, &mut items);
        write_value(value, &mut items);
    }
    write_compound(code::MAP, pairs.len() * 2, &items, out);
}

pub fn write_list(values: &[Value], out: &mut Vec<u8>) {
    let mut items = Vec::new();
    for value in values {
        write_value(value, &mut items);
    }
    write_compound(code::LIST, values.len(), &items, out);
}

/// Writes a list or a map of `count` items, which are encoded already. A map's keys count too.
pub fn write_compound(short_code: u8, count: usize, items: &[u8], out: &mut Vec<u8>) {
    let (code, width) =
        if items.len() < 0xff { (short_code, 1) } else { (short_code | code::LONG, 4) };
    write_code(code, width + items.len(), out);
    out.extend_from_slice(&(count as u32).to_be_bytes()[4 - width..]);
    out.extend_from_slice(items);
}
