//! The store itself, which keeps reading and committing across lost connections.

use super::database::Database;
use super::lease::Lease;
use super::prepared::PreparedSession;
use super::read_ahead::ReadAhead;
use super::schema::Owner;
use super::{DATABASE_TIMEOUT, POLL, lease, open, read, schema, write};
use crate::durable::{Backup, Durable, Metadata};
use crate::moving;
use bytes::Bytes;
use std::time::{Duration, Instant};
use xmitq_core::message::{Lane, QueueId, StoreId};
use xmitq_store::{
    Batch, Entry, Expiry, Finding, Head, LaneKey, Limit, Page, Result, Space, Span, Store,
    StoreError,
};

/// An open store. [`Contender::open`](super::Contender::open) returns one.
pub struct PostgresStore {
    pub(super) db: Database,
    session: PreparedSession,
    /// A snapshot has no lease, because it only reads.
    lease: Option<Lease>,
    owner: Owner,
    read_ahead: ReadAhead,
    findings: Vec<Finding>,
    /// Set after any error, so that the store cannot be used until it is opened again.
    failed: bool,
    sync_time: Option<Duration>,
}

impl PostgresStore {
    pub(super) fn new(
        db: Database,
        session: PreparedSession,
        lease: Option<Lease>,
        owner: Owner,
        findings: Vec<Finding>,
    ) -> Self {
        Self {
            db,
            session,
            lease,
            owner,
            read_ahead: ReadAhead::default(),
            findings,
            failed: false,
            sync_time: None,
        }
    }

    /// Opens a read-only store that sees the data as it is now, whatever is committed later.
    fn snapshot(db: Database) -> Result<Self> {
        let (session, owner) = db.block_on(open::snapshot(&db))?;
        Ok(Self::new(db, session, None, owner, Vec::new()))
    }

    /// Runs an operation once. Losing the lease ends the wait for a database that has gone silent.
    fn run_once<T>(&self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        self.db.block_on(async {
            match &self.lease {
                Some(lease) => lease.guard(operation).await,
                None => operation.await,
            }
        })
    }

    /// Runs an operation, and reconnects and repeats it if the connection is lost. For a commit,
    /// `committed` has what the table `store` holds afterwards, and the value to return if the
    /// commit turns out to have succeeded before the connection was lost.
    fn with_reconnect<T>(
        &mut self,
        mut committed: Option<(Owner, T)>,
        operation: impl AsyncFn(&PreparedSession) -> Result<T>,
    ) -> Result<T> {
        if std::mem::replace(&mut self.failed, true) {
            return Err(StoreError::Failed);
        }
        let mut deadline = None;
        let outcome = loop {
            let why = match self.run_once(operation(&self.session)) {
                Err(StoreError::Unreachable(why)) if self.lease.is_some() => why,
                outcome => break outcome?,
            };
            let deadline = *deadline.get_or_insert(Instant::now() + DATABASE_TIMEOUT);
            let found = self.reconnect(why, deadline)?;
            match committed.take_if(|(owner, _)| *owner == found) {
                Some((_, outcome)) => break outcome,
                None if found == self.owner => {}
                None => return Err(self.owner.mismatch_error(found)),
            }
        };
        self.failed = false;
        Ok(outcome)
    }

    fn read<T>(&mut self, operation: impl AsyncFn(&PreparedSession) -> Result<T>) -> Result<T> {
        self.with_reconnect(None, operation)
    }

    /// Reconnects, and returns what the table `store` holds once no earlier connection can change
    /// it.
    fn reconnect(&mut self, mut why: String, deadline: Instant) -> Result<Owner> {
        tracing::warn!("waiting for the database: {why}");
        let db = self.db.clone();
        let outcome = loop {
            if Instant::now() >= deadline {
                break Err(StoreError::Unreachable(why));
            }
            db.set_outage(Some(&why));
            let reconnecting =
                async { tokio::time::timeout_at(deadline.into(), self.try_reconnect()).await };
            match db.block_on(reconnecting) {
                Ok(Err(StoreError::Unreachable(cause))) => why = cause,
                Ok(Err(taken @ StoreError::HeldByOther(_))) => why = taken.to_string(),
                Ok(outcome) => break outcome,
                Err(_) => {}
            }
            std::thread::sleep(POLL);
        };
        db.set_outage(None);
        let found = outcome?;
        tracing::info!("the database is reachable again");
        Ok(found)
    }

    async fn try_reconnect(&mut self) -> Result<Owner> {
        let lease = match self.lease.take_if(|lease| !lease.is_lost()) {
            Some(lease) => lease,
            None => self.retake_lease().await?,
        };
        let lease = self.lease.insert(lease);
        let (session, found) =
            lease.guard(open::as_same_owner(&self.db, lease, self.owner)).await?;
        self.session = session;
        Ok(found)
    }

    async fn retake_lease(&self) -> Result<Lease> {
        let session = lease::connect(&self.db).await?;
        let found = schema::owner(&session).await?;
        if found.epoch != self.owner.epoch {
            return Err(self.owner.mismatch_error(found));
        }
        let pid = lease::try_take(&self.db, &session).await?;
        Ok(Lease::start_heartbeat(&self.db, session, pid))
    }

