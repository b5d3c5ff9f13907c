//! Well-formed frames from any bytes, which get further into a connection than changed frames do.

use xmitq_core::message::Value;
use xmitq_core::message::amqp::{code, write_compound, write_value};

/// The client's `max-frame-size`.
pub const FRAME: usize = 512;

pub const MESSAGES: [&str; 4] = [
    "005375 a00168",
    "005370c0020141 005373c00703 5307 40 a102494e 005377 a1026869",
    "005376 45 005376 c0020141",
    "005372c10502a3017841 005374d10000000a00000002a10170a30171 005377c10702a1016bc00100 005378c10100",
];

/// Sends, receives, commits, drains and detaches.
pub const TOUR: &[u8] = &[
    0, 0, 0, 1, 2, 0, 1, 1, 2, 1, 1, 1, 0, 5, 4, 1, 4, 2, 3, 1, 2, 5, 0, 1, 2, 0, 17, 1, 6, 0, 8,
    1, 2, 5, 1, 1, 4, 2, 7, 1, 0, 6, 11, 1, 4, 6, 7, 1, 9, 2, 1, 1, 10, 0, 0, 1,
];

pub fn bytes(hex: &str) -> Vec<u8> {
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

fn transaction(n: u8) -> Vec<u8> {
    value(u64::from(n).to_be_bytes().to_vec())
}

/// Handles 0 and 1 send, 5 coordinates, and the others receive.
#[derive(Default)]
struct Client {
    is_attached: [bool; 8],
    deliveries: u32,
    /// The latest is the one that is most likely open.
    declared: u8,
}

impl Client {
    fn attach(&mut self, handle: u8, how: u8) -> Vec<u8> {
        let address = value(["IN", "IN", "IN", "topic://t", "NONE"][usize::from(how % 5)]);
        let (durable, copy) =
            (uint(how & 2), if how & 8 == 0 { null() } else { bytes("a304636f7079") });
        let node = |descriptor| match how >> 5 {
            7 => list(descriptor, &[null(), null(), null(), null(), value(true)]),
            6 if descriptor == 0x28 => null(),
            _ if descriptor == 0x28 => list(
                descriptor,
                &[address.clone(), durable.clone(), null(), null(), null(), null(), copy.clone()],
            ),
            _ => list(descriptor, &[if how & 16 == 0 { address.clone() } else { null() }]),
        };
        let (receives, source, target) = match handle {
            0 | 1 => (false, null(), node(0x29)),
            5 => (false, null(), list(0x30, &[])),
            _ => (true, node(0x28), null()),
        };
        let settles = value(Value::U8(how % 7 % 3));
        list(
            0x12,
            &[
                value("name"),
                uint(handle),
                value(receives),
                settles,
                null(),
                source,
                target,
                null(),
                null(),
                uint(0u8),
            ],
        )
    }

    fn transfer(&mut self, handle: u8, how: u8) -> Vec<u8> {
        let command = |it: Vec<u8>| [bytes("005377"), it].concat();
        let payload = match handle {
            5 if how.is_multiple_of(3) => {
                self.declared = self.declared.wrapping_add(1);
                command(list(0x31, &[]))
            }
            5 => command(list(0x32, &[transaction(self.declared), value(how % 3 == 2)])),
            _ if how % 8 == 7 => [bytes("005375 b000000400"), vec![0; 1024]].concat(),
            _ => bytes(MESSAGES[usize::from(how % 4)]),
        };
        let state = if how & 16 == 0 { null() } else { list(0x34, &[transaction(self.declared)]) };
        let [settled, more, aborted] = [how >> 5 == 7, how == 64, how == 65].map(value);
        self.deliveries += 1;
        let fields = [
            uint(handle),
            uint(self.deliveries),
            value(vec![0]),
            uint(0u8),
            settled,
            more,
            null(),
            state,
            null(),
            aborted,
        ];
        [list(0x14, &fields), payload].concat()
    }

    fn disposition(&self, first: u8, how: u8) -> Vec<u8> {
        let flags = [value(how & 32 > 0), value(how & 64 > 0)];
        let state = match how % 8 {
            kind @ 1..=2 => list(0x24 + kind, &[]),
            3 => list(0x27, &flags),
            4 => null(),
            _ => list(0x24, &[]),
        };
        let state = if how & 8 > 0 && self.declared > 0 {
            list(0x34, &[transaction(self.declared), state])
        } else {
            state
        };
        list(0x15, &[value(true), uint(first % 16), uint(first / 8), value(how & 16 == 0), state])
    }

    fn frames(&mut self, kind: u8, which: u8, how: u8) -> Vec<u8> {
        let handle = if matches!(kind, 2 | 3) {
            [0, 1, 5, 5, 0, 5][usize::from(which % 6)]
        } else {
            which % 8
        };
        let was_attached = self.is_attached[usize::from(handle)];
        let body = match kind {
            10 if how < 64 => {
                self.is_attached = [false; 8];
                return [frame(&list(0x17, &[])), begin()].concat();
            }
            6..=8 | 10 => self.disposition(which, how),
            _ if !was_attached => {
                self.is_attached[usize::from(handle)] = true;
                self.attach(handle, how)
            }
            2 | 3 => self.transfer(handle, how),
            9 => {
                self.is_attached[usize::from(handle)] = false;
                list(0x16, &[uint(handle), value(how.is_multiple_of(2))])
            }
            _ => {
                // It counts from 0, so its credit and its window are totals, and may go down.
                let (window, credit) = (uint(if how > 240 { 3 } else { 9999u16 }), uint(how / 8));
                list(
                    0x13,
                    &[
                        uint(0u8),
                        window,
                        uint(0u8),
                        uint(9u8),
                        uint(handle),
                        uint(0u8),
                        credit,
                        null(),
                        value(how & 4 > 0),
                        value(how & 2 > 0),
                    ],
                )
            }
        };
        frame(&body)
    }
}

fn begin() -> Vec<u8> {
    frame(&list(0x11, &[null(), uint(0u8), uint(100u8), uint(100u8)]))
}

/// Four bytes make a frame, and say whether the store answers before the next.
pub fn frames(script: &[u8]) -> impl Iterator<Item = (Vec<u8>, bool)> {
    let mut client = Client::default();
    let step = move |&[kind, which, how, pace]: &[u8; 4]| {
        (client.frames(kind % 11, which, how), pace % 2 == 1)
    };
    [(begin(), true)].into_iter().chain(script.as_chunks().0.iter().map(step))
}
