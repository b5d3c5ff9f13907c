//! How clients and channels reach the store's thread.

mod home;
mod keeper;
mod marker;
mod relocate;
mod turn;

pub use home::{check_present, creation_ban, database, is_unverified};
pub use relocate::{Kind, relocate};
pub use turn::now;

use super::AgentError;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Semaphore, oneshot, watch};
use xmitq_core::config::{Config, Queues};
use xmitq_core::message::{Reason, Refusal};
use xmitq_manager::{Event, OpenError, Request, SessionId, StoppedChannels, backup_marks};
use xmitq_store::StoreError;
use xmitq_store_backends::Backup;
use xmitq_store_backends::postgres::Database;

/// Questions under way from callers that may give up.
const MAX_BRIEF: usize = 16;

/// At a stop, for a database that hangs in a commit.
const PATIENCE_AT_STOP: Duration = Duration::from_secs(15);

/// Whether this agent is the one of its name that works. With an embedded store it always is.
#[derive(Clone)]
pub enum Duty {
    /// With the channels that an operator had stopped when it became so.
    Active(StoppedChannels),
    /// With the sentence that says which is.
    Standby(String),
    /// It cannot tell, or cannot open the store.
    Absent,
}

impl Duty {
    pub fn stops(&self) -> Option<&StoppedChannels> {
        if let Self::Active(stops) = self { Some(stops) } else { None }
    }
}

/// The mail is unbounded because each connection bounds what it has outstanding, and keeps its
/// seat until that has been read.
enum Mail {
    Open(SessionId, UnboundedSender<Event>),
    Request(SessionId, Request),
    Backup(oneshot::Sender<Result<Backup, StoreError>>),
    /// The definitions with which a shared store is to be opened; none in a dry run. The reply is
    /// dropped if it is open.
    Adopt(Option<Box<Queues>>, oneshot::Sender<()>),
    /// A backup has met one.
    BadPage,
    /// Dropped once the store is closed.
    Stop(Sender<()>),
}

#[derive(Clone)]
pub struct Storage {
    mail: Sender<Mail>,
    state: Arc<State>,
}

struct State {
    next_session: AtomicU64,
    failure: Mutex<Option<String>>,
    duty: watch::Sender<Duty>,
    database: Option<Database>,
    sync_times: Histogram,
    brief: Arc<Semaphore>,
}

impl State {
    fn new(database: Option<Database>) -> Self {
        // From 0.1 ms to 13 s.
        let sync_times = Histogram::new(exponential_buckets(0.0001, 2.0, 18));
        let brief = Semaphore::new(MAX_BRIEF).into();
        let (next_session, failure, duty) =
            (0.into(), None.into(), watch::Sender::new(Duty::Absent));
        Self { next_session, failure, duty, database, sync_times, brief }
    }

    fn replace_failure(&self, failure: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.failure.lock().unwrap_or_else(PoisonError::into_inner), failure)
    }
}

impl Storage {
    pub fn start(config: &Config) -> Result<Self, AgentError> {
        let database = database(config)?;
        let home = home::Home::enter(config, database.clone()).map_err(OpenError::from)?;
        let ((mail, inbox), state) = (channel(), Arc::new(State::new(database)));
        keeper::start(home, config.queues.clone(), inbox, state.clone())?;
        Ok(Self { mail, state })
    }

    pub fn duty(&self) -> watch::Receiver<Duty> {
        self.state.duty.subscribe()
    }

    /// Puts new definitions in force, or keeps them for a takeover. Returns the channels that an
    /// operator has stopped, of which a standby knows none.
    pub async fn redefine(
        &self,
        queues: &Queues,
        dry_run: bool,
    ) -> Result<StoppedChannels, Refusal> {
        let (definitions, (reply, adopted)) = (Box::new(queues.clone()), oneshot::channel());
        self.post(Mail::Adopt((!dry_run).then(|| definitions.clone()), reply));
        if adopted.await.is_ok() {
            return Ok(StoppedChannels::default());
        }
        match self.ask(Request::Redefine { definitions, dry_run }).await? {
            Event::Stops(stops) => Ok(stops),
            _ => Err(out_of_turn()),
        }
    }

