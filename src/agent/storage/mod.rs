//! How clients and channels reach the store's thread.

mod keeper;

pub use keeper::{check_present, now};

use super::AgentError;
use crate::config::Config;
use crate::message::{Reason, Refusal};
use crate::queue::{Event, Request, SessionId, Stops, backup_marks};
use crate::store::{Backup, StoreError};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Semaphore, oneshot};

/// Questions under way from callers that may give up.
const MAX_BRIEF: usize = 16;

/// The mail is unbounded because each connection bounds what it has outstanding, and keeps its
/// seat until that has been read.
enum Mail {
    Open(SessionId, UnboundedSender<Event>),
    Request(SessionId, Request),
    Backup(oneshot::Sender<Result<Backup, StoreError>>),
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
    sync_times: Histogram,
    brief: Arc<Semaphore>,
}

impl State {
    fn new() -> Self {
        // From 0.1 ms to 13 s.
        let sync_times = Histogram::new(exponential_buckets(0.0001, 2.0, 18));
        let brief = Semaphore::new(MAX_BRIEF).into();
        Self { next_session: 0.into(), failure: None.into(), sync_times, brief }
    }

    fn replace_failure(&self, failure: Option<String>) {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = failure;
    }
}

impl Storage {
    /// Also returns the channels that an operator has stopped.
    pub fn start(config: &Config) -> Result<(Self, Stops), AgentError> {
        let ((mail, inbox), state) = (channel(), Arc::new(State::new()));
        let stopped = keeper::start(config, inbox, state.clone())?;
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

    /// For a caller that may give up, and ask again. A store that hangs is not left a pile of such questions.
    pub async fn ask_in_turn(&self, request: Request) -> Result<Event, Refusal> {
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
        let write = move || backup?.write(&to, backup_marks());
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
