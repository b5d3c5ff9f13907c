//! Carrying out an operator's start, stop, skip or resolve on one channel.

use super::activity::{Activity, StopCause};
use super::{Dial, Operation, OperationResult, Supervisor};
use crate::channels::connection::ConnectionCommand;
use tokio::sync::oneshot;
use xmitq_channel::Skip;
use xmitq_core::message::Reason;
use xmitq_core::message::text::count;
use xmitq_core::wire::admin::Resolution;
use xmitq_manager::OperatorRequest;

impl Supervisor {
    pub(super) async fn operate(&mut self, operation: Operation) -> OperationResult {
        match operation {
            Operation::Stop => self.stop(StopCause::Operator).await,
            Operation::Start if self.is_connected_or_trying() => {}
            // A channel that is only waiting keeps the exits that it has loaded.
            Operation::Start => self.start(self.loaded(), Dial::Now).await,
            Operation::Skip { user } => return self.skip(user).await,
            Operation::Resolve { resolution, user } => return self.resolve(resolution, user).await,
        }
        Ok(None)
    }

    fn is_connected_or_trying(&self) -> bool {
        match self.activity {
            Activity::Connected { .. } | Activity::Dialling(_) => true,
            Activity::Listening => !self.def.dials(),
            Activity::Stopped(_) | Activity::Idle(_) | Activity::WaitingToRetry(_) => false,
        }
    }

    async fn skip(&mut self, user: String) -> OperationResult {
        let dead_letters = self.agent.config().queues.set_aside_queue.clone();
        let (reply, was_paused) = oneshot::channel();
        self.tell_connection(ConnectionCommand::Skip { user: user.clone(), reply });
        if was_paused.await == Ok(true) {
            return Ok(Some(format!(
                "skipped 1 message; it is now a dead letter on {dead_letters}"
            )));
        }
        let Some((message, cause)) = self.failed_message.zip(self.status.fault()) else {
            let row = self.status.row();
            let reason = row.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            return Err(Reason::BadRequest.because(format!(
                "there is nothing to skip, because no message is blocking channel {} on {}; if a \
                 message is blocking the other end, run `xmitq channel skip` on the agent that has \
                 paused or whose exit keeps failing; at this end, the channel is {}{reason}",
                self.def.key(),
                self.agent.name,
                row.state
            )));
        };
        self.skip = Some(Skip::new(message, &user, &cause));
        if matches!(self.activity, Activity::WaitingToRetry(_)) {
            self.connect(Dial::Now).await;
        }
        Ok(Some(format!(
            "the message that makes the exit fail will become a dead letter on {dead_letters} when \
             the channel next connects"
        )))
    }

    async fn resolve(&mut self, resolution: Resolution, user: String) -> OperationResult {
        let Some(queue) = self.def.transmission_queue().cloned() else {
            return Err(Reason::WrongType.because(
                "only the sending end of a channel has messages in doubt; run `xmitq channel \
                 resolve` on the sending agent",
            ));
        };
        if resolution == Resolution::Discard && !matches!(self.activity, Activity::Stopped(_)) {
            return Err(Reason::InUse.because(format!(
                "channel {} is not stopped, and it resolves messages in doubt automatically when \
                 it connects; if the partner's store is permanently lost, stop the channel with \
                 `xmitq channel stop`, and then discard the messages",
                self.def.key()
            )));
        }
        let request = |reply| OperatorRequest::Resolve { queue, resolution, user, reply };
        let resolved = count(self.agent.store.ask(request).await?, "message");
        let outcome = match resolution {
            Resolution::Resend => format!(
                "{resolved} in doubt will be sent again; if the partner's old store is put back \
                 first, the channel will not resend the messages that the old store had received"
            ),
            Resolution::Discard => format!("discarded {resolved} in doubt"),
        };
        tracing::warn!("{outcome}");
        if matches!(self.activity, Activity::Stopped(StopCause::Blocked)) {
            self.start(None, Dial::Now).await;
        }
        Ok(Some(outcome))
    }
}
