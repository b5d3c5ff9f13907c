//! The programs that get messages, including the workers that pass them on in transactions.

use crate::checker::{Fate, Location, Outcome, Violation};
use crate::clients::Client;
use crate::faults::Fault;
use crate::messages::{is_intact, serial_of};
use crate::response::Response;
use crate::world::{Event, HostId, World};
use std::time::Duration;
use xmitq_core::message::{Address, TopicPattern};
use xmitq_core::wire::command::{Delivery, PutOptions, ReadFrom, Subscribe};
use xmitq_manager::{ClientRequest, SessionId};
use xmitq_store::Limit;

/// What a consumer reads from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Queue(&'static str),
    /// The host's durable subscription.
    Subscription,
    /// The queue of the subscription that has a selector.
    Copies,
    /// The queue whose messages a worker passes on to IN.
    Work,
}

impl Source {
    /// Every host has a consumer for each of these.
    pub const ALL: [Self; 7] = [
        Self::Queue("IN"),
        Self::Queue("DLQ"),
        Self::Queue("REPORTS"),
        Self::Queue("MOVED"),
        Self::Subscription,
        Self::Copies,
        Self::Work,
    ];
}

impl World {
    /// Creates the durable subscription. This is a host's first request after it boots, so that no
    /// publication arrives before the subscription exists.
    pub fn subscribe(&mut self, host: HostId) {
        self.open_reader(host, Source::Subscription, Client::Command);
    }

    pub fn consume(&mut self, host: HostId, source: Source) {
        self.open_reader(host, source, Client::OpeningReader(source));
    }

    fn open_reader(&mut self, host: HostId, source: Source, client: Client) {
        let queue = |name: &str| ReadFrom::from(name.parse::<Address>().unwrap());
        let from = match source {
            Source::Queue(name) => queue(name),
            Source::Subscription => self.durable_subscription(host),
            Source::Copies => queue("COPIES"),
            Source::Work => queue("WORK"),
        };
        self.start_client(host, client, |reply| ClientRequest::OpenReader {
            reader: 0,
            from: from.into(),
            user: String::new(),
            reply,
        });
    }

    fn durable_subscription(&self, host: HostId) -> ReadFrom {
        let topic: TopicPattern = format!("+/{}", self.hosts[host].config.name).parse().unwrap();
        ReadFrom::Topic(Subscribe {
            name: Some("fan".into()),
            durable: true,
            shared: true,
            ..topic.into()
        })
    }

    pub fn get(&mut self, session: SessionId, host: HostId, source: Source) {
        // A transaction that puts more than its queue can ever hold would be refused forever.
        let max_messages = if source == Source::Work { 2 } else { 7 };
        let limit = Limit { messages: self.rng.usize(1..=max_messages), bytes: 1 << 20 };
        let get = |reply| ClientRequest::Get { reader: 0, limit, wait: Duration::MAX, reply };
        self.continue_client(session, host, Client::Consumer { source, leased: Vec::new() }, get);
    }

    /// Tells the checker what the consumer has got. The consumer then commits, unless it dies.
    pub fn process_deliveries(
        &mut self,
        session: SessionId,
        host: HostId,
        source: Source,
        deliveries: Vec<Delivery>,
    ) {
        let leased =
            deliveries.iter().filter_map(|delivery| self.observe(host, source, delivery)).collect();
        if self.plan.has(Fault::Readers) && self.is_unlucky(4) {
            self.checker.count("reader died");
            self.schedule_in(1..100, Event::Consume(host, source));
            return;
        }
        let leases = deliveries.iter().map(|delivery| delivery.n).collect();
        let mut puts = Vec::new();
        if source == Source::Work {
            for delivery in deliveries {
                let to = vec!["IN".parse().unwrap()];
                let options = PutOptions { to, ..PutOptions::default() };
                puts.push((options, vec![delivery.message.content.into()]));
            }
        }
        let commit = |reply| ClientRequest::Commit { rejected: Vec::new(), puts, leases, reply };
        self.continue_client(session, host, Client::Consumer { source, leased }, commit);
    }

    /// Records the outcome of a consumer's commit, and schedules its next session.
    pub fn finish_consuming(
        &mut self,
        host: HostId,
        source: Source,
        leased: Vec<(usize, Location)>,
        response: Option<Response>,
    ) {
        let outcome = match response {
            Some(Response::Done) => Outcome::Acknowledged,
            Some(_) => Outcome::Refused,
            None => Outcome::Unknown,
        };
        if source == Source::Work {
            self.checker.count(format!("transaction {outcome:?}"));
        }
        if outcome == Outcome::Acknowledged {
            for (serial, location) in leased {
                self.checker.record_consumed(serial, location);
            }
        }
        let max_gap = if response.is_some() { self.plan.max_get_gap_millis } else { 300 };
        self.schedule_in(1..max_gap, Event::Consume(host, source));
    }

    /// Tells the checker about one message. Returns its serial number and location if this is where
    /// the message has met its fate.
    fn observe(
        &mut self,
        host: HostId,
        source: Source,
        delivery: &Delivery,
    ) -> Option<(usize, Location)> {
        let message = &delivery.message;
        let serial = serial_of(message.content.encoded());
        let location = Location { host, n: delivery.n };
        if source == Source::Copies {
            self.checker.record_selected_copy(serial, location);
        }
        if matches!(source, Source::Copies | Source::Work) {
            return None;
        }

        let is_report = message.content.headers().correlation_id.is_some();
        let fate = match &message.envelope.dead_letter {
            _ if is_report => Fate::Expired,
            Some(dead_letter) => Fate::Dead(dead_letter.why.reason.clone()),
            None if source == Source::Queue("MOVED") => Fate::Moved,
            None => Fate::Delivered,
        };
        if !is_report && !is_intact(&message.content, serial, self.checker.spec(serial)) {
            self.checker.report(Violation::Altered, format!("message {serial} is now {message:?}"));
        }
        self.log(format_args!("message {serial} is {fate:?} at {location:?}"));

        let destination = message.envelope.destination.as_ref();
        let was_for_subscriber = destination.is_some_and(|to| to.queue.dynamic_kind().is_some());
        if source == Source::Subscription || was_for_subscriber {
            self.checker.record_durable_copy(serial);
        }
        self.checker.record_fate(serial, location, fate);
        Some((serial, location))
    }
}
