//! Closing a link in an orderly way, so that as few messages as possible are left in doubt.

use super::{Link, Role};
use crate::log;
use std::time::{Duration, Instant};
use xmitq_core::wire::{CloseKind, CloseReason, Frame};
use xmitq_handshake::Closed;

/// A stop waits this long for the messages in flight. The next connection settles the rest.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// During this last part of [`STOP_TIMEOUT`], the receiving end starts no new commit.
pub const RETURN_PERIOD: Duration = Duration::from_secs(1);

pub struct Closing {
    pub reason: CloseReason,
    /// Only a stop sets a deadline. When an exit closes the channel, the messages ahead of the one
    /// that it failed on have no time limit.
    pub deadline: Option<Instant>,
}

impl Link {
    pub(super) fn stop_deadline(&self) -> Option<Instant> {
        self.closing.as_ref()?.deadline
    }

    pub(super) fn stop_and_tell_partner(&mut self, why: String, now: Instant) {
        if self.stop_deadline().is_none() {
            self.out.send(Frame::Finish(why.clone()));
            self.stop(why, now);
        }
    }

    /// Begins an orderly close, unless one has begun. An exit's earlier fault stays the reason.
    pub(super) fn stop(&mut self, why: String, now: Instant) {
        if self.stop_deadline().is_some() {
            return;
        }
        if let Role::Sender(sender) = &mut self.role {
            sender.stop_sending();
        }
        let reason = match self.closing.take() {
            Some(closing) => closing.reason,
            None => CloseKind::Stopped.because(why),
        };
        tracing::debug!(
            "stopping: {reason}; in flight: {}",
            log::amount(self.role.end().in_flight())
        );
        self.closing = Some(Closing { reason, deadline: Some(now + STOP_TIMEOUT) });
    }

    /// Ends a link that is closing, once it has settled what it can or has run out of time.
    ///
    /// If everything is confirmed, the sending end closes, because only it knows that no more is on
    /// the way. Otherwise the receiving end closes, because only it knows what it has not stored.
    pub(super) fn close_if_settled(&mut self, now: Instant) -> Result<(), Closed> {
        let Some(Closing { reason, deadline }) = &self.closing else { return Ok(()) };
        let is_out_of_time = deadline.is_some_and(|deadline| deadline <= now);
        let is_time_short = deadline.is_some_and(|deadline| deadline - RETURN_PERIOD <= now);
        let must_return_messages = self.our_pause.is_some() || is_time_short;
        let (is_settled, is_stuck) = match &mut self.role {
            Role::Sender(sender) => (sender.is_settled(), self.their_pause.is_some()),
            // Once a receiver has stopped storing, the end of its pause changes nothing.
            Role::Receiver(receiver) if must_return_messages || receiver.is_returning() => {
                receiver.stop_storing();
                (!receiver.is_storing(), true)
            }
            Role::Receiver(receiver) => {
                (reason.kind == CloseKind::Fault && receiver.is_settled(), false)
            }
        };
        if is_settled || is_out_of_time {
            return Err(reason.clone().into());
        }
        if is_stuck {
            // A close by an exit has no deadline yet, and could wait forever.
            self.stop_and_tell_partner(reason.text.clone(), now);
        }
        Ok(())
    }
}
