//! Answering `xmitq file`: checking the user's permissions, and asking the workers.

use crate::FileService;
use crate::protocol::TransferId;
use crate::receive::CancelRequest;
use crate::send::{Command, Requester};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use xmitq_core::config::Permission;
use xmitq_core::message::Reason;
use xmitq_core::wire::files::{FileRequest, FileResponse, FileTransfer};
use xmitq_manager::Checked;
use xmitq_runtime::Agent;
use xmitq_session::Principal;

/// A worker may hang with its disk. A user then gets an error after this long.
const WORKER_TIMEOUT: Duration = Duration::from_secs(60);

impl FileService {
    pub async fn handle(
        &self,
        agent: &Agent,
        principal: &Principal,
        request: FileRequest,
    ) -> Checked<FileResponse> {
        agent.authorize(principal, Permission::UseAgent)?;
        if let Some(refusal) = agent.store.failure() {
            return Err(refusal);
        }
        let is_operator = agent.authorize(principal, Permission::Admin).is_ok();
        let sender = self.0.mailboxes().sender.clone();
        let sender = sender.as_ref();
        Ok(match request {
            FileRequest::Send { batch, to, files } => {
                for address in &to {
                    agent.authorize(principal, Permission::Put(address))?;
                }
                let requester = requester(principal, is_operator, batch)?;
                let command = |reply| Command::Send { requester, to, files, reply };
                FileResponse::Started(ask(sender, command).await??)
            }
            FileRequest::Progress { batch } => FileResponse::Progress(
                ask(sender, |reply| Command::Progress { batch, reply }).await?,
            ),
            FileRequest::List => {
                let (outgoing, omitted) = ask(sender, |reply| Command::List { reply }).await?;
                FileResponse::Transfers(self.0.board().list(outgoing), omitted)
            }
            FileRequest::Cancel { id } => {
                FileResponse::Transfers(self.cancel(principal, is_operator, &id).await?, 0)
            }
        })
    }

    /// An operator may cancel any transfer, and another user only those that it has started.
    async fn cancel(
        &self,
        principal: &Principal,
        is_operator: bool,
        text: &str,
    ) -> Checked<Vec<FileTransfer>> {
        let unknown = || {
            Reason::BadRequest.because(format!(
                "no unfinished transfer has the id {text:.100}; `xmitq file list` shows the ids"
            ))
        };
        let id: TransferId = text.parse().map_err(|_| unknown())?;
        let user = principal.user().to_owned();
        let mailboxes = self.0.mailboxes().clone();
        let command = |reply| Command::Cancel { id, user: user.clone(), is_operator, reply };
        let mut cancelled = ask(mailboxes.sender.as_ref(), command).await??;
        if cancelled.is_empty() && is_operator {
            for receiver in &mailboxes.receivers {
                let request = |reply| CancelRequest { id, user: user.clone(), reply };
                cancelled.extend(ask(Some(receiver), request).await?);
            }
        }
        if cancelled.is_empty() { Err(unknown()) } else { Ok(cancelled) }
    }
}

/// The agent reads the files with its own rights. So a user who is not an operator may send only
/// its own files, and never the agent's keys.
fn requester(principal: &Principal, is_operator: bool, batch: u64) -> Checked<Requester> {
    let account = principal.account().ok_or_else(|| {
        Reason::BadRequest.because(
            "`xmitq file send` works only on the agent's own host, because the agent reads the \
             files; run it there, or run an agent on this host",
        )
    })?;
    let owner = (!is_operator).then(|| account.id.clone());
    Ok(Requester { batch, user: principal.user().into(), owner })
}

async fn ask<R, T>(
    worker: Option<&mpsc::Sender<R>>,
    request: impl FnOnce(oneshot::Sender<T>) -> R,
) -> Checked<T> {
    let (reply, response) = oneshot::channel();
    let exchange = async {
        worker?.send(request(reply)).await.ok()?;
        response.await.ok()
    };
    tokio::time::timeout(WORKER_TIMEOUT, exchange).await.ok().flatten().ok_or_else(|| {
        Reason::StoreUnavailable.because(
            "the agent's file transfers are restarting, or are waiting for a disk; see `xmitq \
             status`, and try again",
        )
    })
}
