//! Built-ins in real chains with no agent, for their tests and their fuzz target.

use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::path::Path;
use xmitq_core::config::Config;
use xmitq_core::message::{Envelope, Id, Value};

/// The bytes 0 to 31. The known answers use it as a secret and as both kinds of private key.
pub const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
pub const ED25519: &str = "302e020100300506032b657004220420";
pub const X25519: &str = "302e020100300506032b656e04220420";

pub fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

pub fn private_pem(kind: &str, key: &str) -> String {
    let der = BASE64_STANDARD.encode(bytes(&format!("{kind}{key}")));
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

pub fn screen(exits: &mut ControlExits, message: &Message) -> Result<Message, Refusal> {
    let ExitReply::Messages(mut screening) = exits.call(ExitCall::Messages(vec![message.clone()]))
    else {
        panic!("not a screening");
    };
    assert_eq!(screening.stop, None);
    let verdict = screening.verdicts.remove(0).map_err(|why| *why)?;
    Ok(verdict.map_or_else(|| message.clone(), |changed| *changed))
}

pub fn pass(exits: &mut SegmentExits, hook: Hook, segment: &[u8]) -> Result<Bytes, String> {
    let (mut passed, stop) = exits.run(hook, vec![Bytes::copy_from_slice(segment)]);
    stop.map_or_else(|| Ok(passed.remove(0)), Err)
}

pub fn keyed(exit: &str, file: &str) -> String {
    format!("{{ name = '{exit}', key_file = '{file}' }}")
}

/// One end of a channel from A to B. The end that sends has dialled.
pub struct End {
    plan: ExitPlan,
    site: Arc<ExitContext>,
}

impl End {
    /// `exits` may name the key files `secret`, `ed` and `x`, and `cert`, which `ed` has signed.
    pub fn new(sends: bool, exits: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let signer = rcgen::KeyPair::from_pem(&private_pem(ED25519, KEY)).unwrap();
        let names = rcgen::CertificateParams::new(["A".into(), "B".into()]).unwrap();
        let files = [
            ("secret", KEY.into()),
            ("ed", private_pem(ED25519, KEY)),
            ("x", private_pem(X25519, KEY)),
            ("cert", names.self_signed(&signer).unwrap().pem()),
        ];
        files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
        let (name, role) = match sends {
            true => {
                ("A", "partner = 'B'\ntype = 'sender'\nconnect = 'b:1'\ntransmission_queue = 'T'")
            }
            false => ("B", "partner = 'A'\ntype = 'receiver'"),
        };
        let text = format!(
            "name = '{name}'\nlisten = 'b:1'\n[[queue]]\nname = 'T'\ntype = 'transmission'\n\
             [[channel]]\nname = 'C'\ntls = false\n{role}\n{exits}"
        );
        let def = Config::from_text(&dir.path().join("xmitq.toml"), text)
            .unwrap()
            .channels
            .known
            .remove(0);
        let plan = ExitPlan::load(&def, Path::new("none")).unwrap();
        Self { plan, site: ExitContext::new(&name.parse().unwrap(), &def, sends, None) }
    }

    pub fn control(&self, binding: u8) -> ControlExits {
        let mut exits = ControlExits::new(&self.plan, self.site.clone());
        for call in [ExitCall::Init, ExitCall::Connected(partner(binding))] {
            assert!(matches!(exits.call(call), ExitReply::Ready));
        }
        exits
    }

    pub fn segments(&self, binding: u8) -> SegmentExits {
        let mut exits = SegmentExits::new(&self.plan, self.site.clone());
        exits.init().unwrap();
        exits.connected(&partner(binding)).unwrap();
        exits
    }
}

fn partner(binding: u8) -> Partner {
    Partner { binding: [binding; 32], segment_size: 65536, ..Partner::default() }
}
