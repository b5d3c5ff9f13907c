//! Cuts the stream of frames into segments, which are what goes on the connection and what send and
//! receive exits work on.

use super::{Chunks, Frame, FrameReader, WireError};
use crate::message::EnvelopeCodec;
use bytes::{Buf, Bytes, BytesMut};

const HEADER_LEN: usize = 8;
const CLEAR: &[u8; 4] = b"XMQH";
const DATA: &[u8; 4] = b"XMQD";
/// Every payload begins with this byte. It is not zero, so an exit can begin a payload with zero as
/// a marker of its own.
const LEAD: u8 = 1;

/// The largest payload that this version offers, and the limit for any clear segment.
pub const MAX_SIZE: usize = super::MAX_SEGMENT;
/// The size of the largest segment, including its header.
pub const MAX_WHOLE: usize = HEADER_LEN + MAX_SIZE;
/// The least room for frames that a segment must have.
pub const MIN_SIZE: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Segment {
    /// One whole frame that passes no exit: the handshake, or a close when exits have failed.
    Clear(Frame),
    /// The next stretch of the frame stream, as the send exits left it.
    Data(Bytes),
}

pub fn write_clear(frame: &Frame, out: &mut Vec<u8>) {
    let mut chunks = Chunks::default();
    frame.encode(&mut chunks);
    write(CLEAR, &pack(&mut chunks, MAX_SIZE), out);
}

pub fn write_data(payload: &[u8], out: &mut Vec<u8>) {
    write(DATA, payload, out);
}

fn write(magic: &[u8; 4], payload: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(magic);
    out.extend_from_slice(&(payload.len() as u32).to_be_bytes());
    out.extend_from_slice(payload);
}

/// Returns a payload that has no frames yet.
pub fn begin(capacity: usize) -> Vec<u8> {
    let mut payload = Vec::with_capacity(capacity);
    payload.push(LEAD);
    payload
}

/// Takes the next payload of at most `size` bytes from the frames.
pub fn pack(frames: &mut Chunks, size: usize) -> Vec<u8> {
    let mut payload = vec![LEAD];
    frames.fill(&mut payload, size);
    payload
}

/// Packs a data segment straight into `out`, for a channel with no send exits.
pub fn pack_data(frames: &mut Chunks, size: usize, out: &mut Vec<u8>) {
    write(DATA, &[], out);
    let start = out.len();
    out.push(LEAD);
    frames.fill(out, start + size);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_be_bytes());
}

/// Adds the frames that this payload completes to `frames`.
pub fn unpack(
    mut payload: Bytes,
    reader: &mut FrameReader,
    frames: &mut Vec<Frame>,
) -> Result<(), WireError> {
    skip_lead(&mut payload)?;
    let mut codec = EnvelopeCodec::default();
    while let Some(raw) = reader.next(&mut payload)? {
        frames.extend(Frame::decode(&raw, &mut codec)?);
    }
    Ok(())
}

/// Takes one whole segment from the front of `input`, if one is there.
pub fn read(input: &mut BytesMut) -> Result<Option<Segment>, WireError> {
    while let Some((is_clear, mut payload)) = take_payload(input)? {
        if !is_clear {
            return Ok(Some(Segment::Data(payload)));
        }
        skip_lead(&mut payload)?;
        // A clear segment holds exactly one frame.
        let raw = FrameReader::new(MAX_SIZE).next(&mut payload)?;
        let raw = raw.filter(|_| payload.is_empty()).ok_or(WireError::BadSegment)?;
        if let Some(frame) = Frame::decode(&raw, &mut EnvelopeCodec::default())? {
            return Ok(Some(Segment::Clear(frame)));
        }
    }
    Ok(None)
}

/// Returns the whole length of the segment that `input` begins with, once its header has arrived.
pub fn announced_len(input: &[u8]) -> Option<usize> {
    Some(HEADER_LEN + input.get(4..HEADER_LEN)?.get_u32() as usize)
}

/// Removes the byte that leads every payload, and fails if it is wrong.
pub fn skip_lead(payload: &mut Bytes) -> Result<(), WireError> {
    if payload.try_get_u8().ok() == Some(LEAD) { Ok(()) } else { Err(WireError::BadSegment) }
}

/// Takes one segment, and returns whether it is clear and its payload.
fn take_payload(input: &mut BytesMut) -> Result<Option<(bool, Bytes)>, WireError> {
    let start = &input[..input.len().min(4)];
    if !CLEAR.starts_with(start) && !DATA.starts_with(start) {
        return Err(WireError::Foreign(guess_protocol(input)));
    }
    let Some(len) = announced_len(input).map(|whole| whole - HEADER_LEN) else { return Ok(None) };
    if len > MAX_SIZE {
        return Err(WireError::TooLong { what: "segment", len, max: MAX_SIZE });
    }
    if input.len() < HEADER_LEN + len {
        return Ok(None);
    }
    let is_clear = input.starts_with(CLEAR);
    input.advance(HEADER_LEN);
    Ok(Some((is_clear, input.split_to(len).freeze())))
}

/// Guesses which protocol the peer speaks, to help an operator find what is connecting to the wrong
/// port.
fn guess_protocol(start: &[u8]) -> &'static str {
    let starts_with_any =
        |prefixes: &[&str]| prefixes.iter().any(|prefix| start.starts_with(prefix.as_bytes()));
    if starts_with_any(&["GET ", "POST", "PUT ", "HEAD", "OPTI", "HTTP", "PRI "]) {
        "it looks like HTTP"
    } else if starts_with_any(&["TSH"]) {
        "it looks like IBM MQ's wire protocol, which xmitq does not support"
    } else if starts_with_any(&["SSH-"]) {
        "it looks like SSH"
    } else if starts_with_any(&["AMQP"]) {
        "it looks like AMQP"
    } else if starts_with_any(&["\x15\x03", "\x16\x03"]) {
        "it looks like TLS; check that `tls` is set the same way at both ends"
    } else {
        "it does not start with an xmitq segment header"
    }
}
