//! Runs built-ins in real chains with no agent, for their tests and their fuzz target.

use crate::{ControlExits, ExitContext, ExitPlan, Hook, SegmentExits};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use std::sync::Arc;
use xmitq_core::config::Config;
use xmitq_core::exit_call::{ExitCall, ExitReply, Partner};
use xmitq_core::message::{Content, Envelope, Headers, Id, Message, Refusal, Value};

/// The bytes 0 to 31. The test vectors use them as a secret and as both kinds of private key.
pub const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
/// The DER that comes before a private Ed25519 key, in hex.
pub const ED25519_PREFIX: &str = "302e020100300506032b657004220420";
/// The DER that comes before a private X25519 key, in hex.
pub const X25519_PREFIX: &str = "302e020100300506032b656e04220420";

pub fn from_hex(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

pub fn private_pem(der_prefix: &str, key: &str) -> String {
    let der = BASE64_STANDARD.encode(from_hex(&format!("{der_prefix}{key}")));
    format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n")
}

pub fn message(body: &[u8]) -> Message {
    let headers = Headers {
        id: Some(Id::String("m1".into())),
        properties: vec![("shop".into(), Value::String("12".into()))],
        ..Headers::default()
    };
    let envelope = Envelope { destination: "Q@B".parse().ok(), ..Envelope::default() };
    Message { envelope, content: Content::new(&headers, body).unwrap() }
}

pub fn run_message(exits: &mut ControlExits, message: &Message) -> Result<Message, Refusal> {
    let ExitReply::Messages(mut reply) = exits.call(ExitCall::Messages(vec![message.clone()]))
    else {
        panic!("the reply has no verdicts");
    };
    assert_eq!(reply.stop, None);
    let verdict = reply.verdicts.remove(0).map_err(|refusal| *refusal)?;
    Ok(verdict.map_or_else(|| message.clone(), |changed| *changed))
}

pub fn run_segment(exits: &mut SegmentExits, hook: Hook, segment: &[u8]) -> Result<Bytes, String> {
    let (mut passed, stop) = exits.run(hook, vec![Bytes::copy_from_slice(segment)]);
    stop.map_or_else(|| Ok(passed.remove(0)), Err)
}

/// Returns the TOML that names an exit with a key file.
pub fn keyed(exit: &str, file: &str) -> String {
    format!("{{ name = '{exit}', key_file = '{file}' }}")
}

/// One end of a channel from A to B. The end that sends has opened the connection.
pub struct ChannelEnd {
    plan: ExitPlan,
    context: Arc<ExitContext>,
}

impl ChannelEnd {
    /// `exits` may name the key files `secret`, `ed` and `x`, and `cert`, which `ed` has signed.
    pub fn new(sends: bool, exits: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let signer = rcgen::KeyPair::from_pem(&private_pem(ED25519_PREFIX, KEY)).unwrap();
        let names = rcgen::CertificateParams::new(["A".into(), "B".into()]).unwrap();
        let files = [
            ("secret", KEY.into()),
            ("ed", private_pem(ED25519_PREFIX, KEY)),
            ("x", private_pem(X25519_PREFIX, KEY)),
            ("cert", names.self_signed(&signer).unwrap().pem()),
        ];
        for (name, text) in files {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let (name, role) = if sends {
            ("A", "partner = 'B'\ntype = 'sender'\nconnect = 'b:1'\ntransmission_queue = 'T'")
        } else {
            ("B", "partner = 'A'\ntype = 'receiver'")
        };
        let text = format!(
            "name = '{name}'\nlisten = 'b:1'\n[[queue]]\nname = 'T'\ntype = 'transmission'\n\
             [[channel]]\nname = 'C'\ntls = false\n{role}\n{exits}"
        );
        let mut config = Config::from_text(&dir.path().join("xmitq.toml"), text).unwrap();
        let def = config.channels.known.remove(0);
        let plan = ExitPlan::load(&def, &config.exit_paths).unwrap();
        Self { plan, context: ExitContext::new(&name.parse().unwrap(), &def, sends, None) }
    }

    /// Starts the control exits on a connection whose binding repeats one byte.
    pub fn control(&self, binding: u8) -> ControlExits {
        let mut exits = ControlExits::new(&self.plan, self.context.clone());
        for call in [ExitCall::Init, ExitCall::Connected(partner(binding))] {
            assert!(matches!(exits.call(call), ExitReply::Ready));
        }
        exits
    }

    /// Starts the segment exits on a connection whose binding repeats one byte.
    pub fn segments(&self, binding: u8) -> SegmentExits {
        let mut exits = SegmentExits::new(&self.plan, self.context.clone());
        exits.init().unwrap();
        exits.connected(&partner(binding)).unwrap();
        exits
    }
}

fn partner(binding: u8) -> Partner {
    Partner { binding: [binding; 32], segment_size: 65536, ..Partner::default() }
}
