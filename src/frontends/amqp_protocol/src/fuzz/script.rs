//! Makes well-formed frames from any bytes. They get further into a connection than mutated frames.

use xmitq_core::message::Value;
use xmitq_core::message::amqp::{code, write_compound, write_value};

pub const CLIENT_MAX_FRAME_SIZE: usize = 512;

pub const MESSAGES: [&str; 4] = [
    "005375 a00168",
    "005370c0020141 005373c00703 5307 40 a102494e 005377 a1026869",
    "005376 45 005376 c0020141",
    "005372c10502a3017841 005374d10000000a00000002a10170a30171 005377c10702a1016bc00100 005378c10100",
];

/// This script sends, receives, commits, drains and detaches.
pub const SAMPLE: &[u8] = &[
    0, 0, 0, 1, 2, 0, 1, 1, 2, 1, 1, 1, 0, 5, 4, 1, 4, 2, 3, 1, 2, 5, 0, 1, 2, 0, 17, 1, 6, 0, 8,
    1, 2, 5, 1, 1, 4, 2, 7, 1, 0, 6, 11, 1, 4, 6, 7, 1, 9, 2, 1, 1, 10, 0, 0, 1,
];

/// The handle of the coordinator's link. Handles 0 and 1 are producers, and the others are
/// consumers.
const COORDINATOR_HANDLE: u8 = 5;

mod descriptor {
    pub const BEGIN: u8 = 0x11;
    pub const ATTACH: u8 = 0x12;
    pub const FLOW: u8 = 0x13;
    pub const TRANSFER: u8 = 0x14;
    pub const DISPOSITION: u8 = 0x15;
    pub const DETACH: u8 = 0x16;
    pub const END: u8 = 0x17;
    pub const ACCEPTED: u8 = 0x24;
    pub const REJECTED: u8 = 0x25;
    pub const RELEASED: u8 = 0x26;
    pub const MODIFIED: u8 = 0x27;
    pub const SOURCE: u8 = 0x28;
    pub const TARGET: u8 = 0x29;
    pub const COORDINATOR: u8 = 0x30;
    pub const DECLARE: u8 = 0x31;
    pub const DISCHARGE: u8 = 0x32;
    pub const TRANSACTIONAL_STATE: u8 = 0x34;
}

/// What the client sends at one time.
pub struct Step {
    pub bytes: Vec<u8>,
    /// The store answers every request before the next step.
    pub waits_for_store: bool,
}

/// Begins a session, and then makes one step from every four bytes of the script.
pub fn steps(script: &[u8]) -> impl Iterator<Item = Step> {
    let mut client = Client::default();
    let step = move |&[kind, subject, options, pace]: &[u8; 4]| Step {
        bytes: client.frames(kind % 11, subject, options),
        waits_for_store: pace % 2 == 1,
    };
    let first = Step { bytes: begin(), waits_for_store: true };
    std::iter::once(first).chain(script.as_chunks().0.iter().map(step))
}

pub fn from_hex(hex: &str) -> Vec<u8> {
    hex::decode(hex.replace(' ', "")).unwrap()
}

fn value(value: impl Into<Value>) -> Vec<u8> {
    let mut out = Vec::new();
    write_value(&value.into(), &mut out);
    out
}

fn uint(n: impl Into<u32>) -> Vec<u8> {
    value(Value::U32(n.into()))
}

fn null() -> Vec<u8> {
    value(Value::Null)
}

fn list(descriptor: u8, fields: &[Vec<u8>]) -> Vec<u8> {
    let mut out = vec![code::DESCRIBED, 0x53, descriptor];
    write_compound(code::LIST, fields.len(), &fields.concat(), &mut out);
    out
}

fn frame(body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes()[..], &[2, 0, 0, 0], body].concat()
}

fn begin() -> Vec<u8> {
    frame(&list(descriptor::BEGIN, &[null(), uint(0u8), uint(100u8), uint(100u8)]))
}

fn terminus(descriptor: u8, options: u8) -> Vec<u8> {
    let address = value(["IN", "IN", "IN", "topic://t", "NONE"][usize::from(options % 5)]);
    let is_source = descriptor == descriptor::SOURCE;
    match options >> 5 {
        // The terminus asks for a dynamic node.
        7 => list(descriptor, &[null(), null(), null(), null(), value(true)]),
        // A link without a source asks for a durable subscription by name.
        6 if is_source => null(),
        _ if is_source => {
            let durable = uint(options & 2);
            let copy_mode = if options & 8 == 0 { null() } else { from_hex("a304636f7079") };
            list(descriptor, &[address, durable, null(), null(), null(), null(), copy_mode])
        }
        _ => list(descriptor, &[if options & 16 == 0 { address } else { null() }]),
    }
}

