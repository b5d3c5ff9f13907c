//! A stream of frames: each is a kind byte, a 32-bit length and tagged fields.

use super::WireError;
use crate::message::fields::WriteFields;
use bytes::{Buf, Bytes};
use std::collections::VecDeque;

const HEADER: usize = 5;
/// Below this, copying is cheaper than keeping a reference.
const SHARE_FROM: usize = 1024;
/// How far a frame's memory runs ahead of its bytes.
const GROWTH: usize = 4;

/// Encoded frames. Large contents are referred to, not copied.
#[derive(Default)]
pub struct Chunks {
    done: VecDeque<Bytes>,
    tail: Vec<u8>,
}

impl Chunks {
    pub fn frame(&mut self, kind: u8, write: impl FnOnce(&mut Vec<u8>)) {
        self.frame_with(kind, 0, write);
    }

    /// A frame whose last field is `data`.
    pub fn frame_ending_in(
        &mut self,
        kind: u8,
        write: impl FnOnce(&mut Vec<u8>),
        tag: u64,
        data: &Bytes,
    ) {
        self.frame_with(kind, data.len(), |out| {
            write(out);
            out.open_field(tag, data.len());
        });
        if data.len() < SHARE_FROM {
            self.tail.extend_from_slice(data);
        } else {
            self.close_tail();
            self.done.push_back(data.clone());
        }
    }

    fn frame_with(&mut self, kind: u8, following: usize, write: impl FnOnce(&mut Vec<u8>)) {
        self.tail.extend_from_slice(&[kind, 0, 0, 0, 0]);
        let start = self.tail.len();
        write(&mut self.tail);
        let len = (self.tail.len() - start + following) as u32;
        self.tail[start - 4..start].copy_from_slice(&len.to_be_bytes());
    }

    fn close_tail(&mut self) {
        if !self.tail.is_empty() {
            self.done.push_back(Bytes::copy_from_slice(&self.tail));
            self.tail.clear();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.done.is_empty() && self.tail.is_empty()
    }

    /// Moves bytes to `out` until it is `len` long or none are left.
    pub fn fill(&mut self, out: &mut Vec<u8>, len: usize) {
        if !self.tail.is_empty() {
            self.done.push_back(std::mem::take(&mut self.tail).into());
        }
        while let Some(chunk) = self.done.front_mut().filter(|_| out.len() < len) {
            let taken = chunk.len().min(len - out.len());
            out.extend_from_slice(&chunk[..taken]);
            chunk.advance(taken);
            if chunk.is_empty() {
                self.done.pop_front();
            }
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct RawFrame {
    pub kind: u8,
    pub fields: Bytes,
}

/// Finds frames in a stream that arrives in pieces of any size.
pub struct FrameReader {
    max_len: usize,
    /// The start of a frame that spans pieces, header included.
    partial: Vec<u8>,
}

impl FrameReader {
    pub fn new(max_len: usize) -> Self {
        Self { max_len, partial: Vec::new() }
    }

    pub fn allow(&mut self, max_len: usize) {
        self.max_len = max_len;
    }

    /// Takes the next whole frame from `piece`, or all of it if it completes none.
    pub fn next(&mut self, piece: &mut Bytes) -> Result<Option<RawFrame>, WireError> {
        if self.partial.is_empty()
            && let Some(size) = self.frame_size(piece)?.filter(|&size| size <= piece.len())
        {
            return Ok(Some(RawFrame::split(piece.split_to(size))));
        }
        self.top_up(piece, HEADER);
        let Some(size) = self.frame_size(&self.partial)? else { return Ok(None) };
        self.make_room(piece.len(), size);
        self.top_up(piece, size);
        Ok((self.partial.len() == size)
            .then(|| RawFrame::split(std::mem::take(&mut self.partial).into())))
    }

    /// Memory follows the bytes that have come, so that a length alone takes little.
    fn make_room(&mut self, coming: usize, size: usize) {
        let needed = size.min(self.partial.len() + coming);
        if needed > self.partial.capacity() {
            self.partial.reserve_exact(size.min(needed * GROWTH) - self.partial.len());
        }
    }

    fn top_up(&mut self, piece: &mut Bytes, size: usize) {
        let taken = size.saturating_sub(self.partial.len()).min(piece.len());
        self.partial.extend_from_slice(&piece[..taken]);
        piece.advance(taken);
    }

    fn frame_size(&self, bytes: &[u8]) -> Result<Option<usize>, WireError> {
        let Some([_kind, len @ ..]) = bytes.first_chunk::<HEADER>() else { return Ok(None) };
        match u32::from_be_bytes(*len) as usize {
            len if len > self.max_len => {
                Err(WireError::TooLong { what: "frame", len, max: self.max_len })
            }
            len => Ok(Some(HEADER + len)),
        }
    }
}

impl RawFrame {
    fn split(mut frame: Bytes) -> Self {
        let kind = frame[0];
        frame.advance(HEADER);
        Self { kind, fields: frame }
    }
}
