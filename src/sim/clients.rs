//! Programs that put and get, and the operator's commands. Each has one session.

use super::faults::Fault;
use super::ledger::{Fate, Outcome, Place};
use super::*;
use crate::message::report::{Excerpt, Kind};
use crate::message::{Address, Content, Headers, Id, Lane, Name};
use crate::queue::{Fix, Summary};
use crate::store::Limit;
use crate::wire::command::{Delivery, Fresh, PutOptions};
use bytes::Bytes;

/// The queues that every host has a reader on.
pub const READ: [&str; 4] = ["IN", "DLQ", "REPORTS", "MOVED"];

pub enum Client {
    Putter(Put),
    Getter {
        queue: &'static str,
        held: Vec<(usize, Place)>,
    },
    /// Moves some of what is on a transmission queue, in doubt or not.
    Mover(Name),
    /// Any other command.
    Operator,
    Auditor {
        expects_empty: bool,
    },
    /// Calls once an idle channel has a message.
    Waker {
        route: usize,
    },
}

#[derive(Debug)]
pub struct Put {
    serials: Range<usize>,
    options: PutOptions,
    messages: Vec<Fresh>,
}

/// Of a message, or of the message that a report is about.
pub fn serial_of(encoded: &Bytes) -> usize {
    let headers = Content::decode(encoded.clone()).unwrap().headers();
    let Some(Id::U64(serial)) = headers.correlation_id.or(headers.id) else {
        panic!("it has no serial")
    };
    serial as usize
}

fn body(serial: usize) -> Vec<u8> {
    vec![serial as u8; [0, 1, 5, 20, 1500][serial * serial % 7 % 5]]
}

fn content(serial: usize, lane: Lane) -> Content {
    let headers = Headers {
        id: Some(Id::U64(serial as u64)),
        priority: lane.priority,
        persistent: lane.persistent,
        // So that a message which expires leaves a trace, on the host where it does.
        report: Kind::Expiry.option(Excerpt::None),
        reply_to: "REPORTS@HERE".parse().ok(),
        ..Headers::default()
    };
    Content::new(&headers, &body(serial)).unwrap()
}

impl World {
    pub(super) fn open(&mut self, host: usize, client: Client, request: Request) {
        let session = SessionId(self.new_id());
        match self.hosts[host].is_up() {
            true => self.go_on(session, host, client, request),
            false => self.client_hears(session, host, client, None),
        }
    }

    fn go_on(&mut self, session: SessionId, host: usize, client: Client, request: Request) {
        self.clients.insert(session, (host, client));
        self.request(host, session, request);
    }

    /// With no event, its agent has gone.
    pub(super) fn client_hears(
        &mut self,
        session: SessionId,
        host: usize,
        client: Client,
        event: Option<Event>,
    ) {
        match (client, event) {
            (Client::Putter(put), event) => self.put_ends(host, put, event),
            (Client::Getter { queue, .. }, Some(Event::Messages(got))) => {
                let held = got.iter().map(|delivery| self.receive(host, queue, delivery)).collect();
                if !(self.plan.faults.contains(&Fault::Readers) && self.mishap(4)) {
                    let leases = got.iter().map(|delivery| delivery.n).collect();
                    return self.go_on(
                        session,
                        host,
                        Client::Getter { queue, held },
                        Request::Acknowledge(leases),
                    );
                }
                self.ledger.count("reader died".into());
                self.soon(1..100, Happening::Consume(host, queue));
            }
            (Client::Getter { queue, held }, event) => {
                if let Some(Event::Acknowledged(_)) = event {
                    held.into_iter()
                        .for_each(|(serial, place)| self.ledger.consumed(serial, place));
                }
                let gap = if event.is_some() { self.plan.get_gap } else { 300 };
                self.soon(1..gap, Happening::Consume(host, queue));
            }
            (Client::Mover(queue), Some(Event::Messages(seen))) => {
                let fixes = self.choose_fixes(host, seen);
                return self.go_on(
                    session,
                    host,
                    Client::Operator,
                    Request::Repair { queue, fixes, dry_run: false },
                );
            }
            (Client::Auditor { expects_empty }, Some(Event::Summary(summary))) => {
                self.audit(&summary, expects_empty)
            }
            (Client::Waker { route }, Some(_)) => self.dial(route),
            (Client::Waker { route }, None) => self.redial(route),
            (Client::Mover(_) | Client::Operator | Client::Auditor { .. }, _) => {}
        }
        self.request(host, session, Request::Close);
    }

    /// Goes on a little past the storm, so that a channel must also take what is new.
    fn puts_until(&self) -> Duration {
        self.plan.storm + Duration::from_secs(1)
    }

    pub(super) fn is_putting(&self) -> bool {
        self.now <= self.puts_until()
            || self.clients.values().any(|(_, client)| matches!(client, Client::Putter(_)))
            || self.agenda.values().any(|happening| matches!(happening, Happening::PutAgain(..)))
    }

