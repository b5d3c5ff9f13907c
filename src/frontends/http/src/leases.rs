//! Keeps the messages that clients hold between requests.
//!
//! Each lease is a task that owns a session of the store, so whatever ends the task returns the
//! messages to their queue.

use crate::problem::{ApiResult, Problem};
use axum::http::StatusCode;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use uuid::Uuid;
use xmitq_core::config::Permission;
use xmitq_core::message::Address;
use xmitq_core::wire::command::{Delivery, TakenFrom};
use xmitq_manager::{Checked, ClientRequest, Reply, Seen, SessionId};
use xmitq_runtime::Agent;
use xmitq_runtime::clients::ClientListing;
use xmitq_runtime::memory::Charge;
use xmitq_runtime::store::StoreSession;
use xmitq_session::Principal;

const MAX_PER_USER: usize = 10_000;
/// How many acknowledged leases are remembered, so that a client that missed the response can
/// acknowledge again.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Clone, Copy)]
pub enum LeaseAction {
    Acknowledge,
    Release,
    Renew,
}

/// The leases of all users.
#[derive(Default)]
pub struct Leases(Mutex<LeaseTable>);

#[derive(Default)]
struct LeaseTable {
    by_user: BTreeMap<String, BTreeMap<Uuid, LeaseHandle>>,
    /// The tokens of the acknowledged leases, newest first.
    acknowledged: VecDeque<Uuid>,
}

/// The way to reach the task of a lease.
#[derive(Clone)]
struct LeaseHandle {
    commands: mpsc::UnboundedSender<LeaseCommand>,
    session: SessionId,
}

struct LeaseCommand {
    action: LeaseAction,
    reply: oneshot::Sender<Checked>,
}

/// The only event of this session is the reply to its one get.
pub type LeaseSession = StoreSession<Checked<(Charge, Vec<Delivery>)>>;

/// The messages of one get, which stay hidden from other consumers while `session` is open.
pub struct Lease {
    pub session: LeaseSession,
    pub listing: ClientListing,
    pub message_numbers: Vec<u64>,
    /// How long the lease lasts from its start, and from each renewal.
    pub term: Duration,
    pub holder: Principal,
    pub queue: Address,
}

impl Leases {
    fn lock(&self) -> MutexGuard<'_, LeaseTable> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if the user may not take another lease.
    pub fn check_limit(&self, user: &str) -> ApiResult<()> {
        if self.lock().by_user.get(user).is_none_or(|held| held.len() < MAX_PER_USER) {
            return Ok(());
        }
        let detail = format!(
            "user {user:.100} has reached the limit of {MAX_PER_USER} leases; acknowledge or \
             release some leases first"
        );
        Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_leases", detail).retryable())
    }

    /// A put with a dedupe key may be putting back a leased message. Returns the sessions that may
    /// hold that lease.
    ///
    /// If the put names a lease with `token`, only that lease's session counts. Otherwise the
    /// session of every lease that the user holds does.
    pub fn taken_from(&self, user: &str, token: Option<Uuid>) -> ApiResult<Option<TakenFrom>> {
        let table = self.lock();
        let held = table.by_user.get(user);
        let Some(token) = token else {
            let sessions = held.map(|held| held.values().map(|handle| handle.session.0).collect());
            return Ok(sessions.map(TakenFrom::PerhapsSessions));
        };
        let Some(handle) = held.and_then(|held| held.get(&token)) else {
            let detail = format!(
                "user {user:.100} does not have the lease given in the parameter `lease`, so the \
                 message was not put back on the queue"
            );
            return Err(unknown_lease_problem(detail));
        };
        Ok(Some(TakenFrom::Session(handle.session.0)))
    }

