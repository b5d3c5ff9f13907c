//! An agent that wants the store, and gets it when no other has the lease.

use super::session::{Session, within};
use super::*;

pub struct Contender {
    db: Database,
    session: Option<Session>,
    /// The database has been away, and the active agent may have lost its lease through no fault of its own.
    was_cut_off: bool,
    holds_back_until: Option<Instant>,
}

impl Contender {
    pub fn new(db: Database) -> Self {
        Self { db, session: None, was_cut_off: false, holds_back_until: None }
    }

    /// One try. After an error that [`StoreError::will_pass`], try again in [`POLL`].
    pub fn open(&mut self, ban: Option<&CreationBan>) -> Result<PostgresStore> {
        let db = self.db.clone();
        let opened = db.block_on(async { open(&db, self.lease().await?, ban).await });
        self.was_cut_off = matches!(opened, Err(StoreError::Unreachable(_)));
        opened
    }

    async fn lease(&mut self) -> Result<Lease> {
        if self.was_cut_off {
            drop(self.db.connect().await?);
            self.holds_back_until = Some(Instant::now() + self.db.takeover_after());
        }
        if self.holds_back_until.is_some_and(|time| Instant::now() < time) {
            return Err(StoreError::HoldingBack);
        }
        let session = match self.session.take() {
            Some(session) => session,
            None => lease::connect(&self.db).await?,
        };
        match lease::try_take(&self.db, &session).await {
            Ok(holder) => Ok(Lease::keep(&self.db, session, holder)),
            Err(error) => {
                self.session = matches!(error, StoreError::Taken(_)).then_some(session);
                Err(error)
            }
        }
    }
}

async fn open(db: &Database, lease: Lease, ban: Option<&CreationBan>) -> Result<PostgresStore> {
    db.set_outage(Some("this agent is taking the store, which needs any synchronous replica too"));
    let opened = within(PATIENCE, lease.guard(Link::open(db, &lease, ban))).await;
    db.set_outage(None);
    let (link, owner, doubts) = opened?;
    let mut store = PostgresStore::new(db.clone(), link, Some(lease), owner);
    store.findings.extend(doubts.into_iter().map(Finding::Unsafe));
    if let Some(seen) = db.witnessed().filter(|it| it.id == owner.id && it.commits > owner.commits)
    {
        store.findings.push(Finding::ForgottenCommits(seen.commits.abs_diff(owner.commits)));
    }
    db.witness(owner);
    Ok(store)
}
