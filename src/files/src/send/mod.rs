//! The worker that sends all of an agent's files.
//!
//! Each turn handles what has happened, and then commits. A chunk is put in the same commit that
//! records it as sent, so a restart neither skips nor repeats one. Work that can take long, such as
//! scanning, hashing and deleting, runs on other threads and reports back as an [`Event`].

mod commands;
mod destination;
mod disposal;
mod intake;
mod jobs;
mod outcomes;
mod pump;
mod report;
mod route;
mod scanner;
mod source;
mod table;
mod transfer;
mod watcher;

pub use commands::{Command, Requester};

use crate::disk::Sha256;
use crate::protocol::{Author, Request, Response, TransferId};
use crate::session::QueueSession;
use crate::workers::Shared;
use intake::Watched;
use jobs::Jobs;
use source::{Hashing, SourceError, Stamp};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};
use table::Table;
use tokio::sync::mpsc;
use transfer::{LegKey, Phase};
use xmitq_core::config::SendFolder;
use xmitq_core::message::{Address, Name, Refusal};
use xmitq_core::throttle::Throttle;
use xmitq_core::wire::command::Delivery;
use xmitq_manager::{Checked, ServiceWork};
use xmitq_runtime::Agent;

pub const WORKER: &str = "send files";
/// While there are transfers, the worker looks at its timers and updates the status this often.
const TICK: Duration = Duration::from_millis(250);
/// With nothing under way, it only has old outcomes to forget.
const IDLE_TICK: Duration = Duration::from_secs(3600);
const MAX_EVENTS: usize = 16;

/// What the worker's helpers tell it.
enum Event {
    /// The watched folder with this index has been scanned.
    Scanned(usize, scanner::Scan),
    /// A hash has made a step, and has perhaps finished.
    Hashed(TransferId, Box<Hashing>, Result<Option<(Sha256, Stamp)>, SourceError>),
    Disposed(Vec<(TransferId, Result<disposal::Done, SourceError>)>),
    Probed {
        to: Address,
        began: Instant,
        obstacle: Option<Refusal>,
    },
}

enum Input {
    Receipts(Vec<Delivery>),
    Command(Command),
    Event(Event),
}

struct Sender<'a> {
    agent: &'a Arc<Agent>,
    shared: &'a Arc<Shared>,
    session: QueueSession,
    events: mpsc::Sender<Event>,
    table: Table,
    watched: Vec<Watched>,
    jobs: Jobs,
    /// When each leg that has failed is tried again.
    retries: BTreeSet<(Instant, LegKey)>,
    /// When each of the commands' transfers ended, in milliseconds since 1970.
    ended: BTreeSet<(u64, TransferId)>,
    /// The receipts that the next commit removes.
    leases: Vec<u64>,
    /// Queries and cancellations. Each is a commit of its own, and is dropped if it is refused.
    notices: Vec<ServiceWork>,
    /// Responses that wait for the next commit.
    responses: Vec<Box<dyn FnOnce()>>,
    /// The next turn serves the destinations after this one first.
    last_served: Option<Address>,
    log: Throttle,
}

pub async fn run(
    agent: &Arc<Agent>,
    shared: &Arc<Shared>,
    folders: &[SendFolder],
    commands: &mut mpsc::Receiver<Command>,
) -> Checked<Infallible> {
    let (event_sender, mut events) = mpsc::channel(MAX_EVENTS);
    let mut sender = Sender::open(agent, shared, folders, event_sender).await?;
    let mut reloads = agent.watch_snapshot();
    let mut config = agent.config();
    let mut next_tick = Instant::now();
    loop {
        shared.board().begin_turn(WORKER);
        // A reload may have removed the cause of a failure.
        let current = reloads.borrow_and_update().config.clone();
        if !Arc::ptr_eq(&std::mem::replace(&mut config, current), &config) {
            sender.retry_all_now();
        }
        while let Ok(event) = events.try_recv() {
            sender.handle(event);
        }
        let is_tick = Instant::now() >= next_tick;
        let has_more = sender.take_turn(is_tick).await?;
        if is_tick {
            sender.post_report();
            next_tick = Instant::now() + TICK;
        }
        // A turn that was not a tick has left the status out of date, so a tick must follow.
        let wake = match has_more {
            true => Instant::now(),
            false if is_tick && sender.is_idle() => Instant::now() + IDLE_TICK,
            false => next_tick,
        };
        shared.board().end_turn(WORKER);
        let input = tokio::select! {
            biased;
            batch = sender.session.next_batch() => Input::Receipts(batch?),
            Some(command) = commands.recv() => Input::Command(command),
            Some(event) = events.recv() => Input::Event(event),
            Ok(()) = reloads.changed() => continue,
            () = sleep_until(wake) => continue,
        };
        shared.board().begin_turn(WORKER);
        match input {
            Input::Receipts(batch) => sender.read_receipts(batch),
            Input::Command(command) => sender.handle_command(command).await,
            Input::Event(event) => sender.handle(event),
        }
    }
}

