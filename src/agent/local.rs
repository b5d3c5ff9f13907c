//! The socket in the data directory through which commands reach the agent.

use super::commands::Client;
use super::socket::Socket;
use super::{AgentError, Shared};
use crate::config::{socket_path, with_socket};
use crate::message::Reason;
use crate::wire::command::Reply;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{UnixListener, UnixStream};

/// The data directory is locked, so a socket that is there belongs to a dead agent.
pub fn bind(data_dir: &Path) -> Result<UnixListener, AgentError> {
    let bound = with_socket(data_dir, |path| {
        let _ = std::fs::remove_file(path);
        UnixListener::bind(path)
    });
    bound.map_err(|cause| AgentError::Socket { path: socket_path(data_dir), cause })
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
    let mut socket = Socket::new(stream);
    if uid != 0 && uid != rustix::process::geteuid().as_raw() {
        let refusal =
            Reason::NotAuthorized.because("only the agent's own user and root may use it");
        return socket.send([Reply::Refused(refusal)]).await;
    }
    let user = tokio::task::spawn_blocking(move || uzers::get_user_by_uid(uid)).await?;
    let user = user.map_or(uid.to_string(), |user| user.name().to_string_lossy().into_owned());
    Client::new(shared, user).attend(&mut socket).await
}
