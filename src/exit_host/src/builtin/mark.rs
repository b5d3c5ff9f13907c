//! The property in which a built-in leaves what the other end needs to undo its work.
//!
//! `docs/internals/protocol.md` calls that property a mark. It has nothing to do with a channel's
//! marks. The property holds tagged fields, which include any earlier value of the same property.
//! So the same exit may be applied twice, at one end or at two hops, and be undone in turn.

use super::rewrite::{RewriteError, reject};
use xmitq_core::message::fields::{self, Malformed, Record, WriteFields};
use xmitq_core::message::{Encoding, Headers, Value};

pub const COMPRESSED: &str = Encoding::Compressed.property();
pub const ENCRYPTED: &str = Encoding::Encrypted.property();
pub const SIGNATURE: &str = "xmitq.signature";

const VERSION_TAG: u64 = 14;
/// The field that holds the value that the property had before the push.
const DISPLACED_TAG: u64 = 15;

/// Adds the mark `name`, with the fields that `write` gives it.
pub fn push(headers: &mut Headers, name: &str, write: impl FnOnce(&mut Vec<u8>)) {
    let mut mark = Vec::with_capacity(128);
    mark.number(VERSION_TAG, 1u8);
    write(&mut mark);
    if let Some(displaced) = headers.property(name) {
        displaced.write(DISPLACED_TAG, &mut mark);
    }
    headers.set_property(name.into(), Value::Bytes(mark.into()));
}

/// Removes the mark `name`, and leaves the headers as they were before the push. Returns what
/// `read` takes from its fields, or `None` if there is no such mark.
pub fn pop<T>(
    headers: &mut Headers,
    name: &str,
    read: impl FnOnce(&Record) -> Result<T, Malformed>,
) -> Result<Option<T>, RewriteError> {
    let Some(index) = headers.properties.iter().position(|(other, _)| other == name) else {
        return Ok(None);
    };
    pop_at(headers, index, read).map(Some).map_err(|_| {
        reject(format!(
            "cannot read the message's property {name}: the property was altered, or was written \
             by a newer version of xmitq"
        ))
    })
}

fn pop_at<T>(
    headers: &mut Headers,
    index: usize,
    read: impl FnOnce(&Record) -> Result<T, Malformed>,
) -> Result<T, Malformed> {
    let Value::Bytes(bytes) = headers.properties[index].1.clone() else {
        return Err(Malformed::Invalid(VERSION_TAG));
    };
    let mark = Record::new(fields::read(&bytes))?;
    if mark.number::<u64>(VERSION_TAG)? != 1 {
        return Err(Malformed::Invalid(VERSION_TAG));
    }
    if let Some(displaced) = mark.get(DISPLACED_TAG) {
        headers.properties[index].1 = Value::read(displaced)?;
    } else {
        headers.properties.remove(index);
    }
    read(&mark)
}
