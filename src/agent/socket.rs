//! Commands and replies on one client's connection.

use super::transport;
use crate::message::{Reason, Refusal};
use crate::wire::command::{Command, MAX_FRAME, Reply};
use crate::wire::{Chunks, FrameReader, WireError};
use bytes::{Bytes, BytesMut};
use std::io;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

const BUFFER: usize = 256 << 10;

pub struct Socket {
    stream: UnixStream,
    buffer: BytesMut,
    piece: Bytes,
    frames: FrameReader,
}

impl Socket {
    pub fn new(stream: UnixStream) -> Self {
        Self {
            stream,
            buffer: BytesMut::new(),
            piece: Bytes::new(),
            frames: FrameReader::new(MAX_FRAME),
        }
    }

    /// None once the client has closed its half. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Command>, Refusal> {
        let unreadable = |error: WireError| {
            Reason::BadRequest.because(format!("the client is not understood: {error}"))
        };
        loop {
            if let Some(raw) = self.frames.next(&mut self.piece).map_err(unreadable)? {
                return Command::decode(&raw)
                    .map(Some)
                    .map_err(|malformed| unreadable(malformed.into()));
            }
            self.buffer.reserve(BUFFER);
            if transport::fill(&mut self.stream, &mut self.buffer).await.is_err() {
                return Ok(None);
            }
            self.piece = self.buffer.split().freeze();
        }
    }

    pub async fn send(&mut self, replies: impl IntoIterator<Item = Reply>) -> io::Result<()> {
        let (mut chunks, mut out) = (Chunks::default(), Vec::new());
        replies.into_iter().for_each(|reply| reply.encode(&mut chunks));
        while !chunks.is_empty() {
            out.clear();
            chunks.fill(&mut out, BUFFER);
            self.stream.write_all(&out).await?;
        }
        Ok(())
    }
}