fn attach(handle: u8, options: u8) -> Vec<u8> {
    let (is_receiver, source, target) = match handle {
        0 | 1 => (false, null(), terminus(descriptor::TARGET, options)),
        COORDINATOR_HANDLE => (false, null(), list(descriptor::COORDINATOR, &[])),
        _ => (true, terminus(descriptor::SOURCE, options), null()),
    };
    let settle_mode = value(Value::U8(options % 7 % 3));
    let fields = [
        value("name"),
        uint(handle),
        value(is_receiver),
        settle_mode,
        null(),
        source,
        target,
        null(),
        null(),
        uint(0u8),
    ];
    list(descriptor::ATTACH, &fields)
}

/// The client always counts from 0, so its credit and its window are totals, and may go down.
fn flow(handle: u8, options: u8) -> Vec<u8> {
    let window = uint(if options > 240 { 3 } else { 9999u16 });
    let credit = uint(options / 8);
    let drain = value(options & 4 > 0);
    let echo = value(options & 2 > 0);
    let session_fields = [uint(0u8), window, uint(0u8), uint(9u8)];
    let link_fields = [uint(handle), uint(0u8), credit, null(), drain, echo];
    list(descriptor::FLOW, &[&session_fields[..], &link_fields].concat())
}

#[derive(Default)]
struct Client {
    is_attached: [bool; 8],
    delivery_count: u32,
    transactions_declared: u8,
}

impl Client {
    /// The latest transaction is the one that is most likely to be open.
    fn latest_transaction(&self) -> Vec<u8> {
        value(u64::from(self.transactions_declared).to_be_bytes().to_vec())
    }

    fn payload(&mut self, handle: u8, options: u8) -> Vec<u8> {
        let amqp_value = |body: Vec<u8>| [from_hex("005377"), body].concat();
        match handle {
            COORDINATOR_HANDLE if options.is_multiple_of(3) => {
                self.transactions_declared = self.transactions_declared.wrapping_add(1);
                amqp_value(list(descriptor::DECLARE, &[]))
            }
            COORDINATOR_HANDLE => {
                let fail = value(options % 3 == 2);
                amqp_value(list(descriptor::DISCHARGE, &[self.latest_transaction(), fail]))
            }
            // The agent needs several frames to deliver this message.
            _ if options % 8 == 7 => [from_hex("005375 b000000400"), vec![0; 1024]].concat(),
            _ => from_hex(MESSAGES[usize::from(options % 4)]),
        }
    }

    fn transfer(&mut self, handle: u8, options: u8) -> Vec<u8> {
        let payload = self.payload(handle, options);
        let state = if options & 16 == 0 {
            null()
        } else {
            list(descriptor::TRANSACTIONAL_STATE, &[self.latest_transaction()])
        };
        let settled = value(options >> 5 == 7);
        let more = value(options == 64);
        let aborted = value(options == 65);
        self.delivery_count += 1;
        let fields = [
            uint(handle),
            uint(self.delivery_count),
            value(vec![0]),
            uint(0u8),
            settled,
            more,
            null(),
            state,
            null(),
            aborted,
        ];
        [list(descriptor::TRANSFER, &fields), payload].concat()
    }

    fn disposition(&self, ids: u8, options: u8) -> Vec<u8> {
        let mut state = match options % 8 {
            1 => list(descriptor::REJECTED, &[]),
            2 => list(descriptor::RELEASED, &[]),
            3 => list(descriptor::MODIFIED, &[value(options & 32 > 0), value(options & 64 > 0)]),
            4 => null(),
            _ => list(descriptor::ACCEPTED, &[]),
        };
        if options & 8 > 0 && self.transactions_declared > 0 {
            state = list(descriptor::TRANSACTIONAL_STATE, &[self.latest_transaction(), state]);
        }
        let first = uint(ids % 16);
        let last = uint(ids / 8);
        let settled = value(options & 16 == 0);
        list(descriptor::DISPOSITION, &[value(true), first, last, settled, state])
    }

    /// `kind` chooses the performative, `subject` its link or deliveries, and `options` its other
    /// fields. A frame for a link that is not attached becomes an `attach`.
    fn frames(&mut self, kind: u8, subject: u8, options: u8) -> Vec<u8> {
        let is_transfer = matches!(kind, 2 | 3);
        let handle = if is_transfer {
            let coordinator = COORDINATOR_HANDLE;
            [0, 1, coordinator, coordinator, 0, coordinator][usize::from(subject % 6)]
        } else {
            subject % 8
        };
        let was_attached = self.is_attached[usize::from(handle)];
        let body = match kind {
            10 if options < 64 => {
                self.is_attached = [false; 8];
                return [frame(&list(descriptor::END, &[])), begin()].concat();
            }
            6..=8 | 10 => self.disposition(subject, options),
            _ if !was_attached => {
                self.is_attached[usize::from(handle)] = true;
                attach(handle, options)
            }
            _ if is_transfer => self.transfer(handle, options),
            9 => {
                self.is_attached[usize::from(handle)] = false;
                let closed = value(options.is_multiple_of(2));
                list(descriptor::DETACH, &[uint(handle), closed])
            }
            _ => flow(handle, options),
        };
        frame(&body)
    }
}
