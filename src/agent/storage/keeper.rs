//! The store's thread. It commits all that is waiting as one batch, so clients and
//! channels share their syncs.

use super::*;
use crate::agent::log::Throttle;
use crate::agent::wall_clock;
use crate::config::Queues;
use crate::queue::{Manager, Now, OpenError};
use crate::store::{DataDir, Finding, SqliteStore, Store};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// Bounds on one turn, so that no answer waits long behind others.
const MAX_REQUESTS: usize = 1024;
const MAX_STAGED: usize = 32 << 20;

const TIDY_AFTER: Duration = Duration::from_secs(1);
const TIDY_AGAIN: Duration = Duration::from_millis(20);
/// Longer than a connection takes to free what it has used.
const REST_AFTER: Duration = Duration::from_secs(3);
const REOPEN_AFTER: Duration = Duration::from_secs(1);

/// Returns the channels that an operator has stopped.
pub(super) fn start(
    config: &Config,
    inbox: Receiver<Mail>,
    state: Arc<State>,
) -> Result<Stops, AgentError> {
    check_present(config).map_err(OpenError::from)?;
    let dir = DataDir::lock(&config.data_dir).map_err(OpenError::from)?;
    let (queues, (log, is_logged_closed, vital_damage)) =
        (config.queues.clone(), Default::default());
    let mut keeper = Keeper { dir, queues, inbox, state, log, is_logged_closed, vital_damage };
    let (open, stopped) = keeper.open()?;
    std::thread::Builder::new().name("store".into()).spawn(move || keeper.run(open))?;
    Ok(stopped)
}

/// An agent that starts afresh on an empty mount point would take messages, and hide them once the
/// volume is back.
pub fn check_present(config: &Config) -> Result<(), StoreError> {
    let may_open = config.creates_store || is_store_in(&config.data_dir)?;
    may_open.then_some(()).ok_or_else(|| StoreError::Absent(config.data_dir.clone()))
}

fn is_store_in(dir: &Path) -> Result<bool, StoreError> {
    SqliteStore::is_in(dir).map_err(|cause| StoreError::Io { path: dir.into(), cause })
}

struct Keeper {
    dir: DataDir,
    queues: Queues,
    inbox: Receiver<Mail>,
    state: Arc<State>,
    log: Throttle,
    /// The last that the log has said of the store is that it is closed.
    is_logged_closed: bool,
    /// A rebuild has failed on this, and another would too.
    vital_damage: Option<String>,
}

struct Open {
    store: SqliteStore,
    manager: Manager,
    sessions: BTreeMap<SessionId, UnboundedSender<Event>>,
    tidy_at: Option<Instant>,
    /// When memory is given back, unless more is written first.
    rest_at: Option<Instant>,
}

pub fn now() -> Now {
    Now { instant: Instant::now(), wall: wall_clock() }
}

impl Keeper {
    fn open(&mut self) -> Result<(Open, Stops), OpenError> {
        let opened = self.open_as_it_is();
        if !matches!(opened, Err(OpenError::Store(StoreError::BadPage))) {
            return opened;
        }
        let rebuilt = self.rebuild()?;
        let (mut open, stops) = self.open_as_it_is()?;
        open.manager.keep_warning(&rebuilt.to_string());
        Ok((open, stops))
    }

    fn rebuild(&mut self) -> Result<Finding, StoreError> {
        let rebuilt = match self.vital_damage.take() {
            Some(damage) => Err(StoreError::Damaged(damage)),
            None => SqliteStore::rebuild(&self.dir),
        };
        match &rebuilt {
            Ok(finding) => tracing::warn!("{finding}"),
            Err(StoreError::Damaged(damage)) => self.vital_damage = Some(damage.clone()),
            Err(_) => {}
        }
        rebuilt
    }

    fn open_as_it_is(&self) -> Result<(Open, Stops), OpenError> {
        let mut store = SqliteStore::open(&self.dir)?;
        let random = Box::new(|| uuid::Uuid::new_v4().into_bytes());
        let (manager, stopped) = Manager::open(&mut store, &self.queues, random, now())?;
        let tidy_at = Some(Instant::now() + TIDY_AFTER);
        Ok((Open { store, manager, sessions: BTreeMap::new(), tidy_at, rest_at: None }, stopped))
    }

