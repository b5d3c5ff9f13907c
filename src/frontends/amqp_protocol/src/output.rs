//! Encoding frames, and buffering them until the driver writes them.

use crate::delivery::DeliveryRange;
use crate::frame::{
    self, HEADER_SIZE, Layer, MAX_FRAME_SIZE, MAX_PERFORMATIVE_SIZE, MIN_MAX_FRAME_SIZE,
};
use fe2o3_amqp_types::definitions::Role;
use fe2o3_amqp_types::messaging::{DeliveryState, Outcome};
use fe2o3_amqp_types::performatives::{Disposition, Performative};
use serde::Serialize;

/// The frame header and the fields of a `transfer` always take less than this.
const TRANSFER_OVERHEAD: usize = 64;

/// Encoded frames that wait to be written.
pub struct Output {
    bytes: Vec<u8>,
    written: usize,
    max_frame_size: usize,
    has_dropped_frame: bool,
}

impl Output {
    /// Creates the output for a peer with this `max-frame-size`.
    pub fn new(max_frame_size: usize) -> Self {
        let max_frame_size = max_frame_size.clamp(MIN_MAX_FRAME_SIZE, MAX_FRAME_SIZE);
        Self { bytes: Vec::new(), written: 0, max_frame_size, has_dropped_frame: false }
    }

    /// Returns the bytes that have not been written yet.
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    /// Records that the first `len` of the pending bytes have been written.
    pub fn advance(&mut self, len: usize) {
        self.written += len;
        if self.written * 2 >= self.bytes.len() {
            self.bytes.drain(..self.written);
            self.written = 0;
        }
        if self.bytes.is_empty() {
            self.bytes.shrink_to(MAX_PERFORMATIVE_SIZE);
        }
    }

    /// Adds an empty frame, which keeps the peer's idle timeout from running out.
    pub fn send_heartbeat(&mut self) {
        self.bytes.extend(frame::header(HEADER_SIZE, Layer::Amqp, 0));
    }

    /// Says whether a frame is missing because it could not be made small enough for the peer.
    pub(crate) fn has_dropped_frame(&self) -> bool {
        self.has_dropped_frame
    }

    /// Returns how many bytes of a message one `transfer` can carry.
    pub(crate) fn max_payload(&self) -> usize {
        self.max_frame_size - TRANSFER_OVERHEAD
    }

    /// Adds a frame. If it is too large for the peer, the description of its error is shortened.
    pub(crate) fn send(&mut self, channel: u16, mut performative: Performative) {
        while !self.try_write(Layer::Amqp, channel, &performative, &[]) {
            let Some(text) = error_description(&mut performative).filter(|text| !text.is_empty())
            else {
                self.has_dropped_frame = true;
                return;
            };
            text.truncate(text.floor_char_boundary(text.len() / 2));
        }
    }

    /// Adds a frame of either layer as it is.
    pub(crate) fn write(
        &mut self,
        layer: Layer,
        channel: u16,
        fields: &impl Serialize,
        payload: &[u8],
    ) {
        if !self.try_write(layer, channel, fields, payload) {
            self.has_dropped_frame = true;
        }
    }

    fn try_write(
        &mut self,
        layer: Layer,
        channel: u16,
        fields: &impl Serialize,
        payload: &[u8],
    ) -> bool {
        let start = self.bytes.len();
        self.bytes.extend([0; HEADER_SIZE]);
        let is_encoded =
            fields.serialize(&mut serde_amqp::ser::Serializer::new(&mut self.bytes)).is_ok();
        let len = self.bytes.len() - start + payload.len();
        if !is_encoded || len > self.max_frame_size {
            self.bytes.truncate(start);
            return false;
        }
        self.bytes[start..][..HEADER_SIZE].copy_from_slice(&frame::header(len, layer, channel));
        self.bytes.extend_from_slice(payload);
        true
    }
}

fn error_description(performative: &mut Performative) -> Option<&mut String> {
    let error = match performative {
        Performative::Close(close) => &mut close.error,
        Performative::Detach(detach) => &mut detach.error,
        Performative::Disposition(disposition) => match disposition.state.as_mut()? {
            DeliveryState::Rejected(rejected) => &mut rejected.error,
            DeliveryState::TransactionalState(state) => match state.outcome.as_mut()? {
                Outcome::Rejected(rejected) => &mut rejected.error,
                _ => return None,
            },
            _ => return None,
        },
        _ => return None,
    };
    error.as_mut()?.description.as_mut()
}

/// An [`Output`] in which successive deliveries with the same outcome share one `disposition`.
pub struct FrameWriter {
    pub output: Output,
    /// This frame, with its channel, is held back in case the next outcome can join it.
    held_outcomes: Option<(u16, Disposition)>,
}

impl FrameWriter {
    pub fn new(max_frame_size: usize) -> Self {
        Self { output: Output::new(max_frame_size), held_outcomes: None }
    }

    /// Adds a frame, after any outcomes that were held back.
    pub fn send(&mut self, channel: u16, performative: Performative) {
        self.flush_outcomes();
        self.output.send(channel, performative);
    }

    /// Settles one of the client's deliveries.
    pub fn send_outcome(&mut self, channel: u16, delivery_id: u32, state: DeliveryState) {
        if let Some((held_channel, held)) = &mut self.held_outcomes
            && *held_channel == channel
            && held.last.unwrap_or(held.first).checked_add(1) == Some(delivery_id)
            && held.state.as_ref() == Some(&state)
        {
            held.last = Some(delivery_id);
            return;
        }
        self.flush_outcomes();
        let disposition = DeliveryRange::single(delivery_id).to_disposition(Role::Receiver, state);
        self.held_outcomes = Some((channel, disposition));
    }

    pub fn flush_outcomes(&mut self) {
        if let Some((channel, disposition)) = self.held_outcomes.take() {
            self.output.send(channel, Performative::Disposition(disposition));
        }
    }
}
