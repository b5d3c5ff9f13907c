//! A session with one reader, and the commits that dispose of what it has read.

use crate::Shared;
use crate::storage::{Session, out_of_turn};
use std::time::Duration;
use xmitq_core::message::{Address, Content};
use xmitq_core::wire::command::{BATCH_BYTES, Delivery, NewMessage, PutOptions, ReadFrom};
use xmitq_manager::{Checked, Event, Request, Seen};
use xmitq_platform::wall_clock;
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
    session: Session,
    /// One after any are given back, so that the cause is found. Each commit raises it.
    batch: usize,
}

impl Intake {
    pub async fn open(shared: &Shared, from: ReadFrom, user: String) -> Checked<Self> {
        let mut session = shared.storage.session();
        session.ask(Request::Open { reader: 0, from: from.into(), user }).await?;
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
        let commit = Request::Commit { puts, leases: leases(of), rejected };
        self.session.ask(commit).await.map(|_| self.batch = MAX_BATCH.min(self.batch * 4))
    }

    pub async fn give_back(&mut self, messages: &[Delivery]) -> Checked {
        self.batch = 1;
        self.session
            .ask(Request::Release { leases: leases(messages), seen: Seen::No })
            .await
            .map(drop)
    }

    fn ask_for(&self, messages: usize, wait: Duration) {
        let limit = Limit { messages, bytes: BATCH_BYTES };
        self.session.send(Request::Get { reader: 0, limit, wait });
    }

    async fn got(&mut self) -> Checked<Vec<Delivery>> {
        let Event::Got(_, got) = self.session.next().await? else { return Err(out_of_turn()) };
        got
    }
}

fn leases(messages: &[Delivery]) -> Vec<u64> {
    messages.iter().map(|delivery| delivery.n).collect()
}
