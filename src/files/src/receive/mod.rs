//! The worker that writes the files from one queue into its folder.
//!
//! Each turn has two commits. The first removes a batch of messages, once their bytes are synced in
//! hidden files, and records which files are about to be renamed. The second records that those
//! files have their names, and sends the receipts that let their senders delete them.

mod inbox;
mod incoming;
mod records;
mod sweep;
mod turn;

pub use sweep::sweep_daily;

use crate::board::Report;
use crate::disk::FolderId;
use crate::protocol::{Arrival, Author, Receipt, Ticket, TransferId};
use crate::session::{self, PendingCommits, QueueSession, RecordPages};
use crate::workers::Shared;
use inbox::Inbox;
use incoming::Incoming;
use records::{Key, Partial, Settled};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot};
use turn::{Changes, Turn};
use xmitq_core::config::ReceiveFolder;
use xmitq_core::message::{Envelope, Name, Refusal};
use xmitq_core::throttle::Throttle;
use xmitq_core::wire::command::Delivery;
use xmitq_core::wire::files::FileTransfer;
use xmitq_manager::{Checked, ServiceWork};
use xmitq_runtime::Agent;

/// While there are partial files or warnings, the worker looks at them this often.
const TICK: Duration = Duration::from_secs(1);
/// A warning about a sender's files ends after this long, if the sender has stopped trying.
const WARNING_LIFETIME: Duration = Duration::from_secs(3600);
/// Senders name themselves, so this bounds what they can add to the status.
const MAX_WARNINGS: usize = 20;

pub struct CancelRequest {
    pub id: TransferId,
    pub user: String,
    pub reply: oneshot::Sender<Vec<FileTransfer>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Storing,
    Confirming,
}

struct Receiver<'a> {
    agent: &'a Agent,
    shared: &'a Shared,
    folder: &'a ReceiveFolder,
    session: QueueSession,
    /// The commit that is under way, and the agents that its receipts go to.
    commit: Option<(PendingCommits, Vec<Name>)>,
    user: String,
    partials: BTreeMap<Key, Incoming>,
    /// Why the folder cannot be used, if it cannot.
    folder_problem: Option<String>,
    /// Orphans have been removed from this folder, and it has stayed open since.
    tidied: Option<FolderId>,
    /// The latest trouble of each kind with each sender, and when it happened.
    troubles: BTreeMap<(Trouble, Name), (String, Instant)>,
    log: Throttle,
}

pub fn worker_name(folder: &ReceiveFolder) -> String {
    format!("receive files from queue {}", folder.queue)
}

pub async fn run(
    agent: &Agent,
    shared: &Shared,
    folder: &ReceiveFolder,
    requests: &mut mpsc::Receiver<CancelRequest>,
) -> Checked<Infallible> {
    let mut receiver = Receiver::open(agent, shared, folder).await?;
    receiver.take_turn(Vec::new(), None).await?;
    loop {
        let pause = receiver.pause();
        let (batch, request) = tokio::select! {
            batch = receiver.session.next_batch() => (batch?, None),
            Some(request) = requests.recv() => (Vec::new(), Some(request)),
            () = tokio::time::sleep(pause) => (Vec::new(), None),
        };
        receiver.take_turn(batch, request.filter(|request| !request.reply.is_closed())).await?;
    }
}

impl<'a> Receiver<'a> {
    async fn open(
        agent: &'a Agent,
        shared: &'a Shared,
        folder: &'a ReceiveFolder,
    ) -> Checked<Self> {
        let session = QueueSession::open(agent, &folder.queue).await?;
        let mut partials = BTreeMap::new();
        let mut pages = RecordPages::new(records::partial_prefix(&folder.queue));
        while let Some(page) = pages.next(agent).await? {
            for (_, value) in page {
                let record: Partial = session::decode(&value)?;
                partials.insert(Key::of(&record.ticket), Incoming::new(record));
            }
        }
        Ok(Self {
            agent,
            shared,
            folder,
            session,
            commit: None,
            user: xmitq_platform::folders::own_user(),
            partials,
            folder_problem: None,
            tidied: None,
            troubles: BTreeMap::new(),
            log: Throttle::default(),
        })
    }

