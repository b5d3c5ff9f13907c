//! Reading and writing the frames of an open connection, through the send and receive exits.
//!
//! Each direction has a task of its own, which goes on while the channel waits for a commit or a
//! message exit.

use super::pacer::{Flow, Pacer};
use bytes::{Bytes, BytesMut};
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use xmitq_core::wire::segment::{self, Segment};
use xmitq_core::wire::{Chunks, CloseKind, CloseReason, Frame, FrameReader, WireError};
use xmitq_exit_host::Hook;
use xmitq_handshake::Terms;
use xmitq_net::exits::{Exits, Segments};
use xmitq_net::transport::{self, LINGER, Stream, Transport, TransportError};

/// One write, and one call of the exits, takes this many segments. Each segment may grow when it is
/// decompressed, so the number is small.
const SEGMENTS_PER_BURST: usize = 4;
/// A connection keeps only this much memory for reading while it waits between segments.
const IDLE_BUFFER_BYTES: usize = 2 << 10;
const READS_AHEAD: usize = 16;
/// A frame that waits to be written counts as this many bytes, besides the message data in it.
const FRAME_COST: usize = 128;

#[derive(Debug)]
pub(super) enum StreamError {
    Transport(TransportError),
    /// A send or receive exit closed the channel.
    Exit(String),
}

impl StreamError {
    pub fn into_close_reason(self, exits: &Exits) -> CloseReason {
        let agent = &exits.manager;
        let partner = &exits.channel.def.partner;
        match self {
            Self::Exit(why) => CloseKind::Fault.because(why),
            Self::Transport(error @ TransportError::Io(_)) => {
                CloseKind::Lost.because(format!("lost the connection to {partner}: {error}"))
            }
            Self::Transport(error) => CloseKind::Fault.because(format!(
                "{agent} cannot read the data from {partner}: {error}; check that both ends have \
                 matching send and receive exits"
            )),
        }
    }
}

impl<E: Into<TransportError>> From<E> for StreamError {
    fn from(error: E) -> Self {
        Self::Transport(error.into())
    }
}

enum Outgoing {
    Frames {
        frames: Vec<Frame>,
        /// The rate that was in force when the frames were queued.
        rate: Option<u64>,
        /// The frames' share of the room for output, which is freed once they are written.
        room: Option<OwnedSemaphorePermit>,
    },
    /// This close bypasses the send exits.
    ClearClose(CloseReason),
}

type ReadResult = Result<Vec<Frame>, StreamError>;

/// Dropping the stream closes the connection immediately.
pub(super) struct FrameStream {
    incoming: mpsc::Receiver<ReadResult>,
    outgoing: mpsc::UnboundedSender<Outgoing>,
    /// This has a permit for each byte that may still wait to be written.
    output_room: Arc<Semaphore>,
    tasks: JoinSet<()>,
    /// This paces and counts the bytes that go in the direction of the messages.
    pub flow: Arc<Flow>,
}

impl FrameStream {
    pub fn open(transport: Transport, terms: &Terms, exits: &Exits) -> Self {
        let (read, write) = tokio::io::split(transport.stream);
        let (received, incoming) = mpsc::channel(READS_AHEAD);
        let (outgoing, unsent) = mpsc::unbounded_channel();
        let output_room = Arc::new(Semaphore::new(max_output(terms, exits.channel.def.sends())));
        let frames = FrameReader::new(terms.max_frame(exits.channel.def.sends()));
        let flow = Arc::<Flow>::default();
        let pacer = Pacer::new(flow.clone(), terms.heartbeat, transport.peer.identity.is_some());
        let (write_pacer, read_pacer) =
            if exits.channel.def.sends() { (Some(pacer), None) } else { (None, Some(pacer)) };
        let reader = Reader {
            stream: read,
            buffer: transport.buffer,
            frames,
            exits: exits.segments(),
            pacer: read_pacer,
        };
        let writer = Writer {
            stream: write,
            payload_size: exits.payload_size,
            exits: exits.segments(),
            out: Vec::new(),
            pacer: write_pacer,
            has_flow_control: terms.has_parts,
            packed_since_ping: 0,
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(reader.run(received.clone()));
        tasks.spawn(writer.run(unsent, received));
        Self { incoming, outgoing, output_room, tasks, flow }
    }

    /// Waits for frames. An empty list means that a part of a frame has arrived.
    pub async fn next(&mut self) -> ReadResult {
        self.incoming
            .recv()
            .await
            .unwrap_or_else(|| Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into()))
    }

    pub fn send(&self, frames: Vec<Frame>) -> Result<(), StreamError> {
        let cost: usize = frames.iter().map(|frame| FRAME_COST + frame.message_data_len()).sum();
        let room = u32::try_from(cost)
            .ok()
            .and_then(|cost| self.output_room.clone().try_acquire_many_owned(cost).ok());
        if room.is_none() {
            let why = "the other end is not reading the data that is sent to it";
            return Err(std::io::Error::other(why).into());
        }
        // If the writer has ended, the reason is on its way to `next`.
        let _ = self.outgoing.send(Outgoing::Frames { frames, rate: self.flow.rate(), room });
        Ok(())
    }

    /// Sends `reason`, if there is one, and gives the partner a moment to read it. Set `bypass_exits`
    /// if the partner might not be able to read what has passed through the exits.
    pub async fn close(self, reason: Option<CloseReason>, bypass_exits: bool) {
        let Self { incoming, outgoing, mut tasks, .. } = self;
        let Some(reason) = reason else { return };
        let _ = outgoing.send(if bypass_exits {
            Outgoing::ClearClose(reason)
        } else {
            Outgoing::Frames { frames: vec![Frame::Close(reason)], rate: None, room: None }
        });
        drop((incoming, outgoing));
        let _ = tokio::time::timeout(LINGER, async { while tasks.join_next().await.is_some() {} })
            .await;
    }
}

/// Returns how much may wait to be written. A partner that reads never lets this much build up, but
/// one that only asks for replies could otherwise use up the agent's memory.
fn max_output(terms: &Terms, sends: bool) -> usize {
    let frames = (terms.window.messages + 1024) * FRAME_COST;
    if !sends {
        return frames;
    }
    let data = xmitq_channel::max_in_transit(terms.window) + terms.max_frame(false);
    // One batch can still hold its room while the partner confirms it and the next is queued.
    (frames + data).saturating_mul(3).min(Semaphore::MAX_PERMITS)
}

struct Reader {
    stream: ReadHalf<Box<dyn Stream>>,
    buffer: BytesMut,
    frames: FrameReader,
    exits: Option<Segments>,
    /// Only a receiving end has this.
    pacer: Option<Pacer>,
}

impl Reader {
    async fn run(mut self, received: mpsc::Sender<ReadResult>) {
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

struct Writer {
    stream: WriteHalf<Box<dyn Stream>>,
    /// A segment has this much room for frames, once the exits have reserved theirs.
    payload_size: usize,
    exits: Option<Segments>,
    out: Vec<u8>,
    /// Only a sending end has this.
    pacer: Option<Pacer>,
    has_flow_control: bool,
    /// The bytes of the segments that the exits have produced since the last ping.
    packed_since_ping: usize,
}

impl Writer {
    /// A write that fails is not reported. The reader will fail too, and may first receive the
    /// partner's reason for closing.
    async fn run(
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

    /// Send exits may compress, so flow control must be told what each ping's data takes on the wire.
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
