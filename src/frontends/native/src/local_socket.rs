//! The socket in the data directory, for commands and programs on the agent's own host.

use crate::command_stream::CommandStream;
use crate::connection::Connection;
use async_trait::async_trait;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{Config, Permission};
use xmitq_core::message::Reason;
use xmitq_core::throttle::Throttle;
use xmitq_manager::Checked;
use xmitq_platform::Account;
use xmitq_platform::local::{self, Accepted, Listener};
use xmitq_runtime::descriptors::{self, Claimant};
use xmitq_runtime::{Activation, Agent, AgentError, Reload, Service};
use xmitq_session::{LocalAccount, Principal};

/// An error of `accept`, such as running out of descriptors, would repeat on an immediate retry.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct LocalSocket;

#[async_trait]
impl Service for LocalSocket {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        let config = agent.config();
        let bound = Listener::bind(&config.data_dir);
        open_to_other_users(&config);
        let path = local::path(&config.data_dir);
        let listener = bound.map_err(|cause| AgentError::Socket { path, cause })?;
        Ok(Activation::spawning(accept_all(listener, agent.clone())))
    }

    async fn prepare_reload(self: Arc<Self>, _: &Arc<Agent>, reload: &mut Reload) -> Activation {
        let config = reload.config.clone();
        Activation::new(async move { open_to_other_users(&config) })
    }

    fn clean_up(&self, agent: &Agent) {
        // The next start removes the socket if this fails.
        let _ = std::fs::remove_file(local::path(&agent.config().data_dir));
    }
}

/// Lets other users reach the socket if the configuration has an `[[access]]` table. Until then,
/// the data directory is private.
fn open_to_other_users(config: &Config) {
    let dir = &config.data_dir;
    if !config.queues.access.is_empty()
        && let Err(error) = local::allow_other_users(dir)
    {
        tracing::warn!(
            "cannot change the permissions of the data directory {}, so the users in [[access]] \
             may be unable to connect to the local socket: {error}",
            dir.display()
        );
    }
}

async fn accept_all(mut listener: Listener, agent: Arc<Agent>) {
    let mut log = Throttle::default();
    loop {
        let Ok(stream) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let shortage = descriptors::shortage(Claimant::Client);
        if let Some(why) = &shortage {
            log.warn(why);
        }
        // A stream that is not served is dropped, which closes it.
        if descriptors::shortage(Claimant::PartnerOrOperator).is_none() {
            tokio::spawn(serve(stream, agent.clone(), shortage));
        }
    }
}

/// Nobody reads the error, since it only means that the client has disconnected.
async fn serve(
    mut stream: Accepted,
    agent: Arc<Agent>,
    shortage: Option<String>,
) -> io::Result<()> {
    let _guard = agent.shutdown_guard();
    let account = local::identify(&mut stream).await?;
    let meter =
        agent.client_memory().meter(format!("a local client of user {:.100}", account.name));
    let mut commands = CommandStream::new(Box::new(stream), meter, None);
    match authenticate(&agent, account, &mut commands).await {
        Ok(principal) => {
            let connection = Connection::new(agent, principal, None, commands, Arc::default());
            connection.with_descriptor_shortage(shortage).serve(std::future::pending()).await;
        }
        Err(refusal) => commands.close(refusal).await,
    }
    Ok(())
}

async fn authenticate(
    agent: &Agent,
    Account { name, id, is_privileged }: Account,
    commands: &mut CommandStream,
) -> Checked<Principal> {
    let hello = commands.read_hello().await?;
    if hello.user.is_some() || hello.password.is_some() {
        return Err(Reason::BadRequest.because(
            "the local socket does not accept a user name or a password, because the agent \
             identifies local clients by their operating system account; connect without a user \
             name or a password",
        ));
    }
    let principal = Principal::new(name, local::APPLICATION_TYPE, hello.application)
        .with_account(LocalAccount { id, is_privileged });
    agent.authorize(&principal, Permission::UseAgent)?;
    Ok(principal)
}
