//! Tests against what the first release stored and sent. `tests/frozen/README.md` lists the files.

use crate::support::*;
use serde_json::Value as Json;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen").join(name)
}

/// Makes an agent from its frozen configuration. `partner` is the port that it connects to.
fn agent(name: &str, partner: Option<u16>) -> (Agent, Net) {
    let ([agent], mut net) = Net::new([name]);
    let text = fs::read_to_string(frozen(&format!("{}.toml", name.to_lowercase()))).unwrap();
    let own = text.lines().find_map(|line| line.strip_prefix("listen = ")).unwrap();
    let text = text.replace(own, &format!("\"127.0.0.1:{}\"", agent.port));
    let partner = partner.unwrap_or_else(|| net.spare_port());
    agent.replace_config(&text.replace(":1002\"", &format!(":{partner}\"")));
    (agent, net)
}

fn unzip_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for path in from.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let copy = to.join(path.file_stem().unwrap());
        if path.is_dir() {
            unzip_folder(&path, &copy);
        } else {
            let mut original = flate2::read::GzDecoder::new(File::open(path).unwrap());
            std::io::copy(&mut original, &mut File::create(copy).unwrap()).unwrap();
        }
    }
}

fn london(partner: Option<u16>) -> (Agent, Net) {
    let (mut london, net) = agent("LONDON", partner);
    unzip_folder(&frozen("store"), &london.dir.join("data"));
    london.start();
    (london, net)
}

/// Whether `found` equals `expected`, except that its objects may have gained fields.
fn contains_all(found: &Json, expected: &Json) -> bool {
    match (found, expected) {
        (Json::Object(found), Json::Object(expected)) => expected
            .iter()
            .all(|(key, value)| found.get(key).is_some_and(|found| contains_all(found, value))),
        (Json::Array(found), Json::Array(expected)) => {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(a, b)| contains_all(a, b))
        }
        _ => found == expected,
    }
}

#[test]
fn the_store_opens_whole() {
    let (london, _net) = london(None);
    let expected: Json =
        serde_json::from_slice(&fs::read(frozen("expected.json")).unwrap()).unwrap();
    for (command, expected) in expected.as_object().unwrap() {
        let found = Json::from(london.sh(&format!("{command} --json")).json());
        assert!(contains_all(&found, expected), "{command} gives {found}");
    }
    let large: String = (0..200).map(|n| format!("{n:01000}\n")).collect();
    assert!(london.sh("get LARGE --all --lines").text() == large);
    assert_eq!(london.channel()["state"], "stopped");
    assert_eq!(london.sh("subscribe Sport/# --durable fan --all").text(), "1-0");
    london.run(&["put", "INBOX", "with labels", "--dedupe-key", "k1"]).ok();
    london.sh("put INBOX another --dedupe-key k1").fails(1, &["key_reused"]);
    assert_eq!(london.depth("INBOX"), 3);
    let put_back = format!("'{}' put INBOX --dedupe-key k1", env!("CARGO_BIN_EXE_xmitq"));
    let id = london.sh("browse INBOX --json").json().remove(0)["id"].clone();
    london.run(&["get", "INBOX", "--id", id.as_str().unwrap(), "--exec", &put_back]).ok();
    assert_eq!(london.depth("INBOX"), 3);
}

/// Returns the kinds of the whole frames in what one end has sent.
fn frame_kinds(mut sent: &[u8]) -> Vec<u8> {
    let length = |bytes: &[u8], at: usize| {
        Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    let mut frames = Vec::new();
    let mut found = Vec::new();
    while sent.starts_with(b"XMQ")
        && let Some(segment) = length(sent, 4).and_then(|len| sent.split_off(..8 + len))
    {
        frames.extend(&segment[9..]);
    }
    // The local socket has no segments.
    let mut rest = if frames.is_empty() { sent } else { &frames };
    while let Some(frame) = length(rest, 1).and_then(|len| rest.split_off(..5 + len)) {
        found.push(frame[0]);
    }
    found
}

/// Plays the end of a transcript whose lines start with `marker`. Each line is sent once the agent
/// has got as far as the other end had. Returns what the agent has sent.
fn replay(transcript: &str, marker: &str, stream: &mut (impl Read + Write)) -> Vec<u8> {
    let mut recorded = Vec::new();
    let mut received = Vec::new();
    for line in fs::read_to_string(frozen(transcript)).unwrap().lines() {
        let bytes = hex::decode(&line[2..]).unwrap();
        if line.starts_with(marker) {
            stream.write_all(&bytes).unwrap();
            continue;
        }
        recorded.extend(bytes);
        let last = *frame_kinds(&recorded).last().unwrap();
        let count =
            |sent: &[u8]| frame_kinds(sent).into_iter().filter(|&kind| kind == last).count();
        while count(&received) < count(&recorded) {
            let mut more = [0; 4096];
            let len = stream.read(&mut more).unwrap();
            assert!(len > 0, "it has hung up, after {}", String::from_utf8_lossy(&received));
            received.extend(&more[..len]);
        }
    }
    received
}

#[test]
fn a_sender_of_the_first_release_is_understood() {
    let (mut paris, _net) = agent("PARIS", None);
    paris.start();
    let mut stream = raw::connect(&paris);
    replay("channel.txt", ">", &mut stream);
    paris.await_depth("INBOX", 3);
    assert_eq!(bodies(&paris.get_all("INBOX")), ["one", "two", "three"]);
}

#[test]
fn a_receiver_of_the_first_release_is_understood() {
    let paris = TcpListener::bind("127.0.0.1:0").unwrap();
    let (london, _net) = london(Some(paris.local_addr().unwrap().port()));
    london.run(&["channel", "start", CHANNEL]).ok();
    let mut stream = paris.accept().unwrap().0;
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let received = replay("channel.txt", "<", &mut stream);
    london.await_depth("PARIS", 0);
    // The messages are byte for byte what that receiver could read.
    let transcript = fs::read_to_string(frozen("channel.txt")).unwrap();
    let segment = hex::decode(&transcript.lines().nth(4).unwrap()[2..]).unwrap();
    for message in raw::frames(&segment) {
        assert!(received.windows(message.len()).any(|part| part == message));
    }
}

#[test]
fn a_program_of_the_first_release_puts_and_gets() {
    let (mut paris, _net) = agent("PARIS", None);
    paris.start();
    let run = |transcript| {
        let mut socket = UnixStream::connect(paris.dir.join("data/xmitq.sock")).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        replay(transcript, ">", &mut socket)
    };
    run("put.txt");
    let message = paris.sh("browse INBOX --json").json().remove(0);
    assert_eq!((&message["priority"], &message["properties"]["shop"]), (&6.into(), &12.into()));
    assert_has(&String::from_utf8_lossy(&run("get.txt")), &["from a program"]);
    assert_eq!(paris.depth("INBOX"), 0);
}
