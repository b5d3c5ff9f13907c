//! A connection, with the objects that it has open.

use super::connect::Request;
use super::failure::{Failure, Outcome, failed, require};
use super::open::Object;
use super::work::Work;
use std::collections::BTreeMap;
use tokio::runtime::{Builder, Runtime};
use xmitq_client::link::{Answered, Pending};
use xmitq_client::{Client, Error};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::{Command, MAX_READERS};
use xmitq_core::wire::inquiry::{AgentFacts, Facts, Inquiry};
use xmitq_ibm_structures::*;

/// Each may need a reader, and a get that matches ids needs one more.
pub const MAX_OBJECTS: usize = MAX_READERS - 1;

pub struct Connection {
    pub(super) agent: AgentFacts,
    pub(super) application: String,
    pub(super) ids: Ids,
    pub(super) work: Work,
    pub(super) objects: Objects,
    pub(super) line: Line,
}

/// The client, for a caller that blocks.
pub(super) struct Line {
    pub client: Client,
    /// Its thread keeps up the heartbeats between calls. It is not shared, so that the child of a
    /// fork can make a connection of its own.
    runtime: Runtime,
}

#[derive(Default)]
pub(super) struct Objects {
    by_handle: BTreeMap<i32, Object>,
    last: i32,
}

impl Connection {
    pub fn connect(request: &Request) -> Outcome<Self> {
        let settings = request.settings()?;
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("xmitq")
            .on_thread_start(xmitq_platform::process::leave_signals_to_others)
            .enable_all()
            .build();
        let runtime = runtime.map_err(|why| failed(MQRC_RESOURCE_PROBLEM, why.to_string()))?;
        let line = Line { client: runtime.block_on(Client::connect(&settings))?, runtime };
        let Facts::Agent(agent) = line.inquire(Inquiry::Agent)? else { return Err(garbled()) };
        let detail = format!("the file leads to {}, and not to {}", agent.name, request.manager);
        require(request.takes(agent.name.as_str()), MQRC_Q_MGR_NAME_ERROR, &detail)?;
        let (ids, work, objects) = Default::default();
        Ok(Self { agent, application: settings.application, ids, work, objects, line })
    }

    pub fn manager(&self) -> &str {
        self.agent.name.as_str()
    }

    /// Commits first, as IBM MQ does.
    pub fn disconnect(mut self) -> Outcome {
        let committed = if self.work.is_empty() { Ok(()) } else { self.commit() };
        drop(self.objects);
        self.line.wait(self.line.client.clone().close());
        committed.map_err(|failure| match failure.reason {
            MQRC_BACKED_OUT => Failure { completion: MQCC_WARNING, ..failure },
            _ => failure,
        })
    }
}

impl Line {
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub fn send(&self, commands: impl IntoIterator<Item = Command>) -> Pending {
        self.client.link.ask(commands)
    }

    pub fn ask(&self, commands: impl IntoIterator<Item = Command>) -> Outcome<Answered> {
        Ok(self.wait(self.send(commands))?)
    }

    pub fn inquire(&self, inquiry: Inquiry) -> Outcome<Facts> {
        match self.wait(self.client.order(AdminRequest::Inquire(inquiry)))? {
            AdminResponse::Facts(facts) => Ok(*facts),
            _ => Err(garbled()),
        }
    }

    /// Returns once the agent has done all that it has been sent, such as closing a reader.
    pub fn catch_up(&self) -> Outcome {
        self.ask([Command::Release { leases: Vec::new(), were_seen: false }]).map(drop)
    }
}

pub fn garbled() -> Failure {
    Error::garbled().into()
}

impl Objects {
    pub fn check_room(&self, more: usize) -> Outcome {
        let detail = format!("a connection may have {MAX_OBJECTS} objects open");
        require(self.by_handle.len() + more <= MAX_OBJECTS, MQRC_HANDLE_NOT_AVAILABLE, &detail)
    }

    pub fn add(&mut self, object: Object) -> i32 {
        while self.last == 0 || self.by_handle.contains_key(&self.last) {
            self.last = self.last % i32::MAX + 1;
        }
        let handle = self.last;
        self.last = handle % i32::MAX + 1;
        self.by_handle.insert(handle, object);
        handle
    }

    pub fn get(&mut self, handle: i32) -> Outcome<&mut Object> {
        self.by_handle
            .get_mut(&handle)
            .ok_or_else(|| failed(MQRC_HOBJ_ERROR, "no such object is open"))
    }

    pub fn remove(&mut self, handle: i32) -> Option<Object> {
        self.by_handle.remove(&handle)
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.by_handle.values()
    }
}
