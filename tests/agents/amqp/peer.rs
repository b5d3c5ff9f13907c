//! A client that sends just what it is told to, on channel 0.

use fe2o3_amqp_types::definitions::Error;
use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::{Flow, Performative, Transfer};
use serde_amqp::Value;
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub const AMQP: &[u8] = b"AMQP\0\x01\0\0";
pub const SASL: &[u8] = b"AMQP\x03\x01\0\0";
pub const DURABLE: &[u8] = b"\0\x53\x70\xc0\x02\x01\x41";
pub const NULL: Value = Value::Null;

pub fn list<const N: usize>(code: u64, fields: [Value; N]) -> Value {
    Value::Described(
        Described { descriptor: Descriptor::Code(code), value: Value::List(fields.into()) }.into(),
    )
}

pub fn encode(value: &Value) -> Vec<u8> {
    serde_amqp::to_vec(value).unwrap()
}

/// A section that is a map with one entry.
pub fn map(code: u8, key: Value, value: Value) -> Vec<u8> {
    [&[0, 0x53, code][..], &encode(&Value::Map([(key, value)].into_iter().collect()))].concat()
}

pub fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes()[..], &[2, kind, 0, 0], body].concat()
}

pub fn data(body: &[u8]) -> Vec<u8> {
    [b"\0\x53\x75\xb0", &(body.len() as u32).to_be_bytes()[..], body].concat()
}

/// Lists within lists.
pub fn nested(depth: u32) -> Vec<u8> {
    let open = |below: u32| [&[0xd0][..], &(5 + below * 9).to_be_bytes(), &[0, 0, 0, 1]].concat();
    (0..depth).rev().flat_map(open).chain([0x40]).collect()
}

pub fn command(value: Value) -> Vec<u8> {
    [&b"\0\x53\x77"[..], &encode(&value)].concat()
}

pub fn said(error: Option<Error>) -> String {
    format!("{:?}", error.expect("an error"))
}

pub struct Peer {
    pub stream: TcpStream,
    sent: u32,
    /// Transfers that it has read.
    heard: u32,
    pub window: u32,
}

