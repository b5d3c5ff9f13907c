//! A caller that writes its own bytes, as `docs/protocol.md` describes them.

use super::*;
use std::io::Read;
use std::net::TcpStream;

pub const MESSAGE: u8 = 6;
pub const CONFIRM: u8 = 7;

pub fn field(tag: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut out, mut len) = (vec![tag], value.as_ref().len());
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&out, &[len as u8][..], value.as_ref()].concat()
}

pub fn number(tag: u8, value: u64) -> Vec<u8> {
    field(tag, &value.to_be_bytes()[value.leading_zeros() as usize / 8..])
}

fn counted(head: &[u8], rest: &[u8]) -> Vec<u8> {
    [head, &(rest.len() as u32).to_be_bytes(), rest].concat()
}

pub fn frame(kind: u8, fields: &[Vec<u8>]) -> Vec<u8> {
    counted(&[kind], &fields.concat())
}

pub fn clear(frame: &[u8]) -> Vec<u8> {
    counted(b"XMQH", &[&[1], frame].concat())
}

pub fn data(frames: &[u8]) -> Vec<u8> {
    frames.chunks(65535).flat_map(|part| counted(b"XMQD", &[&[1], part].concat())).collect()
}

/// Of a data segment that holds only whole ones. Each begins with its kind.
pub fn frames(segment: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = &segment[9..];
    std::iter::from_fn(move || {
        let len = u32::from_be_bytes(*rest.get(1..)?.first_chunk()?);
        rest.split_off(..5 + len as usize)
    })
}

/// LONDON's, with more fields.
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
    let (names, numbers) =
        (names.map(|(tag, name)| field(tag, name)), numbers.map(|(tag, n)| number(tag, n)));
    clear(&frame(1, &[names.concat(), numbers.concat(), field(14, [0; 32]), more.into()]))
}

/// All that LONDON says before its first message.
pub fn opening() -> Vec<u8> {
    let lane = field(3, [number(1, 4), field(2, [3; 16])].concat());
    let ask = frame(4, &[field(1, [1; 16]), field(2, [2; 16]), lane]);
    [hello(CHANNEL, &[]), clear(&frame(3, &[])), data(&ask)].concat()
}

/// A persistent one.
pub fn content(properties: usize, body: &[u8]) -> Vec<u8> {
    let property = |n: usize| field(14, [field(1, n.to_string()), field(2, [0])].concat());
    [number(5, 1), (0..properties).flat_map(property).collect(), field(1, body)].concat()
}

pub fn message(n: u64, content: &[u8]) -> Vec<u8> {
    let envelope = field(3, field(1, "INBOX@PARIS"));
    frame(MESSAGE, &[field(1, [3; 16]), number(2, n), envelope, field(4, content)])
}

pub fn call(agent: &Agent) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", agent.port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// All that the agent says until it hangs up, which it may do before it has read everything.
pub fn last_words(mut stream: impl Read) -> String {
    let mut said = Vec::new();
    if let Err(error) = stream.read_to_end(&mut said) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "it has not hung up");
    }
    String::from_utf8_lossy(&said).into()
}
