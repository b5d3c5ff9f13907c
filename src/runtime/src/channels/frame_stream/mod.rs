//! Reading and writing the frames of an open connection, through the send and receive exits.
//!
//! Each direction has a task of its own, which goes on while the channel waits for a commit or a
//! message exit.

mod reader;
mod writer;

use super::pacer::{Flow, Pacer};
use reader::Reader;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use writer::Writer;
use xmitq_core::wire::{CloseKind, CloseReason, Frame, FrameReader};
use xmitq_handshake::Terms;
use xmitq_net::exits::Exits;
use xmitq_net::transport::{LINGER, Transport, TransportError};

/// One write, and one call of the exits, takes this many segments. Each segment may grow when it is
/// decompressed, so the number is small.
const SEGMENTS_PER_BURST: usize = 4;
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
