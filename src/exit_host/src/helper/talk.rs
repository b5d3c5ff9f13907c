//! What an agent and its helper say to each other. Both are one build, so it has no version.
//!
//! Each side sends any number of items, and then the order or the reply that is about them. A
//! helper reads a whole order before it writes, so neither can block the other.

use crate::{Cargo, ExitContext, Hook, Setup};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::sync::Arc;
use xmitq_core::exit_call::{Credentials, Partner};
use xmitq_core::message::fields::{self, WriteFields};
use xmitq_core::message::{Content, Envelope, Message, Refusal};
use xmitq_core::wire::command::MAX_FRAME;
use xmitq_core::wire::{Chunks, FrameReader, RawFrame};
use xmitq_platform::helper::{Socket, receive};

pub const ITEM: u8 = 1;
/// JSON: an [`Order`], or what the call that it names returns.
pub const WORDS: u8 = 2;
/// JSON: a level and a line, for the log.
pub const LOG: u8 = 3;

/// The name of the helper's counter, beside the library. The helper raises it before and after
/// each call of a hook, so it is odd during one.
pub const COUNTER: &str = "counter";

const BUFFER: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Load { shown: String },
    Init(Setup, Arc<ExitContext>),
    Connected(Partner),
    Security { turn: u32, token: Bytes },
    Credentials(Credentials),
    Segments(Hook),
    Messages,
    Retry { why: Refusal, attempts: u32 },
    End(String),
}

/// What is too large to go as JSON.
pub trait Carried: Cargo {
    fn pack(&self, out: &mut Chunks);
    fn unpack(item: &Bytes) -> Option<Self>;
}

impl Carried for Bytes {
    fn pack(&self, out: &mut Chunks) {
        out.frame(ITEM, |out| out.extend_from_slice(self));
    }

    fn unpack(item: &Bytes) -> Option<Self> {
        Some(item.clone())
    }
}

impl Carried for Message {
    fn pack(&self, out: &mut Chunks) {
        let envelope = |out: &mut Vec<u8>| out.field(1, self.envelope.encode());
        out.frame_ending_in(ITEM, envelope, 2, self.content.encoded());
    }

    fn unpack(item: &Bytes) -> Option<Self> {
        let mut fields = fields::read(item).map_while(Result::ok);
        let envelope = Envelope::decode(&fields.next()?.bytes()).ok()?;
        Some(Self { envelope, content: Content::decode(fields.next()?.bytes()).ok()? })
    }
}

/// Sends what is in `out`, and then `words`.
pub fn say(
    mut socket: &Socket,
    mut out: Chunks,
    kind: u8,
    words: &impl Serialize,
) -> io::Result<()> {
    let json = serde_json::to_vec(words)?;
    out.frame(kind, |out| out.extend_from_slice(&json));
    let mut buffer = Vec::new();
    while !out.is_empty() {
        buffer.clear();
        out.fill(&mut buffer, BUFFER);
        socket.write_all(&buffer)?;
    }
    Ok(())
}

pub struct Listener {
    frames: FrameReader,
    buffer: Vec<u8>,
    piece: Bytes,
}

impl Listener {
    pub fn new() -> Self {
        Self { frames: FrameReader::new(MAX_FRAME), buffer: vec![0; BUFFER], piece: Bytes::new() }
    }

    /// None after reading more, or waiting for it as long as the socket allows.
    pub fn next(&mut self, socket: &Socket) -> io::Result<Option<RawFrame>> {
        let frame = self.frames.next(&mut self.piece).map_err(|_| io::ErrorKind::InvalidData)?;
        if frame.is_none() {
            use io::ErrorKind::*;
            match receive(socket, &mut self.buffer) {
                Ok(0) => return Err(UnexpectedEof.into()),
                Ok(len) => self.piece = Bytes::copy_from_slice(&self.buffer[..len]),
                Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(frame)
    }
}
