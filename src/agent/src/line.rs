//! The two tasks that carry frames over an open connection, through the send and
//! receive exits. They go on while the link waits for a commit or a message exit.

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use xmitq_core::wire::segment::{self, Segment};
use xmitq_core::wire::{Chunks, CloseKind, CloseReason, Frame, FrameReader, WireError};
use xmitq_exit_host::Hook;
use xmitq_handshake::Terms;
use xmitq_net::exits::{Exits, Segments};
use xmitq_net::transport::{self, LINGER, Stream, Transport, TransportError};

/// Segments in one write, and in one call of the exits. Few, since each may inflate.
const BURST: usize = 4;
/// All the memory that a connection keeps for reading while it waits between segments.
const RESTING_BUFFER: usize = 2 << 10;
const READS_AHEAD: usize = 16;

#[derive(Debug)]
pub enum Break {
    Line(TransportError),
    /// A send or receive exit closed the channel.
    Exit(String),
}

impl Break {
    pub fn explain(self, exits: &Exits) -> CloseReason {
        let (manager, partner) = (&exits.manager, &exits.kit.def.partner);
        match self {
            Self::Exit(why) => CloseKind::Fault.because(why),
            Self::Line(error @ TransportError::Io(_)) => {
                CloseKind::Lost.because(format!("lost the connection to {partner}: {error}"))
            }
            Self::Line(error) => CloseKind::Fault.because(format!(
                "{manager} cannot understand {partner}: {error}; check that the send and receive exits of the two ends match"
            )),
        }
    }
}

impl<E: Into<TransportError>> From<E> for Break {
    fn from(error: E) -> Self {
        Self::Line(error.into())
    }
}

enum Outgoing {
    Frames(Vec<Frame>),
    ClearClose(CloseReason),
}

type Incoming = Result<Vec<Frame>, Break>;

/// Dropping it closes the connection at once.
pub struct Line {
    incoming: mpsc::Receiver<Incoming>,
    outgoing: mpsc::Sender<Outgoing>,
    tasks: JoinSet<()>,
}

impl Line {
    pub fn open(transport: Transport, terms: &Terms, exits: &Exits) -> Self {
        let (read, write) = tokio::io::split(transport.stream);
        let (heard, incoming) = mpsc::channel(READS_AHEAD);
        // A partner that reads never lets more than a window's worth wait here.
        let (outgoing, unsent) = mpsc::channel(terms.window.messages + 1024);
        let frames = FrameReader::new(terms.max_frame(exits.kit.def.sends()));
        let reader =
            Reader { stream: read, buffer: transport.buffer, frames, exits: exits.segments() };
        let writer =
            Writer { stream: write, room: exits.room, exits: exits.segments(), out: Vec::new() };
        let mut tasks = JoinSet::new();
        tasks.spawn(reader.run(heard.clone()));
        tasks.spawn(writer.run(unsent, heard));
        Self { incoming, outgoing, tasks }
    }

    /// No frames means that a part of one has come.
    pub async fn next(&mut self) -> Incoming {
        self.incoming
            .recv()
            .await
            .unwrap_or_else(|| Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into()))
    }

    pub fn send(&self, frames: Vec<Frame>) -> Result<(), Break> {
        match self.outgoing.try_send(Outgoing::Frames(frames)) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(std::io::Error::other("it does not read what it is sent").into())
            }
            // If the writer has ended, the reason is on its way to `next`.
            _ => Ok(()),
        }
    }

    /// With `clear`, the exits are in doubt, and the partner might not be able to read
    /// what has passed them.
    pub async fn close(self, ending: Option<CloseReason>, clear: bool) {
        let Self { incoming, outgoing, mut tasks } = self;
        let Some(ending) = ending else { return };
        let _ = outgoing.try_send(if clear {
            Outgoing::ClearClose(ending)
        } else {
            Outgoing::Frames(vec![Frame::Close(ending)])
        });
        drop((incoming, outgoing));
        let _ = tokio::time::timeout(LINGER, async { while tasks.join_next().await.is_some() {} })
            .await;
    }
}

struct Reader {
    stream: ReadHalf<Box<dyn Stream>>,
    buffer: BytesMut,
    frames: FrameReader,
    exits: Option<Segments>,
}

