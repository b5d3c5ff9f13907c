//! Tracing messages, as far as the user may see their queues.

use crate::operator::require_active;
use std::sync::Arc;
use xmitq_core::config::Permission;
use xmitq_core::message::{Address, Name, Reason};
use xmitq_core::wire::files::{FileRequest, FileResponse, FileState, FileTransfer};
use xmitq_core::wire::trace::{Journey, MessageState, Trace, TraceQuery};
use xmitq_files::FileService;
use xmitq_manager::Checked;
use xmitq_runtime::Agent;
use xmitq_session::Principal;

pub async fn trace(
    agent: &Arc<Agent>,
    principal: &Principal,
    query: &TraceQuery,
) -> Checked<Trace> {
    agent.authorize(principal, Permission::UseAgent)?;
    let is_operator = agent.authorize(principal, Permission::Admin).is_ok();
    if !is_operator && !agent.config().queues.access.may_browse_any(principal.user()) {
        return Err(Reason::NotAuthorized.because(format!(
            "user {:.100} does not have permission to trace messages; on {}, the user needs an \
             [[access]] entry that lists the messages' queues in `browse` or `get`, or that has \
             `admin = true`",
            principal.user(),
            agent.name
        )));
    }
    require_active(agent)?;
    // The history does not say whose a temporary queue or a subscription was.
    let may_browse = |queue: &Name| {
        let address = Address::from(queue.clone());
        queue.dynamic_kind().is_none()
            && agent.authorize(principal, Permission::Browse(&address)).is_ok()
    };
    let may_see = |queue: Option<&Name>| is_operator || queue.is_some_and(may_browse);
    let mut trace = xmitq_runtime::trace::trace(agent, query, may_see).await?;
    if trace.journeys.is_empty() && !is_operator {
        let user = principal.user();
        trace.notes.push(format!("only the queues that user {user:.100} may browse were searched"));
    }
    let has_delivered_parts = |journey: &&mut Journey| {
        journey.file_parts.is_some() && journey.now.state == MessageState::Delivered
    };
    let files: Vec<_> = trace.journeys.iter_mut().filter(has_delivered_parts).collect();
    if !files.is_empty() {
        let transfers = list_transfers(agent, principal).await;
        files.into_iter().for_each(|journey| describe_transfer(journey, &transfers));
    }
    Ok(trace)
}

async fn list_transfers(agent: &Arc<Agent>, principal: &Principal) -> Vec<FileTransfer> {
    let files = agent.service::<FileService>().expect("every agent has this service");
    match files.handle(agent, principal, FileRequest::List).await {
        Ok(FileResponse::Transfers(transfers, _)) => transfers,
        // The trace then says where to find out how the transfer ended.
        _ => Vec::new(),
    }
}

/// The receiver may get every part of a file and still refuse the file, so only the state of the
/// transfer tells how its journey ended.
fn describe_transfer(Journey { id, events, now, .. }: &mut Journey, transfers: &[FileTransfer]) {
    let same_id: Vec<_> = transfers.iter().filter(|it| Some(&it.id) == id.as_ref()).collect();
    let has_destination = |transfer: &&FileTransfer| {
        events.iter().any(|event| event.destination.as_ref() == Some(&transfer.partner))
    };
    let transfer = match same_id[..] {
        [only] => Some(only),
        _ => same_id.into_iter().find(has_destination),
    };
    let Some(FileTransfer { state, cause, .. }) = transfer else {
        now.detail = format!(
            "its parts have reached {}; only `xmitq file list` or the log of the sender says \
             whether the file was stored",
            now.manager
        );
        return;
    };
    let (state, outcome) = match state {
        FileState::Done => (MessageState::Delivered, "the file has been stored"),
        FileState::Failed => (MessageState::Discarded, "the transfer has failed"),
        FileState::Cancelled => (MessageState::Discarded, "the transfer was cancelled"),
        FileState::Running | FileState::Waiting => {
            (MessageState::Waiting, "the transfer has not ended yet")
        }
    };
    now.state = state;
    now.detail = cause.as_ref().map_or(outcome.into(), |cause| format!("{outcome}: {cause}"));
}
