//! Moves files from folder to folder, exactly once. `docs/reference/files.md` is the manual, and
//! `docs/internals/files.md` gives the protocol and the reasons why a crash does no harm.
//!
//! This crate uses the queue manager as a client does. A file travels as ordinary messages, and
//! each end keeps its progress in records that change in the same commit as those messages.
//!
//! One worker sends all files, and each receiving folder has a worker of its own. A worker has its
//! own thread, so it uses the disk with plain blocking calls.

mod board;
mod disk;
mod name;
mod protocol;
mod receive;
mod requests;
mod send;
mod session;
mod workers;

use async_trait::async_trait;
use std::sync::Arc;
use workers::Shared;
use xmitq_core::wire::status::Status;
use xmitq_manager::Summary;
use xmitq_runtime::{Activation, Agent, AgentError, Service};

/// Sends and receives files while the agent is active.
#[derive(Default)]
pub struct FileService(Arc<Shared>);

#[async_trait]
impl Service for FileService {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        Ok(Activation::spawning(workers::supervise(agent.clone(), self.0.clone())))
    }

    fn report(&self, _agent: &Agent, _summary: &Summary, status: &mut Status) {
        let board = self.0.board();
        status.files = board.status();
        status.warnings.extend(board.warnings());
    }
}
