//! The socket in the data directory through which commands reach the agent.

use super::caller::Caller;
use super::commands::Client;
use super::socket::Socket;
use crate::agent::{AgentError, Shared};
use crate::config::{Config, Right, socket_path, with_socket};
use crate::message::Reason;
use crate::queue::Checked;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{UnixListener, UnixStream};

/// The data directory is locked, so a socket that is there belongs to a dead agent.
pub fn bind(config: &Config) -> Result<UnixListener, AgentError> {
    let bound = with_socket(&config.data_dir, |path| {
        let _ = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        // What each caller may do is decided from its identity.
        fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
    });
    let_users_in(config);
    bound.map_err(|cause| AgentError::Socket { path: socket_path(&config.data_dir), cause })
}

/// Other users must pass through the data directory to reach the socket. They can read nothing in it.
pub fn let_users_in(config: &Config) {
    let dir = &config.data_dir;
    let open = || {
        fs::set_permissions(
            dir,
            Permissions::from_mode(dir.metadata()?.permissions().mode() | 0o011),
        )
    };
    if !config.queues.access.is_empty()
        && let Err(error) = open()
    {
        tracing::warn!("the users in [[access]] may be unable to reach {}: {error}", dir.display());
    }
}

pub async fn serve(listener: UnixListener, shared: Arc<Shared>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(attend(stream, shared.clone()))),
            // Such as running out of descriptors, which trying at once would not mend.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// A client that goes away has nobody left to tell, and its leases return with its session.
async fn attend(stream: UnixStream, shared: Arc<Shared>) -> io::Result<()> {
    let (uid, _work) = (stream.peer_cred()?.uid(), shared.work());
    let mut socket = Socket::new(Box::new(stream), None);
    match identify(&shared, uid, &mut socket).await {
        Ok(caller) => {
            Client::new(shared, caller, socket, Arc::default()).attend(std::future::pending()).await
        }
        Err(refusal) => socket.close(refusal).await,
    }
    Ok(())
}

async fn identify(shared: &Shared, uid: u32, socket: &mut Socket) -> Checked<Caller> {
    let hello = socket.hello().await?;
    if hello.user.is_some() || hello.password.is_some() {
        return Err(Reason::BadRequest.because("the local socket takes no user and no password"));
    }
    let caller = Caller::local(uid, hello.application).await;
    caller.check(shared, Right::Look).map(|()| caller)
}