impl Peer {
    pub fn call(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, sent: 0, heard: 0, window: 1 << 30 }
    }

    /// With a session, and with frames of 512 bytes.
    pub fn open(port: u16) -> Self {
        let mut peer = Self::call(port);
        peer.greet();
        peer.send(list(0x11, [NULL, 0u32.into(), peer.window.into(), 9u32.into()]));
        assert!(matches!(peer.next(), Performative::Begin(_)));
        peer
    }

    pub fn greet(&mut self) {
        self.write(AMQP);
        self.send(list(0x10, ["test".into(), NULL, 512u32.into()]));
        assert_eq!(self.read(8), AMQP);
        assert!(matches!(self.next(), Performative::Open(_)));
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, performative: Value) {
        self.write(&frame(0, &encode(&performative)));
    }

    pub fn read(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.stream.read_exact(&mut bytes).unwrap();
        bytes
    }

    pub fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.stream.read_to_end(&mut bytes).unwrap();
        bytes
    }

    pub fn body(&mut self) -> Vec<u8> {
        let len = u32::from_be_bytes(self.read(8)[..4].try_into().unwrap());
        assert!(len <= 512);
        self.read(len as usize - 8)
    }

    fn with_payload(&mut self) -> (Performative, Vec<u8>) {
        let body = self.body();
        let performative = serde_amqp::from_slice(&body).unwrap();
        let is_transfer = matches!(performative, Performative::Transfer(_));
        self.heard += u32::from(is_transfer);
        let payload =
            if is_transfer { body[5 + usize::from(body[4])..].to_vec() } else { Vec::new() };
        (performative, payload)
    }

    pub fn next(&mut self) -> Performative {
        self.with_payload().0
    }

    /// The error of the close that must come next.
    pub fn closing(&mut self) -> String {
        match self.next() {
            Performative::Close(close) => said(close.error),
            other => panic!("{other:?}"),
        }
    }

    pub fn detached(&mut self) -> String {
        match self.next() {
            Performative::Detach(detach) => said(detach.error),
            other => panic!("{other:?}"),
        }
    }

    pub fn attach(&mut self, handle: u32, receives: bool, source: Value, target: Value, max: u64) {
        let (name, count) = (handle.to_string().into(), 0u32.into());
        self.send(list(
            0x12,
            [
                name,
                handle.into(),
                receives.into(),
                NULL,
                NULL,
                source,
                target,
                NULL,
                NULL,
                count,
                max.into(),
            ],
        ));
        assert!(matches!(self.next(), Performative::Attach(_)));
    }

    /// With no address, to a coordinator.
    pub fn sender(&mut self, handle: u32, address: Option<&str>) {
        self.attach(
            handle,
            false,
            NULL,
            address.map_or(list(0x30, []), |it| list(0x29, [it.into()])),
            0,
        );
        assert!(matches!(self.next(), Performative::Flow(_)));
    }

    pub fn receiver(&mut self, handle: u32, address: &str, max_size: u64) {
        self.attach(handle, true, list(0x28, [address.into()]), NULL, max_size);
    }

    /// `count` is how many messages it has had on the link.
    pub fn credit(&mut self, handle: u32, (count, credit): (u32, u32), drain: bool) {
        let [heard, window, handle, count, credit] =
            [self.heard, self.window, handle, count, credit].map(Value::from);
        self.send(list(
            0x13,
            [heard, window, 0u32.into(), 9u32.into(), handle, count, credit, NULL, drain.into()],
        ));
    }

    pub fn flow(&mut self) -> Flow {
        match self.next() {
            Performative::Flow(flow) => flow,
            other => panic!("{other:?}"),
        }
    }

    /// Shows that nothing else is on its way, once the store has answered all that was asked.
    pub fn assert_quiet(&mut self) {
        self.send(list(
            0x12,
            [
                "quiet".into(),
                99u32.into(),
                false.into(),
                NULL,
                NULL,
                NULL,
                list(0x29, ["INBOX".into()]),
            ],
        ));
        assert!(matches!(self.next(), Performative::Attach(_)));
        self.flow();
        self.send(list(0x16, [99u32.into(), true.into()]));
        assert!(matches!(self.next(), Performative::Detach(_)));
    }

    pub fn part(
        &mut self,
        handle: u32,
        payload: &[u8],
        (more, aborted): (bool, bool),
        state: Value,
    ) {
        let (tag, format) = (Value::Binary(vec![0].into()), 0u32.into());
        let fields = [
            handle.into(),
            self.sent.into(),
            tag,
            format,
            NULL,
            more.into(),
            NULL,
            state,
            NULL,
            aborted.into(),
        ];
        self.write(&frame(0, &[encode(&list(0x14, fields)), payload.to_vec()].concat()));
        self.sent += u32::from(!more || aborted);
    }

    /// Returns its outcome.
    pub fn put_in(&mut self, handle: u32, payload: &[u8], state: Value) -> DeliveryState {
        let mut parts = payload.chunks(200_000).peekable();
        while let Some(part) = parts.next() {
            self.part(handle, part, (parts.peek().is_some(), false), state.clone());
        }
        loop {
            match self.next() {
                Performative::Disposition(answer) => return answer.state.unwrap(),
                Performative::Flow(_) => {}
                other => panic!("{other:?}"),
            }
        }
    }

    pub fn put(&mut self, handle: u32, payload: &[u8]) -> DeliveryState {
        self.put_in(handle, payload, NULL)
    }

    /// Returns the transaction's id.
    pub fn declare(&mut self, handle: u32) -> Value {
        Value::Binary(self.put(handle, &command(list(0x31, []))).declared_or(()).unwrap().txn_id)
    }

    pub fn transfer(&mut self) -> (Transfer, Vec<u8>) {
        match self.with_payload() {
            (Performative::Transfer(transfer), payload) => (transfer, payload),
            other => panic!("{other:?}"),
        }
    }

    pub fn message(&mut self) -> Vec<u8> {
        let mut message = Vec::new();
        loop {
            let (transfer, payload) = self.transfer();
            message.extend(payload);
            if !transfer.more {
                return message;
            }
        }
    }

    pub fn settle(&mut self, (first, last): (u32, u32), state: Value) {
        self.send(list(0x15, [true.into(), first.into(), last.into(), true.into(), state]));
    }

    pub fn close(mut self) {
        self.send(list(0x18, []));
        assert!(matches!(self.next(), Performative::Close(close) if close.error.is_none()));
    }
}
