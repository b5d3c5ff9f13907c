//! The list of connected clients, through which an operator sees and closes them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::watch;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::connections::ConnectionStatus;
use xmitq_manager::SessionId;
use xmitq_platform::wall_clock;
use xmitq_session::Principal;

#[derive(Default)]
pub struct Clients(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_id: u64,
    by_id: BTreeMap<u64, Client>,
}

struct Client {
    status: ConnectionStatus,
    session: SessionId,
    should_close: watch::Sender<bool>,
}

/// A client is listed until this is dropped. Drop it after the client's session, so that an
/// operator who has closed the connection finds its messages back on their queues.
pub struct ClientListing {
    pub id: u64,
    clients: Arc<Clients>,
    should_close: watch::Receiver<bool>,
}

impl Clients {
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `from` is `None` for a client on the local socket.
    pub fn add(
        self: &Arc<Self>,
        principal: &Principal,
        from: Option<IpAddr>,
        session: SessionId,
    ) -> ClientListing {
        let mut table = self.lock();
        table.last_id += 1;
        let id = table.last_id;
        let status = ConnectionStatus {
            id,
            user: principal.user().into(),
            application: format!("{:.100}", principal.application()),
            protocol: principal.application_type().into(),
            from: from.map(|address| address.to_string()),
            since: wall_clock(),
            queues: Vec::new(),
        };
        let (sender, should_close) = watch::channel(false);
        table.by_id.insert(id, Client { status, session, should_close: sender });
        ClientListing { id, clients: self.clone(), should_close }
    }

    /// Returns each client with its session, but without its queues.
    pub fn list(&self) -> Vec<(ConnectionStatus, SessionId)> {
        self.lock().by_id.values().map(|client| (client.status.clone(), client.session)).collect()
    }

    /// Closes a connection, and returns it once it has ended. Returns `None` if there is none.
    pub async fn close(&self, id: u64) -> Option<ConnectionStatus> {
        let (status, should_close) = {
            let table = self.lock();
            let client = table.by_id.get(&id)?;
            (client.status.clone(), client.should_close.clone())
        };
        should_close.send_replace(true);
        should_close.closed().await;
        Some(status)
    }
}

impl ClientListing {
    /// Returns what to tell the client, once an operator has asked to close its connection.
    pub fn closed_by_operator(&self) -> impl Future<Output = Refusal> + use<> {
        let mut should_close = self.should_close.clone();
        async move {
            if should_close.wait_for(|&should_close| should_close).await.is_err() {
                // The listing has been dropped, so nobody can ask any more.
                std::future::pending::<()>().await;
            }
            Reason::ChannelDown.because("an operator has closed this connection")
        }
    }
}

impl Drop for ClientListing {
    fn drop(&mut self) {
        self.clients.lock().by_id.remove(&self.id);
    }
}
