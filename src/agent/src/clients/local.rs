//! Commands and programs on the agent's own host.

use super::caller::Caller;
use super::commands::Client;
use super::socket::Socket;
use crate::{AgentError, Shared};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{Config, Permission};
use xmitq_core::message::Reason;
use xmitq_manager::Checked;
use xmitq_platform::Account;
use xmitq_platform::local::{self, Accepted, Listener};

pub fn bind(config: &Config) -> Result<Listener, AgentError> {
    let bound = Listener::bind(&config.data_dir);
    let_users_in(config);
    bound.map_err(|cause| AgentError::Socket { path: local::path(&config.data_dir), cause })
}

pub fn let_users_in(config: &Config) {
    let dir = &config.data_dir;
    if !config.queues.access.is_empty()
        && let Err(error) = local::let_users_in(dir)
    {
        tracing::warn!("the users in [[access]] may be unable to reach {}: {error}", dir.display());
    }
}

pub async fn serve(mut listener: Listener, shared: Arc<Shared>) {
    loop {
        match listener.accept().await {
            Ok(stream) => drop(tokio::spawn(attend(stream, shared.clone()))),
            // Such as running out of descriptors, which trying at once would not mend.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// A client that goes away has nobody left to tell, and its leases return with its session.
async fn attend(mut stream: Accepted, shared: Arc<Shared>) -> io::Result<()> {
    let (_work, account) = (shared.work(), local::identify(&mut stream).await?);
    let mut socket = Socket::new(Box::new(stream), None);
    match identify(&shared, account, &mut socket).await {
        Ok(caller) => {
            Client::new(shared, caller, socket, Arc::default()).attend(std::future::pending()).await
        }
        Err(refusal) => socket.close(refusal).await,
    }
    Ok(())
}

async fn identify(shared: &Shared, account: Account, socket: &mut Socket) -> Checked<Caller> {
    let hello = socket.hello().await?;
    if hello.user.is_some() || hello.password.is_some() {
        return Err(Reason::BadRequest.because("the local socket takes no user and no password"));
    }
    let caller = Caller::local(account, hello.application);
    caller.check(shared, Permission::Look).map(|()| caller)
}
