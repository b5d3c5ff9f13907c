//! The frames that an agent and its helper exchange. `docs/reference/exit-protocol.md` gives their
//! form.
//!
//! Each side sends any number of items, and then the request or the reply that is about them. A
//! helper reads a whole request before it replies, so neither side can block the other.

use bytes::{Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, ErrorKind, Write};
use xmitq_core::message::text::clipped;
use xmitq_core::wire::command::MAX_FRAME;
use xmitq_core::wire::{Chunks, FrameReader, RawFrame};
use xmitq_platform::helper::{Socket, receive};

/// The kind of frame that holds the bytes of an item, such as a segment.
pub const ITEM: u8 = 1;
/// The kind of frame that holds a request or its reply, in JSON.
pub const CONTROL: u8 = 2;
/// The kind of frame that holds a level and a line for the log, in JSON.
pub const LOG: u8 = 3;
/// The kind of frame that gives a program the headers and properties of a message, in JSON.
pub const HEADERS: u8 = 4;

/// The limit for a frame of JSON from a program or a confined library. Parsing one takes several
/// times its size.
pub const MAX_UNTRUSTED_JSON: usize = 16 << 20;

const BUFFER_SIZE: usize = 256 << 10;

/// Returns the error for bytes that do not follow the protocol.
fn garbled(what: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what.into())
}

/// Sends the packed items in `frames`, and then `value` as JSON in a frame of the given kind.
/// Returns how many bytes that took.
pub(super) fn send(
    mut socket: &Socket,
    mut frames: Chunks,
    kind: u8,
    value: &impl Serialize,
) -> io::Result<usize> {
    let json = serde_json::to_vec(value)?;
    frames.frame(kind, |out| out.extend_from_slice(&json));
    let mut buffer = Vec::new();
    let mut sent = 0;
    while !frames.is_empty() {
        buffer.clear();
        frames.fill(&mut buffer, BUFFER_SIZE);
        socket.write_all(&buffer)?;
        sent += buffer.len();
    }
    Ok(sent)
}

/// Finds the frames in a stream that arrives in pieces.
pub struct FrameParser {
    frames: FrameReader,
    max_json: usize,
}

impl FrameParser {
    pub fn new(max_json: usize) -> Self {
        Self { frames: FrameReader::new(MAX_FRAME), max_json }
    }

    /// Takes the next whole frame from `piece`. If `piece` completes no frame, all of it is kept.
    pub fn next(&mut self, piece: &mut Bytes) -> io::Result<Option<RawFrame>> {
        // Stray text would otherwise pass for the start of a long frame, and look like a hang.
        if let (0, Some(&kind)) = (self.frames.partial_len(), piece.first()) {
            if !(ITEM..=HEADERS).contains(&kind) {
                return Err(garbled(format!("a frame of the unknown kind {kind}")));
            }
            self.frames.set_max_len(if kind == ITEM { MAX_FRAME } else { self.max_json });
        }
        self.frames.next(piece).map_err(|_| garbled("a frame that is too long"))
    }
}

/// Gathers the frames of one reply.
pub struct ReplyCollector {
    items: Vec<Bytes>,
    max_items: usize,
    /// How many more bytes the items may have.
    room: usize,
}

impl ReplyCollector {
    pub fn new(max_items: usize, room: usize) -> Self {
        Self { items: Vec::new(), max_items, room }
    }

    /// Returns the reply and its items, if this frame ends them. `log` gets a level and a line.
    pub fn add<R: DeserializeOwned>(
        &mut self,
        RawFrame { kind, fields }: RawFrame,
        log: impl FnOnce(u32, &str),
    ) -> io::Result<Option<(R, Vec<Bytes>)>> {
        match kind {
            CONTROL => return Ok(Some((parse_json(&fields)?, std::mem::take(&mut self.items)))),
            ITEM if self.items.len() < self.max_items && fields.len() <= self.room => {
                self.room -= fields.len();
                // Without a copy, one item would keep alive all that was read with it.
                self.items.push(Bytes::copy_from_slice(&fields));
            }
            ITEM => return Err(garbled("more data than there can be answers for")),
            LOG => {
                let (level, text): (u32, String) = parse_json(&fields)?;
                log(level, &clipped(text.trim_end()));
            }
            _ => return Err(garbled("a frame that only an agent may send")),
        }
        Ok(None)
    }
}

fn parse_json<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        // The parser's own text may quote the reply, which may hold a secret.
        let what = if error.is_data() { "a wrong or missing member" } else { "invalid JSON" };
        garbled(format!("{what} near byte {}", error.column()))
    })
}

/// Reads frames from the socket between an agent and its helper.
pub(super) struct SocketReader {
    frames: FrameParser,
    /// Each read takes the start of this, so that its bytes need not be copied.
    buffer: BytesMut,
    /// The bytes that have been read and not yet given to `frames`.
    unparsed: Bytes,
}

impl SocketReader {
    pub fn new(max_json: usize) -> Self {
        Self { frames: FrameParser::new(max_json), buffer: BytesMut::new(), unparsed: Bytes::new() }
    }

    /// Returns the next frame if the whole of it has been read. Otherwise it reads once, waiting
    /// up to the socket's timeout, and returns `None`.
    pub fn next(&mut self, socket: &Socket) -> io::Result<Option<RawFrame>> {
        let frame = self.frames.next(&mut self.unparsed)?;
        if frame.is_none() {
            if self.buffer.len() < BUFFER_SIZE / 4 {
                self.buffer = BytesMut::zeroed(BUFFER_SIZE);
            }
            match receive(socket, &mut self.buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(len) => self.unparsed = self.buffer.split_to(len).freeze(),
                Err(error) if is_transient(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(frame)
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}
