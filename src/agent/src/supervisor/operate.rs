//! What an operator may order of one channel.

use super::task::{Activity, Hold, Supervisor};
use super::{Operated, Operation};
use crate::connection::Control;
use tokio::sync::oneshot;
use xmitq_channel::Skip;
use xmitq_core::message::Reason;
use xmitq_core::message::text::count;
use xmitq_core::wire::admin::Resolution;
use xmitq_manager::{Event, Request};

impl Supervisor {
    pub(super) async fn operate(&mut self, operation: Operation) -> Operated {
        match (operation, &self.activity) {
            (Operation::Stop, _) => self.stop(Hold::Operator).await,
            (Operation::Start, Activity::Running { .. } | Activity::Dialling(_)) => {}
            (Operation::Start, Activity::Listening) if !self.def.dials() => {}
            // One that is only waiting keeps what it has loaded.
            (Operation::Start, _) => self.start(self.kit(), true).await,
            (Operation::Skip(by), _) => return self.skip(by).await,
            (Operation::Resolve(resolution), _) => return self.resolve(resolution).await,
        }
        Ok(None)
    }

    async fn skip(&mut self, by: String) -> Operated {
        let aside = self.shared.current().config.queues.set_aside.clone();
        let (reply, answer) = oneshot::channel();
        self.control(Control::Skip(by.clone(), reply));
        if answer.await == Ok(true) {
            return Ok(Some(format!("skipped one message; it is a dead letter on {aside}")));
        }
        let Some((culprit, cause)) = self.culprit.zip(self.board.fault()) else {
            let status = self.board.status(0);
            let reason = status.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            return Err(Reason::BadRequest.because(format!(
                "no message holds up {} on {}; skip at the end that has paused on one, or whose exit fails on one. \
                 It is {}{reason}",
                self.def.key(),
                self.shared.name,
                status.state
            )));
        };
        self.skip = Some(Skip::new(culprit, &by, &cause));
        if matches!(self.activity, Activity::Waiting(_)) {
            self.attempt(true).await;
        }
        Ok(Some(format!(
            "the message that the exit fails on becomes a dead letter on {aside} at the next connection"
        )))
    }

    async fn resolve(&mut self, resolution: Resolution) -> Operated {
        let Some(queue) = self.def.transmission_queue().cloned() else {
            return Err(Reason::WrongType
                .because("messages are in doubt only at the end that sends; resolve them there"));
        };
        if resolution == Resolution::Discard && !matches!(self.activity, Activity::Stopped(_)) {
            return Err(Reason::InUse.because(format!(
                "{} has not stopped, and settles what is in doubt by itself once it is connected; \
                 if the partner's store is gone for good, stop the channel first",
                self.def.key()
            )));
        }
        let Event::Done(resolved) =
            self.shared.storage.ask(Request::Resolve { queue, resolution }).await?
        else {
            return Ok(None);
        };
        let resolved = count(resolved, "message");
        let done = match resolution {
            Resolution::Resend => {
                format!(
                    "{resolved} in doubt will be sent again, unless the store that has them comes back"
                )
            }
            Resolution::Discard => format!("discarded {resolved} in doubt"),
        };
        tracing::warn!("{done}");
        if matches!(self.activity, Activity::Stopped(Hold::Blocked)) {
            self.start(None, true).await;
        }
        Ok(Some(done))
    }
}
