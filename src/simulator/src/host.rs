//! One machine: its disk, its clock, and the turns of its store's thread.

use crate::checker::Violation;
use crate::messages::serial_of;
use crate::response::Output;
use crate::world::{Event, HostId, World};
use fastrand::Rng;
use std::collections::VecDeque;
use std::error::Error;
use std::fmt;
use std::sync::mpsc;
use std::time::Duration;
use xmitq_channel::{Pool, SharedMemory};
use xmitq_core::config::Config;
use xmitq_core::message::{Name, StoreId};
use xmitq_manager::{Manager, Now, ReceiverRequest, Request, SenderRequest, SessionId};
use xmitq_store::simulated::{Disk, Image, SimulatedStore};

pub struct Host {
    pub config: Config,
    pub disk: Disk,
    /// The wall clock at the start of the run, in milliseconds. A clock jump changes this.
    pub wall_clock_at_start: u64,
    pub has_slow_disk: bool,
    /// A dead host does not boot.
    pub is_dead: bool,
    pub crash_on_failed_commit: Crash,
    pub backup: Option<Backup>,
    pub memory: SharedMemory,
    /// This is `None` while the host is down.
    running: Option<(SimulatedStore, Manager)>,
    inbox: VecDeque<(SessionId, Request)>,
    /// Replies and channel events share this queue, so that they stay in order.
    pub outbox: mpsc::Sender<(SessionId, Output)>,
    outbox_receiver: mpsc::Receiver<(SessionId, Output)>,
    /// The time at which the disk finishes the last commit.
    busy_until: Duration,
    next_turn_at: Option<Duration>,
}

#[derive(Clone)]
pub struct Backup {
    pub image: Image,
    /// The length of the disk's history when the backup was taken.
    pub history_len: usize,
}

/// The way in which a host goes down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crash {
    /// The process survives, and opens the store again.
    StoreClosed,
    Kill,
    PowerCut,
}

pub fn random_id(rng: &mut Rng) -> [u8; 16] {
    rng.u128(..).to_be_bytes()
}

impl Host {
    pub fn new(config: &str, rng: &mut Rng) -> Self {
        let (outbox, outbox_receiver) = mpsc::channel();
        Self {
            config: Config::parse(config).unwrap(),
            disk: Disk::new(Image::empty(StoreId(random_id(rng)))),
            wall_clock_at_start: 1 << 40,
            has_slow_disk: false,
            is_dead: false,
            crash_on_failed_commit: Crash::StoreClosed,
            backup: None,
            memory: SharedMemory {
                window_pool: if rng.bool() { Pool::contended() } else { Pool::default() },
                ..SharedMemory::default()
            },
            running: None,
            inbox: VecDeque::new(),
            outbox,
            outbox_receiver,
            busy_until: Duration::ZERO,
            next_turn_at: None,
        }
    }

    pub fn is_up(&self) -> bool {
        self.running.is_some()
    }

    pub fn queue_names(&self) -> Vec<Name> {
        self.config.queues.by_name.keys().cloned().collect()
    }

    /// Returns the serial numbers of the messages on the disk.
    pub fn stored_serials(&self) -> Vec<usize> {
        self.disk.image().contents().map(serial_of).collect()
    }

    /// Handles and commits waiting requests, in the same steps as a real agent's store thread.
    fn handle_requests(
        &mut self,
        max_requests: usize,
        now: Now,
    ) -> xmitq_store::Result<Vec<(SessionId, Output)>> {
        let (store, manager) = self.running.as_mut().expect("a crash cancels the next turn");
        for (session, request) in self.inbox.drain(..max_requests.min(self.inbox.len())) {
            manager.handle(store, session, request, now)?;
        }
        manager.commit(store, now)?;
        let forward = |session, event| self.outbox.send((session, Output::Channel(event))).unwrap();
        manager.deliver(forward);
        let mut outputs: Vec<_> = self.outbox_receiver.try_iter().collect();
        manager.serve(store, now)?;
        manager.deliver(forward);
        outputs.extend(self.outbox_receiver.try_iter());
        Ok(outputs)
    }
}

impl World {
    pub fn time_at(&self, host: HostId) -> Now {
        let wall = self.hosts[host].wall_clock_at_start + self.now.as_millis() as u64;
        Now { instant: self.instant(), wall }
    }

