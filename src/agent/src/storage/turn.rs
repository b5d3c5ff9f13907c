//! One turn of an open store. It commits all that is waiting as one batch, so clients and channels
//! share their syncs.

use super::*;
use crate::wall_clock;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::mpsc::Receiver;
use std::time::Instant;
use xmitq_manager::{Manager, Now};
use xmitq_store_backends::Durable;

/// Bounds on one turn, so that no answer waits long behind others.
const MAX_REQUESTS: usize = 1024;
const MAX_STAGED: usize = 32 << 20;

const TIDY_AFTER: Duration = Duration::from_secs(1);
const TIDY_AGAIN: Duration = Duration::from_millis(20);
/// Longer than a connection takes to free what it has used.
const REST_AFTER: Duration = Duration::from_secs(3);

/// The bodies of removed messages are erased once the store rests, or after this if it never does.
const ERASE_WITHIN: Duration = Duration::from_secs(60);
/// What is not erased by then waits for the next start.
const ERASE_AT_STOP: Duration = Duration::from_secs(2);

pub(super) struct Open {
    store: Box<dyn Durable + Send>,
    pub manager: Manager,
    sessions: BTreeMap<SessionId, UnboundedSender<Event>>,
    tidy_at: Option<Instant>,
    /// When memory is given back, unless more is written first.
    rest_at: Option<Instant>,
    /// When the next step of erasing is due.
    erase_at: Option<Instant>,
}

pub fn now() -> Now {
    Now { instant: Instant::now(), wall: wall_clock() }
}

impl Open {
    pub fn new(store: Box<dyn Durable + Send>, manager: Manager) -> Self {
        let tidy_at = Some(Instant::now() + TIDY_AFTER);
        let erase_at = store.has_residue().then(|| Instant::now() + REST_AFTER);
        Self { store, manager, sessions: BTreeMap::new(), tidy_at, rest_at: None, erase_at }
    }

    /// Ends every session.
    pub fn close(self) -> Manager {
        self.manager
    }

    /// Until it is told to stop. What it returns is to be dropped once the store is closed.
    pub fn serve(
        &mut self,
        inbox: &Receiver<Mail>,
        sync_times: &Histogram,
    ) -> Result<Sender<()>, StoreError> {
        loop {
            if let ControlFlow::Break(closing) = self.turn(inbox, sync_times)? {
                return Ok(closing);
            }
        }
    }

    fn turn(
        &mut self,
        inbox: &Receiver<Mail>,
        sync_times: &Histogram,
    ) -> Result<ControlFlow<Sender<()>>, StoreError> {
        let check_at = self.store.check_ownership()?.map(|wait| Instant::now() + wait);
        let manager_at = self.manager.deadline(Instant::now());
        let timers = [manager_at, self.tidy_at, self.rest_at, self.erase_at, check_at];
        let first = match timers.into_iter().flatten().min() {
            Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
            None => inbox.recv().ok(),
        };
        let start = now();
        for mail in first.into_iter().chain(inbox.try_iter()).take(MAX_REQUESTS) {
            match mail {
                Mail::Open(id, events) => drop(self.sessions.insert(id, events)),
                Mail::Request(id, request) => self.handle(id, request, start)?,
                Mail::Backup(reply) => drop(reply.send(self.store.begin_backup())),
                Mail::Adopt(..) => {}
                Mail::BadPage => return Err(StoreError::BadPage),
                Mail::Stop(closing) => {
                    self.shut_down()
                        .unwrap_or_else(|error| tracing::error!("the last commit failed: {error}"));
                    return Ok(ControlFlow::Break(closing));
                }
            }
            if self.manager.staged_bytes() >= MAX_STAGED {
                break;
            }
        }
        if self.manager.has_staged() || self.manager.staged_bytes() > 0 {
            self.tidy_at.get_or_insert(start.instant + TIDY_AFTER);
            self.rest_at = Some(start.instant + REST_AFTER);
        }
        self.manager.commit(&mut *self.store, start)?;
        self.deliver();
        self.store.take_sync_time().inspect(|time| sync_times.observe(time.as_secs_f64()));
        self.manager.serve(&mut *self.store, now())?;
        self.deliver();
        self.tidy(start.instant).map(ControlFlow::Continue)
    }

    fn shut_down(&mut self) -> Result<(), StoreError> {
        self.manager.shut_down(&mut *self.store)?;
        let end = Instant::now() + ERASE_AT_STOP;
        while Instant::now() < end && self.store.erase_residue()? {}
        Ok(())
    }

    /// A session from before a failure is not known here, and may change nothing.
    fn handle(&mut self, id: SessionId, request: Request, now: Now) -> Result<(), StoreError> {
        let known = match request {
            Request::Close => self.sessions.remove(&id).is_some(),
            _ => self.sessions.contains_key(&id),
        };
        self.tidy_at.get_or_insert(now.instant + TIDY_AFTER);
        if known { self.manager.handle(&mut *self.store, id, request, now) } else { Ok(()) }
    }

    fn deliver(&mut self) {
        for (id, event) in self.manager.take_events() {
            if let Some(session) = self.sessions.get(&id) {
                // A session that no longer listens has its close in the mail.
                let _ = session.send(event);
            }
        }
    }

    fn tidy(&mut self, now: Instant) -> Result<(), StoreError> {
        if self.tidy_at.is_some_and(|due| due <= now) {
            self.tidy_at = self.store.tidy()?.then(|| Instant::now() + TIDY_AGAIN);
        }
        if self.rest_at.take_if(|due| *due <= now).is_some() {
            self.store.empty_cache()?;
            xmitq_platform::process::give_back_memory();
            self.erase_at = Some(now);
        }
        if self.erase_at.take_if(|due| *due <= now).is_some() && self.store.erase_residue()? {
            self.erase_at = Some(Instant::now() + TIDY_AGAIN);
        } else if self.store.has_residue() {
            let is_resting = self.rest_at.is_none();
            let wait = if is_resting { REST_AFTER } else { ERASE_WITHIN };
            self.erase_at.get_or_insert(now + wait);
        }
        Ok(())
    }
}
