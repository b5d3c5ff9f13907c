//! What a link returns to its driver: actions to carry out, and a count of what has moved.

use xmitq_core::exit_call::ExitCall;
use xmitq_core::wire::Frame;
use xmitq_manager::Request;

/// Something that a link asks of its driver. The driver must carry out actions in order.
#[derive(Debug)]
pub enum Action {
    /// Sends a frame to the partner.
    Send(Frame),
    /// Makes a request of the queue manager, in this connection's session.
    Queue(Request),
    /// Calls this connection's exits.
    Exit(ExitCall),
}

/// A count of confirmed messages, and of the bytes in their bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

impl Tally {
    pub(crate) fn add_message(&mut self, body_len: usize) {
        self.messages += 1;
        self.bytes += body_len as u64;
    }

    /// Returns how much this count has grown from an `earlier` value.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self { messages: self.messages - earlier.messages, bytes: self.bytes - earlier.bytes }
    }
}

/// Collects a link's output until the driver takes it.
#[derive(Default)]
pub struct Output {
    pub actions: Vec<Action>,
    pub tally: Tally,
}

impl Output {
    pub fn send(&mut self, frame: Frame) {
        self.actions.push(Action::Send(frame));
    }

    pub fn request(&mut self, request: impl Into<Request>) {
        self.actions.push(Action::Queue(request.into()));
    }

    pub fn call_exit(&mut self, call: ExitCall) {
        self.actions.push(Action::Exit(call));
    }

    pub fn has_frames(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Send(_)))
    }
}
