//! Encrypts messages from end to end. The body, its format and the properties are hidden. The
//! fields that a hop needs for routing stay visible.
//!
//! A sender makes a random session for each connection, and numbers its messages within it. Each
//! message names its session, so it can be decrypted by itself, at any time and in any order. All
//! that is added goes into the mark, so the body keeps its length and stays within its limits.

use super::history::{History, Seal};
use super::usage::KeyUsage;
use crate::builtin::crypto::{self, Cipher, TAG_LEN};
use crate::builtin::declaration::factory;
use crate::builtin::key::{Key, KeyId};
use crate::builtin::keyring::{Keyring, UnknownKey};
use crate::builtin::mark;
use crate::builtin::options::{Configured, Options};
use crate::builtin::rewrite::{RewriteError, Rewriter, Rewritten, reject, rewritten};
use bytes::Bytes;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::swap;
use std::sync::Arc;
use x25519_dalek::{PublicKey, StaticSecret};
use xmitq_core::message::fields::{Malformed, Record, WriteFields};
use xmitq_core::message::{Content, Headers, Message};
use xmitq_exit_base::{ExitContext, ExitFactory, Halt};

const LABEL: &[u8] = b"xmitq encrypt messages 1";
/// A receiver keeps the keys of this many sessions, since a hop may mix many senders' messages.
const MAX_SESSIONS: usize = 1024;

const KEY_REMEDY: &str = "create a shared secret with `xmitq key new FILE`, or a key pair with \
    `xmitq key new FILE --kind x25519`; with a key pair, the receiving end uses the private key \
    file and the sending end uses the .pub file";

/// With a shared secret this is random bytes. With a key pair it is a public key made for the
/// session.
type SessionId = [u8; 32];

enum EncryptionKey {
    Secret([u8; 32]),
    Public([u8; 32]),
}

enum DecryptionKey {
    Secret([u8; 32]),
    Private { public: [u8; 32], private: StaticSecret },
}

pub fn configure(options: &mut Options) -> Configured<ExitFactory> {
    if options.sends { configure_encryptor(options) } else { configure_decryptor(options) }
}

fn configure_encryptor(options: &mut Options) -> Configured<ExitFactory> {
    let expected = "a shared secret or an X25519 key";
    let keys = Arc::new(Keyring::read(options, expected, KEY_REMEDY, |key| match key {
        Key::Secret(secret) => Some(EncryptionKey::Secret(secret)),
        Key::X25519 { public, .. } => Some(EncryptionKey::Public(public)),
        Key::Ed25519 { .. } => None,
    })?);
    let history = Arc::new(History::new());
    Ok(factory(move |_| {
        let mut encryptor =
            Encryptor { keys: keys.clone(), history: history.clone(), session: None };
        Rewriter(move |message: &mut Message| encryptor.encrypt(&message.content))
    }))
}

fn configure_decryptor(options: &mut Options) -> Configured<ExitFactory> {
    let expected = "a shared secret or a private X25519 key";
    let keys = Arc::new(Keyring::read(options, expected, KEY_REMEDY, |key| match key {
        Key::Secret(secret) => Some(DecryptionKey::Secret(secret)),
        Key::X25519 { public, private } => {
            Some(DecryptionKey::Private { public, private: private? })
        }
        Key::Ed25519 { .. } => None,
    })?);
    let unknown_key = UnknownKey::read(options)?;
    Ok(factory(move |context| {
        let mut decryptor = Decryptor {
            keys: keys.clone(),
            context: context.clone(),
            unknown_key,
            ciphers: BTreeMap::new(),
        };
        Rewriter(move |message: &mut Message| decryptor.decrypt(&message.content))
    }))
}

/// Derives the cipher of a session. `recipient` is the receiver's public key, and is empty with a
/// shared secret.
fn session_cipher(shared: &[u8; 32], session: &SessionId, recipient: &[u8]) -> Cipher {
    Cipher::new(&crypto::derive(shared, session, &[LABEL, recipient]))
}

