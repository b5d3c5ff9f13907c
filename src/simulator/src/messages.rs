//! Programs that use transactions and subscriptions.
//!
//! On each host a worker passes what comes to WORK on to IN. A host's publications reach another
//! through a subscription in its file and a topic queue there, where two subscriptions want them: a
//! durable one, and one in the file that has a selector.

use super::clients::Feed;
use super::*;
use xmitq_core::message::{Name, TopicPattern};
use xmitq_core::wire::command::{Delivery, PutOptions, ReadFrom, Subscribe};

/// How a message gets to its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Direct,
    Worked,
    Published,
}

pub const SELECTOR: &str = "serial % 3 > 0";

pub fn is_selected(serial: usize) -> bool {
    !serial.is_multiple_of(3)
}

/// Those for the host that has this name.
pub fn topic(host: &str) -> String {
    format!("News/{host}")
}

pub fn subscription(host: &Name) -> ReadFrom {
    let topic: TopicPattern = format!("+/{host}").parse().unwrap();
    ReadFrom::Topic(Subscribe {
        name: Some("fan".into()),
        durable: true,
        shared: true,
        ..topic.into()
    })
}

impl World {
    /// Before anything else is asked of the host, so that no publication comes too early.
    pub(super) fn subscribe(&mut self, host: usize) {
        let from = subscription(&self.hosts[host].config.name).into();
        self.open(host, Client::Operator, |reply| ClientRequest::OpenReader {
            reader: 0,
            from,
            user: String::new(),
            reply,
        });
    }
}

/// What a reader of this feed does with the messages that it holds.
pub fn commit(feed: Feed, got: Vec<Delivery>, reply: Reply<u64>) -> ClientRequest {
    let leases = got.iter().map(|delivery| delivery.n).collect();
    let put = |delivery: Delivery| {
        let options = PutOptions { to: vec!["IN".parse().unwrap()], ..PutOptions::default() };
        (options, vec![delivery.message.content.into()])
    };
    ClientRequest::Commit {
        rejected: Vec::new(),
        puts: got.into_iter().filter(|_| feed == Feed::Work).map(put).collect(),
        leases,
        reply,
    }
}
