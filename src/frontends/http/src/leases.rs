//! Messages that callers hold between requests. Each lease is a task that owns a session of the store,
//! so whatever ends it gives the messages back.

use super::problem::{Answered, Problem};
use crate::HttpFrontend;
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
use xmitq_runtime::store::StoreSession;
use xmitq_session::Principal;

const MAX_PER_USER: usize = 10_000;
/// So many acknowledgements are remembered, for callers that did not hear the answer.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Acknowledge,
    Release,
    Renew,
}

type Order = (Action, oneshot::Sender<Checked>);

#[derive(Default)]
pub struct Leases(Mutex<State>);

#[derive(Default)]
struct State {
    by_user: BTreeMap<String, BTreeMap<Uuid, Holder>>,
    acknowledged: VecDeque<Uuid>,
}

/// The task of a lease.
#[derive(Clone)]
struct Holder {
    orders: mpsc::UnboundedSender<Order>,
    session: SessionId,
}

/// The only event of this session is the reply to its one get.
pub type LeaseSession = StoreSession<Checked<Vec<Delivery>>>;

pub struct Lease {
    pub session: LeaseSession,
    /// Of the messages.
    pub numbers: Vec<u64>,
    pub term: Duration,
    pub holder: Principal,
    pub queue: Address,
}

impl Leases {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check_room(&self, user: &str) -> Answered<()> {
        if self.state().by_user.get(user).is_none_or(|held| held.len() < MAX_PER_USER) {
            return Ok(());
        }
        let detail = format!("a user may hold {MAX_PER_USER} leases; acknowledge or release some");
        Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_leases", detail).passing())
    }

    /// What the user's leases say of whether its put is giving a message back. `named` is the lease
    /// that the put has named, if any.
    pub fn evidence(&self, user: &str, named: Option<Uuid>) -> Answered<Option<TakenFrom>> {
        let state = self.state();
        let held = state.by_user.get(user);
        let Some(token) = named else {
            let sessions = held.map(|held| held.values().map(|holder| holder.session.0).collect());
            return Ok(sessions.map(TakenFrom::PerhapsSessions));
        };
        let holder = held.and_then(|held| held.get(&token)).ok_or_else(|| {
            let detail = format!("{user:.100} holds no such lease, so nothing is put back");
            Problem::new(StatusCode::NOT_FOUND, "unknown_lease", detail)
        })?;
        Ok(Some(TakenFrom::Session(holder.session.0)))
    }

    pub async fn act(&self, user: &str, token: Uuid, action: Action) -> Answered<()> {
        let (reply, answer) = oneshot::channel();
        let holder = self.state().by_user.get(user).and_then(|held| held.get(&token).cloned());
        let _ = holder.map(move |holder| holder.orders.send((action, reply)));
        if let Ok(outcome) = answer.await {
            return outcome.map_err(Problem::after_change);
        }
        let detail = match (self.state().acknowledged.contains(&token), action) {
            (true, Action::Acknowledge) => return Ok(()),
            (true, _) => "that lease has been acknowledged, and its messages are gone".into(),
            (false, _) => format!(
                "{user:.100} holds no such lease: it ran out, was released or revoked, or the agent or its \
                 store was restarted; unless it had been acknowledged, its messages are back on their queue"
            ),
        };
        Err(Problem::new(StatusCode::NOT_FOUND, "unknown_lease", detail))
    }

    fn end(&self, user: &str, token: Uuid, is_acknowledged: bool) {
        let mut state = self.state();
        let held = state.by_user.entry(user.into()).or_default();
        held.remove(&token);
        if held.is_empty() {
            state.by_user.remove(user);
        }
        if is_acknowledged {
            state.acknowledged.truncate(MAX_REMEMBERED - 1);
            state.acknowledged.push_front(token);
        }
    }
}

impl Lease {
    /// Returns what names it.
    pub fn begin(mut self, agent: Arc<Agent>, http: Arc<HttpFrontend>) -> Uuid {
        let user = self.holder.user().to_owned();
        let (token, (sender, mut orders)) = (Uuid::new_v4(), mpsc::unbounded_channel());
        let holder = Holder { orders: sender, session: self.session.id() };
        http.leases.state().by_user.entry(user.clone()).or_default().insert(token, holder);
        let work = agent.shutdown_guard();
        tokio::spawn(async move {
            let is_acknowledged = self.last(&agent, &mut orders).await;
            // Before the orders that still wait are dropped, so that a repeat finds it.
            http.leases.end(&user, token, is_acknowledged);
            drop((self, orders, work));
        });
        token
    }

    /// Says whether it has ended with an acknowledgement.
    async fn last(&mut self, agent: &Agent, orders: &mut mpsc::UnboundedReceiver<Order>) -> bool {
        let (mut end, mut reloads) = (Instant::now() + self.term, agent.watch_snapshot());
        reloads.mark_changed();
        loop {
            let (action, reply) = tokio::select! {
                biased;
                () = self.session.closed() => return false,
                Ok(()) = reloads.changed() => match agent.authorize(&self.holder, Permission::to_get(&self.queue)) {
                    Ok(()) => continue,
                    Err(_) => break,
                },
                Some(order) = orders.recv() => order,
                () = tokio::time::sleep_until(end) => return false,
                () = agent.stopping() => break,
            };
            let outcome = match action {
                Action::Renew => {
                    end = Instant::now() + self.term;
                    Ok(())
                }
                Action::Release => {
                    let leases = self.numbers.clone();
                    self.session
                        .ask(|reply| ClientRequest::Release { leases, seen: Seen::Yes, reply })
                        .await
                        .map(drop)
                }
                Action::Acknowledge => {
                    let leases = self.numbers.clone();
                    self.session
                        .ask(|reply| ClientRequest::acknowledge(leases, reply))
                        .await
                        .map(drop)
                }
            };
            let is_done = outcome.is_ok();
            let _ = reply.send(outcome);
            if action != Action::Renew {
                return is_done && action == Action::Acknowledge;
            }
        }
        // Its holder is not to blame.
        let leases = self.numbers.clone();
        self.session.send(ClientRequest::Release {
            leases,
            seen: Seen::Perhaps,
            reply: Reply::ignore(),
        });
        false
    }
}
