//! The store in PostgreSQL, which agents of one name share, one at a time.
//! `docs/scaling.md` describes takeover, and `docs/store-format.md` the tables.

mod ahead;
mod contender;
mod database;
mod lease;
mod link;
mod login;
mod read;
mod schema;
mod session;
mod settings;
mod write;

pub use contender::Contender;
pub use database::Database;
pub use login::Encryption;

use super::*;
use ahead::Ahead;
use lease::Lease;
use link::Link;
use std::time::{Duration, Instant};

/// How long the active agent holds up its clients and partners for the database, before it steps down.
const PATIENCE: Duration = Duration::from_secs(10);
/// Between two looks at the database, or at the lease.
pub const POLL: Duration = Duration::from_millis(200);

pub struct PostgresStore {
    db: Database,
    link: Link,
    /// None for a snapshot, which only reads.
    lease: Option<Lease>,
    owner: Owner,
    ahead: Ahead,
    findings: Vec<Finding>,
    failed: bool,
    sync_time: Option<Duration>,
}

/// The one row of the table `store`.
#[derive(Clone, Copy, PartialEq)]
struct Owner {
    id: StoreId,
    epoch: i64,
    commits: i64,
}

impl Owner {
    fn after_commit(self) -> Self {
        Self { commits: self.commits + 1, ..self }
    }

    /// Why the database has `found` in place of this.
    fn mismatch(self, found: Self) -> StoreError {
        if found.epoch > self.epoch { StoreError::Deposed } else { StoreError::Behind }
    }
}

impl PostgresStore {
    fn new(db: Database, link: Link, lease: Option<Lease>, owner: Owner) -> Self {
        let (ahead, findings, failed, sync_time) = Default::default();
        Self { db, link, lease, owner, ahead, findings, failed, sync_time }
    }

    /// Sees the store as it is now, whatever is committed later.
    fn snapshot(db: Database) -> Result<Self> {
        let (link, owner) = db.block_on(Link::snapshot(&db))?;
        Ok(Self::new(db, link, None, owner))
    }

    /// A lease that is lost ends the wait for a database that has gone silent.
    fn attempt<T>(&self, ask: impl Future<Output = Result<T>>) -> Result<T> {
        self.db.block_on(async {
            match &self.lease {
                Some(lease) => lease.guard(ask).await,
                None => ask.await,
            }
        })
    }

    /// Asks until the database answers. If the asking commits, `committed` is what the table
    /// `store` then holds, and what to answer if the database turns out to have done that.
    fn insist<T>(
        &mut self,
        mut committed: Option<(Owner, T)>,
        ask: impl AsyncFn(&Link) -> Result<T>,
    ) -> Result<T> {
        if std::mem::replace(&mut self.failed, true) {
            return Err(StoreError::Failed);
        }
        let mut deadline = None;
        let answer = loop {
            let why = match self.attempt(ask(&self.link)) {
                Err(StoreError::Unreachable(why)) if self.lease.is_some() => why,
                answer => break answer?,
            };
            let found = self.reconnect(why, *deadline.get_or_insert(Instant::now() + PATIENCE))?;
            match committed.take_if(|(owner, _)| *owner == found) {
                Some((_, answer)) => break answer,
                None if found == self.owner => {}
                None => return Err(self.owner.mismatch(found)),
            }
        };
        self.failed = false;
        Ok(answer)
    }

    fn read<T>(&mut self, ask: impl AsyncFn(&Link) -> Result<T>) -> Result<T> {
        self.insist(None, ask)
    }

    /// Returns what the database holds, once no earlier connection can change that.
    fn reconnect(&mut self, mut why: String, deadline: Instant) -> Result<Owner> {
        tracing::warn!("waiting for the database: {why}");
        let (db, mut found) = (self.db.clone(), None);
        while found.is_none() && Instant::now() < deadline {
            db.set_outage(Some(&why));
            let resuming = async { tokio::time::timeout_at(deadline.into(), self.resume()).await };
            match db.block_on(resuming) {
                Ok(Err(StoreError::Unreachable(cause))) => why = cause,
                Ok(Err(taken @ StoreError::Taken(_))) => why = taken.to_string(),
                Ok(outcome) => found = Some(outcome),
                Err(_) => {}
            }
            std::thread::sleep(if found.is_none() { POLL } else { Duration::ZERO });
        }
        db.set_outage(None);
        let found = found.unwrap_or(Err(StoreError::Unreachable(why)));
        found.inspect(|_| tracing::info!("the database answers again"))
    }

    async fn resume(&mut self) -> Result<Owner> {
        let lease = match self.lease.take_if(|lease| !lease.is_lost()) {
            Some(lease) => lease,
            None => self.lease_again().await?,
        };
        let lease = self.lease.insert(lease);
        let (link, found) = lease.guard(Link::resume(&self.db, lease, self.owner)).await?;
        self.link = link;
        Ok(found)
    }

