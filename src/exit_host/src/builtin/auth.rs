//! `auth`: both ends prove that they have a shared key.

use super::challenge::{Credentials, dialogues};
use super::key::KeyId;
use super::keyring::Keyring;
use super::*;
use ring::hmac;

pub const EXIT: Builtin = Builtin {
    name: Secrets::NAME,
    hooks: &[Hook::Security],
    settings: &["key_file", "key"],
    read: |options| dialogues(Secrets(Keyring::secrets(options)?)),
};

const LABEL: &str = "xmitq auth 1";

struct Secrets(Keyring<[u8; 32]>);

impl Credentials for Secrets {
    const NAME: &str = "auth";

    fn prove(&self, transcript: &[u8]) -> Result<Vec<u8>, String> {
        let (id, secret) = &self.0.first;
        Ok([&id.0, hmac::sign(&crypto::mac_key(secret, LABEL), transcript).as_ref()].concat())
    }

    fn verify(&self, transcript: &[u8], proof: &Bytes, site: &ExitContext) -> Result<(), String> {
        let partner = &site.partner;
        let wrong = || {
            format!(
                "the proof of {partner} is wrong: it lacks the key that it names, or something on the way has changed the handshake"
            )
        };
        let (id, mac) = proof.split_first_chunk().ok_or_else(wrong)?;
        let secret =
            self.0.find(KeyId(*id), site).map_err(|key| format!("{partner} uses {key}"))?;
        hmac::verify(&crypto::mac_key(secret, LABEL), transcript, mac).map_err(|_| wrong())
    }
}
