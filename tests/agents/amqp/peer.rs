//! An AMQP client that sends exactly what it is told to, on channel 0, and the encoders that it
//! needs.

use super::codes::*;
use crate::support::TIMEOUT;
use fe2o3_amqp_types::definitions::Error;
use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::{Flow, Performative, Transfer};
use serde_amqp::Value;
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use std::io::{Read, Write};
use std::net::TcpStream;

pub const AMQP: &[u8] = b"AMQP\0\x01\0\0";
pub const SASL: &[u8] = b"AMQP\x03\x01\0\0";
pub const DURABLE_HEADER: &[u8] = b"\0\x53\x70\xc0\x02\x01\x41";
pub const NULL: Value = Value::Null;

/// Makes a described list, which is how AMQP encodes performatives and most other types.
pub fn list<const N: usize>(code: u8, fields: [Value; N]) -> Value {
    Value::Described(
        Described { descriptor: Descriptor::Code(code.into()), value: Value::List(fields.into()) }
            .into(),
    )
}

pub fn encode(value: &Value) -> Vec<u8> {
    serde_amqp::to_vec(value).unwrap()
}

/// Encodes a message section that is a map with one entry.
pub fn map(code: u8, key: Value, value: Value) -> Vec<u8> {
    [&[0, 0x53, code][..], &encode(&Value::Map([(key, value)].into_iter().collect()))].concat()
}

/// Encodes a frame. `kind` is 0 for AMQP and 1 for SASL.
pub fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes()[..], &[2, kind, 0, 0], body].concat()
}

/// Encodes a data section.
pub fn data(body: &[u8]) -> Vec<u8> {
    [b"\0\x53\x75\xb0", &(body.len() as u32).to_be_bytes()[..], body].concat()
}

/// Encodes lists within lists, to this depth.
pub fn nested_lists(depth: u32) -> Vec<u8> {
    let open = |below: u32| [&[0xd0][..], &(5 + below * 9).to_be_bytes(), &[0, 0, 0, 1]].concat();
    (0..depth).rev().flat_map(open).chain([0x40]).collect()
}

/// Encodes an amqp-value section, which is how a coordinator gets its commands.
pub fn value_section(value: Value) -> Vec<u8> {
    [&b"\0\x53\x77"[..], &encode(&value)].concat()
}

pub fn error_text(error: Option<Error>) -> String {
    format!("{:?}", error.expect("an error"))
}

/// The place of one transfer frame in its delivery.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// More frames follow.
    More,
    Last,
    /// The delivery is given up.
    Aborted,
}

pub struct Peer {
    pub stream: TcpStream,
    deliveries_sent: u32,
    transfers_received: u32,
    /// The incoming window that this client announces in its flow frames.
    pub window: u32,
}

