//! Reading and writing protocol headers and single frames, as the handshake needs.

use bytes::{Buf, BytesMut};
use std::io;
use tokio::io::AsyncWriteExt;
use xmitq_amqp_protocol::frame::{self, Frame, Layer, MIN_MAX_FRAME_SIZE, ProtocolHeader};
use xmitq_amqp_protocol::{AmqpError, Error, Output, amqp_error};
use xmitq_net::transport::{LINGER, Stream, TransportError, fill, linger};

/// A client's stream, with the bytes that have been read from it and not yet used.
pub struct BufferedSocket {
    pub stream: Box<dyn Stream>,
    pub buffer: BytesMut,
}

pub fn describe_io_error(error: io::Error) -> String {
    TransportError::from(error).to_string()
}

/// Returns the frames that `write` adds. They are small enough for a client whose `max-frame-size`
/// is not known yet.
pub fn encode_frames(write: impl FnOnce(&mut Output)) -> Vec<u8> {
    let mut output = Output::new(MIN_MAX_FRAME_SIZE);
    write(&mut output);
    output.pending().to_vec()
}

impl BufferedSocket {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, buffer: BytesMut::with_capacity(1024) }
    }

    async fn fill(&mut self) -> Result<(), String> {
        fill(&mut self.stream, &mut self.buffer).await.map_err(describe_io_error)
    }

    pub async fn read_header(&mut self) -> Result<ProtocolHeader, String> {
        loop {
            if let Some(&header) = self.buffer.first_chunk() {
                self.buffer.advance(size_of::<ProtocolHeader>());
                return Ok(header);
            }
            self.fill().await?;
        }
    }

    /// Reads the next frame that is not a heartbeat.
    pub async fn read_frame(&mut self, layer: Layer, max_size: usize) -> Result<Frame, Error> {
        loop {
            match frame::read(&mut self.buffer, layer, max_size)? {
                Some(frame) if frame.body.is_empty() => {}
                Some(frame) => return Ok(frame),
                None => {
                    self.fill().await.map_err(|why| amqp_error(AmqpError::IllegalState, why))?
                }
            }
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.stream.write_all(bytes).await.map_err(describe_io_error)?;
        self.stream.flush().await.map_err(describe_io_error)
    }

    /// Writes the reply to a client that is refused, and gives the client time to read it.
    pub async fn refuse(&mut self, reply: &[u8]) {
        if self.write(reply).await.is_ok() {
            let _ = tokio::time::timeout(LINGER, linger(&mut self.stream)).await;
        }
    }
}