    async fn lease_again(&self) -> Result<Lease> {
        let session = lease::connect(&self.db).await?;
        let found = schema::owner(&session).await?;
        if found.epoch != self.owner.epoch {
            return Err(self.owner.mismatch(found));
        }
        let holder = lease::try_take(&self.db, &session).await?;
        Ok(Lease::keep(&self.db, session, holder))
    }

    fn write(&mut self, committed: Owner, batch: &Batch) -> Result<()> {
        let (owner, changes) = (self.owner, write::Changes::of(batch));
        self.ahead = Ahead::default();
        let ask = async |link: &Link| write::commit(link, [owner, committed], &changes).await;
        self.insist(Some((committed, ())), ask)?;
        self.owner = committed;
        if batch.sync {
            self.db.witness(committed);
        }
        Ok(())
    }

    /// None unless the span is of one entry, and reading ahead has found whether it is there.
    fn read_ahead(&mut self, lane: LaneKey, span: Span) -> Result<Option<Option<Entry>>> {
        if let Some(limit) = self.ahead.due(lane, span) {
            let rest = Span::after(span.after);
            let page = self.read(async |link| read::entries(link, lane, rest, limit).await)?;
            self.ahead.keep(lane, span.after, page);
        }
        Ok(self.ahead.entry(lane, span))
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
        let lanes = self.read(async |link| read::lanes(link, Some(queue)).await)?;
        Ok(lanes.into_iter().map(|(key, depth)| (key.lane, depth)).collect())
    }

    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page> {
        match self.read_ahead(lane, span)? {
            Some(entry) => Ok(Page { entries: entry.into_iter().collect(), more: false }),
            None => self.read(async |link| read::entries(link, lane, span, limit).await),
        }
    }

    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page> {
        self.read(async |link| read::tagged(link, (lane, tag), span, limit).await)
    }

    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
        let all = self.read(async |link| read::labels(link, lane, span, limit).await)?;
        Ok(all.into_iter().map(|(n, labels)| Head { n, arrived: labels.arrived }).collect())
    }

    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64> {
        match self.read_ahead(lane, span)? {
            Some(entry) => Ok(entry.is_some().into()),
            None => self.read(async |link| read::count(link, lane, span).await),
        }
    }

    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
        self.read(async |link| read::expiries(link, lane, span, limit).await)
    }

    fn records(
        &mut self,
        space: Space,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Bytes)>> {
        self.read(async |link| read::records(link, space, from, limit).await)
    }

    fn expect_records(&mut self, space: Space, keys: &[&[u8]]) -> Result<()> {
        let keys: Vec<_> = keys.iter().map(|key| schema::record_key(space, key)).collect();
        let found = self.read(async |link| read::records_at(link, &keys).await)?;
        self.ahead.records = keys.into_iter().map(|key| (key, None)).collect();
        self.ahead.records.extend(found.into_iter().map(|(key, value)| (key, Some(value))));
        Ok(())
    }

    fn record(&mut self, space: Space, key: &[u8]) -> Result<Option<Bytes>> {
        let key = [schema::record_key(space, key)];
        if let Some(known) = self.ahead.records.get(&key[0]) {
            return Ok(known.clone());
        }
        Ok(self.read(async |link| read::records_at(link, &key).await)?.pop().map(|(_, it)| it))
    }

    fn free_space(&mut self) -> Option<u64> {
        None
    }

    /// The database's own vacuum does it.
    fn tidy(&mut self) -> Result<bool> {
        Ok(false)
    }
}

impl Durable for PostgresStore {
    fn take_sync_time(&mut self) -> Option<Duration> {
        self.sync_time.take()
    }

    fn empty_cache(&mut self) -> Result<()> {
        self.ahead = Ahead::default();
        Ok(())
    }

    fn check_ownership(&mut self) -> Result<Option<Duration>> {
        if self.lease.as_ref().is_some_and(Lease::is_lost) {
            self.read(async |link| schema::owner(&link.session).await)?;
        }
        Ok(Some(POLL))
    }

    fn begin_backup(&mut self) -> Result<Backup> {
        let db = self.db.clone();
        Ok(Box::new(|to, changes| moving::back_up(&mut Self::snapshot(db)?, to, changes)))
    }

    fn lanes(&mut self) -> Result<Vec<(LaneKey, u64)>> {
        self.read(async |link| read::lanes(link, None).await)
    }

    fn spaces(&mut self) -> Result<Vec<Space>> {
        self.read(read::spaces)
    }

    fn labels(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Labels>> {
        let all = self.read(async |link| read::labels(link, lane, span, limit).await)?;
        Ok(all.into_iter().map(|(_, labels)| labels).collect())
    }

    fn set_id(&mut self, id: StoreId) -> Result<()> {
        let batch = Batch { sync: true, ..Batch::default() };
        self.write(Owner { id, ..self.owner.after_commit() }, &batch)
    }
}

#[cfg(test)]
mod tests;