    pub(super) fn is_auditing(&self) -> bool {
        self.clients.values().any(|(_, client)| matches!(client, Client::Auditor { .. }))
    }

    pub(super) fn produce(&mut self, host: usize) {
        let Some(to) =
            self.rng.choice(self.plan.reach(host)).filter(|_| self.now < self.puts_until())
        else {
            return;
        };
        self.soon(1..self.plan.put_gap, Happening::Produce(host));
        if self.hosts[host].is_up() {
            let put = self.draw_put(host, to);
            self.put(host, put);
        }
    }

    fn draw_put(&mut self, from: usize, to: usize) -> Put {
        let queue = if self.rng.u8(..20) == 0 { "NOWHERE" } else { "IN" };
        let address = Address::new(queue.parse().unwrap(), self.hosts[to].config.name.clone());
        let expires = self.plan.faults.contains(&Fault::Expiry) && self.rng.bool();
        let expiry = expires.then(|| self.delay(1..2000));
        let options = PutOptions {
            to: vec![address],
            atomic: self.rng.bool(),
            expiry,
            ..PutOptions::default()
        };
        let (is_keyed, first, mut messages) =
            (self.rng.u8(..5) == 0, self.ledger.next_serial(), Vec::new());
        for serial in first..first + self.rng.usize(1..5) {
            let priority = self.rng.u64(..self.plan.priorities).try_into().unwrap();
            let lane = Lane { priority, persistent: is_keyed || self.rng.u8(..8) > 0 };
            self.ledger.enter(from, to, lane, expires, queue == "IN");
            messages.push(Fresh {
                content: content(serial, lane),
                dedupe_key: is_keyed.then(|| serial.to_string()),
            });
        }
        Put { serials: first..first + messages.len(), options, messages }
    }

    pub(super) fn put(&mut self, host: usize, put: Put) {
        let request = Request::Put(put.options.clone(), put.messages.clone());
        self.open(host, Client::Putter(put), request);
    }

    /// A put with dedupe keys is repeated until its outcome is known.
    fn put_ends(&mut self, host: usize, put: Put, event: Option<Event>) {
        let Some(Event::Stored(stored)) = event else {
            put.serials.clone().for_each(|serial| self.ledger.answered(serial, Outcome::Unknown));
            if put.messages[0].dedupe_key.is_some() {
                self.soon(100..500, Happening::PutAgain(host, put));
            }
            return;
        };
        for (serial, index) in put.serials.zip(0..) {
            self.ledger.answered(
                serial,
                if index < stored.count { Outcome::Acknowledged } else { Outcome::Refused },
            );
        }
    }

    pub(super) fn consume(&mut self, host: usize, queue: &'static str) {
        let limit = Limit { messages: self.rng.usize(1..8), bytes: 1 << 20 };
        let get = Request::Get {
            queue: queue.parse().unwrap(),
            limit,
            wait: Duration::MAX,
            user: String::new(),
        };
        self.open(host, Client::Getter { queue, held: Vec::new() }, get);
    }

    fn receive(
        &mut self,
        host: usize,
        queue: &str,
        Delivery { n, message, .. }: &Delivery,
    ) -> (usize, Place) {
        let (serial, place) = (serial_of(message.content.encoded()), Place { host, n: *n });
        let is_report = message.content.headers().correlation_id.is_some();
        let fate = match &message.envelope.dead_letter {
            _ if is_report => Fate::Expired,
            Some(dead) => Fate::Dead(dead.why.reason.clone()),
            None if queue == "MOVED" => Fate::Moved,
            None => Fate::Delivered,
        };
        if !is_report && message.content != content(serial, self.ledger.lane(serial)) {
            self.ledger.complain(Flaw::Altered, format!("message {serial} is now {message:?}"));
        }
        self.note(format_args!("message {serial} is {fate:?} at {place:?}"));
        self.ledger.saw(serial, place, fate);
        (serial, place)
    }

    fn choose_fixes(&mut self, host: usize, seen: Vec<Delivery>) -> Vec<Fix> {
        let targets = self.hosts[host].config.queues.resolve(&"MOVED".parse().unwrap()).unwrap();
        let fix = |Delivery { n, lane, message, .. }| Fix {
            lane,
            n,
            onto: Some((message, targets.clone())),
        };
        seen.into_iter().filter(|_| self.rng.bool()).map(fix).collect()
    }

    fn audit(&mut self, summary: &Summary, expects_empty: bool) {
        summary.warnings.iter().for_each(|warning| self.ledger.warned(warning));
        let mut counts =
            summary.queues.iter().map(|queue| &queue.depth).chain(summary.in_doubt.values());
        if expects_empty && counts.any(|&count| count > 0) {
            self.ledger.complain(Flaw::FalseAlarm, format!("the disks are empty, yet {summary:?}"));
        }
    }
}
