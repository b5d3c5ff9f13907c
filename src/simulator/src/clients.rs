//! Programs that put and get, and the operator's commands. Each has one session.

use super::applications::{self, Way};
use super::faults::Fault;
use super::ledger::{Fate, Outcome, Place};
use super::*;
use bytes::Bytes;
use xmitq_core::message::report::{Excerpt, Kind};
use xmitq_core::message::{Address, Content, Headers, Id, Lane, Name, Value};
use xmitq_core::wire::command::{Dedupe, Delivery, NewMessage, PutOptions, ReadFrom};
use xmitq_manager::{Fix, Summary};
use xmitq_store::Limit;

/// What a reader reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feed {
    Queue(&'static str),
    Subscription,
    /// The queue of the subscription that has a selector.
    Copies,
    Work,
}

/// Every host has a reader on each.
pub const FEEDS: [Feed; 7] = {
    use Feed::*;
    [Queue("IN"), Queue("DLQ"), Queue("REPORTS"), Queue("MOVED"), Subscription, Copies, Work]
};

pub enum Client {
    Putter(Put),
    Opener(Feed),
    Getter {
        feed: Feed,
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
    Member(cluster::Errand),
}

#[derive(Debug)]
pub struct Put {
    serials: Range<usize>,
    options: PutOptions,
    messages: Vec<NewMessage>,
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

fn content(serial: usize, (lane, way, to): (Lane, Way, usize)) -> Content {
    let headers = Headers {
        topic: (way == Way::Published)
            .then(|| applications::topic(plan::NAMES[to]).parse().unwrap()),
        properties: vec![("serial".into(), Value::U64(serial as u64))],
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
    pub(super) fn open<T: Into<Answer> + Send + 'static, R: Into<Request>>(
        &mut self,
        host: usize,
        client: Client,
        request: impl FnOnce(Reply<T>) -> R,
    ) {
        let session = SessionId(self.new_id());
        match self.hosts[host].is_up() {
            true => self.go_on(session, host, client, request),
            false => self.client_hears(session, host, client, None),
        }
    }

    fn go_on<T: Into<Answer> + Send + 'static, R: Into<Request>>(
        &mut self,
        session: SessionId,
        host: usize,
        client: Client,
        request: impl FnOnce(Reply<T>) -> R,
    ) {
        self.clients.insert(session, (host, client));
        let reply = answer::reply_to(self.hosts[host].outbox.clone(), session);
        self.request(host, session, request(reply).into());
    }

