//! The messages that simulated programs put, and the paths that they take to their readers.
//!
//! Each message has a serial number. Its whole content follows from that number and its
//! [`MessageSpec`], so a reader can check that nothing was altered.

use crate::world::HostId;
use bytes::Bytes;
use xmitq_core::message::report::{Excerpt, Kind};
use xmitq_core::message::{Content, Headers, Id, Lane, Topic, Value};

pub const HOST_NAMES: [&str; 3] = ["A", "B", "C"];

const MIN_MASKED_LEN: usize = 1000;

/// The selector of the subscription that fills the queue COPIES.
pub const SELECTOR: &str = "serial % 3 > 0";

/// Says whether [`SELECTOR`] matches the message.
pub fn is_selected(serial: usize) -> bool {
    !serial.is_multiple_of(3)
}

/// How a message gets to its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Path {
    /// It is put straight to a queue of the other host.
    Direct,
    /// It is put to WORK, and a worker passes it on to IN in a transaction.
    ViaWorker,
    /// It is published, and a configured subscription sends it to the other host's topic queue.
    /// Two subscriptions there match it: a durable one, and a configured one with [`SELECTOR`].
    Published,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MessageSpec {
    pub lane: Lane,
    pub path: Path,
    pub to: HostId,
}

/// Returns the topic of the publications that are meant for a host.
pub fn topic_for(host_name: &str) -> Topic {
    format!("News/{host_name}").parse().unwrap()
}

pub fn content(serial: usize, spec: MessageSpec) -> Content {
    let headers = Headers {
        topic: (spec.path == Path::Published).then(|| topic_for(HOST_NAMES[spec.to])),
        properties: vec![("serial".into(), Value::U64(serial as u64))],
        id: Some(Id::U64(serial as u64)),
        priority: spec.lane.priority,
        persistent: spec.lane.persistent,
        // With this report, a message that expires leaves a trace on the host where it expires.
        report: Kind::Expiry.option(Excerpt::None),
        reply_to: "REPORTS@HERE".parse().ok(),
        ..Headers::default()
    };
    Content::new(&headers, &body(serial)).unwrap()
}

/// No two stretches of a body are alike, so a part in the wrong place shows.
fn body(serial: usize) -> Vec<u8> {
    const LENGTHS: [usize; 13] = [0, 1, 5, 20, 1500, 0, 1, 5, 20, 1500, 20, 6000, 30_000];
    let mut rng = fastrand::Rng::with_seed(serial as u64);
    let mut body = vec![0; LENGTHS[rng.usize(..LENGTHS.len())]];
    rng.fill(&mut body);
    body
}

/// Combines each byte of a large body with `key`, as an exit that encrypts might.
pub fn mask(content: &Content, key: u8) -> Content {
    if content.body().len() < MIN_MASKED_LEN || key == 0 {
        return content.clone();
    }
    let body: Vec<_> = content.body().iter().map(|byte| byte ^ key).collect();
    Content::new(&content.headers(), &body).unwrap()
}

/// Whether the content is what was put, apart from masks that cover the whole body. A body that
/// was put together from two differently masked attempts is not intact.
pub fn is_intact(found: &Content, serial: usize, spec: MessageSpec) -> bool {
    let put = content(serial, spec);
    let key = found.body().first().zip(put.body().first()).map_or(0, |(found, put)| found ^ put);
    *found == mask(&put, key)
}

/// Returns the serial number of a message, or of the message that a report is about.
pub fn serial_of(encoded: &Bytes) -> usize {
    let headers = Content::decode(encoded.clone()).unwrap().headers();
    let Some(Id::U64(serial)) = headers.correlation_id.or(headers.id) else {
        panic!("the message has no serial number")
    };
    serial as usize
}
