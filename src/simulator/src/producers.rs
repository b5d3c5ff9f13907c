//! The programs that put messages.

use crate::checker::Outcome;
use crate::clients::Client;
use crate::faults::Fault;
use crate::messages::{HOST_NAMES, MessageSpec, Path, content, topic_for};
use crate::response::Response;
use crate::world::{Event, HostId, World};
use std::ops::Range;
use std::time::Duration;
use xmitq_core::message::{Address, Lane};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions};
use xmitq_manager::ClientRequest;

#[derive(Debug)]
pub struct Put {
    serials: Range<usize>,
    options: PutOptions,
    messages: Vec<NewMessage>,
}

impl World {
    /// Producers go on a little past the fault phase, so that a channel must also take new
    /// messages after it has recovered.
    fn produce_until(&self) -> Duration {
        self.plan.faults_until + Duration::from_secs(1)
    }

    pub fn is_producing(&self) -> bool {
        self.now <= self.produce_until()
            || self.clients.values().any(|(_, client)| matches!(client, Client::Producer(_)))
            || self.schedule.values().any(|event| matches!(event, Event::RetryPut(..)))
    }

    pub fn produce(&mut self, host: HostId) {
        let Some(to) = self.rng.choice(self.plan.reachable_from(host)) else { return };
        if self.now >= self.produce_until() {
            return;
        }
        self.schedule_in(1..self.plan.max_put_gap_millis, Event::Produce(host));
        if self.hosts[host].is_up() {
            let put = self.random_put(host, to);
            self.put(host, put);
        }
    }

    fn random_put(&mut self, from: HostId, to: HostId) -> Put {
        let (queue, path) = match self.rng.u8(..20) {
            0 => ("NOWHERE", Path::Direct),
            1..=4 => ("WORK", Path::ViaWorker),
            5..=8 => ("FEED", Path::Published),
            _ => ("IN", Path::Direct),
        };
        let mut options = PutOptions::default();
        if path == Path::Published {
            options.topic = Some(topic_for(HOST_NAMES[to]));
        } else {
            let manager = self.hosts[to].config.name.clone();
            options.to = vec![Address::new(queue.parse().unwrap(), manager)];
        }
        // A publication never expires. Each copy would leave a report, and the checker knows only
        // one fate for each message.
        let may_expire = self.plan.has(Fault::Expiry) && self.rng.bool() && path != Path::Published;
        options.expiry = may_expire.then(|| self.random_delay(1..2000));
        options.atomic = self.rng.bool();

        let has_dedupe_keys = self.rng.u8(..5) == 0;
        let first = self.checker.next_serial();
        let serials = first..first + self.rng.usize(1..5);
        let mut messages = Vec::new();
        for serial in serials.clone() {
            let priority = self.rng.u64(..self.plan.priority_count).try_into().unwrap();
            let lane = Lane { priority, persistent: has_dedupe_keys || self.rng.u8(..8) > 0 };
            let spec = MessageSpec { lane, path, to };
            self.checker.add_message(from, spec, may_expire, queue != "NOWHERE");
            messages.push(NewMessage {
                content: content(serial, spec),
                dedupe: has_dedupe_keys.then(|| Dedupe::new(serial.to_string().parse().unwrap())),
            });
        }
        Put { serials, options, messages }
    }

    pub fn put(&mut self, host: HostId, put: Put) {
        let options = put.options.clone();
        let messages = put.messages.clone();
        let request = |reply| ClientRequest::Put { options, messages, reply };
        self.start_client(host, Client::Producer(put), request);
    }

    /// Records the outcome of a put. A put with dedupe keys is repeated until its outcome is known.
    pub fn finish_put(&mut self, host: HostId, put: Put, response: Option<Response>) {
        let Some(Response::Stored(stored)) = response else {
            for serial in put.serials.clone() {
                self.checker.record_put(serial, Outcome::Unknown);
            }
            if put.messages[0].dedupe.is_some() {
                self.schedule_in(100..500, Event::RetryPut(host, put));
            }
            return;
        };
        for (serial, index) in put.serials.zip(0..) {
            let outcome =
                if index < stored.count { Outcome::Acknowledged } else { Outcome::Refused };
            self.checker.record_put(serial, outcome);
        }
    }
}
