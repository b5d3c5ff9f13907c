//! A worker's use of the queue manager: the queue that it reads, its commits and its records.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::Duration;
use tokio::sync::oneshot;
use xmitq_core::message::{Address, Name, Reason};
use xmitq_core::wire::command::{BATCH_BYTES, Delivery};
use xmitq_manager::{Checked, ClientRequest, RecordChange, RecordQuery, Reply, ServiceWork};
use xmitq_runtime::Agent;
use xmitq_runtime::store::StoreSession;
use xmitq_store::Limit;

/// The session has only one reader, which has this number.
const READER: u32 = 0;
const BATCH: Limit = Limit { messages: 500, bytes: BATCH_BYTES };
const RECORDS_PER_PAGE: usize = 1000;
const INHIBITED_RETRY_DELAY: Duration = Duration::from_secs(1);

/// The first byte of a record's key says what the record is.
pub mod kind {
    pub const OUTGOING: u8 = b's';
    pub const PARTIAL: u8 = b'p';
    pub const SETTLED: u8 = b'd';
}

pub struct QueueSession {
    session: StoreSession<Checked<Vec<Delivery>>>,
    is_get_waiting: bool,
    is_inhibited: bool,
}

impl QueueSession {
    /// Takes exclusive use of the queue, since another consumer would take parts out of files.
    pub async fn open(agent: &Agent, queue: &Name) -> Checked<Self> {
        agent.store.wait_for_dropped_sessions().await;
        let mut session = agent.store.session();
        let from = Box::new(Address::from(queue.clone()).into());
        let user = String::new();
        session
            .ask(|reply| ClientRequest::OpenReader { reader: READER, from, user, reply })
            .await?;
        session.ask(|reply| ClientRequest::Claim { reader: READER, reply }).await?;
        Ok(Self { session, is_get_waiting: false, is_inhibited: false })
    }

    /// Waits for messages, and leases them. It is safe to cancel.
    pub async fn next_batch(&mut self) -> Checked<Vec<Delivery>> {
        if self.is_inhibited {
            self.is_inhibited = false;
            tokio::time::sleep(INHIBITED_RETRY_DELAY).await;
        }
        self.request_batch();
        let batch = self.session.next().await?;
        self.is_get_waiting = false;
        self.is_inhibited = batch.as_ref().is_err_and(|why| why.reason == Reason::GetInhibited);
        if self.is_inhibited { Ok(Vec::new()) } else { batch }
    }

    /// Has the store read the next batch while the caller works on this one.
    pub fn request_batch(&mut self) {
        if !self.is_get_waiting && !self.is_inhibited {
            self.is_get_waiting = true;
            let reply = self.session.reply_as(|batch| batch);
            let wait = Duration::MAX;
            self.session.send(ClientRequest::Get { reader: READER, limit: BATCH, wait, reply });
        }
    }

    /// Starts the commits, which the store makes in order. They usually share one sync.
    pub fn start_commits(&self, commits: impl IntoIterator<Item = ServiceWork>) -> PendingCommits {
        let start = |work| {
            let (sender, receiver) = oneshot::channel();
            let reply = Reply::new(|outcome| drop(sender.send(outcome)));
            self.session.send(ClientRequest::CommitWithRecords { work: Box::new(work), reply });
            receiver
        };
        PendingCommits(commits.into_iter().map(start).collect())
    }

    /// Returns the outcome of each commit. The call itself fails only if the store has closed, and
    /// the outcomes are then unknown.
    pub async fn finish_commits(&mut self, pending: PendingCommits) -> Checked<Vec<Checked>> {
        let mut outcomes = Vec::new();
        for reply in pending.0 {
            let closed = || Reason::StoreUnavailable.because("the store has closed");
            tokio::select! {
                biased;
                outcome = reply => outcomes.push(outcome.map_err(|_| closed())?),
                () = self.session.closed() => return Err(closed()),
            }
        }
        Ok(outcomes)
    }
}

pub struct PendingCommits(Vec<oneshot::Receiver<Checked>>);

/// A record's key, and its value as JSON.
pub type Record = (Vec<u8>, bytes::Bytes);

/// Reads the records whose keys begin with a prefix, a page at a time.
pub struct RecordPages {
    prefix: Vec<u8>,
    from: Vec<u8>,
}

impl RecordPages {
    pub fn new(prefix: Vec<u8>) -> Self {
        Self { from: prefix.clone(), prefix }
    }

    pub async fn next(&mut self, agent: &Agent) -> Checked<Option<Vec<Record>>> {
        let query = RecordQuery::Page { from: self.from.clone(), limit: RECORDS_PER_PAGE };
        let mut page = agent.store.ask(|reply| ClientRequest::ReadRecords { query, reply }).await?;
        page.retain(|(key, _)| key.starts_with(&self.prefix));
        let Some((last, _)) = page.last() else { return Ok(None) };
        self.from = [last, &[0][..]].concat();
        Ok(Some(page))
    }
}

pub async fn find_records(agent: &Agent, keys: Vec<Vec<u8>>) -> Checked<Vec<Record>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let query = RecordQuery::Keys(keys);
    agent.store.ask(|reply| ClientRequest::ReadRecords { query, reply }).await
}

/// Skipping a record could deliver a file twice, so one that cannot be read stops the worker.
pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Checked<T> {
    serde_json::from_slice(value).map_err(|error| {
        Reason::Damaged.because(format!(
            "the store's record of a file transfer cannot be read ({error}); run the version of \
             xmitq that wrote it, on the same operating system"
        ))
    })
}

/// Returns the change that writes `value`, or with no value removes the record.
pub fn change(key: Vec<u8>, value: Option<&impl Serialize>) -> RecordChange {
    let encode = |value| serde_json::to_vec(value).expect("a record is plain data");
    RecordChange { key, value: value.map(encode) }
}

pub fn removal(key: Vec<u8>) -> RecordChange {
    RecordChange { key, value: None }
}