    /// After a failure nothing in memory can be trusted, so every session ends and all
    /// is read again from the disk.
    fn run(mut self, mut open: Open) {
        let _closing = loop {
            match open.turn(&self.inbox, &self.state.sync_times) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(closing)) => {
                    drop(open);
                    break closing;
                }
                Err(error) => {
                    self.fail(&error);
                    let Open { store, manager, sessions, .. } = open;
                    drop((store, sessions));
                    self.queues = manager.definitions().clone();
                    let warning = self.after(error);
                    match self.reopen() {
                        ControlFlow::Continue(reopened) => open = reopened,
                        ControlFlow::Break(closing) => break closing,
                    }
                    open.manager.succeed(manager, warning);
                }
            }
        };
    }

    /// Rebuilds the database if that may help. Returns what the status must go on saying, since
    /// opening reads little, and does not show that damage has gone.
    fn after(&mut self, error: StoreError) -> Option<String> {
        let warning = match error {
            StoreError::BadPage => match self.rebuild() {
                Ok(rebuilt) => return Some(rebuilt.to_string()),
                Err(cause) => format!("a rebuild of the database has failed: {cause}"),
            },
            StoreError::Damaged(_) => return Some(error.to_string()),
            _ => return None,
        };
        self.log.log(&warning, |line| tracing::error!("{line}"));
        Some(warning)
    }

    /// Damage may close the store again each time that it is opened.
    fn fail(&mut self, error: &dyn std::error::Error) {
        let failure = format!(
            "the store of {} is closed, and will be opened again: {error}",
            self.queues.manager
        );
        self.state.replace_failure(Some(failure.clone()));
        self.is_logged_closed |= self.log.log(&failure, |line| tracing::error!("{line}"));
    }

    /// Its volume may have gone. Whatever the configuration allows at a start, a new store would hide that.
    fn check_still_there(&self) -> Result<(), OpenError> {
        let path = self.dir.path();
        is_store_in(path)?.then_some(()).ok_or_else(|| StoreError::Gone(path.into()).into())
    }

    fn reopen(&mut self) -> ControlFlow<Sender<()>, Open> {
        loop {
            let due = Instant::now() + REOPEN_AFTER;
            while let Some(left) = due.checked_duration_since(Instant::now()) {
                if let Ok(Mail::Stop(closing)) = self.inbox.recv_timeout(left) {
                    return ControlFlow::Break(closing);
                }
            }
            match self.check_still_there().and_then(|()| self.open()) {
                Ok((open, _)) => {
                    self.state.replace_failure(None);
                    if std::mem::take(&mut self.is_logged_closed) {
                        tracing::info!("the store is open again");
                    }
                    return ControlFlow::Continue(open);
                }
                Err(error) => self.fail(&error),
            }
        }
    }
}

impl Open {
    fn turn(
        &mut self,
        inbox: &Receiver<Mail>,
        sync_times: &Histogram,
    ) -> Result<ControlFlow<Sender<()>>, StoreError> {
        let timers = [self.manager.deadline(Instant::now()), self.tidy_at, self.rest_at];
        let first = match timers.into_iter().flatten().min() {
            Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
            None => inbox.recv().ok(),
        };
        let start = now();
        for mail in first.into_iter().chain(inbox.try_iter()).take(MAX_REQUESTS) {
            match mail {
                Mail::Open(id, events) => drop(self.sessions.insert(id, events)),
                Mail::Request(id, request) => self.handle(id, request, start)?,
                Mail::Backup(reply) => drop(reply.send(self.store.backup())),
                Mail::BadPage => return Err(StoreError::BadPage),
                Mail::Stop(closing) => {
                    let flushed = self.manager.flush(&mut self.store);
                    flushed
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
        self.manager.commit(&mut self.store, start)?;
        self.deliver();
        self.store.take_sync_time().inspect(|time| sync_times.observe(time.as_secs_f64()));
        self.manager.serve(&mut self.store, now())?;
        self.deliver();
        self.tidy(start.instant).map(ControlFlow::Continue)
    }

    /// A session from before a failure is not known here, and may change nothing.
    fn handle(&mut self, id: SessionId, request: Request, now: Now) -> Result<(), StoreError> {
        let known = match request {
            Request::Close => self.sessions.remove(&id).is_some(),
            _ => self.sessions.contains_key(&id),
        };
        self.tidy_at.get_or_insert(now.instant + TIDY_AFTER);
        if known { self.manager.handle(&mut self.store, id, request, now) } else { Ok(()) }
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
            crate::platform::process::give_back_memory();
        }
        Ok(())
    }
}
