//! The state that every task of the agent shares.

use crate::clients::Clients;
use crate::memory::ClientMemory;
use crate::passwords::Passwords;
use crate::store::{AgentRole, StoreHandle};
use crate::trace::SearchSlots;
use crate::{Service, Snapshot};
use std::any::Any;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use tokio::sync::{mpsc, watch};
use xmitq_core::config::{Config, PasswordHash, Permission};
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_core::throttle::Throttle;
use xmitq_core::wire::command::Password;
use xmitq_manager::Checked;
use xmitq_net::ShutdownGuard;
use xmitq_session::Principal;

pub struct Agent {
    pub name: Name,
    pub store: StoreHandle,
    pub clients: Arc<Clients>,
    /// Hold this from recording that a channel is stopped or started until that has taken effect,
    /// so that the store and the channel agree.
    pub start_stop_lock: tokio::sync::Mutex<()>,
    /// All connections to partners share this memory for messages in flight.
    pub(crate) channel_memory: xmitq_channel::SharedMemory,
    /// This follows the store's own role, but never changes during a reload.
    pub(crate) role: watch::Sender<AgentRole>,
    pub(crate) search_slots: SearchSlots,
    services: Vec<Arc<dyn Service>>,
    snapshot: watch::Sender<Arc<Snapshot>>,
    reconfiguring: Arc<tokio::sync::Mutex<()>>,
    passwords: Passwords,
    refusal_log: Mutex<Throttle>,
    stopping: watch::Receiver<bool>,
    shutdown_guards: mpsc::WeakSender<()>,
}

impl Agent {
    pub(crate) fn new(
        snapshot: Snapshot,
        store: StoreHandle,
        role: AgentRole,
        services: Vec<Arc<dyn Service>>,
        stopping: watch::Receiver<bool>,
        shutdown_guards: mpsc::WeakSender<()>,
    ) -> Self {
        Self {
            name: snapshot.config.name.clone(),
            store,
            clients: Arc::default(),
            search_slots: SearchSlots::default(),
            start_stop_lock: tokio::sync::Mutex::default(),
            channel_memory: xmitq_channel::SharedMemory::default(),
            role: watch::Sender::new(role),
            services,
            snapshot: watch::Sender::new(Arc::new(snapshot)),
            reconfiguring: Arc::default(),
            passwords: Passwords::default(),
            refusal_log: Mutex::default(),
            stopping,
            shutdown_guards,
        }
    }

    pub fn client_memory(&self) -> &Arc<ClientMemory> {
        self.store.client_memory()
    }

    pub fn services(&self) -> &[Arc<dyn Service>] {
        &self.services
    }

    /// Returns the service of this type, for a request that only that service can answer.
    pub fn service<S: Service>(&self) -> Option<&S> {
        self.services.iter().find_map(|service| (&**service as &dyn Any).downcast_ref())
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
    }

    pub fn config(&self) -> Arc<Config> {
        self.snapshot.borrow().config.clone()
    }

    /// Returns a receiver that wakes after each reload, and whenever a channel is added.
    pub fn watch_snapshot(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshot.subscribe()
    }

    /// Once the agent runs, call this only within [`Agent::reconfigure`].
    pub(crate) fn publish(&self, snapshot: Snapshot) {
        self.snapshot.send_replace(Arc::new(snapshot));
    }

    /// Runs `change` while no other change to the snapshot is under way. Once it has begun, it runs
    /// to its end even if the returned future is dropped.
    pub(crate) async fn reconfigure<T: Send + 'static>(
        &self,
        change: impl Future<Output = T> + Send + 'static,
    ) -> Checked<T> {
        let stopping = || Reason::StoreUnavailable.because("the agent is stopping");
        let lock = self.reconfiguring.clone().lock_owned().await;
        if self.is_stopping() {
            return Err(stopping());
        }
        let task = tokio::spawn(async move {
            let _lock = lock;
            change.await
        });
        task.await.map_err(|_| stopping())
    }

    pub fn watch_role(&self) -> watch::Receiver<AgentRole> {
        self.role.subscribe()
    }

    /// Says why this is not the active agent of its name, if it is not.
    pub fn why_inactive(&self) -> Option<String> {
        let state = match *self.role.borrow() {
            AgentRole::Active(_) => return None,
            AgentRole::Standby(_) => "is a standby",
            AgentRole::NoStore => "does not have its store open",
        };
        Some(format!("this agent ({}) {state}", self.name))
    }

    /// Says why a peer should try its next address, if it should. While this agent waits for its
    /// database, another may have taken over.
    pub fn why_not_accepting(&self) -> Option<String> {
        self.why_inactive().or_else(|| {
            self.store.outage()?;
            Some(format!("this agent ({}) is waiting for its database", self.name))
        })
    }

    /// Returns the stored hash that the password matches.
    pub async fn check_password(
        &self,
        from: IpAddr,
        user: &str,
        password: Password,
    ) -> Checked<PasswordHash> {
        self.passwords.check(&self.config().queues.access, from, user, password).await
    }

    /// Checks a permission against the configuration in force now, so that a reload takes effect
    /// on open connections too.
    pub fn authorize(&self, principal: &Principal, permission: Permission) -> Checked {
        principal.check(&self.config().queues.access, permission)
    }

    /// Logs a refusal for lack of permission. Only the operator can grant one, and the operator
    /// does not see the client's errors.
    pub fn log_refusal(&self, principal: &Principal, refusal: &Refusal) {
        if refusal.reason == Reason::NotAuthorized {
            let line = format!(
                "refused a request from {:.100}: {}",
                principal.application(),
                refusal.detail
            );
            self.refusal_log.lock().unwrap_or_else(PoisonError::into_inner).info(&line);
        }
    }

    /// Returns a guard that the agent waits for, within a limit, before it exits.
    pub fn shutdown_guard(&self) -> ShutdownGuard {
        self.shutdown_guards.upgrade()
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    /// Returns once the agent has been told to stop.
    pub async fn stopping(&self) {
        // An error means that the agent has stopped already.
        let _ = self.stopping.clone().wait_for(|&is_stopping| is_stopping).await;
    }
}
