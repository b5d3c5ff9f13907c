//! A client channel after its handshake: a stream of bytes each way, carried in segments through
//! the send and receive exits. An empty segment is a heartbeat.

use super::ShutdownGuard;
use super::exits::Segments;
use super::greet::Established;
use super::transport::{self, LINGER, Stream, TransportError};
use bytes::{Bytes, BytesMut};
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::segment::{self, Segment};
use xmitq_core::wire::{CloseKind, CloseReason, Frame, WireError};
use xmitq_exit_host::Hook;
use xmitq_handshake::{Closed, silence_timeout};

const BUFFER: usize = 256 << 10;

struct Tunnel {
    partner: Name,
    heartbeat: Duration,
    room: usize,
    exits: Option<Segments>,
}

/// The task of an open tunnel.
pub struct Carrier {
    task: JoinHandle<Option<CloseReason>>,
    cut: oneshot::Sender<()>,
    patience: Duration,
}

impl Carrier {
    /// For when the stream has been dropped. Says why the tunnel has ended, unless an end just closed it.
    pub async fn ending(mut self) -> Option<CloseReason> {
        // An end that has stopped reading would otherwise keep it for as long as it likes.
        if let Ok(ended) = timeout(self.patience + LINGER, &mut self.task).await {
            return ended.ok().flatten();
        }
        let _ = self.cut.send(());
        self.task.await.ok().flatten()
    }
}

/// The stream ends when the tunnel does.
pub fn open(greeted: Established, work: ShutdownGuard) -> (Box<dyn Stream>, Carrier) {
    let ((near, far), (cut, is_cut)) = (tokio::io::duplex(BUFFER), oneshot::channel());
    let patience = silence_timeout(greeted.terms.heartbeat);
    let task = tokio::spawn(run(greeted, far, is_cut, work).in_current_span());
    (Box::new(near), Carrier { task, cut, patience })
}

async fn run(
    greeted: Established,
    inner: DuplexStream,
    is_cut: oneshot::Receiver<()>,
    _work: ShutdownGuard,
) -> Option<CloseReason> {
    let Established { mut transport, terms, exits } = greeted;
    let partner = exits.kit.def.partner.clone();
    let tunnel =
        Tunnel { partner, heartbeat: terms.heartbeat, room: exits.room, exits: exits.segments() };
    let outcome = tokio::select! {
        ended = tunnel.carry(&mut transport.stream, &mut transport.buffer, inner) => ended.err(),
        Ok(()) = is_cut => {
            Some(CloseKind::Lost.because(format!("{} has stopped reading", tunnel.partner)).into())
        }
    };
    drop(tunnel);
    let ending = outcome.as_ref().map(|outcome| outcome.ending().clone());
    exits.end(ending.as_ref().map_or("the connection was closed", |ending| &ending.text));
    if let Some(Closed::Ours(ending @ CloseReason { kind: CloseKind::Fault, .. })) = outcome {
        transport.refuse(ending).await;
    }
    ending
}

impl Tunnel {
    async fn carry(
        &self,
        outer: impl Stream,
        buffer: &mut BytesMut,
        inner: DuplexStream,
    ) -> Result<(), Closed> {
        let ((heard, said), (to_say, to_hear)) = (tokio::io::split(outer), tokio::io::split(inner));
        let (mut inward, mut outward) =
            (pin!(self.inward(heard, buffer, to_hear)), pin!(self.outward(to_say, said)));
        tokio::select! {
            ended = &mut inward => match ended {
                Ok(()) => outward.await.or(Ok(())),
                failed => failed,
            },
            ended = &mut outward => match ended {
                Err(ending) if ending.ending().kind == CloseKind::Fault => Err(ending),
                // The other end may have last words, which say more than a write that has failed.
                ended => timeout(LINGER, inward).await.unwrap_or(Ok(())).and(ended),
            },
        }
    }

    async fn inward(
        &self,
        mut from: impl AsyncRead + Unpin,
        buffer: &mut BytesMut,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<(), Closed> {
        while let Some(segment) = self.next_segment(&mut from, buffer).await? {
            let payload = match segment {
                Segment::Data(payload) => payload,
                Segment::Clear(Frame::Close(ending)) => {
                    return Err(Closed::said_by(&self.partner, ending));
                }
                Segment::Clear(_) => return Err(self.garbled(WireError::BadSegment)),
            };
            for mut payload in self.through_exits(Hook::Receive, payload).await? {
                segment::skip_lead(&mut payload).map_err(|error| self.garbled(error))?;
                // If nobody listens, reading on keeps our close from becoming a reset.
                let _ = to.write_all(&payload).await;
            }
        }
        let _ = to.shutdown().await;
        Ok(())
    }

    async fn next_segment(
        &self,
        from: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
    ) -> Result<Option<Segment>, Closed> {
        loop {
            if let Some(segment) = segment::read(buffer).map_err(|error| self.garbled(error))? {
                return Ok(Some(segment));
            }
            buffer.reserve(segment::announced(buffer).unwrap_or(1024).min(segment::MAX_WHOLE));
            match timeout(silence_timeout(self.heartbeat), transport::fill(from, buffer)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
                Ok(Err(error)) => return Err(self.lost(error)),
                Err(_) => return Err(self.silent()),
            }
        }
    }

    async fn outward(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<(), Closed> {
        loop {
            let (mut payload, mut out) = (segment::begin(self.room), Vec::new());
            let mut part = (&mut from).take(self.room as u64 - 1);
            if let Ok(Ok(0) | Err(_)) = timeout(self.heartbeat, part.read_buf(&mut payload)).await {
                let _ = timeout(LINGER, to.shutdown()).await;
                return Ok(());
            }
            let payloads = self.through_exits(Hook::Send, payload.into()).await?;
            payloads.iter().for_each(|payload| segment::write_data(payload, &mut out));
            // It has no time limit. An end that is busy may stop reading, and still sends heartbeats.
            to.write_all(&out).await.and(to.flush().await).map_err(|error| self.lost(error))?;
        }
    }

    async fn through_exits(&self, hook: Hook, payload: Bytes) -> Result<Vec<Bytes>, Closed> {
        let Some(exits) = &self.exits else { return Ok(vec![payload]) };
        match exits.run(hook, vec![payload]).await {
            (payloads, None) => Ok(payloads),
            (_, Some(why)) => Err(CloseKind::Fault.because(why).into()),
        }
    }

    fn lost(&self, error: io::Error) -> Closed {
        let why = format!("lost the connection to {}: {}", self.partner, TransportError::Io(error));
        CloseKind::Lost.because(why).into()
    }

    fn silent(&self) -> Closed {
        let time = duration(silence_timeout(self.heartbeat));
        CloseKind::Lost.because(format!("{} has been silent for {time}", self.partner)).into()
    }

    fn garbled(&self, error: WireError) -> Closed {
        let why = format!(
            "{} is not understood: {error}; check that the send and receive exits of the two ends match",
            self.partner
        );
        CloseKind::Fault.because(why).into()
    }
}
