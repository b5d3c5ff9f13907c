//! An MQI connection: its state, MQCONN and MQDISC.

use crate::blocking::BlockingClient;
use crate::connect::ConnectRequest;
use crate::failure::{Failure, Outcome, require, unexpected_reply};
use crate::object::Objects;
use crate::work::UnitOfWork;
use xmitq_core::wire::inquiry::{AgentInfo, Inquiry, InquiryResponse};
use xmitq_ibm_structures::*;

/// The state behind a connection handle. Each MQI call is a method, in the file named after the
/// call.
pub struct Connection {
    pub(crate) agent: AgentInfo,
    pub(crate) application: String,
    pub(crate) ids: Ids,
    pub(crate) work: UnitOfWork,
    pub(crate) objects: Objects,
    pub(crate) blocking: BlockingClient,
}

impl Connection {
    pub fn connect(request: &ConnectRequest) -> Outcome<Self> {
        let settings = request.settings()?;
        let blocking = BlockingClient::connect(&settings)?;
        let InquiryResponse::Agent(agent) = blocking.inquire(Inquiry::Agent)? else {
            return Err(unexpected_reply());
        };
        let detail = format!(
            "the configuration file connects to the agent {}, but the program asked for the queue \
             manager {}; correct the name in the program, or set XMITQ_CONFIG to another file",
            agent.name, request.manager
        );
        require(request.accepts(agent.name.as_str()), MQRC_Q_MGR_NAME_ERROR, &detail)?;
        Ok(Self {
            agent,
            application: settings.application,
            ids: Ids::default(),
            work: UnitOfWork::default(),
            objects: Objects::default(),
            blocking,
        })
    }

    pub fn manager(&self) -> &str {
        self.agent.name.as_str()
    }

    /// Commits the unit of work first, as IBM MQ does.
    pub fn disconnect(mut self) -> Outcome {
        let committed = if self.work.is_empty() { Ok(()) } else { self.commit() };
        drop(self.objects);
        self.blocking.wait(self.blocking.client.clone().close());
        committed.map_err(|failure| match failure.reason {
            MQRC_BACKED_OUT => Failure { completion: MQCC_WARNING, ..failure },
            _ => failure,
        })
    }
}
