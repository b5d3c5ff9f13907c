//! What a link needs from its end of the channel, whether that end sends or receives.

use crate::delay::Delay;
use crate::exit_stage::MessageExitStage;
use crate::output::Output;
use crate::progress::Progress;
use std::time::Instant;
use xmitq_core::message::Address;
use xmitq_core::wire::{CloseReason, Frame, TrafficLimits, Window};

pub trait End {
    /// Handles a frame that belongs to the delivery protocol. The link handles all others.
    fn handle_frame(
        &mut self,
        frame: Frame,
        out: &mut Output,
        now: Instant,
    ) -> Result<(), CloseReason>;

    /// Moves messages on as far as they can go. The link calls this after every input.
    fn make_progress(&mut self, out: &mut Output, now: Instant);

    /// Whether the resynchronisation is over, so that messages may flow.
    fn is_streaming(&self) -> bool;

    /// Whether the partner owes this end a frame.
    fn awaits_partner(&self) -> bool;

    /// Returns how much is on this connection and not yet confirmed.
    fn in_flight(&self) -> Window;

    /// Sets how much of the agreed window this agent can spare for the connection.
    fn set_window(&mut self, window: Window, out: &mut Output);

    /// Sets the stricter of the two ends' limits.
    fn set_limits(&mut self, limits: TrafficLimits, out: &mut Output);

    /// Returns since when the messages that this end holds have been unable to move on.
    fn blocked_since(&self) -> Option<Instant>;

    /// Frees the memory of the messages that this end holds beyond `kept`. They stay on the
    /// transmission queue, and are fetched again later. Returns false if that is not possible now.
    fn give_back(&mut self, kept: Window, out: &mut Output) -> bool;

    fn progress(&self) -> Progress;

    /// Frees the memory that a busy period has left in this end's queues.
    fn shrink(&mut self);

    /// Returns when a put that has failed is next to be tried.
    fn retry_at(&self) -> Option<Instant>;

    fn delay(&self) -> Option<Delay>;

    /// Says what [`End::skip`] would clear.
    fn blocker(&self) -> Option<Blocker>;

    /// Gives up on the message that blocks this end. Returns false if no message does.
    fn skip(&mut self, operator: &str) -> bool;

    fn exit_stage(&self) -> &MessageExitStage;

    fn exit_stage_mut(&mut self) -> &mut MessageExitStage;
}

/// What a message that blocks a channel is waiting for.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    Exit,
    /// The message cannot be put to its destination, which this holds if the message has one.
    Destination(Option<Address>),
    DeadLetterQueue,
}
