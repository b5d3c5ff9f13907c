//! Moves publications from a subscriber's subscription to the subscriber's own queue.

use crate::broker::{Broker, RETRY_DELAY};
use crate::consumer::Consumer;
use crate::publication;
use crate::registration::Registration;
use crate::unit_of_work::{UnitOfWork, time_until};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use xmitq_core::message::Reason;
use xmitq_core::wire::command::{Delivery, ReadFrom};
use xmitq_manager::{Checked, ClientRequest};

/// An idle forwarder checks this often whether its subscriber's temporary queue is missing.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// A command waits at most this long for its subscriber's backlog to be delivered.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The handle of one subscriber's task. Dropping it also tells the task to finish.
pub struct Forwarder {
    /// Nothing is ever sent on this channel. Closing it is the signal to finish.
    finish_signal: watch::Sender<()>,
    task: JoinHandle<()>,
}

struct ForwarderTask {
    broker: Arc<Broker>,
    registration: Registration,
    finish_signal: watch::Receiver<()>,
}

impl Forwarder {
    pub fn start(broker: Arc<Broker>, registration: Registration) -> Self {
        let (sender, receiver) = watch::channel(());
        let task = ForwarderTask { broker, registration, finish_signal: receiver };
        Self { finish_signal: sender, task: tokio::spawn(task.run()) }
    }

    /// Returns once the task has delivered what it can, and has ended.
    pub async fn finish(self) {
        drop(self.finish_signal);
        let _ = self.task.await;
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }
}

impl ForwarderTask {
    async fn run(mut self) {
        let mut is_last_try = false;
        while let Err(refusal) = self.forward().await {
            if is_last_try || refusal.reason == Reason::UnknownSubscription {
                return;
            }
            let name = self.registration.identity.subscription_name();
            self.broker.warn(format_args!(
                "cannot deliver the publications of subscription {name}, and will retry: {refusal}"
            ));
            is_last_try =
                tokio::time::timeout(RETRY_DELAY, self.wait_for_finish_signal()).await.is_ok();
        }
    }

    async fn wait_for_finish_signal(&mut self) {
        let _ = self.finish_signal.changed().await;
    }

    fn is_told_to_finish(&self) -> bool {
        self.finish_signal.has_changed().is_err()
    }

    /// Forwards until the task is told to finish, or the registration ends.
    async fn forward(&mut self) -> Checked {
        let mut consumer = self.open_consumer().await?;
        let mut drain_deadline = None;
        while self.refresh_registration().await? {
            if self.is_told_to_finish() {
                drain_deadline.get_or_insert(Instant::now() + DRAIN_TIMEOUT);
            }
            let batch = if drain_deadline.is_some() {
                consumer.get(Duration::ZERO).await?
            } else {
                consumer.get_until(self.time_until_refresh(), self.wait_for_finish_signal()).await?
            };
            if !batch.is_empty() {
                self.deliver(&mut consumer, &batch).await?;
            }
            if drain_deadline.is_some_and(|deadline| batch.is_empty() || deadline < Instant::now())
            {
                break;
            }
        }
        Ok(())
    }

    async fn open_consumer(&self) -> Checked<Consumer> {
        let name = self.registration.identity.subscription_name();
        let user = self.registration.owner.clone();
        let request = |reply| ClientRequest::FindSubscription { name, user: user.clone(), reply };
        let subscription = self.broker.agent.store.ask(request).await?;
        Consumer::open(&self.broker.agent, ReadFrom::Topic(subscription), user).await
    }

    fn time_until_refresh(&self) -> Duration {
        let expiries = self.registration.interests.iter().filter_map(|interest| interest.expiry);
        match expiries.min() {
            Some(expiry) => time_until(expiry).min(IDLE_CHECK_INTERVAL),
            None => IDLE_CHECK_INTERVAL,
        }
    }

    /// Removes the interests that have expired, or all of them if the subscriber's temporary queue
    /// is missing. Says whether any are left.
    async fn refresh_registration(&mut self) -> Checked<bool> {
        let mut refreshed = self.registration.clone();
        refreshed.remove_expired();
        let address = &self.registration.identity.queue;
        if address.queue.dynamic_kind().is_some()
            && let Err(refusal) = self.broker.check_put(address, 0).await
            && refusal.reason == Reason::UnknownQueue
        {
            refreshed.interests.clear();
        }
        if refreshed.interests.len() < self.registration.interests.len() {
            refreshed.save(&self.broker).await?;
            self.registration = refreshed;
        }
        Ok(!self.registration.interests.is_empty())
    }

    async fn deliver(&self, consumer: &mut Consumer, batch: &[Delivery]) -> Checked {
        let result = match self.copy_batch(batch).await {
            Ok(work) => consumer.commit(work, batch).await,
            Err(refusal) => Err(refusal),
        };
        let Err(refusal) = result else { return Ok(()) };
        match batch {
            // Only `TooBig` makes a dead letter. Any other refusal would stop the next publication
            // as well, and an operator can fix its cause.
            [only] if refusal.reason == Reason::TooBig => {
                let rejected = vec![(
                    only.n,
                    format!(
                        "the broker cannot deliver the publication to its subscriber: {refusal}"
                    ),
                )];
                consumer.commit(UnitOfWork { rejected, ..UnitOfWork::default() }, batch).await
            }
            [_] => {
                consumer.release(batch).await?;
                Err(refusal)
            }
            // After a release, the next get takes a single publication, which helps to isolate the
            // cause of the refusal.
            _ => consumer.release(batch).await,
        }
    }

    /// Creates the subscriber's copies. The subscription's patterns are wider than the subscriber's
    /// topics, so some publications get no copy.
    async fn copy_batch(&self, batch: &[Delivery]) -> Checked<UnitOfWork> {
        let registration = &self.registration;
        let mut work = UnitOfWork::default();
        for Delivery { n, message, .. } in batch {
            // Matching wildcards can take milliseconds, and connections share this thread.
            tokio::task::yield_now().await;
            let headers = message.content.headers();
            let Some(topic) = publication::topic_in_stream(&headers, &registration.identity.stream)
            else {
                continue;
            };
            let interest = registration
                .interests_matching(topic)
                .find(|interest| !interest.is_on_request && interest.since < *n);
            if let Some(interest) = interest {
                let put = publication::put_for_subscriber(
                    &self.broker,
                    registration,
                    interest,
                    message,
                    false,
                )?;
                work.puts.push(put);
            }
        }
        Ok(work)
    }
}
