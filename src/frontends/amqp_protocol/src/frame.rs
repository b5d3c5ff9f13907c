//! Splitting bytes into frames, and decoding their bodies.
//!
//! `serde_amqp` trusts every length and recurses without limit, so it is given only bytes that have
//! been checked.

use crate::error::{Result, amqp_error, decode_error};
use bytes::{Buf, Bytes, BytesMut};
use fe2o3_amqp_types::definitions::{AmqpError, ConnectionError};
use serde::de::DeserializeOwned;
use xmitq_core::message::amqp::{Item, code, write_compound};
use xmitq_core::message::text::size;

/// The eight bytes with which a peer says which protocol layer it starts.
pub type ProtocolHeader = [u8; 8];

pub const AMQP_HEADER: ProtocolHeader = *b"AMQP\0\x01\0\0";
pub const TLS_HEADER: ProtocolHeader = *b"AMQP\x02\x01\0\0";
pub const SASL_HEADER: ProtocolHeader = *b"AMQP\x03\x01\0\0";

/// This limits a frame's fields, without its payload. It has room for the longest selector.
pub const MAX_PERFORMATIVE_SIZE: usize = 64 << 10;
/// Every peer must accept frames of this size.
pub const MIN_MAX_FRAME_SIZE: usize = 512;
pub(crate) const MAX_FRAME_SIZE: usize = 256 << 10;
pub(crate) const HEADER_SIZE: usize = 8;

/// The protocol that a frame belongs to, with its type code.
#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Amqp = 0,
    Sasl = 1,
}

pub struct Frame {
    pub channel: u16,
    /// A heartbeat has an empty body.
    pub body: Bytes,
}

/// Takes one frame off the buffer, if a whole one is there.
pub fn read(buffer: &mut BytesMut, layer: Layer, max_size: usize) -> Result<Option<Frame>> {
    let Some(mut header) = buffer.get(..HEADER_SIZE) else { return Ok(None) };
    let len = header.get_u32() as usize;
    let body_offset = usize::from(header.get_u8()) * 4;
    let frame_type = header.get_u8();
    let channel = header.get_u16();
    if len > max_size {
        let why =
            format!("the client sent a frame of {len} bytes, but the limit is {}", size(max_size));
        return Err(amqp_error(ConnectionError::FramingError, why));
    }
    if !(HEADER_SIZE..=len).contains(&body_offset) || frame_type != layer as u8 {
        let why = format!(
            "the client sent a frame with an unexpected type or body offset (type {frame_type}, \
             body offset {body_offset}, frame size {len})"
        );
        return Err(amqp_error(ConnectionError::FramingError, why));
    }
    if buffer.len() < len {
        return Ok(None);
    }
    Ok(Some(Frame { channel, body: buffer.split_to(len).freeze().slice(body_offset..) }))
}

/// Returns the header of a frame of `len` bytes in all.
pub(crate) fn header(len: usize, layer: Layer, channel: u16) -> [u8; HEADER_SIZE] {
    let mut header = [0; HEADER_SIZE];
    header[..4].copy_from_slice(&(len as u32).to_be_bytes());
    // The body's offset is counted in words of four bytes.
    header[4] = (HEADER_SIZE / 4) as u8;
    header[5] = layer as u8;
    header[6..].copy_from_slice(&channel.to_be_bytes());
    header
}

/// Decodes the value that the bytes begin with, and returns it with the bytes that follow it.
pub fn decode<T: DeserializeOwned>(bytes: &Bytes) -> Result<(T, Bytes)> {
    let mut rest = &bytes[..];
    let item = Item::take_checked(&mut rest).map_err(|why| decode_error("frame", why))?;
    let len = bytes.len() - rest.len();
    if len > MAX_PERFORMATIVE_SIZE {
        let limit = size(MAX_PERFORMATIVE_SIZE);
        let why = format!(
            "the client sent a frame whose fields (not counting message data) take up {len} bytes, \
             but the limit is {limit}"
        );
        return Err(amqp_error(AmqpError::ResourceLimitExceeded, why));
    }
    let value = serde_amqp::from_slice(&normalize_arrays(item)).map_err(|why| {
        amqp_error(AmqpError::DecodeError, format!("cannot decode the AMQP frame: {why}"))
    })?;
    Ok((value, bytes.slice(len..)))
}

/// Encodes a value again without the arrays that `serde_amqp` misreads.
///
/// `serde_amqp` loses its place in an empty array and in an array of compound values, and would
/// then read values that differ from the checked ones. The protocol's own arrays all hold symbols.
/// So an empty array becomes null, which means the same there, and an array of anything but symbols
/// becomes a list.
pub(crate) fn normalize_arrays(item: Item) -> Vec<u8> {
    let mut out = Vec::with_capacity(item.data.len() + 5);
    write_normalized(item, &mut out);
    out
}

fn write_normalized(item: Item, out: &mut Vec<u8>) {
    let has_children = item.items().next().is_some();
    if !has_children {
        let normalized = if item.is(code::ARRAY) { Item::NULL } else { item };
        normalized.write(out);
    } else if item.code == code::DESCRIBED {
        out.push(code::DESCRIBED);
        for child in item.items() {
            write_normalized(child, out);
        }
    } else if item.is_array_of(code::SYMBOL) {
        item.write(out);
    } else {
        let mut children = Vec::with_capacity(item.data.len());
        let mut count = 0;
        for child in item.items() {
            write_normalized(child, &mut children);
            count += 1;
        }
        let code = if item.is(code::MAP) { code::MAP } else { code::LIST };
        write_compound(code, count, &children, out);
    }
}
