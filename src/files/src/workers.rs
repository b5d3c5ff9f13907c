//! Starting the workers, and starting them again after a failure, a reload or a takeover.

use crate::board::Board;
use crate::{receive, send};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use xmitq_core::config::Folders;
use xmitq_core::message::Reason;
use xmitq_core::throttle::Throttle;
use xmitq_manager::Checked;
use xmitq_runtime::Agent;

const RETRY_DELAY: Duration = Duration::from_secs(1);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const MAILBOX_SIZE: usize = 16;

/// What outlasts the workers.
#[derive(Default)]
pub struct Shared {
    board: Mutex<Board>,
    mailboxes: Mutex<Mailboxes>,
    /// A job that deletes or moves sources holds this, since it may outlast the worker that started
    /// it.
    pub disposing: Mutex<()>,
}

/// Where users' requests go. There are no mailboxes while the agent is not active.
#[derive(Clone, Default)]
pub struct Mailboxes {
    pub sender: Option<mpsc::Sender<send::Command>>,
    pub receivers: Vec<mpsc::Sender<receive::CancelRequest>>,
}

impl Shared {
    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn mailboxes(&self) -> MutexGuard<'_, Mailboxes> {
        self.mailboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs the workers while the agent is active, and replaces them when the folders change.
pub async fn supervise(agent: Arc<Agent>, shared: Arc<Shared>) {
    let mut reloads = agent.watch_snapshot();
    let mut role = agent.watch_role();
    loop {
        let folders = agent.config().folders.clone();
        let mut workers = Workers::new(&agent, &shared);
        if role.borrow_and_update().is_active() {
            workers.start_all(&folders);
        }
        tokio::select! {
            () = agent.stopping() => return,
            _ = reloads.wait_for(|current| current.config.folders != folders) => {}
            _ = role.changed() => {}
        }
        workers.stop().await;
    }
}

struct Workers {
    agent: Arc<Agent>,
    shared: Arc<Shared>,
    threads: JoinSet<()>,
    /// Dropping this stops every worker at its next wait, which is as safe as a crash there.
    running: watch::Sender<()>,
}

impl Workers {
    fn new(agent: &Arc<Agent>, shared: &Arc<Shared>) -> Self {
        Self {
            agent: agent.clone(),
            shared: shared.clone(),
            threads: JoinSet::new(),
            running: watch::Sender::new(()),
        }
    }

    fn start_all(&mut self, folders: &Folders) {
        let mut mailboxes = Mailboxes::default();
        let (sender, mut commands) = mpsc::channel(MAILBOX_SIZE);
        mailboxes.sender = Some(sender);
        let sending = folders.sending.clone();
        self.start(send::WORKER.into(), async move |agent, shared| {
            send::run(agent, shared, &sending, &mut commands).await
        });
        for folder in folders.receiving.clone() {
            let (sender, mut requests) = mpsc::channel(MAILBOX_SIZE);
            mailboxes.receivers.push(sender);
            self.start(receive::worker_name(&folder), async move |agent, shared| {
                receive::run(agent, shared, &folder, &mut requests).await
            });
        }
        self.start("clean up after file transfers".into(), async |agent, _| {
            receive::sweep_daily(agent).await
        });
        *self.shared.mailboxes() = mailboxes;
    }

    /// Runs `work` on a thread of its own, and again whenever it fails. Each run begins with what
    /// the store holds. `name` completes the phrase "cannot …".
    fn start<W>(&mut self, name: String, mut work: W)
    where
        W: AsyncFnMut(&Arc<Agent>, &Arc<Shared>) -> Checked<Infallible> + Send + 'static,
    {
        let agent = self.agent.clone();
        let shared = self.shared.clone();
        let mut running = self.running.subscribe();
        self.threads.spawn_blocking(move || {
            let keep_working = async {
                let mut log = Throttle::default();
                loop {
                    let Err(refusal) = work(&agent, &shared).await;
                    shared.board().end_turn(&name);
                    // The status tells of a closed store already.
                    if refusal.reason != Reason::StoreUnavailable {
                        let warning = format!("cannot {name}, and will retry: {}", refusal.detail);
                        log.warn(&warning);
                        shared.board().post_warning(&name, warning);
                    }
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            };
            Handle::current().block_on(async {
                tokio::select! {
                    biased;
                    _ = running.changed() => {}
                    _ = keep_working => {}
                }
            });
        });
    }

    async fn stop(self) {
        *self.shared.mailboxes() = Mailboxes::default();
        drop(self.running);
        // A worker that hangs with its disk must not keep the others from starting. It keeps its
        // queue until it ends, so its successor cannot run beside it.
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.threads.join_all()).await;
        self.shared.board().remove_reports();
    }
}
