//! The built-ins in real chains, with no agent. `tests/agents/built_ins` has them on channels.

mod messages;
mod segments;
mod vectors;

use super::*;
use crate::config::Config;
use crate::message::{Envelope, Id, Value};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::path::Path;

/// The bytes 0 to 31. The known answers use it as a secret and as both kinds of private key.
const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
const ED25519: &str = "302e020100300506032b657004220420";
const X25519: &str = "302e020100300506032b656e04220420";

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

fn private_pem(kind: &str, key: &str) -> String {
    let der = BASE64_STANDARD.encode(bytes(&format!("{kind}{key}")));
    format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n")
}

/// One end of a channel from A to B. `exits` may name the key files `secret`, `ed` and `x`.
fn end(sends: bool, exits: &str) -> (Plan, Arc<Site>) {
    let dir = tempfile::tempdir().unwrap();
    let keys = [
        ("secret", KEY.into()),
        ("ed", private_pem(ED25519, KEY)),
        ("x", private_pem(X25519, KEY)),
    ];
    keys.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
    let (name, role) = match sends {
        true => ("A", "partner = 'B'\ntype = 'sender'\nconnect = 'b:1'\ntransmission_queue = 'T'"),
        false => ("B", "partner = 'A'\ntype = 'receiver'"),
    };
    let text = format!(
        "name = '{name}'\nlisten = 'b:1'\n[[queue]]\nname = 'T'\ntype = 'transmission'\n\
         [[channel]]\nname = 'C'\ntls = false\n{role}\n{exits}"
    );
    let def =
        Config::from_text(&dir.path().join("xmitq.toml"), text).unwrap().channels.known.remove(0);
    let plan = Plan::load(&def, Path::new("none")).unwrap();
    (plan, Site::new(&name.parse().unwrap(), &def, sends, None))
}

fn control(sends: bool, exits: &str) -> ControlExits {
    let (plan, site) = end(sends, exits);
    let mut exits = ControlExits::new(&plan, site);
    assert!(matches!(exits.call(Call::Init), Reply::Ready));
    exits
}

fn message(body: &[u8]) -> Message {
    let headers = Headers {
        id: Some(Id::String("m1".into())),
        properties: vec![("shop".into(), Value::String("12".into()))],
        ..Headers::default()
    };
    let envelope = Envelope { destination: "Q@B".parse().ok(), ..Envelope::default() };
    Message { envelope, content: Content::new(&headers, body).unwrap() }
}

fn edited(message: &Message, edit: impl FnOnce(&mut Headers, &mut Vec<u8>)) -> Message {
    let (mut headers, mut body) = (message.content.headers(), message.content.body().to_vec());
    edit(&mut headers, &mut body);
    Message { content: Content::new(&headers, &body).unwrap(), ..message.clone() }
}

fn screen(exits: &mut ControlExits, message: &Message) -> Result<Message, Refusal> {
    let Reply::Messages(mut screening) = exits.call(Call::Messages(vec![message.clone()])) else {
        panic!("not a screening");
    };
    assert_eq!(screening.stop, None);
    let verdict = screening.verdicts.remove(0).map_err(|why| *why)?;
    Ok(verdict.map_or_else(|| message.clone(), |changed| *changed))
}

/// Through one new instance.
fn through(sends: bool, exit: &str, message: &Message) -> Result<Message, Refusal> {
    screen(&mut control(sends, &format!("message_exits = [{exit}]")), message)
}

fn segments(dialled: bool, binding: u8, list: &str) -> SegmentExits {
    let (plan, site) = end(dialled, &format!("send_receive_exits = [{list}]"));
    let mut exits = SegmentExits::new(&plan, site);
    exits.init().unwrap();
    let partner = Partner { certificate: None, binding: [binding; 32], segment_size: 65536 };
    exits.connected(&partner).unwrap();
    exits
}

fn pass(exits: &mut SegmentExits, hook: Hook, segment: &[u8]) -> Result<Bytes, String> {
    let (mut passed, stop) = exits.run(hook, vec![Bytes::copy_from_slice(segment)]);
    stop.map_or_else(|| Ok(passed.remove(0)), Err)
}

fn keyed(exit: &str, file: &str) -> String {
    format!("{{ name = '{exit}', key_file = '{file}' }}")
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[test]
fn backoff_grows_to_its_cap_and_gives_up_as_told() {
    let delays = |settings: &str, reason: Reason| {
        let mut exits = control(false, &format!("retry_exit = {{ name = 'backoff'{settings} }}"));
        [1, 2, 3, 4, 5, u32::MAX].map(|attempts| {
            let failure =
                Failure { message: message(b""), why: reason.clone().because(""), attempts };
            match exits.call(Call::Retry(Box::new(failure))) {
                Reply::Retry { retry: Retry::After(delay), .. } => delay.as_millis(),
                Reply::Retry { retry: Retry::GiveUp, .. } => 0,
                other => panic!("{other:?}"),
            }
        })
    };
    assert_eq!(delays("", Reason::QueueFull), [1000, 2000, 4000, 8000, 16000, 60000]);
    assert_eq!(delays("", Reason::UnknownQueue), [0; 6]);
    let all =
        ", delay = '250ms', factor = 3, cap = '5s', attempts = 4, reasons = ['Unknown_Queue']";
    assert_eq!(delays(all, Reason::UnknownQueue), [250, 750, 2250, 5000, 0, 0]);
    assert_eq!(delays(all, Reason::QueueFull), [0; 6]);
}
