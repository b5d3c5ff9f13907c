//! A session with one reader, and the commits that dispose of what it has read.

use std::time::Duration;
use xmitq_core::message::{Address, Content};
use xmitq_core::wire::command::{BATCH_BYTES, Delivery, NewMessage, PutOptions, ReadFrom};
use xmitq_manager::{Checked, ClientRequest, Seen};
use xmitq_platform::wall_clock;
use xmitq_runtime::Agent;
use xmitq_runtime::store::StoreSession;
use xmitq_store::Limit;

const MAX_BATCH: usize = 256;

pub type Put = (PutOptions, Vec<NewMessage>);

/// What is left of a lifetime that ends at `expiry`.
pub fn lifetime(expiry: Option<u64>) -> Option<Duration> {
    expiry.map(|end| Duration::from_millis(end.saturating_sub(wall_clock())))
}

pub fn put_to(to: &Address, content: Content, expiry: Option<u64>) -> Put {
    let options =
        PutOptions { to: vec![to.clone()], expiry: lifetime(expiry), ..PutOptions::default() };
    (options, vec![content.into()])
}

/// All of it is done, or none.
#[derive(Default)]
pub struct Work {
    pub puts: Vec<Put>,
    /// The leases that become dead letters, and why.
    pub rejected: Vec<(u64, String)>,
}

pub struct Intake {
    session: StoreSession<Checked<Vec<Delivery>>>,
    /// One after any are given back, so that the cause is found. Each commit raises it.
    batch: usize,
}

impl Intake {
    pub async fn open(agent: &Agent, from: ReadFrom, user: String) -> Checked<Self> {
        let mut session = agent.store.session();
        session
            .ask(|reply| ClientRequest::OpenReader { reader: 0, from: from.into(), user, reply })
            .await?;
        Ok(Self { session, batch: 1 })
    }

    /// `interruption` ends the wait early.
    pub async fn next(
        &mut self,
        wait: Duration,
        interruption: impl Future<Output = ()>,
    ) -> Checked<Vec<Delivery>> {
        self.ask_for(self.batch, wait);
        tokio::select! {
            got = self.got() => return got,
            () = interruption => self.ask_for(0, Duration::ZERO),
        }
        let got = self.got().await;
        self.got().await.and(got)
    }

    /// Removes these messages with it. After a refusal they are still held.
    pub async fn commit(&mut self, Work { puts, rejected }: Work, of: &[Delivery]) -> Checked {
        let commit = |reply| ClientRequest::Commit { puts, leases: leases(of), rejected, reply };
        self.session.ask(commit).await.map(|_| self.batch = MAX_BATCH.min(self.batch * 4))
    }

    pub async fn give_back(&mut self, messages: &[Delivery]) -> Checked {
        self.batch = 1;
        self.session
            .ask(|reply| ClientRequest::Release { leases: leases(messages), seen: Seen::No, reply })
            .await
            .map(drop)
    }

    fn ask_for(&self, messages: usize, wait: Duration) {
        let limit = Limit { messages, bytes: BATCH_BYTES };
        let reply = self.session.reply_as(|result| result);
        self.session.send(ClientRequest::Get { reader: 0, limit, wait, reply });
    }

    async fn got(&mut self) -> Checked<Vec<Delivery>> {
        self.session.next().await?
    }
}

fn leases(messages: &[Delivery]) -> Vec<u64> {
    messages.iter().map(|delivery| delivery.n).collect()
}