    /// Acknowledges, releases or renews one of the user's leases.
    pub async fn apply(&self, user: &str, token: Uuid, action: LeaseAction) -> ApiResult<()> {
        let handle = self.lock().by_user.get(user).and_then(|held| held.get(&token).cloned());
        if let Some(handle) = handle {
            let (reply, response) = oneshot::channel();
            // If the lease ends first, the command is dropped and no response comes.
            let _ = handle.commands.send(LeaseCommand { action, reply });
            if let Ok(result) = response.await {
                return result.map_err(Problem::from_attempted_change);
            }
        }
        if !self.lock().acknowledged.contains(&token) {
            return Err(unknown_lease_problem(format!(
                "user {user:.100} does not have this lease; possible causes are that the lease \
                 expired, that it was released or revoked, or that the agent or its store \
                 restarted; if the lease was not acknowledged, its messages are back on their \
                 queue"
            )));
        }
        match action {
            LeaseAction::Acknowledge => Ok(()),
            LeaseAction::Release | LeaseAction::Renew => Err(unknown_lease_problem(
                "this lease was already acknowledged, and its messages were removed from their \
                 queue",
            )),
        }
    }

    fn remove(&self, user: &str, token: Uuid, is_acknowledged: bool) {
        let mut table = self.lock();
        if let Some(held) = table.by_user.get_mut(user) {
            held.remove(&token);
            if held.is_empty() {
                table.by_user.remove(user);
            }
        }
        if is_acknowledged {
            table.acknowledged.truncate(MAX_REMEMBERED - 1);
            table.acknowledged.push_front(token);
        }
    }
}

impl Lease {
    /// Starts the task of the lease, and returns the token that identifies it.
    pub fn start(mut self, agent: Arc<Agent>, leases: Arc<Leases>) -> Uuid {
        let user = self.holder.user().to_owned();
        let token = Uuid::new_v4();
        let (sender, mut commands) = mpsc::unbounded_channel();
        let handle = LeaseHandle { commands: sender, session: self.session.id() };
        leases.lock().by_user.entry(user.clone()).or_default().insert(token, handle);
        let shutdown_guard = agent.shutdown_guard();
        tokio::spawn(async move {
            let is_acknowledged = self.run(&agent, &mut commands).await;
            // The table is updated before the waiting commands are dropped, so that a repeated
            // acknowledgement among them finds that the lease has been acknowledged.
            leases.remove(&user, token, is_acknowledged);
            drop(self);
            drop(commands);
            drop(shutdown_guard);
        });
        token
    }

    /// Handles commands until the lease ends. Returns whether it ended with an acknowledgement.
    async fn run(
        &mut self,
        agent: &Agent,
        commands: &mut mpsc::UnboundedReceiver<LeaseCommand>,
    ) -> bool {
        let mut deadline = Instant::now() + self.term;
        let mut reloads = agent.watch_snapshot();
        // A reload may have happened since the request checked the permission.
        reloads.mark_changed();
        loop {
            let LeaseCommand { action, reply } = tokio::select! {
                biased;
                () = self.session.closed() => return false,
                Ok(()) = reloads.changed() => {
                    if agent.authorize(&self.holder, Permission::to_get(&self.queue)).is_err() {
                        break;
                    }
                    continue;
                }
                Some(command) = commands.recv() => command,
                () = tokio::time::sleep_until(deadline) => return false,
                () = agent.stopping() => break,
                _ = self.listing.closed_by_operator() => break,
            };
            match action {
                LeaseAction::Renew => {
                    deadline = Instant::now() + self.term;
                    let _ = reply.send(Ok(()));
                }
                LeaseAction::Release => {
                    let _ = reply.send(self.release().await);
                    return false;
                }
                LeaseAction::Acknowledge => {
                    let result = self.acknowledge().await;
                    let is_acknowledged = result.is_ok();
                    let _ = reply.send(result);
                    return is_acknowledged;
                }
            }
        }
        // The agent has ended the lease, so this delivery does not count against the messages.
        let leases = self.message_numbers.clone();
        self.session.send(ClientRequest::Release {
            leases,
            seen: Seen::Perhaps,
            reply: Reply::ignore(),
        });
        false
    }

    async fn release(&mut self) -> Checked {
        let leases = self.message_numbers.clone();
        self.session.ask(|reply| ClientRequest::Release { leases, seen: Seen::Yes, reply }).await?;
        Ok(())
    }

    async fn acknowledge(&mut self) -> Checked {
        let leases = self.message_numbers.clone();
        self.session.ask(|reply| ClientRequest::acknowledge(leases, reply)).await?;
        Ok(())
    }
}

fn unknown_lease_problem(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "unknown_lease", detail)
}
