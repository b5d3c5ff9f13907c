//! The exit `auth`, with which both ends prove that they have a shared key.

use super::challenge::{Authenticator, dialogue_factory};
use super::crypto;
use super::declaration::BuiltIn;
use super::key::KeyId;
use super::keyring::Keyring;
use bytes::Bytes;
use ring::hmac;
use xmitq_exit_base::{ExitContext, Hook};

pub const EXIT: BuiltIn = BuiltIn {
    name: Secrets::NAME,
    hooks: &[Hook::Security],
    settings: &["key_file", "key"],
    capabilities: &[],
    configure: |options| Ok(dialogue_factory(Secrets(Keyring::read_secrets(options)?))),
};

const LABEL: &str = "xmitq auth 1";

/// A proof is the id of a secret, and then an HMAC of the transcript.
struct Secrets(Keyring<[u8; 32]>);

impl Authenticator for Secrets {
    const NAME: &str = "auth";

    fn prove(&self, transcript: &[u8]) -> Result<Vec<u8>, String> {
        let (id, secret) = &self.0.first;
        let mac = hmac::sign(&crypto::mac_key(secret, LABEL), transcript);
        Ok([&id.0, mac.as_ref()].concat())
    }

    fn verify(
        &self,
        transcript: &[u8],
        proof: &Bytes,
        context: &ExitContext,
    ) -> Result<(), String> {
        let partner = &context.partner;
        let wrong_proof = || {
            format!(
                "{partner} failed authentication: either it does not have the key that it claims \
                 to have, or the handshake was changed in transit"
            )
        };
        let (id, mac) = proof.split_first_chunk().ok_or_else(wrong_proof)?;
        let secret = self.0.find(KeyId(*id), context);
        let secret = secret.map_err(|unknown| format!("{partner} uses {unknown}"))?;
        hmac::verify(&crypto::mac_key(secret, LABEL), transcript, mac).map_err(|_| wrong_proof())
    }
}