    /// Returns how long the worker may wait for messages.
    fn pause(&self) -> Duration {
        let has_warning = self.folder_problem.is_some() || !self.troubles.is_empty();
        let can_hash =
            self.folder_problem.is_none() && self.partials.values().any(Incoming::is_behind);
        if can_hash || self.commit.is_some() {
            Duration::ZERO
        } else if has_warning || !self.partials.is_empty() {
            TICK
        } else {
            Duration::MAX
        }
    }

    async fn take_turn(&mut self, batch: Vec<Delivery>, cancel: Option<CancelRequest>) -> Checked {
        self.shared.board().begin_turn(&worker_name(self.folder));
        self.session.request_batch();
        let mut work = ServiceWork::default();
        let arrivals = self.decode(batch, &mut work);
        let settled = self.find_settled(&arrivals).await?;
        let inbox = Inbox::open(self.folder, &self.agent.config());
        self.discard_orphans(inbox.as_ref().ok());
        let mut turn = Turn::new(self.agent, self.shared, self.folder, &inbox, settled);
        let mut partials = std::mem::take(&mut self.partials);

        for (arrival, from) in arrivals {
            turn.handle(&mut partials, arrival, from);
        }
        let cancelled = cancel.as_ref().map(|cancel| turn.cancel_for_user(&mut partials, cancel));
        turn.write_and_sync(&mut partials);
        self.finish_commit().await?;
        self.start_commit(turn.take_changes(&partials), work);

        // A commit that only records progress may finish while the next batch is written.
        let mut sync_problem = None;
        if turn.has_more_than_progress(&partials) {
            self.finish_commit().await?;
            turn.after_commit(&partials, &mut self.log);
            sync_problem = turn.place_files(&mut partials);
            self.start_commit(turn.take_changes(&partials), ServiceWork::default());
            self.finish_commit().await?;
            turn.after_commit(&partials, &mut self.log);
        }

        for (sender, warning) in turn.faults {
            self.note_trouble(Trouble::Storing, sender, warning);
        }
        self.partials = partials;
        let problem = inbox.as_ref().err().or(sync_problem.as_ref());
        self.folder_problem = problem.map(|error| {
            format!("cannot receive files into {}: {error}", self.folder.root.display())
        });
        self.report();
        self.shared.board().end_turn(&worker_name(self.folder));
        if let Some((request, cancelled)) = cancel.zip(cancelled) {
            let _ = request.reply.send(cancelled);
        }
        Ok(())
    }

    /// Hidden files are left behind by a crash, or by failing while the folder could not be opened.
    fn discard_orphans(&mut self, inbox: Option<&Inbox>) {
        let before = std::mem::replace(&mut self.tidied, inbox.map(|inbox| inbox.id));
        if let Some(inbox) = inbox.filter(|_| before != self.tidied)
            && let Err(error) = inbox.discard_orphans(self.partials.keys())
        {
            let folder = self.folder.root.display();
            self.log.warn(&format!("cannot clean up the partial files in {folder}: {error}"));
        }
    }

    /// Returns the requests, each with the agent that it is from. Other messages become dead
    /// letters.
    fn decode(&mut self, batch: Vec<Delivery>, work: &mut ServiceWork) -> Vec<(Arrival, Name)> {
        let mut arrivals = Vec::new();
        for Delivery { n, message, .. } in batch {
            match Arrival::decode(&message.content) {
                Ok(arrival) => {
                    work.leases.push(n);
                    arrivals.push((arrival, self.origin(&message.envelope)));
                }
                Err(why) => {
                    let queue = &self.folder.queue;
                    let why = format!("a folder receives the messages on {queue}, but {why}");
                    self.log.warn(&format!("a message has become a dead letter: {why}"));
                    self.shared.board().count_failure();
                    work.rejected.push((n, why));
                }
            }
        }
        arrivals
    }