    pub fn session(&self) -> Session {
        let id = SessionId(self.state.next_session.fetch_add(1, Ordering::Relaxed));
        let (sender, events) = unbounded_channel();
        // Its thread may be busy with a database that does not answer.
        if self.failure().is_none() {
            self.post(Mail::Open(id, sender));
        }
        Session { id, storage: self.clone(), events }
    }

    /// One request in a session of its own.
    pub async fn ask(&self, request: Request) -> Result<Event, Refusal> {
        self.session().ask(request).await
    }

    /// For a caller that may give up, and ask again. A store that hangs is not left a pile of such questions.
    pub async fn ask_in_turn(&self, request: Request) -> Result<Event, Refusal> {
        if let Some(why) = self.outage() {
            return Err(
                Reason::StoreUnavailable.because(format!("waiting for the database: {why}"))
            );
        }
        let (turn, storage) = (self.state.brief.clone().acquire_owned().await, self.clone());
        let asking = tokio::spawn(async move { (storage.ask(request).await, turn).0 });
        asking.await.map_err(|_| self.closed())?
    }

    /// Returns once all that was sent before has been read, or the store is closed.
    pub async fn catch_up(&self) {
        let _ = self.ask(Request::Stops).await;
    }

    /// The copy holds all that was answered before this call.
    pub async fn backup(&self, to: PathBuf) -> Result<(), Refusal> {
        let (reply, answer) = oneshot::channel();
        self.post(Mail::Backup(reply));
        let backup = answer.await.map_err(|_| self.closed())?;
        let failed = |why: String| Reason::BackupFailed.because(why);
        let write = move || backup?(&to, backup_marks());
        match tokio::task::spawn_blocking(write).await.map_err(|error| failed(error.to_string()))? {
            Err(error @ StoreError::BadPage) => {
                self.post(Mail::BadPage);
                Err(failed(format!(
                    "{error}; the agent now tries to rebuild it, so see `xmitq status`, and back up again"
                )))
            }
            written => written.map_err(|error| failed(error.to_string())),
        }
    }

    fn closed(&self) -> Refusal {
        let closed =
            || Reason::StoreUnavailable.because("the store was closed; the agent's log says why");
        self.failure().unwrap_or_else(closed)
    }

    /// Why the store is waiting for its database, while it is.
    pub fn outage(&self) -> Option<String> {
        self.state.database.as_ref()?.outage()
    }

    /// Why the store is closed, while it is.
    pub fn failure(&self) -> Option<Refusal> {
        let failure = self.state.failure.lock().unwrap_or_else(PoisonError::into_inner);
        failure.as_ref().map(|why| Reason::StoreUnavailable.because(why))
    }

    /// Of the commits that were synced, in seconds.
    pub fn sync_times(&self) -> Histogram {
        self.state.sync_times.clone()
    }

    /// Commits what is staged, and waits until the store is closed.
    pub fn stop(&self) {
        let (closing, closed) = channel();
        self.post(Mail::Stop(closing));
        let patience = self.state.database.as_ref().map_or(Duration::MAX, |_| PATIENCE_AT_STOP);
        let _ = closed.recv_timeout(patience);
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
    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn send(&self, request: Request) {
        self.storage.post(Mail::Request(self.id, request));
    }

    /// After an error, the outcome of every unanswered request is unknown.
    pub async fn next(&mut self) -> Result<Event, Refusal> {
        self.events.recv().await.ok_or_else(|| self.storage.closed())
    }

    pub fn try_next(&mut self) -> Option<Event> {
        self.events.try_recv().ok()
    }

    pub fn has_event(&self) -> bool {
        !self.events.is_empty()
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

pub fn out_of_turn() -> Refusal {
    Reason::BadRequest.because("the store answered out of turn")
}