    /// With no event, its agent has gone.
    pub(super) fn client_hears(
        &mut self,
        session: SessionId,
        host: usize,
        client: Client,
        event: Option<Answer>,
    ) {
        match (client, event) {
            (Client::Putter(put), event) => self.put_ends(host, put, event),
            (Client::Opener(feed), Some(Answer::Done)) => {
                // A transaction with more than its queue can ever hold would be refused for ever.
                let most = if feed == Feed::Work { 2 } else { 7 };
                let limit = Limit { messages: self.rng.usize(1..=most), bytes: 1 << 20 };
                let get =
                    |reply| ClientRequest::Get { reader: 0, limit, wait: Duration::MAX, reply };
                return self.go_on(session, host, Client::Getter { feed, held: Vec::new() }, get);
            }
            (Client::Opener(feed), _) => self.soon(1..300, Happening::Consume(host, feed)),
            (Client::Getter { feed, .. }, Some(Answer::Messages(got))) => {
                let held =
                    got.iter().filter_map(|delivery| self.receive(host, feed, delivery)).collect();
                if !(self.plan.faults.contains(&Fault::Readers) && self.mishap(4)) {
                    let commit = |reply| applications::commit(feed, got, reply);
                    return self.go_on(session, host, Client::Getter { feed, held }, commit);
                }
                self.ledger.count("reader died".into());
                self.soon(1..100, Happening::Consume(host, feed));
            }
            (Client::Getter { feed, held }, event) => self.get_ends(host, feed, held, event),
            (Client::Mover(queue), Some(Answer::Messages(seen))) => {
                let fixes = self.choose_fixes(host, seen);
                return self.go_on(session, host, Client::Operator, |reply| {
                    OperatorRequest::Repair { queue, fixes, dry_run: false, reply }
                });
            }
            (Client::Auditor { expects_empty }, Some(Answer::Summary(summary))) => {
                self.audit(&summary, expects_empty)
            }
            (Client::Member(errand), event) => self.errand_ends(host, errand, event),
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
        let (queue, way) = match self.rng.u8(..20) {
            0 => ("NOWHERE", Way::Direct),
            1..=4 => ("WORK", Way::Worked),
            5..=8 => ("FEED", Way::Published),
            _ => ("IN", Way::Direct),
        };
        let topic =
            (way == Way::Published).then(|| applications::topic(plan::NAMES[to]).parse().unwrap());
        let address = Address::new(queue.parse().unwrap(), self.hosts[to].config.name.clone());
        // Each copy of a publication would leave a report, and the checker knows one fate.
        let expires =
            self.plan.faults.contains(&Fault::Expiry) && self.rng.bool() && topic.is_none();
        let expiry = expires.then(|| self.delay(1..2000));
        let options = PutOptions {
            to: topic.is_none().then_some(address).into_iter().collect(),
            topic,
            atomic: self.rng.bool(),
            expiry,
            ..PutOptions::default()
        };
        let (is_keyed, first, mut messages) =
            (self.rng.u8(..5) == 0, self.ledger.next_serial(), Vec::new());
        for serial in first..first + self.rng.usize(1..5) {
            let priority = self.rng.u64(..self.plan.priorities).try_into().unwrap();
            let lane = Lane { priority, persistent: is_keyed || self.rng.u8(..8) > 0 };
            self.ledger.enter(from, (lane, way, to), expires, queue != "NOWHERE");
            messages.push(NewMessage {
                content: content(serial, (lane, way, to)),
                dedupe: is_keyed.then(|| Dedupe::new(serial.to_string().parse().unwrap())),
            });
        }
        Put { serials: first..first + messages.len(), options, messages }
    }

    pub(super) fn put(&mut self, host: usize, put: Put) {
        let options = put.options.clone();
        let messages = put.messages.clone();
        let request = |reply| ClientRequest::Put { options, messages, reply };
        self.open(host, Client::Putter(put), request);
    }

    /// A put with dedupe keys is repeated until its outcome is known.
    fn put_ends(&mut self, host: usize, put: Put, event: Option<Answer>) {
        let Some(Answer::Stored(stored)) = event else {
            put.serials.clone().for_each(|serial| self.ledger.answered(serial, Outcome::Unknown));
            if put.messages[0].dedupe.is_some() {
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

    pub(super) fn consume(&mut self, host: usize, feed: Feed) {
        let queue = |name: &str| ReadFrom::from(name.parse::<Address>().unwrap());
        let from = match feed {
            Feed::Queue(name) => queue(name),
            Feed::Subscription => applications::subscription(&self.hosts[host].config.name),
            Feed::Copies => queue("COPIES"),
            Feed::Work => queue("WORK"),
        };
        self.open(host, Client::Opener(feed), |reply| ClientRequest::OpenReader {
            reader: 0,
            from: from.into(),
            user: String::new(),
            reply,
        });
    }

    fn get_ends(
        &mut self,
        host: usize,
        feed: Feed,
        held: Vec<(usize, Place)>,
        event: Option<Answer>,
    ) {
        let outcome = match event {
            Some(Answer::Done) => Outcome::Acknowledged,
            Some(_) => Outcome::Refused,
            None => Outcome::Unknown,
        };
        if feed == Feed::Work {
            self.ledger.count(format!("transaction {outcome:?}"));
        }
        for (serial, place) in held.into_iter().filter(|_| outcome == Outcome::Acknowledged) {
            self.ledger.consumed(serial, place);
        }
        let gap = if event.is_some() { self.plan.get_gap } else { 300 };
        self.soon(1..gap, Happening::Consume(host, feed));
    }

    /// None unless the message has met its fate here.
    fn receive(
        &mut self,
        host: usize,
        feed: Feed,
        Delivery { n, message, .. }: &Delivery,
    ) -> Option<(usize, Place)> {
        let (serial, place) = (serial_of(message.content.encoded()), Place { host, n: *n });
        if feed == Feed::Copies {
            self.ledger.saw_copy(serial, place);
        }
        if matches!(feed, Feed::Copies | Feed::Work) {
            return None;
        }
        let is_report = message.content.headers().correlation_id.is_some();
        let fate = match &message.envelope.dead_letter {
            _ if is_report => Fate::Expired,
            Some(dead) => Fate::Dead(dead.why.reason.clone()),
            None if feed == Feed::Queue("MOVED") => Fate::Moved,
            None => Fate::Delivered,
        };
        if !is_report && message.content != content(serial, self.ledger.route(serial)) {
            self.ledger.complain(Flaw::Altered, format!("message {serial} is now {message:?}"));
        }
        self.note(format_args!("message {serial} is {fate:?} at {place:?}"));
        if feed == Feed::Subscription
            || message
                .envelope
                .destination
                .as_ref()
                .is_some_and(|to| to.queue.dynamic_kind().is_some())
        {
            self.ledger.fanned_out(serial);
        }
        self.ledger.saw(serial, place, fate);
        Some((serial, place))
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
        let waiting = summary.subscriptions.iter().flat_map(|subscription| &subscription.depth);
        let mut counts = summary
            .queues
            .iter()
            .map(|queue| &queue.depth)
            .chain(summary.in_doubt.values())
            .chain(waiting);
        if expects_empty && counts.any(|&count| count > 0) {
            self.ledger.complain(Flaw::FalseAlarm, format!("the disks are empty, yet {summary:?}"));
        }
    }
}
