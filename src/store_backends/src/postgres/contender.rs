//! Competing for the store, which an agent gets when no other agent has the lease.

use super::database::Database;
use super::lease::Lease;
use super::session::{Session, with_timeout};
use super::store::PostgresStore;
use super::{DATABASE_TIMEOUT, lease, open};
use std::time::Instant;
use xmitq_store::{CreationBan, Finding, Result, StoreError};

/// An agent's attempts to open a shared store.
pub struct Contender {
    db: Database,
    /// The connection of the last attempt, which is kept while another agent has the lease.
    session: Option<Session>,
    /// Whether the last attempt could not reach the database. The active agent may then have lost
    /// its lease through no fault of its own.
    was_unreachable: bool,
    /// After such an outage, the active agent has until this time to take its lease again.
    wait_until: Option<Instant>,
}

impl Contender {
    pub fn new(db: Database) -> Self {
        Self { db, session: None, was_unreachable: false, wait_until: None }
    }

    /// Makes one attempt. After a transient error, wait for the poll interval and try again.
    pub fn open(&mut self, ban: Option<&CreationBan>) -> Result<PostgresStore> {
        let db = self.db.clone();
        let opened = db.block_on(async { open_store(&db, self.take_lease().await?, ban).await });
        self.was_unreachable = matches!(opened, Err(StoreError::Unreachable(_)));
        opened
    }

    async fn take_lease(&mut self) -> Result<Lease> {
        if self.was_unreachable {
            // The wait begins only once the database can be reached again.
            self.db.connect().await?;
            self.wait_until = Some(Instant::now() + self.db.takeover_after());
        }
        if self.wait_until.is_some_and(|time| Instant::now() < time) {
            return Err(StoreError::BackingOff);
        }
        let session = match self.session.take() {
            Some(session) => session,
            None => lease::connect(&self.db).await?,
        };
        match lease::try_take(&self.db, &session).await {
            Ok(pid) => Ok(Lease::start_heartbeat(&self.db, session, pid)),
            Err(error) => {
                if matches!(error, StoreError::HeldByOther(_)) {
                    self.session = Some(session);
                }
                Err(error)
            }
        }
    }
}

async fn open_store(
    db: &Database,
    lease: Lease,
    ban: Option<&CreationBan>,
) -> Result<PostgresStore> {
    db.set_outage(Some(
        "this agent is taking over the store; if the database has a synchronous replica, the \
         takeover also waits for that replica to respond",
    ));
    let opening = lease.guard(open::as_new_owner(db, &lease, ban));
    let opened = with_timeout(DATABASE_TIMEOUT, opening).await;
    db.set_outage(None);
    let (session, owner, warnings) = opened?;
    let mut findings: Vec<_> = warnings.into_iter().map(Finding::Unsafe).collect();
    if let Some(last_durable) = db.last_durable()
        && last_durable.id == owner.id
        && last_durable.commits > owner.commits
    {
        findings.push(Finding::ForgottenCommits(last_durable.commits.abs_diff(owner.commits)));
    }
    db.record_durable(owner);
    Ok(PostgresStore::new(db.clone(), session, Some(lease), owner, findings))
}
