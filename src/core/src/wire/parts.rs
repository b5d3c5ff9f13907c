//! Defines and encodes the frames that carry a large message in parts, and that let a new
//! connection continue it.

use crate::message::fields::{Malformed, Record, WriteFields};
use crate::message::{Envelope, EnvelopeCodec, Lane, MAX_ENVELOPE, MAX_HEADERS, Position, RunId};
use bytes::Bytes;

/// The most partial messages that a receiving end may report.
pub const MAX_PARTIALS: usize = 64;

/// Everything about a message but its body, which follows in parts.
#[derive(Clone, Debug, PartialEq)]
pub struct Begin {
    pub lane: Lane,
    pub position: Position,
    pub envelope: Envelope,
    /// The bytes of the content that come before the body. Each connection sends them again, so a
    /// message can continue even if an exit gives it other headers each time.
    pub headers: Bytes,
    pub body_len: usize,
    /// How much of the body the receiving end already has. This is zero, or the length of a
    /// [`Partial`] that it has reported.
    pub offset: usize,
}

/// Describes the start of a body that the receiving end has kept from an earlier connection.
#[derive(Clone, Debug, PartialEq)]
pub struct Partial {
    pub lane: Lane,
    pub position: Position,
    pub len: usize,
    digest: [u8; 32],
}

impl Partial {
    pub fn new(lane: Lane, position: Position, start_of_body: &[u8]) -> Self {
        Self { lane, position, len: start_of_body.len(), digest: sha256(start_of_body) }
    }

    /// Whether the kept bytes are the same as the start of `body`.
    pub fn is_start_of(&self, body: &[u8]) -> bool {
        body.get(..self.len).is_some_and(|start| sha256(start) == self.digest)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        write_position(self.lane, self.position, out);
        out.number(4, self.len as u64);
        out.field(5, self.digest);
    }

    pub(super) fn read_all(frame: &Record) -> Result<Vec<Self>, Malformed> {
        if frame.all(1).count() > MAX_PARTIALS {
            return Err(Malformed::TooMany("partial messages", MAX_PARTIALS));
        }
        frame.list(1, |record| {
            let (lane, position) = read_position(record)?;
            let digest = record.required(5, "digest")?.array()?;
            Ok(Self { lane, position, len: record.number(4)?, digest })
        })
    }
}

impl Begin {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        write_position(self.lane, self.position, out);
        self.envelope.write_field(4, out);
        out.field(5, &self.headers);
        out.number(6, self.body_len as u64);
        out.nonzero(7, self.offset as u64);
    }

    pub(super) fn read(frame: &Record, codec: &mut EnvelopeCodec) -> Result<Self, Malformed> {
        let (lane, position) = read_position(frame)?;
        let envelope = frame.required(4, "envelope")?;
        if envelope.data.len() > MAX_ENVELOPE {
            return Err(Malformed::TooLong("envelope"));
        }
        let headers = frame.required(5, "headers")?;
        if headers.data.len() > MAX_HEADERS {
            return Err(Malformed::TooLong("header part"));
        }
        Ok(Self {
            lane,
            position,
            envelope: codec.decode(envelope.data)?,
            headers: headers.bytes(),
            body_len: frame.number(6)?,
            offset: frame.number(7)?,
        })
    }
}

fn write_position(lane: Lane, position: Position, out: &mut Vec<u8>) {
    out.number(1, lane);
    out.field(2, position.run.0);
    out.number(3, position.n);
}

fn read_position(record: &Record) -> Result<(Lane, Position), Malformed> {
    let run = RunId(record.required(2, "run")?.array()?);
    Ok((record.required(1, "lane")?.number()?, Position { run, n: record.number(3)? }))
}

fn sha256(data: &[u8]) -> [u8; 32] {
    let digest = ring::digest::digest(&ring::digest::SHA256, data);
    digest.as_ref().try_into().expect("SHA-256 has 32 bytes")
}
