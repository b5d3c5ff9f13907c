//! Getting batches from one queue or subscription, and committing or releasing them.

use crate::unit_of_work::UnitOfWork;
use std::time::Duration;
use xmitq_core::wire::command::{BATCH_BYTES, Delivery, ReadFrom};
use xmitq_manager::{Checked, ClientRequest, Seen};
use xmitq_runtime::Agent;
use xmitq_runtime::store::StoreSession;
use xmitq_store::Limit;

const MAX_BATCH_SIZE: usize = 256;
/// The session has only one consumer, which has this number.
const READER: u32 = 0;

pub struct Consumer {
    session: StoreSession<Checked<Vec<Delivery>>>,
    /// The most messages in the next batch. It drops to 1 after a release, to isolate the message
    /// that caused the refusal. Each commit raises it again.
    batch_size: usize,
}

impl Consumer {
    pub async fn open(agent: &Agent, from: ReadFrom, user: String) -> Checked<Self> {
        let mut session = agent.store.session();
        let from = Box::new(from);
        session
            .ask(|reply| ClientRequest::OpenReader { reader: READER, from, user, reply })
            .await?;
        Ok(Self { session, batch_size: 1 })
    }

    /// Returns the next batch, which is empty if no message comes within `timeout`.
    pub async fn get(&mut self, timeout: Duration) -> Checked<Vec<Delivery>> {
        self.send_get(self.batch_size, timeout);
        self.get_reply().await
    }

    /// Works like [`Consumer::get`], but stops waiting once `cancelled` completes.
    pub async fn get_until(
        &mut self,
        timeout: Duration,
        cancelled: impl Future<Output = ()>,
    ) -> Checked<Vec<Delivery>> {
        self.send_get(self.batch_size, timeout);
        tokio::select! {
            batch = self.get_reply() => return batch,
            () = cancelled => {}
        }
        // A get for no messages ends the waiting get. Each has a reply, and the first may hold
        // messages that arrived just now.
        self.send_get(0, Duration::ZERO);
        let batch = self.get_reply().await;
        self.get_reply().await?;
        batch
    }

    /// Commits the work, and removes the `consumed` messages in the same commit. After a refusal,
    /// those messages are still leased.
    pub async fn commit(&mut self, work: UnitOfWork, consumed: &[Delivery]) -> Checked {
        let UnitOfWork { puts, rejected } = work;
        let leases = leases(consumed);
        self.session.ask(|reply| ClientRequest::Commit { puts, leases, rejected, reply }).await?;
        self.batch_size = MAX_BATCH_SIZE.min(self.batch_size * 4);
        Ok(())
    }

    /// Returns the messages to their queue, without counting a failed delivery.
    pub async fn release(&mut self, deliveries: &[Delivery]) -> Checked {
        self.batch_size = 1;
        let leases = leases(deliveries);
        self.session.ask(|reply| ClientRequest::Release { leases, seen: Seen::No, reply }).await?;
        Ok(())
    }

    fn send_get(&self, messages: usize, wait: Duration) {
        let limit = Limit { messages, bytes: BATCH_BYTES };
        let reply = self.session.reply_as(|result| result);
        self.session.send(ClientRequest::Get { reader: READER, limit, wait, reply });
    }

    async fn get_reply(&mut self) -> Checked<Vec<Delivery>> {
        self.session.next().await?
    }
}

fn leases(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries.iter().map(|delivery| delivery.n).collect()
}
