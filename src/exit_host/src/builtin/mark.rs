//! The property in which a built-in leaves what the far end needs.
//!
//! A mark is tagged fields. It holds the property that it has displaced, so the same exit may be
//! applied twice, at one end or at two hops, and be undone in turn.

use bytes::Bytes;
use xmitq_core::message::fields::{self, Malformed, Record, WriteFields};
use xmitq_core::message::{Encoding, Headers, Value};

pub const COMPRESSED: &str = Encoding::Compressed.property();
pub const ENCRYPTED: &str = Encoding::Encrypted.property();
pub const SIGNATURE: &str = "xmitq.signature";

const VERSION: u64 = 14;
const DISPLACED: u64 = 15;

pub fn push(headers: &mut Headers, name: &str, write: impl FnOnce(&mut Vec<u8>)) {
    let mut mark = Vec::with_capacity(128);
    mark.number(VERSION, 1u8);
    write(&mut mark);
    headers.property(name).iter().for_each(|displaced| displaced.write(DISPLACED, &mut mark));
    headers.set_property(name.into(), Value::Bytes(mark.into()));
}

/// Leaves the headers as they were before the push. None if there is no such mark.
pub fn pop<T>(
    headers: &mut Headers,
    name: &str,
    read: impl FnOnce(&Record) -> Result<T, Malformed>,
) -> Result<Option<T>, super::Objection> {
    let Some(index) = headers.properties.iter().position(|(known, _)| known == name) else {
        return Ok(None);
    };
    let mark = if let Value::Bytes(mark) = &headers.properties[index].1 {
        mark.clone()
    } else {
        Bytes::new()
    };
    let read = Record::new(fields::read(&mark)).and_then(|mark| {
        if mark.number::<u64>(VERSION)? != 1 {
            return Err(Malformed::Invalid(VERSION));
        }
        match mark.get(DISPLACED).map(Value::read).transpose()? {
            Some(displaced) => headers.properties[index].1 = displaced,
            None => drop(headers.properties.remove(index)),
        }
        read(&mark).map(Some)
    });
    read.map_err(|_| {
        super::reject(format!(
            "its property {name} cannot be read: it was altered, or is from a later xmitq"
        ))
    })
}