impl Reader {
    async fn run(mut self, heard: mpsc::Sender<Incoming>) {
        if let Err(broken) = self.read(&heard).await {
            let _ = heard.send(Err(broken)).await;
        }
        // Unread bytes would turn our close into a reset.
        let _ = tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await;
    }

    async fn read(&mut self, heard: &mpsc::Sender<Incoming>) -> Result<(), Break> {
        loop {
            let mut frames = Vec::new();
            let unpacked = self.unpack(&mut frames).await;
            if heard.send(Ok(frames)).await.is_err() {
                return Ok(());
            }
            if unpacked? == BURST {
                continue;
            }
            self.make_room();
            transport::fill(&mut self.stream, &mut self.buffer).await?;
        }
    }

    /// For a burst of segments like the one that has begun.
    fn make_room(&mut self) {
        // What follows a close has not been checked.
        match segment::announced(&self.buffer).map(|len| len.min(segment::MAX_WHOLE)) {
            Some(len) if self.buffer.capacity() < len => self.buffer.reserve(BURST * len),
            Some(_) => {}
            None => {
                let begun =
                    std::mem::replace(&mut self.buffer, BytesMut::with_capacity(RESTING_BUFFER));
                self.buffer.extend_from_slice(&begun);
            }
        }
    }

    /// Returns how many data segments it took.
    async fn unpack(&mut self, frames: &mut Vec<Frame>) -> Result<usize, Break> {
        let mut payloads = Vec::new();
        let last = loop {
            if payloads.len() == BURST {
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
        payloads
            .into_iter()
            .try_for_each(|payload| segment::unpack(payload, &mut self.frames, frames))?;
        close.map_or(Ok(()), |why| Err(Break::Exit(why)))?;
        frames.extend(last?);
        Ok(taken)
    }
}

struct Writer {
    stream: WriteHalf<Box<dyn Stream>>,
    room: usize,
    exits: Option<Segments>,
    out: Vec<u8>,
}

impl Writer {
    /// A write that fails is not reported: the reader fails too, and may first find out why.
    async fn run(mut self, mut unsent: mpsc::Receiver<Outgoing>, heard: mpsc::Sender<Incoming>) {
        let mut exits_failed = false;
        while let Some(outgoing) = unsent.recv().await {
            let written = match outgoing {
                Outgoing::Frames(_) if exits_failed => continue,
                Outgoing::Frames(frames) => self.write_frames(frames).await,
                Outgoing::ClearClose(ending) => {
                    segment::write_clear(&Frame::Close(ending), &mut self.out);
                    self.write().await
                }
            };
            if unsent.is_empty() {
                self.out = Vec::new();
            }
            match written {
                Ok(()) => {}
                Err(Break::Line(_)) => return,
                Err(broken @ Break::Exit(_)) => {
                    exits_failed = true;
                    let _ = heard.send(Err(broken)).await;
                }
            }
        }
        let _ = self.stream.shutdown().await;
    }

    async fn write_frames(&mut self, frames: Vec<Frame>) -> Result<(), Break> {
        let mut chunks = Chunks::default();
        frames.into_iter().for_each(|frame| frame.encode(&mut chunks));
        while !chunks.is_empty() {
            let close = self.pack(&mut chunks).await;
            self.write().await?;
            close.map_or(Ok(()), |why| Err(Break::Exit(why)))?;
        }
        Ok(())
    }

    async fn pack(&mut self, chunks: &mut Chunks) -> Option<String> {
        let mut batch = Vec::new();
        for _ in 0..BURST {
            match self.exits {
                _ if chunks.is_empty() => break,
                Some(_) => batch.push(Bytes::from(segment::pack(chunks, self.room))),
                None => segment::pack_data(chunks, self.room, &mut self.out),
            }
        }
        let (payloads, close) = self.exits.as_ref()?.run(Hook::Send, batch).await;
        payloads.iter().for_each(|payload| segment::write_data(payload, &mut self.out));
        close
    }

    async fn write(&mut self) -> Result<(), Break> {
        self.stream.write_all(&self.out).await?;
        self.out.clear();
        Ok(self.stream.flush().await?)
    }
}
