//! One machine: its disk, its clock, and the turns of its store's thread.

use super::*;
use std::collections::VecDeque;
use std::sync::mpsc;
use xmitq_core::config::Config;
use xmitq_core::message::StoreId;
use xmitq_manager::{Manager, Now, ReceiverRequest, SenderRequest};
use xmitq_store::simulated::{Disk, Image, SimulatedStore};

pub struct Host {
    pub config: Config,
    pub disk: Disk,
    /// Its wall clock at the start of the run.
    pub clock: u64,
    pub is_slow: bool,
    /// It does not boot.
    pub is_dead: bool,
    /// What becomes of it when a commit fails.
    pub doom: Downfall,
    /// With the length of the disk's history at that time.
    pub backup: Option<(Image, usize)>,
    open: Option<(SimulatedStore, Manager)>,
    inbox: VecDeque<(SessionId, Request)>,
    /// Replies and events pass through this channel, which keeps them in one order.
    pub outbox: mpsc::Sender<(SessionId, Output)>,
    released: mpsc::Receiver<(SessionId, Output)>,
    busy_until: Duration,
    turn_at: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Downfall {
    /// The process lives, and opens the store again.
    StoreClosed,
    Kill,
    PowerCut,
}

pub fn random_id(rng: &mut Rng) -> [u8; 16] {
    rng.u128(..).to_be_bytes()
}

impl Host {
    pub fn new(config: &str, rng: &mut Rng) -> Self {
        let (config, disk) =
            (Config::parse(config).unwrap(), Disk::new(Image::empty(StoreId(random_id(rng)))));
        let (is_slow, backup, open, inbox, busy_until, turn_at) = Default::default();
        let (clock, doom) = (1 << 40, Downfall::StoreClosed);
        let (outbox, released) = mpsc::channel();
        Self {
            config,
            outbox,
            released,
            disk,
            clock,
            is_slow,
            is_dead: false,
            doom,
            backup,
            open,
            inbox,
            busy_until,
            turn_at,
        }
    }

    pub fn is_up(&self) -> bool {
        self.open.is_some()
    }

    /// Of the messages on its disk.
    pub fn serials(&self) -> Vec<usize> {
        self.disk.image().contents().map(clients::serial_of).collect()
    }

    /// As `agent::storage` does it.
    fn turn(&mut self, now: Now, requests: usize) -> xmitq_store::Result<Vec<(SessionId, Output)>> {
        let Some((store, manager)) = &mut self.open else { return Ok(Vec::new()) };
        for (session, request) in self.inbox.drain(..requests.min(self.inbox.len())) {
            manager.handle(store, session, request, now)?;
        }
        manager.commit(store, now)?;
        let forward = |session, event| self.outbox.send((session, Output::Channel(event))).unwrap();
        manager.deliver(forward);
        let mut outputs: Vec<_> = self.released.try_iter().collect();
        manager.serve(store, now)?;
        manager.deliver(forward);
        outputs.extend(self.released.try_iter());
        Ok(outputs)
    }
}

impl World {
    pub(super) fn time_at(&self, host: usize) -> Now {
        Now { instant: self.instant(), wall: self.hosts[host].clock + self.now.as_millis() as u64 }
    }

    pub(super) fn boot(&mut self, index: usize) {
        if self.hosts[index].is_dead {
            return self.soon(100..200, Happening::Boot(index));
        }
        let (now, mut ids, host) = (self.time_at(index), self.rng.fork(), &mut self.hosts[index]);
        let mut store = host.disk.open();
        match Manager::open(
            &mut store,
            &host.config.queues,
            Box::new(move || random_id(&mut ids)),
            now,
        ) {
            Ok((manager, _)) => {
                host.open = Some((store, manager));
                self.note(format_args!("host {index} is up"));
                match self.hosts[index].config.queues.cluster {
                    Some(_) => self.follow(index, Vec::new()),
                    None => self.subscribe(index),
                }
            }
            Err(error) => self.commit_failed(index, &error),
        }
    }

    /// A host that is down loses it.
    pub(super) fn request(&mut self, host: usize, session: SessionId, request: Request) {
        self.note(format_args!("{session:?} asks host {host} {}", brief(&request)));
        if self.hosts[host].is_up() {
            self.hosts[host].inbox.push_back((session, request));
            self.wake(host, self.now);
        }
    }

    fn wake(&mut self, index: usize, time: Duration) {
        let host = &mut self.hosts[index];
        let time = time.max(host.busy_until).max(self.now);
        if host.turn_at.is_none_or(|planned| time < planned) {
            host.turn_at = Some(time);
            self.at(time, Happening::Turn(index));
        }
    }

    /// Its answers come once the disk has taken its time, so a crash may fall before them.
    pub(super) fn turn(&mut self, index: usize) {
        if self.hosts[index].turn_at.take_if(|planned| *planned == self.now).is_none() {
            return;
        }
        let (now, requests) = (self.time_at(index), if self.mishap(4) { 1 } else { usize::MAX });
        let events = match self.hosts[index].turn(now, requests) {
            Ok(events) => events,
            Err(error) => return self.commit_failed(index, &error),
        };
        let done = self.now
            + self.delay(0..if self.hosts[index].is_slow { 1500 } else { self.plan.commit });
        events
            .into_iter()
            .for_each(|(session, event)| self.at(done, Happening::Answer(session, event.into())));
        let host = &mut self.hosts[index];
        host.busy_until = done;
        let deadline = host.open.as_ref().and_then(|(_, manager)| manager.deadline(now.instant));
        if let Some(due) = host.inbox.front().map(|_| now.instant).or(deadline) {
            self.wake(index, due - self.start);
        }
    }

    fn commit_failed(&mut self, host: usize, error: &dyn std::error::Error) {
        if !error.to_string().ends_with("has failed") {
            self.ledger.complain(Flaw::FalseAlarm, format!("host {host}: {error}"));
        }
        self.fall(host, self.hosts[host].doom);
    }

    /// Call it once for each boot.
    pub(super) fn fall(&mut self, index: usize, how: Downfall) {
        self.note(format_args!("host {index} is down: {how:?}"));
        let host = &mut self.hosts[index];
        (host.open, host.turn_at, host.busy_until) = (None, None, self.now);
        host.inbox.clear();
        if how == Downfall::PowerCut {
            host.disk.cut_power(self.rng.usize(..=host.disk.unsynced()) * self.rng.usize(..2));
        }
        let ends: Vec<_> =
            self.ends.iter().filter(|(_, end)| end.host == index).map(|(id, _)| *id).collect();
        ends.into_iter().for_each(|end| self.end_with_host(end, how));
        let clients: Vec<_> = self.clients.extract_if(.., |_, (host, _)| *host == index).collect();
        for (session, (_, client)) in clients {
            self.client_hears(session, index, client, None);
        }
        self.soon(1..800, Happening::Boot(index));
    }
}

/// Without the definitions that some requests carry.
fn brief(request: &Request) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| match request {
        Request::Sender(SenderRequest::Open(_)) => f.write_str("Send"),
        Request::Receiver(ReceiverRequest::Open { resync, .. }) => write!(f, "Receive {resync:?}"),
        request => write!(f, "{request:?}"),
    })
}
