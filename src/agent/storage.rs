//! The store's thread. It commits all that is waiting as one batch, so clients and
//! channels share their syncs.

use super::log::Throttle;
use super::{AgentError, wall_clock};
use crate::config::{Config, Queues};
use crate::message::{Reason, Refusal};
use crate::queue::{Event, Manager, Now, OpenError, Request, SessionId, Stops, backup_marks};
use crate::store::{Backup, DataDir, SqliteStore, Store, StoreError};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

/// Bounds on one turn, so that no answer waits long behind others.
const MAX_REQUESTS: usize = 1024;
const MAX_STAGED: usize = 32 << 20;

const TIDY_AFTER: Duration = Duration::from_secs(1);
const TIDY_AGAIN: Duration = Duration::from_millis(20);
const REOPEN_AFTER: Duration = Duration::from_secs(1);

/// The mail is unbounded because each session bounds what it has outstanding.
enum Mail {
    Open(SessionId, UnboundedSender<Event>),
    Request(SessionId, Request),
    Backup(oneshot::Sender<Backup>),
    /// Dropped once the store is closed.
    Stop(Sender<()>),
}

#[derive(Clone)]
pub struct Storage {
    mail: Sender<Mail>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    next_session: AtomicU64,
    failure: Mutex<Option<String>>,
}

impl State {
    fn replace_failure(&self, failure: Option<String>) {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = failure;
    }
}

impl Storage {
    /// Also returns the channels that an operator has stopped.
    pub fn start(config: &Config) -> Result<(Self, Stops), AgentError> {
        let dir = DataDir::lock(&config.data_dir).map_err(OpenError::from)?;
        let ((mail, inbox), state) = (channel(), Arc::<State>::default());
        let keeper = Keeper {
            dir,
            queues: config.queues.clone(),
            inbox,
            state: state.clone(),
            log: Throttle::default(),
            is_logged_closed: false,
        };
        let (open, stopped) = keeper.open()?;
        std::thread::Builder::new().name("store".into()).spawn(move || keeper.run(open))?;
        Ok((Self { mail, state }, stopped))
    }

    pub fn session(&self) -> Session {
        let id = SessionId(self.state.next_session.fetch_add(1, Ordering::Relaxed));
        let (sender, events) = unbounded_channel();
        self.post(Mail::Open(id, sender));
        Session { id, storage: self.clone(), events }
    }

    /// One request in a session of its own.
    pub async fn ask(&self, request: Request) -> Result<Event, Refusal> {
        self.session().ask(request).await
    }

    /// The copy holds all that was answered before this call.
    pub async fn backup(&self, to: PathBuf) -> Result<(), Refusal> {
        let (reply, answer) = oneshot::channel();
        self.post(Mail::Backup(reply));
        let backup = answer.await.map_err(|_| self.closed())?;
        let failed = |why: String| Reason::BackupFailed.because(why);
        let written = tokio::task::spawn_blocking(move || backup.write(&to, backup_marks())).await;
        written
            .map_err(|error| failed(error.to_string()))?
            .map_err(|error| failed(error.to_string()))
    }

    fn closed(&self) -> Refusal {
        let closed =
            || Reason::StoreUnavailable.because("the store was closed; the agent's log says why");
        self.failure().unwrap_or_else(closed)
    }

    /// Why the store is closed, while it is.
    pub fn failure(&self) -> Option<Refusal> {
        let failure = self.state.failure.lock().unwrap_or_else(PoisonError::into_inner);
        failure.as_ref().map(|why| Reason::StoreUnavailable.because(why))
    }

    /// Commits what is staged, and waits until the store is closed.
    pub fn stop(&self) {
        let (closing, closed) = channel();
        self.post(Mail::Stop(closing));
        let _ = closed.recv();
    }

    /// If the thread has gone, the session finds its events ended.
    fn post(&self, mail: Mail) {
        let _ = self.mail.send(mail);
    }
}