/// A timer would add up to a millisecond, even for a time that has come.
async fn sleep_until(time: Instant) {
    if time > Instant::now() {
        tokio::time::sleep_until(time.into()).await;
    }
}

impl<'a> Sender<'a> {
    async fn open(
        agent: &'a Arc<Agent>,
        shared: &'a Arc<Shared>,
        folders: &[SendFolder],
        events: mpsc::Sender<Event>,
    ) -> Checked<Self> {
        let session = QueueSession::open(agent, &Name::file_receipts()).await?;
        let watched: Vec<_> = folders.iter().cloned().map(Watched::new).collect();
        let mut table = Table::default();
        let mut retries = BTreeSet::new();
        for mut transfer in table::load_transfers(agent).await? {
            intake::attach_to_folder(&mut transfer, &watched);
            let is_retrying = |key: &LegKey| matches!(transfer.leg(*key).phase, Phase::Retrying(_));
            retries.extend(transfer.keys().filter(is_retrying).map(|key| (Instant::now(), key)));
            table.add_saved(transfer);
        }
        scanner::start_all(folders, &events);
        Ok(Self {
            agent,
            shared,
            session,
            events,
            table,
            watched,
            jobs: Jobs::default(),
            retries,
            ended: BTreeSet::new(),
            leases: Vec::new(),
            notices: Vec::new(),
            responses: Vec::new(),
            last_served: None,
            log: Throttle::default(),
        })
    }

    fn is_idle(&self) -> bool {
        self.table.destinations.is_empty() && self.retries.is_empty() && self.jobs.is_idle()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Scanned(index, scan) => self.note_scan(index, scan),
            Event::Hashed(id, hashing, outcome) => self.finish_hash_step(id, hashing, outcome),
            Event::Disposed(outcomes) => self.finish_disposal(outcomes),
            Event::Probed { to, began, obstacle } => self.finish_probe(&to, began, obstacle),
        }
    }

    /// A receipt that matches no leg is late or forged. Either way it is only removed.
    fn read_receipts(&mut self, batch: Vec<Delivery>) {
        for Delivery { n, message, .. } in batch {
            self.leases.push(n);
            match Response::decode(&message.content) {
                Some((ticket, response)) => self.apply_response(&ticket, response),
                None => {
                    let queue = Name::file_receipts();
                    self.log.warn(&format!("discarded a message on {queue} that is not a receipt"));
                }
            }
        }
    }

    /// Returns whether the next turn has more to do at once.
    async fn take_turn(&mut self, is_tick: bool) -> Checked<bool> {
        if is_tick {
            self.retry_due_legs().await?;
            self.check_silent_destinations();
            self.forget_old_outcomes();
        }
        let has_more_files = self.start_found_files().await?;
        let (shipments, commits) = self.plan_shipments();
        self.review_transfers();

        let records = self.table.take_changes();
        let leases = std::mem::take(&mut self.leases);
        let state = (!records.is_empty() || !leases.is_empty()).then(|| ServiceWork {
            records,
            leases,
            ..ServiceWork::default()
        });
        let state_count = state.iter().count();
        let all = state.into_iter().chain(commits).chain(self.notices.drain(..));
        let pending = self.session.start_commits(all);
        let mut outcomes = self.session.finish_commits(pending).await?.into_iter();
        outcomes.by_ref().take(state_count).collect::<Checked>()?;

        // These act on what is now in the store, so they come before any further change.
        self.responses.drain(..).for_each(|respond| respond());
        self.start_jobs();
        let has_shipped = !shipments.is_empty();
        for (shipment, outcome) in shipments.into_iter().zip(outcomes) {
            self.finish_shipment(shipment, outcome);
        }
        self.table.destinations.retain(|_, destination| !destination.is_idle());
        Ok(has_more_files || has_shipped)
    }

    /// Adds a query or a cancellation to the next commit.
    fn notify(&mut self, key: LegKey, request: Request) {
        let transfer = &self.table[key.transfer];
        let author = Author { agent: &self.agent.name, user: &transfer.user };
        let put = request.put(transfer.ticket(key), transfer.address(key), author);
        self.notices.push(ServiceWork { puts: vec![put], ..ServiceWork::default() });
    }
}
