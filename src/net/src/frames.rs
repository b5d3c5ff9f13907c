//! Commands and replies on a stream, which may be a local socket or a tunnel.

use super::transport;
use bytes::{Bytes, BytesMut};
use std::io;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use xmitq_core::wire::{Chunks, FrameReader, RawFrame, WireError};

const BUFFER: usize = 256 << 10;
/// A buffer with less room than this is replaced.
const LEAST_ROOM: usize = 64 << 10;

pub struct Frames {
    pub reader: FrameReader,
    buffer: BytesMut,
    piece: Bytes,
}

impl Frames {
    pub fn new(max_len: usize) -> Self {
        Self { reader: FrameReader::new(max_len), buffer: BytesMut::new(), piece: Bytes::new() }
    }

    /// None once the stream has ended, however it has. Safe to cancel.
    pub async fn next(
        &mut self,
        from: &mut (impl AsyncRead + Unpin),
    ) -> Result<Option<RawFrame>, WireError> {
        loop {
            if let Some(raw) = self.reader.next(&mut self.piece)? {
                return Ok(Some(raw));
            }
            self.piece = Bytes::new();
            if !self.buffer.try_reclaim(BUFFER) && self.buffer.capacity() < LEAST_ROOM {
                self.buffer.reserve(BUFFER);
            }
            if transport::fill(from, &mut self.buffer).await.is_err() {
                return Ok(None);
            }
            self.piece = self.buffer.split().freeze();
        }
    }
}

/// With `patience`, it fails once a part has taken that long.
pub async fn write(
    mut chunks: Chunks,
    to: &mut (impl AsyncWrite + Unpin),
    patience: Option<std::time::Duration>,
) -> io::Result<()> {
    let mut out = Vec::new();
    while !chunks.is_empty() {
        out.clear();
        chunks.fill(&mut out, BUFFER);
        let mut rest = &out[..];
        while let Some(patience) = patience.filter(|_| !rest.is_empty()) {
            tokio::time::timeout(patience, to.write_buf(&mut rest)).await??;
        }
        to.write_all(rest).await?;
    }
    Ok(())
}