pub struct Session {
    id: SessionId,
    storage: Storage,
    events: UnboundedReceiver<Event>,
}

impl Session {
    pub fn send(&self, request: Request) {
        self.storage.post(Mail::Request(self.id, request));
    }

    /// After an error, the outcome of every unanswered request is unknown.
    pub async fn next(&mut self) -> Result<Event, Refusal> {
        self.events.recv().await.ok_or_else(|| self.storage.closed())
    }

    /// For a session that has nothing else outstanding.
    pub async fn ask(&mut self, request: Request) -> Result<Event, Refusal> {
        self.send(request);
        match self.next().await? {
            Event::Refused(refusal) => Err(refusal),
            event => Ok(event),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.send(Request::Close);
    }
}

struct Keeper {
    dir: DataDir,
    queues: Queues,
    inbox: Receiver<Mail>,
    state: Arc<State>,
    log: Throttle,
    /// The last that the log has said of the store is that it is closed.
    is_logged_closed: bool,
}

struct Open {
    store: SqliteStore,
    manager: Manager,
    sessions: BTreeMap<SessionId, UnboundedSender<Event>>,
    tidy_at: Option<Instant>,
}

fn now() -> Now {
    Now { instant: Instant::now(), wall: wall_clock() }
}

impl Keeper {
    fn open(&self) -> Result<(Open, Stops), OpenError> {
        let mut store = SqliteStore::open(&self.dir)?;
        let random = Box::new(|| uuid::Uuid::new_v4().into_bytes());
        let (manager, stopped) = Manager::open(&mut store, &self.queues, random, now())?;
        let tidy_at = Some(Instant::now() + TIDY_AFTER);
        Ok((Open { store, manager, sessions: BTreeMap::new(), tidy_at }, stopped))
    }

    /// After a failure nothing in memory can be trusted, so every session ends and all
    /// is read again from the disk.
    fn run(mut self, mut open: Open) {
        let _closing = loop {
            match open.turn(&self.inbox) {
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
                    match self.reopen() {
                        ControlFlow::Continue(reopened) => open = reopened,
                        ControlFlow::Break(closing) => break closing,
                    }
                    open.manager.succeed(manager, &error);
                }
            }
        };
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

    fn reopen(&mut self) -> ControlFlow<Sender<()>, Open> {
        loop {
            let due = Instant::now() + REOPEN_AFTER;
            while let Some(left) = due.checked_duration_since(Instant::now()) {
                if let Ok(Mail::Stop(closing)) = self.inbox.recv_timeout(left) {
                    return ControlFlow::Break(closing);
                }
            }
            match self.open() {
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
    fn turn(&mut self, inbox: &Receiver<Mail>) -> Result<ControlFlow<Sender<()>>, StoreError> {
        let first =
            match self.manager.deadline(Instant::now()).into_iter().chain(self.tidy_at).min() {
                Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
                None => inbox.recv().ok(),
            };
        let start = now();
        for mail in first.into_iter().chain(inbox.try_iter()).take(MAX_REQUESTS) {
            match mail {
                Mail::Open(id, events) => drop(self.sessions.insert(id, events)),
                Mail::Request(id, request) => self.handle(id, request, start)?,
                Mail::Backup(reply) => drop(reply.send(self.store.backup())),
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
        if self.manager.has_staged() {
            self.tidy_at.get_or_insert(start.instant + TIDY_AFTER);
        }
        self.manager.commit(&mut self.store, start)?;
        self.deliver();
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
            // A session that no longer listens has its close in the mail.
            let _ = self.sessions.get(&id).map(|session| session.send(event));
        }
    }

    fn tidy(&mut self, now: Instant) -> Result<(), StoreError> {
        if self.tidy_at.is_some_and(|due| due <= now) {
            self.tidy_at = self.store.tidy()?.then(|| Instant::now() + TIDY_AGAIN);
        }
        Ok(())
    }
}

pub fn out_of_turn() -> Refusal {
    Reason::BadRequest.because("the store answered out of turn")
}
