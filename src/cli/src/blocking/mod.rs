//! A blocking wrapper around the client, for commands that move many messages.

mod put;
mod read;

pub use put::{PutError, Putter};
pub use read::{Browser, Progress, Reader};

use std::sync::Arc;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use xmitq_client::connect::{CONNECT_TIMEOUT, no_reply_error};
use xmitq_client::{Error, Settings};
use xmitq_core::config::Location;
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::status::Status;
use xmitq_net::transport::LINGER;

type Result<T> = std::result::Result<T, Error>;

/// Clones share the connection, and dropping the last closes it.
#[derive(Clone)]
pub struct Client(Arc<Connection>);

struct Connection {
    client: xmitq_client::Client,
    runtime: Runtime,
}

impl Drop for Connection {
    /// Closes the connection properly, so that the next command finds this command's subscription
    /// free and the exits get their last call.
    fn drop(&mut self) {
        let _ = self.runtime.block_on(async { timeout(LINGER, self.client.clone().close()).await });
    }
}

impl Client {
    /// Connects to an agent. `application` goes into the context of each message that is put.
    pub fn connect(location: Location, application: &str) -> Result<Self> {
        let mut builder = match location {
            Location::Local(_) => Builder::new_current_thread(),
            // Heartbeats must go on while the command is busy.
            Location::Remote(_) => Builder::new_multi_thread(),
        };
        let runtime = builder.worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| {
            Error::Unreachable(format!(
                "cannot start the async runtime for the connection to the agent: {error}"
            ))
        })?;
        let settings = Settings { location, application: application.into() };
        let client = runtime.block_on(xmitq_client::Client::connect(&settings))?;
        Ok(Self(Arc::new(Connection { client, runtime })))
    }

    /// Runs asynchronous code with the underlying client, and waits for it.
    pub fn block_on<T>(&self, call: impl AsyncFnOnce(&xmitq_client::Client) -> T) -> T {
        self.0.runtime.block_on(call(&self.0.client))
    }

    pub fn status(&self) -> Result<Status> {
        match self.block_on(async |client| {
            timeout(CONNECT_TIMEOUT, client.admin_request(AdminRequest::Status)).await
        }) {
            Ok(Ok(AdminResponse::Status(status))) => Ok(*status),
            Ok(Ok(_)) => Err(Error::unexpected_reply()),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(no_reply_error(CONNECT_TIMEOUT)),
        }
    }

    /// Returns once the request has taken effect, however long that takes.
    pub fn admin_request(&self, request: AdminRequest) -> Result<AdminResponse> {
        self.block_on(async |client| client.admin_request(request).await)
    }
}