    pub fn boot(&mut self, id: HostId) {
        if self.hosts[id].is_dead {
            self.schedule_in(100..200, Event::Boot(id));
            return;
        }
        let now = self.time_at(id);
        let mut id_rng = self.rng.fork();
        let new_id = Box::new(move || random_id(&mut id_rng));
        let host = &mut self.hosts[id];
        let mut store = host.disk.open();
        match Manager::open(&mut store, &host.config.queues, new_id, now) {
            Ok((manager, _)) => {
                host.running = Some((store, manager));
                self.log(format_args!("host {id} is up"));
                if self.hosts[id].config.queues.cluster.is_some() {
                    self.watch_contacts(id, Vec::new());
                } else {
                    self.subscribe(id);
                }
            }
            Err(error) => self.handle_store_error(id, &error),
        }
    }

    /// Queues a request for a host's next turn. A host that is down loses the request.
    pub fn send_request(&mut self, host: HostId, session: SessionId, request: Request) {
        self.log(format_args!("{session:?} asks host {host} {}", summarise(&request)));
        if self.hosts[host].is_up() {
            self.hosts[host].inbox.push_back((session, request));
            self.schedule_turn(host, self.now);
        }
    }

    fn schedule_turn(&mut self, id: HostId, time: Duration) {
        let host = &mut self.hosts[id];
        let time = time.max(host.busy_until).max(self.now);
        if host.next_turn_at.is_none_or(|scheduled| time < scheduled) {
            host.next_turn_at = Some(time);
            self.schedule_at(time, Event::Turn(id));
        }
    }

    /// Runs one turn of a host's store thread. Its outputs are delivered only after a simulated
    /// disk delay, so a crash may come before them.
    pub fn take_turn(&mut self, id: HostId) {
        if self.hosts[id].next_turn_at != Some(self.now) {
            // An earlier turn or a crash has cancelled this turn.
            return;
        }
        self.hosts[id].next_turn_at = None;
        let now = self.time_at(id);
        let max_requests = if self.is_unlucky(4) { 1 } else { usize::MAX };
        let outputs = match self.hosts[id].handle_requests(max_requests, now) {
            Ok(outputs) => outputs,
            Err(error) => return self.handle_store_error(id, &error),
        };

        let max_millis =
            if self.hosts[id].has_slow_disk { 1500 } else { self.plan.max_commit_millis };
        let done_at = self.now + self.random_delay(0..max_millis);
        for (session, output) in outputs {
            self.schedule_at(done_at, Event::Deliver(session, Box::new(output)));
        }

        let host = &mut self.hosts[id];
        host.busy_until = done_at;
        let next_turn = if host.inbox.is_empty() {
            host.running.as_ref().and_then(|(_, manager)| manager.deadline(now.instant))
        } else {
            Some(now.instant)
        };
        if let Some(due) = next_turn {
            self.schedule_turn(id, due - self.start);
        }
    }

    fn handle_store_error(&mut self, host: HostId, error: &dyn Error) {
        let was_injected = error.to_string().ends_with("has failed");
        if !was_injected {
            self.checker.report(Violation::FalseAlarm, format!("host {host}: {error}"));
        }
        self.crash(host, self.hosts[host].crash_on_failed_commit);
    }

    /// Takes a host down, and schedules its next boot. Call this at most once for each boot.
    pub fn crash(&mut self, id: HostId, crash: Crash) {
        self.log(format_args!("host {id} is down: {crash:?}"));
        let host = &mut self.hosts[id];
        host.running = None;
        host.next_turn_at = None;
        host.busy_until = self.now;
        host.inbox.clear();
        if crash == Crash::PowerCut {
            // Half of the cuts lose every unsynced commit, and the others keep a random number.
            let surviving = self.rng.usize(..=host.disk.unsynced()) * self.rng.usize(..2);
            host.disk.cut_power(surviving);
        }

        let on_host = self.endpoints.iter().filter(|(_, endpoint)| endpoint.host == id);
        let endpoints: Vec<_> = on_host.map(|(session, _)| *session).collect();
        for endpoint in endpoints {
            self.close_after_crash(endpoint, crash);
        }
        if crash != Crash::StoreClosed {
            self.hosts[id].memory.partials = Default::default();
        }
        let clients: Vec<_> = self.clients.extract_if(.., |_, (host, _)| *host == id).collect();
        for (session, (_, client)) in clients {
            self.resume_client(session, id, client, None);
        }
        self.schedule_in(1..800, Event::Boot(id));
    }
}

/// Shows a request for the trace, without the channel definition that some requests carry.
fn summarise(request: &Request) -> impl fmt::Display {
    fmt::from_fn(move |f| match request {
        Request::Sender(SenderRequest::Open(_)) => f.write_str("Send"),
        Request::Receiver(ReceiverRequest::Open { resync, .. }) => write!(f, "Receive {resync:?}"),
        request => write!(f, "{request:?}"),
    })
}
