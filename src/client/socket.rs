//! The two halves of a client's connection.

use super::ClientError;
use crate::wire::command::{Command, MAX_FRAME, Reply};
use crate::wire::{Chunks, FrameReader};
use bytes::Bytes;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

const BUFFER: usize = 256 << 10;

pub fn split(stream: UnixStream) -> io::Result<(Commands, Replies)> {
    let commands = Commands {
        stream: Arc::new(stream.try_clone()?),
        chunks: Chunks::default(),
        out: Vec::new(),
    };
    let stream = BufReader::with_capacity(BUFFER, stream);
    Ok((commands, Replies { stream, piece: Bytes::new(), frames: FrameReader::new(MAX_FRAME) }))
}

pub struct Commands {
    stream: Arc<UnixStream>,
    chunks: Chunks,
    out: Vec<u8>,
}

impl Commands {
    pub fn push(&mut self, command: &Command) {
        command.encode(&mut self.chunks);
    }

    /// False if the agent no longer reads. The replies then say why.
    pub fn flush(&mut self) -> bool {
        while !self.chunks.is_empty() {
            self.out.clear();
            self.chunks.fill(&mut self.out, BUFFER);
            if self.stream.as_ref().write_all(&self.out).is_err() {
                self.chunks = Chunks::default();
                return false;
            }
        }
        true
    }

    /// Gives a way to say, from any thread, that no more commands follow.
    pub fn closer(&self) -> impl Fn() + Send + 'static + use<> {
        let stream = self.stream.clone();
        // It fails only if the connection has already ended.
        move || drop(stream.shutdown(Shutdown::Write))
    }
}

pub struct Replies {
    stream: BufReader<UnixStream>,
    piece: Bytes,
    frames: FrameReader,
}

impl Replies {
    pub fn set_patience(&self, patience: Option<Duration>) {
        // It fails only if the connection has ended, which the next read finds.
        let _ = self.stream.get_ref().set_read_timeout(patience);
    }

    pub fn next(&mut self) -> Result<Reply, ClientError> {
        loop {
            if let Some(raw) =
                self.frames.next(&mut self.piece).map_err(|_| ClientError::Garbled)?
            {
                return match Reply::decode(&raw).map_err(|_| ClientError::Garbled)? {
                    Reply::Refused(refusal) => Err(refusal.into()),
                    reply => Ok(reply),
                };
            }
            match self.stream.fill_buf().map_err(|error| error.kind()) {
                Err(ErrorKind::Interrupted) => {}
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    return Err(ClientError::Silent);
                }
                Ok([]) | Err(_) => return Err(ClientError::Lost),
                Ok(bytes) => {
                    self.piece = Bytes::copy_from_slice(bytes);
                    self.stream.consume(self.piece.len());
                }
            }
        }
    }
}