    /// Follows the message's route backwards for as long as each agent is a trusted relay.
    fn origin(&self, envelope: &Envelope) -> Name {
        let Some(mut origin) = envelope.received_from.as_ref() else {
            return self.agent.name.clone();
        };
        for earlier in envelope.forwarded_for.iter().rev() {
            if !self.folder.relays.iter().any(|relay| relay.matches(origin)) {
                break;
            }
            origin = earlier;
        }
        origin.clone()
    }

    async fn find_settled(&self, arrivals: &[(Arrival, Name)]) -> Checked<BTreeMap<Key, Settled>> {
        let keys = arrivals.iter().map(|(arrival, _)| Key::of(&arrival.ticket));
        let unknown = keys.filter(|key| !self.partials.contains_key(key));
        let by_record: BTreeMap<_, _> = unknown.map(|key| (key.settled_record(), key)).collect();
        let found = session::find_records(self.agent, by_record.keys().cloned().collect()).await?;
        found
            .iter()
            .map(|(record, value)| Ok((by_record[record], session::decode(value)?)))
            .collect()
    }

    /// Starts to commit `work` with the records and the receipts.
    fn start_commit(&mut self, changes: Changes, mut work: ServiceWork) {
        let Changes { records, receipts } = changes;
        work.records = records;
        let has_work =
            !(work.records.is_empty() && work.leases.is_empty() && work.rejected.is_empty());
        if !has_work && receipts.is_empty() {
            return;
        }
        let author = Author { agent: &self.agent.name, user: &self.user };
        let mut by_sender = BTreeMap::<Name, ServiceWork>::new();
        for (ticket, (to, receipt)) in receipts {
            let put = receipt.put(ticket, &to, author);
            by_sender.entry(to).or_default().puts.push(put);
        }
        // The records come first, so that no receipt can be stored without them.
        let (senders, puts): (Vec<_>, Vec<_>) = by_sender.into_iter().unzip();
        let pending = self.session.start_commits(std::iter::once(work).chain(puts));
        self.commit = Some((pending, senders));
    }

    /// A receipt that is refused is dropped, since it must not hold up other senders' files, and
    /// its sender will ask again.
    async fn finish_commit(&mut self) -> Checked {
        let Some((pending, senders)) = self.commit.take() else { return Ok(()) };
        let mut outcomes = self.session.finish_commits(pending).await?.into_iter();
        outcomes.next().transpose()?;
        for (sender, outcome) in senders.into_iter().zip(outcomes) {
            let refused =
                |why: Refusal| format!("cannot confirm the files from {sender}: {}", why.detail);
            let warning = outcome.err().map(refused);
            self.note_trouble(Trouble::Confirming, sender, warning);
        }
        Ok(())
    }

    /// Without a warning, the trouble is over.
    fn note_trouble(&mut self, trouble: Trouble, sender: Name, warning: Option<String>) {
        let key = (trouble, sender);
        self.troubles.remove(&key);
        if let Some(warning) = warning {
            self.log.warn(&warning);
            if self.troubles.len() < MAX_WARNINGS {
                self.troubles.insert(key, (warning, Instant::now()));
            }
        }
    }

    fn report(&mut self) {
        let now = Instant::now();
        self.troubles.retain(|_, (_, time)| now - *time < WARNING_LIFETIME);
        if let Some(problem) = &self.folder_problem {
            self.log.warn(problem);
        }
        let about_senders = self.troubles.values().map(|(warning, _)| warning);
        let report = Report {
            transfers: self.partials.values().map(|incoming| incoming.row(now)).collect(),
            warnings: self.folder_problem.iter().chain(about_senders).cloned().collect(),
            ..Report::default()
        };
        self.shared.board().post(&worker_name(self.folder), report);
    }
}

/// The receipts of one commit, each with the agent that it goes to.
type Receipts = BTreeMap<Ticket, (Name, Receipt)>;