/// Returns the visible fields that no hop may change. The id ties the ciphertext to its message, so
/// that the ciphertexts of two messages cannot be swapped. A hop that could ask for a report, or
/// redirect a report, could have the body sent back to it unencrypted.
fn associated_data(headers: &Headers) -> Vec<u8> {
    let mut data = Vec::new();
    if let Some(id) = &headers.id {
        id.write(1, &mut data);
    }
    if headers.report != 0 {
        data.number(2, headers.report);
        if let Some(reply_to) = &headers.reply_to {
            reply_to.write(3, &mut data);
        }
    }
    data
}

/// Exchanges the fields that encryption hides.
fn swap_hidden(a: &mut Headers, b: &mut Headers) {
    swap(&mut a.properties, &mut b.properties);
    swap(&mut a.body_kind, &mut b.body_kind);
    swap(&mut a.content_type, &mut b.content_type);
    swap(&mut a.format, &mut b.format);
    swap(&mut a.charset, &mut b.charset);
    swap(&mut a.amqp, &mut b.amqp);
}

struct Encryptor {
    keys: Arc<Keyring<EncryptionKey>>,
    history: Arc<History<Arc<SessionKey>>>,
    session: Option<Session>,
}

struct SessionKey {
    id: SessionId,
    cipher: Cipher,
}

struct Session {
    key: Arc<SessionKey>,
    usage: KeyUsage,
    /// The number of the last message.
    count: u64,
}

impl Session {
    fn new(key: &EncryptionKey) -> Result<Self, String> {
        let random = crypto::random()?;
        let (id, cipher) = match key {
            EncryptionKey::Secret(secret) => (random, session_cipher(secret, &random, &[])),
            EncryptionKey::Public(public) => {
                let private = StaticSecret::from(random);
                let id = PublicKey::from(&private).to_bytes();
                let shared = crypto::agree(&private, *public).ok_or(
                    "the X25519 public key is weak, and cannot be used; create a new key pair with \
                     `xmitq key new FILE --kind x25519`",
                )?;
                (id, session_cipher(&shared, &id, public))
            }
        };
        Ok(Self { key: Arc::new(SessionKey { id, cipher }), usage: KeyUsage::default(), count: 0 })
    }
}

impl Encryptor {
    fn encrypt(&mut self, content: &Content) -> Rewritten {
        let mut headers = content.headers();
        let mut hidden = Headers::default();
        swap_hidden(&mut headers, &mut hidden);
        let body_len = content.body().len();
        let associated = associated_data(&headers);
        let mut data = Vec::from(Content::new(&hidden, content.body())?.into_encoded());
        let seal = match self.seal_as_before(&headers, body_len, &associated, &mut data) {
            Some(seal) => seal,
            None => {
                let seal = self.seal(&associated, &mut data)?;
                self.history.remember(&headers.id, body_len, &seal);
                seal
            }
        };
        let (hidden_headers, body) = data.split_at(data.len() - body_len);
        let (key_id, _) = &self.keys.first;
        mark::push(&mut headers, mark::ENCRYPTED, |mark| {
            mark.field(1, key_id.0);
            mark.field(2, seal.session.id);
            mark.number(3, seal.count);
            mark.field(4, hidden_headers);
            mark.field(5, seal.tag);
        });
        rewritten(&headers, body)
    }

    /// Encrypts in place, with the session's next number.
    fn seal(
        &mut self,
        associated: &[u8],
        data: &mut [u8],
    ) -> Result<Seal<Arc<SessionKey>>, RewriteError> {
        self.session.take_if(|session| session.usage.is_exhausted());
        let session = match &mut self.session {
            Some(session) => session,
            None => {
                let (_, key) = &self.keys.first;
                let session = Session::new(key).map_err(Halt::Close).map_err(RewriteError::Halt)?;
                self.session.insert(session)
            }
        };
        session.count += 1;
        session.usage.add(data.len());
        let tag = session.key.cipher.seal(session.count, associated, data);
        Ok(Seal { session: session.key.clone(), count: session.count, tag })
    }

