//! A partner that writes the bytes of the channel protocol itself, as `docs/internals/protocol.md`
//! describes them. It shares no code with the agent, and can send what an agent never would.

use super::agent::{Agent, CHANNEL};
use super::checks::TIMEOUT;
use std::io::Read;
use std::net::TcpStream;

const HELLO: u8 = 1;
const ACCEPT: u8 = 3;
const ASK: u8 = 4;
pub const MESSAGE: u8 = 6;
pub const CONFIRM: u8 = 7;
pub const BEGIN: u8 = 17;
pub const PART: u8 = 18;

/// Encodes one tagged field.
pub fn field(tag: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = vec![tag];
    let mut len = value.as_ref().len();
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&out, &[len as u8][..], value.as_ref()].concat()
}

/// Encodes a field that holds a number.
pub fn number(tag: u8, value: u64) -> Vec<u8> {
    field(tag, &value.to_be_bytes()[value.leading_zeros() as usize / 8..])
}

/// Puts the length of `rest` between `head` and `rest`.
fn with_length(head: &[u8], rest: &[u8]) -> Vec<u8> {
    [head, &(rest.len() as u32).to_be_bytes(), rest].concat()
}

pub fn frame(kind: u8, fields: &[Vec<u8>]) -> Vec<u8> {
    with_length(&[kind], &fields.concat())
}

/// Wraps a frame of the handshake in a segment of its own.
pub fn clear(frame: &[u8]) -> Vec<u8> {
    with_length(b"XMQH", &[&[1], frame].concat())
}

/// Splits encoded frames into data segments.
pub fn data(frames: &[u8]) -> Vec<u8> {
    frames.chunks(65535).flat_map(|part| with_length(b"XMQD", &[&[1], part].concat())).collect()
}

/// Returns the frames of a data segment that holds only whole frames. The first byte of each is its
/// kind.
pub fn frames(segment: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = &segment[9..];
    std::iter::from_fn(move || {
        let len = u32::from_be_bytes(*rest.get(1..)?.first_chunk()?);
        rest.split_off(..5 + len as usize)
    })
}

/// Returns LONDON's hello for a channel, with `more` fields at its end.
pub fn hello(channel: &str, more: &[u8]) -> Vec<u8> {
    let names = [(3, "LONDON"), (4, "PARIS"), (5, channel), (6, "sender")];
    let numbers = [
        (1, 1),
        (2, 1),
        (7, 1),
        (8, 1 << 40),
        (9, 65536),
        (10, 1 << 40),
        (11, 1 << 40),
        (12, 10_000),
    ];
    let names = names.map(|(tag, name)| field(tag, name));
    let numbers = numbers.map(|(tag, n)| number(tag, n));
    clear(&frame(HELLO, &[names.concat(), numbers.concat(), field(14, [0; 32]), more.into()]))
}

/// Returns everything that LONDON sends before its first message.
pub fn opening() -> Vec<u8> {
    opening_with(&[])
}

/// Like [`opening`], with `more` fields at the end of the hello.
pub fn opening_with(more: &[u8]) -> Vec<u8> {
    let lane = field(3, [number(1, 4), field(2, [3; 16])].concat());
    let ask = frame(ASK, &[field(1, [1; 16]), field(2, [2; 16]), lane]);
    [hello(CHANNEL, more), clear(&frame(ACCEPT, &[])), data(&ask)].concat()
}

/// Returns the content of a persistent message that has this many properties.
pub fn content(properties: usize, body: &[u8]) -> Vec<u8> {
    let property = |n: usize| field(14, [field(1, n.to_string()), field(2, [0])].concat());
    [number(5, 1), (0..properties).flat_map(property).collect(), field(1, body)].concat()
}

/// Returns a message frame for INBOX at PARIS.
pub fn message(n: u64, content: &[u8]) -> Vec<u8> {
    let envelope = field(3, field(1, "INBOX@PARIS"));
    frame(MESSAGE, &[field(1, [3; 16]), number(2, n), envelope, field(4, content)])
}

pub fn connect(agent: &Agent) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", agent.port)).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream
}

/// Returns everything that the agent sends until it closes the connection. It may close before it
/// has read everything, which resets the connection.
pub fn read_until_closed(mut stream: impl Read) -> String {
    let mut received = Vec::new();
    if let Err(error) = stream.read_to_end(&mut received) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "it has not hung up");
    }
    String::from_utf8_lossy(&received).into()
}
