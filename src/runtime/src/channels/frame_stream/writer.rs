//! The task that encodes a connection's frames, runs the send exits, and writes the segments.

use super::{Outgoing, ReadResult, SEGMENTS_PER_BURST, StreamError};
use crate::channels::pacer::Pacer;
use bytes::Bytes;
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio::sync::mpsc;
use xmitq_core::wire::{Chunks, Frame, segment};
use xmitq_exit_host::Hook;
use xmitq_net::exits::Segments;
use xmitq_net::transport::Stream;

pub struct Writer {
    pub stream: WriteHalf<Box<dyn Stream>>,
    /// A segment has this much room for frames, once the exits have reserved theirs.
    pub payload_size: usize,
    pub exits: Option<Segments>,
    pub out: Vec<u8>,
    /// Only a sending end has this.
    pub pacer: Option<Pacer>,
    pub has_flow_control: bool,
    /// The bytes of the segments that the exits have produced since the last ping.
    pub packed_since_ping: usize,
}

impl Writer {
    /// A write that fails is not reported. The reader will fail too, and may first receive the
    /// partner's reason for closing.
    pub(super) async fn run(
        mut self,
        mut unsent: mpsc::UnboundedReceiver<Outgoing>,
        received: mpsc::Sender<ReadResult>,
    ) {
        let mut exits_failed = false;
        while let Some(outgoing) = unsent.recv().await {
            let written = match outgoing {
                Outgoing::Frames { .. } if exits_failed => continue,
                Outgoing::Frames { frames, rate, room: _room } => {
                    self.write_frames(frames, rate).await
                }
                Outgoing::ClearClose(reason) => {
                    segment::write_clear(&Frame::Close(reason), &mut self.out);
                    self.write().await
                }
            };
            if unsent.is_empty() {
                self.out = Vec::new();
            }
            match written {
                Ok(()) => {}
                Err(StreamError::Transport(_)) => return,
                Err(error @ StreamError::Exit(_)) => {
                    exits_failed = true;
                    let _ = received.send(Err(error)).await;
                }
            }
        }
        let _ = self.stream.shutdown().await;
    }

    /// A ping ends its segment, because the partner sees nothing of a segment until all of it has
    /// arrived. Frames that travel without any message, such as heartbeats, are not paced.
    async fn write_frames(
        &mut self,
        frames: Vec<Frame>,
        rate: Option<u64>,
    ) -> Result<(), StreamError> {
        let mut frames = frames.into_iter().peekable();
        while frames.peek().is_some() {
            let mut chunks = Chunks::default();
            let mut has_message_data = false;
            let mut ends_with_ping = false;
            while !ends_with_ping && let Some(frame) = frames.next() {
                frame.encode(&mut chunks);
                has_message_data |= frame.has_message_data();
                ends_with_ping = matches!(frame, Frame::Ping(_));
            }
            while !chunks.is_empty() {
                let close = self.pack(&mut chunks).await;
                self.count_packed(ends_with_ping && chunks.is_empty());
                if has_message_data {
                    self.write_paced(rate).await?
                } else {
                    self.write().await?
                }
                if let Some(why) = close {
                    return Err(StreamError::Exit(why));
                }
            }
        }
        Ok(())
    }

    /// Send exits may compress, so flow control must be told what each ping's data takes on the
    /// wire.
    fn count_packed(&mut self, completes_ping: bool) {
        let Some(pacer) =
            self.pacer.as_ref().filter(|_| self.exits.is_some() && self.has_flow_control)
        else {
            return;
        };
        self.packed_since_ping += self.out.len();
        if completes_ping {
            pacer.flow.report_packed(std::mem::take(&mut self.packed_since_ping));
        }
    }

    /// Adds a burst of segments to the output. Returns the reason if an exit closes the channel.
    async fn pack(&mut self, chunks: &mut Chunks) -> Option<String> {
        let mut batch = Vec::new();
        for _ in 0..SEGMENTS_PER_BURST {
            match self.exits {
                _ if chunks.is_empty() => break,
                Some(_) => batch.push(Bytes::from(segment::pack(chunks, self.payload_size))),
                None => segment::pack_data(chunks, self.payload_size, &mut self.out),
            }
        }
        let (payloads, close) = self.exits.as_ref()?.run(Hook::Send, batch).await;
        for payload in &payloads {
            segment::write_data(payload, &mut self.out);
        }
        close
    }

    /// With flow control, the frames that wait here take only a moment at `queued_rate`, but could
    /// hold up an urgent message for minutes at a new, lower rate. Without it they take long at any
    /// rate, so a new rate applies immediately.
    async fn write_paced(&mut self, queued_rate: Option<u64>) -> Result<(), StreamError> {
        let Some(pacer) = &mut self.pacer else { return self.write().await };
        let mut rest = &self.out[..];
        while !rest.is_empty() {
            let rate = if self.has_flow_control { queued_rate } else { pacer.flow.rate() };
            let (slice, later) = rest.split_at(pacer.next_slice(rate).await.min(rest.len()));
            self.stream.write_all(slice).await?;
            self.stream.flush().await?;
            pacer.record(slice.len(), rate);
            rest = later;
        }
        self.out.clear();
        Ok(())
    }

    async fn write(&mut self) -> Result<(), StreamError> {
        self.stream.write_all(&self.out).await?;
        self.out.clear();
        Ok(self.stream.flush().await?)
    }
}