    /// Commits a batch, after which the table `store` holds `committed`.
    fn write(&mut self, committed: Owner, batch: &Batch) -> Result<()> {
        let owner = self.owner;
        let changes = write::Changes::from_batch(batch);
        self.read_ahead = ReadAhead::default();
        let operation = async |session: &PreparedSession| {
            write::commit(session, owner, committed, &changes).await
        };
        self.with_reconnect(Some((committed, ())), operation)?;
        self.owner = committed;
        if batch.sync {
            self.db.record_durable(committed);
        }
        Ok(())
    }

    /// Looks up a span of one entry in the read-ahead cache, which this may fill first. The outer
    /// `None` means that the database must be queried, and the inner one that there is no such
    /// entry.
    fn entry_from_read_ahead(
        &mut self,
        lane: LaneKey,
        span: Span,
    ) -> Result<Option<Option<Entry>>> {
        if let Some(limit) = self.read_ahead.page_to_fetch(lane, span) {
            let rest = Span::after(span.after);
            let page =
                self.read(async |session| read::entries(session, lane, rest, limit).await)?;
            self.read_ahead.cache_page(lane, span.after, page);
        }
        Ok(self.read_ahead.entry(lane, span))
    }
}

impl Store for PostgresStore {
    fn id(&self) -> StoreId {
        self.owner.id
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    fn commit(&mut self, batch: &Batch) -> Result<()> {
        let began = Instant::now();
        self.write(self.owner.after_commit(), batch)?;
        self.sync_time = batch.sync.then(|| began.elapsed());
        Ok(())
    }

    fn depths(&mut self, queue: QueueId) -> Result<Vec<(Lane, u64)>> {
        let lanes = self.read(async |session| read::lanes(session, Some(queue)).await)?;
        Ok(lanes.into_iter().map(|(key, depth)| (key.lane, depth)).collect())
    }

    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page> {
        match self.entry_from_read_ahead(lane, span)? {
            Some(entry) => Ok(Page { entries: entry.into_iter().collect(), more: false }),
            None => self.read(async |session| read::entries(session, lane, span, limit).await),
        }
    }

    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page> {
        self.read(async |session| read::tagged(session, lane, tag, span, limit).await)
    }

    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
        self.read(async |session| read::heads(session, lane, span, limit).await)
    }

    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64> {
        match self.entry_from_read_ahead(lane, span)? {
            Some(entry) => Ok(entry.is_some().into()),
            None => self.read(async |session| read::count(session, lane, span).await),
        }
    }

    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
        self.read(async |session| read::expiries(session, lane, span, limit).await)
    }

    fn records(
        &mut self,
        space: Space,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Bytes)>> {
        self.read(async |session| read::records(session, space, from, limit).await)
    }

    fn prefetch_records(&mut self, space: Space, keys: &[&[u8]]) -> Result<()> {
        let keys: Vec<_> = keys.iter().map(|key| schema::record_key(space, key)).collect();
        let found = self.read(async |session| read::records_at(session, &keys).await)?;
        self.read_ahead.records = keys.into_iter().map(|key| (key, None)).collect();
        self.read_ahead.records.extend(found.into_iter().map(|(key, value)| (key, Some(value))));
        Ok(())
    }

    fn record(&mut self, space: Space, key: &[u8]) -> Result<Option<Bytes>> {
        let key = [schema::record_key(space, key)];
        if let Some(known) = self.read_ahead.records.get(&key[0]) {
            return Ok(known.clone());
        }
        let mut found = self.read(async |session| read::records_at(session, &key).await)?;
        Ok(found.pop().map(|(_, value)| value))
    }

    fn free_space(&mut self) -> Option<u64> {
        None
    }

    /// The database's own vacuum frees space, so there is nothing to do.
    fn tidy(&mut self) -> Result<bool> {
        Ok(false)
    }
}

impl Durable for PostgresStore {
    fn take_sync_time(&mut self) -> Option<Duration> {
        self.sync_time.take()
    }

    fn empty_cache(&mut self) -> Result<()> {
        self.read_ahead = ReadAhead::default();
        Ok(())
    }

    fn check_ownership(&mut self) -> Result<Option<Duration>> {
        if self.lease.as_ref().is_some_and(Lease::is_lost) {
            // Any query now reconnects, which takes the lease again or finds the new owner.
            self.read(async |session| schema::owner(&session.inner).await)?;
        }
        Ok(Some(POLL))
    }

    fn begin_backup(&mut self) -> Result<Backup> {
        let db = self.db.clone();
        Ok(Box::new(|to, changes| moving::back_up(&mut Self::snapshot(db)?, to, changes)))
    }

    fn lanes(&mut self) -> Result<Vec<(LaneKey, u64)>> {
        self.read(async |session| read::lanes(session, None).await)
    }

    fn spaces(&mut self) -> Result<Vec<Space>> {
        self.read(read::spaces)
    }

    fn metadata(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Metadata>> {
        self.read(async |session| read::metadata(session, lane, span, limit).await)
    }

    fn set_id(&mut self, id: StoreId) -> Result<()> {
        let batch = Batch { sync: true, ..Batch::default() };
        self.write(Owner { id, ..self.owner.after_commit() }, &batch)
    }
}
