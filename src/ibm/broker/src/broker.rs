//! The state that all the broker's tasks share.

use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use xmitq_core::config::ibm::{BrokerDef, IbmDefs};
use xmitq_core::message::{Address, Context, Name};
use xmitq_core::throttle::Throttle;
use xmitq_manager::{Checked, ClientRequest};
use xmitq_platform::wall_clock;
use xmitq_runtime::Agent;

/// A task waits this long before it retries an operation that has failed.
pub const RETRY_DELAY: Duration = Duration::from_secs(1);
/// Every message that the broker puts has this in its context.
pub const APPLICATION_TYPE: &str = "broker";

/// A reload that changes `[ibm]` creates a new broker, so the definitions here never change.
pub struct Broker {
    pub agent: Arc<Agent>,
    pub def: BrokerDef,
    pub ibm: IbmDefs,
    warnings: Mutex<Throttle>,
}

impl Broker {
    pub fn new(agent: Arc<Agent>, def: BrokerDef, ibm: IbmDefs) -> Self {
        Self { agent, def, ibm, warnings: Mutex::default() }
    }

    pub fn warn(&self, what: impl Display) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.warn(&format!("broker: {what}"));
    }

    /// Returns the prefix that a stream's topics have for clients that do not use the broker. The
    /// prefix is empty, or ends with `/`.
    pub fn topic_prefix(&self, stream: &Name) -> String {
        match self.ibm.prefix(stream) {
            Some(prefix) if !prefix.is_empty() => format!("{prefix}/"),
            _ => String::new(),
        }
    }

    /// Returns the context of a message that the broker puts on behalf of this user.
    pub fn context(&self, user: Option<String>) -> Context {
        Context {
            user,
            application_type: Some(APPLICATION_TYPE.into()),
            application: Some(self.agent.name.to_string()),
            put_time: Some(wall_clock()),
            ..Context::default()
        }
    }

    /// Asks whether a queue would now accept one message with a body of `body_len` bytes.
    pub async fn check_put(&self, queue: &Address, body_len: usize) -> Checked {
        let to = queue.clone();
        let request = |reply| ClientRequest::CheckPut { to, messages: 1, body: body_len, reply };
        self.agent.store.ask(request).await?;
        Ok(())
    }
}
