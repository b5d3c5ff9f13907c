//! What users ask of the sender.

use super::Sender;
use super::route::{Destinations, resolve};
use super::source::{Source, SourceError};
use super::transfer::{Origin, Phase, Stage, Transfer};
use crate::name::FileName;
use crate::protocol::TransferId;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;
use tokio::sync::oneshot;
use xmitq_core::message::{Address, Reason};
use xmitq_core::wire::files::{BatchProgress, FileToSend, FileTransfer};
use xmitq_manager::Checked;

pub enum Command {
    /// Replies, for each file, with its transfer's id or with why it cannot be sent.
    Send {
        requester: Requester,
        to: Vec<Address>,
        files: Vec<FileToSend>,
        reply: oneshot::Sender<Checked<Vec<Result<String, String>>>>,
    },
    Progress {
        batch: u64,
        reply: oneshot::Sender<BatchProgress>,
    },
    /// Replies with the transfers that have not ended well, and how many more there are.
    List {
        reply: oneshot::Sender<(Vec<FileTransfer>, u64)>,
    },
    /// Replies with the legs that were cancelled.
    Cancel {
        id: TransferId,
        user: String,
        is_operator: bool,
        reply: oneshot::Sender<Checked<Vec<FileTransfer>>>,
    },
}

pub struct Requester {
    pub batch: u64,
    pub user: String,
    /// If this is set, only the files of this account may be sent.
    pub owner: Option<Vec<u8>>,
}

impl Sender<'_> {
    pub(super) async fn handle_command(&mut self, command: Command) {
        match command {
            // A user who was told that the request failed does not expect it to take effect later.
            Command::Send { reply, .. } if reply.is_closed() => {}
            Command::Cancel { reply, .. } if reply.is_closed() => {}
            Command::Send { requester, to, files, reply } => {
                let to = resolve(self.agent, &to).await;
                let started = to.map(|to| self.start_named_files(&requester, &to, files));
                self.respond_after_commit(reply, started);
            }
            Command::Cancel { id, user, is_operator, reply } => {
                let cancelled = self.cancel(id, &user, is_operator);
                self.respond_after_commit(reply, cancelled);
            }
            Command::Progress { batch, reply } => {
                let progress = self.progress(batch);
                // The command is about to exit, and its user may look at the status next.
                if progress.unfinished == 0 {
                    self.post_report();
                }
                self.respond_after_commit(reply, progress);
            }
            Command::List { reply } => self.respond_after_commit(reply, self.list()),
        }
    }

    fn respond_after_commit<T: 'static>(&mut self, reply: oneshot::Sender<T>, response: T) {
        self.responses.push(Box::new(|| drop(reply.send(response))));
    }

    fn start_named_files(
        &mut self,
        requester: &Requester,
        to: &Destinations,
        files: Vec<FileToSend>,
    ) -> Vec<Result<String, String>> {
        let Requester { batch, user, owner } = requester;
        let mut started = BTreeSet::new();
        let mut outcomes = Vec::new();
        for FileToSend { folder, name } in files {
            let name = FileName::from_path(name.as_ref());
            let source = match Path::new(&folder) {
                folder if folder.is_absolute() => {
                    Source::new(folder, name.clone(), owner.clone(), false)
                }
                _ => Err(SourceError::Unusable("its path is not absolute".into())),
            };
            outcomes.push(match source {
                Ok(source) => {
                    let id = self.table.new_id();
                    let origin = Origin::Command { batch: *batch };
                    self.table.add(Transfer::new(id, source, to.choose(), user.clone(), origin));
                    started.insert((folder, name));
                    Ok(id.to_string())
                }
                Err(SourceError::Gone) => Err("the agent cannot find the file; under systemd, it \
                     has a /tmp of its own, and cannot see home folders"
                    .into()),
                Err(error) => Err(error.to_string()),
            });
        }
        self.dismiss_failures(user, to, |source| {
            started.contains(&(source.root.clone(), source.name.clone()))
        });
        outcomes
    }

    /// A failure needs no more attention once its user has sent the same file there again.
    fn dismiss_failures(
        &mut self,
        user: &str,
        to: &Destinations,
        is_resent: impl Fn(&Source) -> bool,
    ) {
        let mut dismissed = Vec::new();
        for transfer in self.table.iter().filter(|transfer| transfer.user == user) {
            for key in transfer.keys() {
                if let Phase::Failed(cause) = &transfer.leg(key).phase
                    && to.contains(transfer.address(key))
                    && is_resent(&transfer.source)
                {
                    dismissed
                        .push((key, format!("it was sent again, after this failure: {cause}")));
                }
            }
        }
        for (key, cause) in dismissed {
            self.table.set_phase(key, Phase::Cancelled(cause));
        }
    }

    fn cancel(
        &mut self,
        id: TransferId,
        user: &str,
        is_operator: bool,
    ) -> Checked<Vec<FileTransfer>> {
        let mut unstarted = self.watched.iter().flat_map(|watched| &watched.unstarted);
        if let Some((name, _)) = unstarted.find(|(_, file)| file.id == id) {
            return Err(Reason::BadRequest.because(format!(
                "the transfer of {name} has not begun; to keep the file from being sent, take it \
                 out of its folder"
            )));
        }
        let Some(transfer) = self.table.get(id) else { return Ok(Vec::new()) };
        if !is_operator && (transfer.folder().is_some() || transfer.user != user) {
            return Err(Reason::NotAuthorized.because(format!(
                "user {user} did not start this transfer; to cancel it, the user needs an \
                 [[access]] entry with `admin = true`"
            )));
        }
        let name = transfer.source.name.clone();
        let mut keys: Vec<_> = transfer.keys().collect();
        if transfer.disposal_problem == Some(SourceError::OtherFolder) {
            self.table.set_stage(id, Stage::SourceLost);
        } else {
            keys.retain(|&key| {
                !matches!(transfer.leg(key).phase, Phase::Confirmed | Phase::Cancelled(_))
            });
        }
        for &key in &keys {
            let detail = match &self.table.leg(key).phase {
                Phase::Confirmed => continue,
                Phase::Sent => ", but all of it had been sent, so it may still arrive".into(),
                Phase::Retrying(cause) | Phase::Failed(cause) => {
                    format!(", after this failure: {cause}")
                }
                Phase::Sending | Phase::Cancelled(_) => String::new(),
            };
            self.give_up(key, Phase::Cancelled(format!("{user} cancelled it{detail}")));
        }
        if !keys.is_empty() {
            tracing::info!("{user} has cancelled the transfer of file {name}");
        }
        let now = Instant::now();
        Ok(keys.into_iter().map(|key| self.row(&self.table[id], key, now)).collect())
    }
}
