//! Frames to and from bytes. `serde_amqp` believes every length and recurses without limit, so it is
//! given nothing that has not been checked.

use super::error::{Result, fault, undecodable};
use bytes::{Buf, Bytes, BytesMut};
use fe2o3_amqp_types::definitions::{AmqpError, ConnectionError};
use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::Performative;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xmitq_core::message::amqp::{Item, code, write_compound};
use xmitq_core::message::text::size;

pub const AMQP_HEADER: [u8; 8] = *b"AMQP\0\x01\0\0";
pub const TLS_HEADER: [u8; 8] = *b"AMQP\x02\x01\0\0";
pub const SASL_HEADER: [u8; 8] = *b"AMQP\x03\x01\0\0";
pub const MAX_FRAME: usize = 256 << 10;
/// Of a frame without the part of a message that it carries. It holds the longest selector.
pub const MAX_PERFORMATIVE: usize = 64 << 10;
/// Every peer takes frames of this size.
pub const MIN_FRAME: usize = 512;
const HEAD: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Amqp = 0,
    Sasl = 1,
}

pub struct Frame {
    pub channel: u16,
    /// Empty in a heartbeat.
    pub body: Bytes,
}

/// Takes one frame off the buffer, if a whole one is there.
pub fn read(buffer: &mut BytesMut, layer: Layer, max: usize) -> Result<Option<Frame>> {
    let Some(mut head) = buffer.get(..HEAD) else { return Ok(None) };
    let (len, offset) = (head.get_u32() as usize, usize::from(head.get_u8()) * 4);
    let (kind, channel) = (head.get_u8(), head.get_u16());
    let wrong = |why: String| Err(fault(ConnectionError::FramingError, why));
    if len > max {
        return wrong(format!("a frame has {len} bytes, and the limit is {}", size(max)));
    }
    if !(HEAD..=len).contains(&offset) || kind != layer as u8 {
        return wrong(format!(
            "a frame of {len} bytes has the type {kind}, and its body at {offset}"
        ));
    }
    Ok((buffer.len() >= len)
        .then(|| Frame { channel, body: buffer.split_to(len).freeze().slice(offset..) }))
}

/// The value that the bytes begin with, and what follows it.
pub fn decode<T: DeserializeOwned>(bytes: &Bytes) -> Result<(T, Bytes)> {
    let mut rest = &bytes[..];
    let item = Item::take_checked(&mut rest).map_err(|why| undecodable("frame", why))?;
    let len = bytes.len() - rest.len();
    if len > MAX_PERFORMATIVE {
        let why = format!(
            "a frame has {len} bytes of fields, and the limit is {}",
            size(MAX_PERFORMATIVE)
        );
        return Err(fault(AmqpError::ResourceLimitExceeded, why));
    }
    match serde_amqp::from_slice(&plain(item)) {
        Ok(value) => Ok((value, bytes.slice(len..))),
        Err(why) => Err(fault(AmqpError::DecodeError, format!("the frame cannot be read: {why}"))),
    }
}

/// `serde_amqp` loses its place in an empty array and in one of compound values, and would then take
/// what follows for other values than were checked. The protocol's own arrays are all of symbols, so
/// an empty one becomes null, which means the same there, and any other a list.
pub(super) fn plain(item: Item) -> Vec<u8> {
    let mut out = Vec::with_capacity(item.data.len() + 5);
    write_plain(item, &mut out);
    out
}

fn write_plain(item: Item, out: &mut Vec<u8>) {
    match item.items().next() {
        None if item.is(code::ARRAY) => Item::NULL.write(out),
        None => item.write(out),
        Some(_) if item.code == code::DESCRIBED => {
            out.push(code::DESCRIBED);
            item.items().for_each(|part| write_plain(part, out));
        }
        Some(_) if item.is_array_of(code::SYMBOL) => item.write(out),
        Some(_) => {
            let mut inner = Vec::with_capacity(item.data.len());
            let count = item.items().inspect(|&part| write_plain(part, &mut inner)).count();
            write_compound(
                if item.is(code::MAP) { code::MAP } else { code::LIST },
                count,
                &inner,
                out,
            );
        }
    }
}

/// Frames that wait to be written.
pub struct Output {
    bytes: Vec<u8>,
    written: usize,
    /// The peer's limit.
    max_frame: usize,
    /// A frame could not be made to fit that, and is missing.
    pub has_failed: bool,
}

impl Output {
    pub fn new(max_frame: usize) -> Self {
        let max_frame = max_frame.clamp(MIN_FRAME, MAX_FRAME);
        Self { bytes: Vec::new(), written: 0, max_frame, has_failed: false }
    }

    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    pub fn advance(&mut self, len: usize) {
        self.written += len;
        if self.written * 2 >= self.bytes.len() {
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
        if self.bytes.is_empty() {
            self.bytes.shrink_to(MAX_PERFORMATIVE);
        }
    }

    /// How much of a message one transfer carries. Its fields take less than is left.
    pub fn max_payload(&self) -> usize {
        self.max_frame - 64
    }

    pub fn heartbeat(&mut self) {
        self.bytes.extend(head(HEAD, Layer::Amqp, 0));
    }

    pub fn send(&mut self, channel: u16, mut performative: Performative) {
        while !self.try_write(Layer::Amqp, channel, &performative, &[]) {
            match description(&mut performative).filter(|text| !text.is_empty()) {
                Some(text) => text.truncate(text.floor_char_boundary(text.len() / 2)),
                None => return self.has_failed = true,
            }
        }
    }

    pub fn write(&mut self, layer: Layer, channel: u16, fields: &impl Serialize, payload: &[u8]) {
        self.has_failed |= !self.try_write(layer, channel, fields, payload);
    }

    fn try_write(
        &mut self,
        layer: Layer,
        channel: u16,
        fields: &impl Serialize,
        payload: &[u8],
    ) -> bool {
        let start = self.bytes.len();
        self.bytes.extend([0; HEAD]);
        let is_encoded =
            fields.serialize(&mut serde_amqp::ser::Serializer::new(&mut self.bytes)).is_ok();
        let len = self.bytes.len() - start + payload.len();
        if !is_encoded || len > self.max_frame {
            self.bytes.truncate(start);
            return false;
        }
        self.bytes[start..][..HEAD].copy_from_slice(&head(len, layer, channel));
        self.bytes.extend_from_slice(payload);
        true
    }
}

fn head(len: usize, layer: Layer, channel: u16) -> [u8; HEAD] {
    ((len as u64) << 32 | 2 << 24 | (layer as u64) << 16 | u64::from(channel)).to_be_bytes()
}

fn description(performative: &mut Performative) -> Option<&mut String> {
    let error = match performative {
        Performative::Close(close) => &mut close.error,
        Performative::Detach(detach) => &mut detach.error,
        Performative::Disposition(disposition) => match disposition.state.as_mut()? {
            DeliveryState::Rejected(rejected) => &mut rejected.error,
            DeliveryState::TransactionalState(state) => match state.outcome.as_mut()? {
                fe2o3_amqp_types::messaging::Outcome::Rejected(rejected) => &mut rejected.error,
                _ => return None,
            },
            _ => return None,
        },
        _ => return None,
    };
    error.as_mut()?.description.as_mut()
}