    /// Encrypts in place as an earlier connection did, if one has encrypted this very message.
    /// Otherwise the data is left as it was.
    fn seal_as_before(
        &self,
        headers: &Headers,
        body_len: usize,
        associated: &[u8],
        data: &mut [u8],
    ) -> Option<Seal<Arc<SessionKey>>> {
        let current_id = self.session.as_ref().map(|session| session.key.id);
        let is_earlier = |session: &Arc<SessionKey>| Some(session.id) != current_id;
        let candidates = self.history.find(&headers.id, body_len, is_earlier);
        candidates
            .into_iter()
            .find(|seal| seal.session.cipher.seal_again(seal.count, associated, data, &seal.tag))
    }
}

/// The fields of the mark that [`Encryptor::encrypt`] adds.
struct EncryptionMark {
    key_id: KeyId,
    session: SessionId,
    count: u64,
    /// The part of the ciphertext that comes before the body.
    hidden_headers: Bytes,
    tag: [u8; TAG_LEN],
}

impl EncryptionMark {
    fn read(mark: &Record) -> Result<Self, Malformed> {
        Ok(Self {
            key_id: KeyId(mark.required(1, "key")?.array()?),
            session: mark.required(2, "session")?.array()?,
            count: mark.number(3)?,
            hidden_headers: mark.required(4, "start")?.bytes(),
            tag: mark.required(5, "tag")?.array()?,
        })
    }
}

struct Decryptor {
    keys: Arc<Keyring<DecryptionKey>>,
    context: Arc<ExitContext>,
    unknown_key: UnknownKey,
    ciphers: BTreeMap<(KeyId, SessionId), Cipher>,
}

fn altered_error() -> RewriteError {
    reject("the message cannot be decrypted, because it was altered after it was encrypted")
}

impl Decryptor {
    fn cipher(&mut self, key_id: KeyId, session: SessionId) -> Result<&Cipher, RewriteError> {
        if self.ciphers.len() >= MAX_SESSIONS {
            self.ciphers.clear();
        }
        let entry = match self.ciphers.entry((key_id, session)) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let key = self.keys.find(key_id, &self.context);
        let key = key.map_err(|unknown| {
            self.unknown_key.error(format!("the message is encrypted with {unknown}"))
        })?;
        let cipher = match key {
            DecryptionKey::Secret(secret) => session_cipher(secret, &session, &[]),
            DecryptionKey::Private { public, private } => {
                let shared = crypto::agree(private, session).ok_or_else(altered_error)?;
                session_cipher(&shared, &session, public)
            }
        };
        Ok(entry.insert(cipher))
    }

    fn decrypt(&mut self, content: &Content) -> Rewritten {
        let mut headers = content.headers();
        let Some(mark) = mark::pop(&mut headers, mark::ENCRYPTED, EncryptionMark::read)? else {
            return Err(reject(
                "the message is not encrypted, but this end accepts only encrypted messages",
            ));
        };
        let mut data = [&mark.hidden_headers, content.body()].concat();
        let cipher = self.cipher(mark.key_id, mark.session)?;
        cipher
            .open(mark.count, &associated_data(&headers), &mut data, &mark.tag)
            .ok_or_else(altered_error)?;
        let inner = Content::decode(data.into()).map_err(|_| altered_error())?;

        // Properties that hops have added stay, but they never override a hidden property.
        let mut added = std::mem::take(&mut headers.properties);
        swap_hidden(&mut headers, &mut inner.headers());
        let hidden: BTreeSet<_> = headers.properties.iter().map(|(name, _)| name).collect();
        added.retain(|(name, _)| !hidden.contains(name));
        headers.properties.extend(added);
        rewritten(&headers, inner.body())
    }
}
