//! Moving what a subscriber's subscription collects to its own queue.

use super::intake::{Intake, Work, lifetime};
use super::registration::Registration;
use super::{Broker, PAUSE, publication};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use xmitq_core::message::Reason;
use xmitq_core::wire::command::{Delivery, ReadFrom};
use xmitq_manager::{Checked, ClientRequest};

/// How often an idle one looks whether its temporary queue has gone.
const IDLE: Duration = Duration::from_secs(60);
/// The longest that a command waits for a backlog to be delivered.
const FINISHING: Duration = Duration::from_secs(5);

/// Dropping it has it finish too.
pub struct Forwarder {
    going: watch::Sender<()>,
    task: JoinHandle<()>,
}

struct Task {
    broker: Arc<Broker>,
    registration: Registration,
    going: watch::Receiver<()>,
}

impl Forwarder {
    pub fn start(broker: Arc<Broker>, registration: Registration) -> Self {
        let going = watch::Sender::new(());
        let task = tokio::spawn(Task { broker, registration, going: going.subscribe() }.run());
        Self { going, task }
    }

    /// Returns once it has delivered what it can.
    pub async fn finish(self) {
        drop(self.going);
        let _ = self.task.await;
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }
}

impl Task {
    async fn run(mut self) {
        let mut is_last_try = false;
        while let Err(why) = self.forward().await {
            if is_last_try || why.reason == Reason::UnknownSubscription {
                return;
            }
            self.broker.warn(format_args!(
                "subscription {} waits: {why}",
                self.registration.identity.name()
            ));
            is_last_try = tokio::time::timeout(PAUSE, self.going.changed()).await.is_ok();
        }
    }

    /// Until it is told to finish, or the registration ends.
    async fn forward(&mut self) -> Checked {
        let (mut intake, mut deadline) = (self.open().await?, None);
        while self.is_registered().await? {
            if self.going.has_changed().is_err() {
                deadline.get_or_insert(Instant::now() + FINISHING);
            }
            let got = match deadline {
                Some(_) => intake.next(Duration::ZERO, std::future::pending()).await?,
                None => {
                    let expiry =
                        self.registration.interests.iter().filter_map(|it| it.expiry).min();
                    let wait = lifetime(expiry).map_or(IDLE, |left| left.min(IDLE));
                    intake.next(wait, async { drop(self.going.changed().await) }).await?
                }
            };
            if !got.is_empty() {
                self.deliver(&mut intake, &got).await?;
            }
            if deadline.is_some_and(|deadline| got.is_empty() || deadline < Instant::now()) {
                break;
            }
        }
        Ok(())
    }

    async fn open(&self) -> Checked<Intake> {
        let (name, user) = (self.registration.identity.name(), self.registration.owner.clone());
        let request = |reply| ClientRequest::FindSubscription { name, user: user.clone(), reply };
        let found = self.broker.agent.store.ask(request).await?;
        Intake::open(&self.broker.agent, ReadFrom::Topic(found), user).await
    }

    /// Takes note of what has expired, and of a temporary queue that has gone.
    async fn is_registered(&mut self) -> Checked<bool> {
        let (to, mut left) = (self.registration.identity.queue.clone(), self.registration.clone());
        left.drop_expired();
        if to.queue.dynamic_kind().is_some() {
            let vetted = self
                .broker
                .agent
                .store
                .ask(|reply| ClientRequest::CheckPut { to, messages: 1, body: 0, reply })
                .await;
            if vetted.is_err_and(|why| why.reason == Reason::UnknownQueue) {
                left.interests.clear();
            }
        }
        if left.interests.len() < self.registration.interests.len() {
            left.save(&self.broker).await?;
            self.registration = left;
        }
        Ok(!self.registration.interests.is_empty())
    }

    async fn deliver(&self, intake: &mut Intake, got: &[Delivery]) -> Checked {
        let outcome = match self.copies(got).await {
            Ok(work) => intake.commit(work, got).await,
            Err(why) => Err(why),
        };
        let Err(why) = outcome else { return Ok(()) };
        match got {
            // Any other cause would stop the next as well, and can be mended.
            [only] if why.reason == Reason::TooBig => {
                let rejected = vec![(only.n, format!("the broker cannot deliver it: {why}"))];
                intake.commit(Work { rejected, ..Work::default() }, got).await
            }
            [_] => intake.give_back(got).await.and(Err(why)),
            _ => intake.give_back(got).await,
        }
    }

    async fn copies(&self, got: &[Delivery]) -> Checked<Work> {
        let (registration, mut work) = (&self.registration, Work::default());
        for Delivery { n, message, .. } in got {
            // Wildcards can take milliseconds, and connections share this thread.
            tokio::task::yield_now().await;
            let headers = message.content.headers();
            let topic = publication::topic_in(&headers, &registration.identity.stream);
            let mut interests =
                topic.into_iter().flat_map(|topic| registration.interests_in(topic));
            if let Some(interest) =
                interests.find(|interest| !interest.is_on_request && interest.since < *n)
            {
                work.puts.push(publication::wrap(
                    &self.broker,
                    (registration, interest),
                    message,
                    false,
                )?);
            }
        }
        Ok(work)
    }
}
