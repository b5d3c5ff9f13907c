//! The task that reads a connection's segments, runs the receive exits, and decodes the frames.

use super::{ReadResult, SEGMENTS_PER_BURST, StreamError};
use crate::channels::pacer::Pacer;
use bytes::BytesMut;
use tokio::io::{AsyncReadExt, ReadHalf};
use tokio::sync::mpsc;
use xmitq_core::wire::segment::{self, Segment};
use xmitq_core::wire::{Frame, FrameReader, WireError};
use xmitq_exit_host::Hook;
use xmitq_net::exits::Segments;
use xmitq_net::transport::{self, Stream};

/// A connection keeps only this much memory for reading while it waits between segments.
const IDLE_BUFFER_BYTES: usize = 2 << 10;

pub struct Reader {
    pub stream: ReadHalf<Box<dyn Stream>>,
    pub buffer: BytesMut,
    pub frames: FrameReader,
    pub exits: Option<Segments>,
    /// Only a receiving end has this.
    pub pacer: Option<Pacer>,
}

impl Reader {
    pub(super) async fn run(mut self, received: mpsc::Sender<ReadResult>) {
        if let Err(error) = self.read(&received).await {
            let _ = received.send(Err(error)).await;
        }
        // Unread bytes would turn our close into a reset.
        let _ = tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await;
    }

    async fn read(&mut self, received: &mpsc::Sender<ReadResult>) -> Result<(), StreamError> {
        loop {
            let mut frames = Vec::new();
            let unpacked = self.unpack(&mut frames).await;
            if received.send(Ok(frames)).await.is_err() {
                return Ok(());
            }
            if unpacked? == SEGMENTS_PER_BURST {
                continue;
            }
            self.resize_buffer();
            self.fill().await?;
        }
    }

    /// Reads more bytes. To read slowly makes TCP slow the sender down.
    async fn fill(&mut self) -> std::io::Result<()> {
        let Some(pacer) = &mut self.pacer else {
            return transport::fill(&mut self.stream, &mut self.buffer).await;
        };
        let rate = pacer.flow.rate();
        let max_len = pacer.next_slice(rate).await;
        let len_before = self.buffer.len();
        transport::fill(&mut (&mut self.stream).take(max_len as u64), &mut self.buffer).await?;
        pacer.record(self.buffer.len() - len_before, rate);
        Ok(())
    }

    /// If a segment has partly arrived, makes room for a burst of segments of its size. Otherwise
    /// shrinks the buffer.
    fn resize_buffer(&mut self) {
        // The length is capped because whatever follows a close has not been checked.
        match segment::announced_len(&self.buffer).map(|len| len.min(segment::MAX_WHOLE)) {
            Some(len) if self.buffer.capacity() < len => {
                self.buffer.reserve(SEGMENTS_PER_BURST * len)
            }
            Some(_) => {}
            None => {
                let partial =
                    std::mem::replace(&mut self.buffer, BytesMut::with_capacity(IDLE_BUFFER_BYTES));
                self.buffer.extend_from_slice(&partial);
            }
        }
    }

    /// Decodes the segments in the buffer into `frames`, and returns how many data segments it took.
    async fn unpack(&mut self, frames: &mut Vec<Frame>) -> Result<usize, StreamError> {
        let mut payloads = Vec::new();
        let last = loop {
            if payloads.len() == SEGMENTS_PER_BURST {
                break Ok(None);
            }
            match segment::read(&mut self.buffer) {
                Ok(Some(Segment::Data(payload))) => payloads.push(payload),
                Ok(Some(Segment::Clear(close @ Frame::Close(_)))) => break Ok(Some(close)),
                Ok(Some(Segment::Clear(_))) => break Err(WireError::BadSegment),
                Ok(None) => break Ok(None),
                Err(error) => break Err(error),
            }
        };
        let taken = payloads.len();
        let (payloads, close) = match &self.exits {
            Some(exits) if !payloads.is_empty() => exits.run(Hook::Receive, payloads).await,
            _ => (payloads, None),
        };
        for payload in payloads {
            segment::unpack(payload, &mut self.frames, frames)?;
        }
        if let Some(why) = close {
            return Err(StreamError::Exit(why));
        }
        frames.extend(last?);
        Ok(taken)
    }
}
