//! Making and ending subscriptions, which concerns the topics, the readers and the router alike.

use super::Manager;
use crate::outcome::{Checked, or_refuse};
use crate::queue_set::Load;
use crate::request::SessionId;
use xmitq_core::message::text::count;
use xmitq_core::message::{DynamicQueueKind, Message, Name, Reason};
use xmitq_core::routing::Target;
use xmitq_core::wire::command::Subscribe;
use xmitq_history::{Source, reason};
use xmitq_store::{Result, Store};

impl Manager {
    /// Opens a reader on the subscription, which is made first if it does not exist.
    pub(super) fn subscribe(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        reader: u32,
        user: String,
        options: &Subscribe,
    ) -> Result<Checked> {
        or_refuse!(self.readers.check_unused(session, reader));
        let queue = match or_refuse!(self.topics.find_to_join(&self.base, options, &user)) {
            Some(queue) => queue,
            None => {
                let retained = or_refuse!(router!(self).retained_for(store, options)?);
                let targets = or_refuse!(self.admit_to_named_queue(session, options, &retained));
                self.create_subscription(options, &user, targets, &retained)
            }
        };
        self.topics.set_expiry(&mut self.base.stage, &queue, options.expiry);
        self.readers.open_subscription(
            self.base.queues.existing_mut(&queue),
            session,
            reader,
            user,
        );
        Ok(Ok(()))
    }

    /// If the subscription names a queue to deliver to, checks that queue and returns its targets.
    fn admit_to_named_queue(
        &mut self,
        session: SessionId,
        options: &Subscribe,
        retained: &[Message],
    ) -> Checked<Option<Vec<Target>>> {
        let Some(to) = &options.queue else { return Ok(None) };
        let targets = self.base.catalog.resolve_for_put(std::slice::from_ref(to), 1)?;
        for target in targets.iter().filter(|target| target.onward.is_none()) {
            self.readers.check_owner(session, &target.queue)?;
        }
        let is_temporary =
            |target: &Target| target.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary);
        if options.durable && targets.iter().any(is_temporary) {
            return Err(Reason::WrongType.because(
                "a durable subscription cannot deliver to a temporary queue, because the queue \
                 would be deleted while the subscription still exists",
            ));
        }
        if !retained.is_empty() {
            router!(self).admit(
                &targets,
                Load::from_contents(retained.iter().map(|message| &message.content)),
            )?;
        }
        Ok(Some(targets))
    }

    /// Replaces any subscription of the same name, and returns the new one's queue. The retained
    /// publications go to `targets`, or else to that queue.
    fn create_subscription(
        &mut self,
        options: &Subscribe,
        user: &str,
        targets: Option<Vec<Target>>,
        retained: &[Message],
    ) -> Name {
        if let Some(old) = options.name.as_ref().and_then(|name| self.topics.named(name)) {
            let name = old.name.clone();
            let lost = count(self.end_subscription(&old.queue.clone()), "message");
            tracing::info!(
                "user {user} has changed the settings of subscription {name}, and this change has \
                 deleted the {lost} that the subscription contained"
            );
        }
        let queue = self.topics.create(&mut self.base, options, user);
        let targets = targets.unwrap_or_else(|| vec![Target::local(queue.clone())]);
        let source = Source::AGENT.because(reason::RETAINED);
        for message in retained {
            router!(self).enqueue(&targets, &message.envelope, &message.content, source);
        }
        queue
    }

    /// Returns how many messages go with the subscription.
    pub(super) fn end_subscription(&mut self, queue: &Name) -> u64 {
        self.topics.end(&mut self.base.stage, queue);
        self.readers.delete_subscription_queue(&mut self.base, queue)
    }

    pub(super) fn end_timed_out_subscriptions(&mut self) {
        while let Some(subscription) = self.topics.take_timed_out(&self.base) {
            let name = subscription.name.clone();
            let queue = subscription.queue.clone();
            let lost = self.end_subscription(&queue);
            if lost > 0 {
                let lost = count(lost, "unread message");
                tracing::info!(
                    "subscription {name} was deleted with {lost}, because it had no consumer for \
                     longer than the expiry time that its subscriber set"
                );
            }
        }
    }
}