impl Peer {
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, deliveries_sent: 0, transfers_received: 0, window: 1 << 30 }
    }

    /// Connects, opens the connection, and begins a session.
    pub fn open(port: u16) -> Self {
        let mut peer = Self::connect(port);
        peer.open_connection();
        peer.send(list(BEGIN, [NULL, 0u32.into(), peer.window.into(), 9u32.into()]));
        assert!(matches!(peer.next(), Performative::Begin(_)));
        peer
    }

    /// Exchanges the protocol header and the open frames. This client accepts frames of 512 bytes.
    pub fn open_connection(&mut self) {
        self.write(AMQP);
        self.send(list(OPEN, ["test".into(), NULL, 512u32.into()]));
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

    pub fn read_to_close(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.stream.read_to_end(&mut bytes).unwrap();
        bytes
    }

    pub fn read_frame_body(&mut self) -> Vec<u8> {
        let len = u32::from_be_bytes(self.read(8)[..4].try_into().unwrap());
        assert!(len <= 512);
        self.read(len as usize - 8)
    }

    fn next_with_payload(&mut self) -> (Performative, Vec<u8>) {
        let body = self.read_frame_body();
        let performative = serde_amqp::from_slice(&body).unwrap();
        let is_transfer = matches!(performative, Performative::Transfer(_));
        self.transfers_received += u32::from(is_transfer);
        let payload =
            if is_transfer { body[5 + usize::from(body[4])..].to_vec() } else { Vec::new() };
        (performative, payload)
    }

    pub fn next(&mut self) -> Performative {
        self.next_with_payload().0
    }

    /// Reads the close that must come next, and returns its error.
    pub fn close_error(&mut self) -> String {
        match self.next() {
            Performative::Close(close) => error_text(close.error),
            other => panic!("{other:?}"),
        }
    }

    /// Reads the detach that must come next, and returns its error.
    pub fn detach_error(&mut self) -> String {
        match self.next() {
            Performative::Detach(detach) => error_text(detach.error),
            other => panic!("{other:?}"),
        }
    }

    pub fn attach(
        &mut self,
        handle: u32,
        receives: bool,
        source: Value,
        target: Value,
        max_size: u64,
    ) {
        let name = handle.to_string().into();
        let count = 0u32.into();
        self.send(list(
            ATTACH,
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
                max_size.into(),
            ],
        ));
        assert!(matches!(self.next(), Performative::Attach(_)));
    }

    /// Attaches a sending link. With no address, the link goes to the transaction coordinator.
    pub fn attach_sender(&mut self, handle: u32, address: Option<&str>) {
        let target = match address {
            Some(address) => list(TARGET, [address.into()]),
            None => list(COORDINATOR, []),
        };
        self.attach(handle, false, NULL, target, 0);
        assert!(matches!(self.next(), Performative::Flow(_)));
    }

    pub fn attach_receiver(&mut self, handle: u32, address: &str, max_size: u64) {
        self.attach(handle, true, list(SOURCE, [address.into()]), NULL, max_size);
    }

    /// `count` is the number of messages that this client has received on the link.
    pub fn grant_credit(&mut self, handle: u32, count: u32, credit: u32, drain: bool) {
        let [transfers_received, window, handle, count, credit] =
            [self.transfers_received, self.window, handle, count, credit].map(Value::from);
        self.send(list(
            FLOW,
            [
                transfers_received,
                window,
                0u32.into(),
                9u32.into(),
                handle,
                count,
                credit,
                NULL,
                drain.into(),
            ],
        ));
    }

    pub fn next_flow(&mut self) -> Flow {
        match self.next() {
            Performative::Flow(flow) => flow,
            other => panic!("{other:?}"),
        }
    }

    /// Asserts that nothing else is on its way. It attaches and detaches a link, and the agent
    /// replies to that only after the store has handled all earlier requests.
    pub fn assert_quiet(&mut self) {
        self.send(list(
            ATTACH,
            [
                "quiet".into(),
                99u32.into(),
                false.into(),
                NULL,
                NULL,
                NULL,
                list(TARGET, ["INBOX".into()]),
            ],
        ));
        assert!(matches!(self.next(), Performative::Attach(_)));
        self.next_flow();
        self.send(list(DETACH, [99u32.into(), true.into()]));
        assert!(matches!(self.next(), Performative::Detach(_)));
    }

    pub fn send_transfer(&mut self, handle: u32, payload: &[u8], part: Part, state: Value) {
        let more = part == Part::More;
        let aborted = part == Part::Aborted;
        let tag = Value::Binary(vec![0].into());
        let format = 0u32.into();
        let fields = [
            handle.into(),
            self.deliveries_sent.into(),
            tag,
            format,
            NULL,
            more.into(),
            NULL,
            state,
            NULL,
            aborted.into(),
        ];
        self.write(&frame(0, &[encode(&list(TRANSFER, fields)), payload.to_vec()].concat()));
        self.deliveries_sent += u32::from(!more || aborted);
    }

    /// Sends a whole message, and returns its outcome.
    pub fn put_with_state(&mut self, handle: u32, payload: &[u8], state: Value) -> DeliveryState {
        let mut chunks = payload.chunks(200_000).peekable();
        while let Some(chunk) = chunks.next() {
            let part = if chunks.peek().is_some() { Part::More } else { Part::Last };
            self.send_transfer(handle, chunk, part, state.clone());
        }
        loop {
            match self.next() {
                Performative::Disposition(disposition) => return disposition.state.unwrap(),
                Performative::Flow(_) => {}
                other => panic!("{other:?}"),
            }
        }
    }

    pub fn put(&mut self, handle: u32, payload: &[u8]) -> DeliveryState {
        self.put_with_state(handle, payload, NULL)
    }

    /// Declares a transaction, and returns its id.
    pub fn declare(&mut self, handle: u32) -> Value {
        Value::Binary(
            self.put(handle, &value_section(list(DECLARE, []))).declared_or(()).unwrap().txn_id,
        )
    }

    pub fn next_transfer(&mut self) -> (Transfer, Vec<u8>) {
        match self.next_with_payload() {
            (Performative::Transfer(transfer), payload) => (transfer, payload),
            other => panic!("{other:?}"),
        }
    }

    /// Reads transfers until a message is complete.
    pub fn next_message(&mut self) -> Vec<u8> {
        let mut message = Vec::new();
        loop {
            let (transfer, payload) = self.next_transfer();
            message.extend(payload);
            if !transfer.more {
                return message;
            }
        }
    }

    pub fn settle(&mut self, first: u32, last: u32, state: Value) {
        self.send(list(DISPOSITION, [true.into(), first.into(), last.into(), true.into(), state]));
    }

    pub fn close(mut self) {
        self.send(list(CLOSE, []));
        assert!(matches!(self.next(), Performative::Close(close) if close.error.is_none()));
    }
}
