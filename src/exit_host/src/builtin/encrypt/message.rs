//! Messages. The body, its labels and the properties are hidden; what a hop routes by is not.
//!
//! A sender makes a random session for each connection, and numbers its messages within it. Each
//! message names its session, so it can be opened by itself, at any time and in any order. All
//! that is added goes into the mark, so the body keeps its length and its place within limits.

use super::crypto::{self, Cipher, TAG};
use super::key::{Key, KeyId};
use super::keyring::{self, Keyring, Wanted};
use super::*;
use std::collections::BTreeMap;
use x25519_dalek::{PublicKey, StaticSecret};
use xmitq_core::message::fields::WriteFields;

const LABEL: &[u8] = b"xmitq encrypt messages 1";
/// Messages from many senders may be mixed after a hop.
const MAX_SESSIONS: usize = 1024;

const PAIR: &str = "of an X25519 pair, the receiver names the private file and the sender its .pub; `xmitq key new FILE` makes a secret, and with `--kind x25519` a pair";

/// Random bytes with a secret. With a key pair, a public key made for the occasion.
type Session = [u8; 32];

enum Recipient {
    Secret([u8; 32]),
    Public([u8; 32]),
}

enum Identity {
    Secret([u8; 32]),
    Private { public: [u8; 32], private: StaticSecret },
}

pub fn read(options: &mut Options) -> Configured {
    if options.sends {
        let wanted = Wanted { what: "a shared secret or an X25519 key", remedy: PAIR };
        let keys = Arc::new(Keyring::read(options, &wanted, |key| match key {
            Key::Secret(secret) => Some(Recipient::Secret(secret)),
            Key::X25519 { public, .. } => Some(Recipient::Public(public)),
            Key::Ed25519 { .. } => None,
        })?);
        return maker(move |_| {
            let mut sealer = Sealer { keys: keys.clone(), current: None };
            Rewriter(move |message: &mut Message| sealer.seal(&message.content))
        });
    }
    let wanted = Wanted { what: "a shared secret or a private X25519 key", remedy: PAIR };
    let keys = Arc::new(Keyring::read(options, &wanted, |key| match key {
        Key::Secret(secret) => Some(Identity::Secret(secret)),
        Key::X25519 { public, private } => Some(Identity::Private { public, private: private? }),
        Key::Ed25519 { .. } => None,
    })?);
    let unknown_key = keyring::unknown_key(options)?;
    maker(move |site| {
        let (keys, site, sessions) = (keys.clone(), site.clone(), BTreeMap::new());
        let mut opener = Opener { keys, site, unknown_key, sessions };
        Rewriter(move |message: &mut Message| opener.open(&message.content))
    })
}

/// `recipient` is empty with a secret.
fn cipher(shared: &[u8; 32], session: &Session, recipient: &[u8]) -> Cipher {
    Cipher::new(&crypto::derive(shared, session, &[LABEL, recipient]))
}

/// Ties the ciphertext to its message, so that two cannot be swapped. A hop that could ask for a
/// report, or redirect one, could have the body sent back to it in the clear.
fn associated(headers: &Headers) -> Vec<u8> {
    let mut data = Vec::new();
    headers.id.iter().for_each(|id| id.write(1, &mut data));
    if headers.report != 0 {
        data.number(2, headers.report);
        headers.reply_to.iter().for_each(|address| address.write(3, &mut data));
    }
    data
}

/// Exchanges the parts of two sets of headers that are hidden.
fn swap_hidden(a: &mut Headers, b: &mut Headers) {
    use std::mem::swap;
    swap(&mut a.properties, &mut b.properties);
    swap(&mut a.body_kind, &mut b.body_kind);
    swap(&mut a.content_type, &mut b.content_type);
    swap(&mut a.format, &mut b.format);
    swap(&mut a.charset, &mut b.charset);
    swap(&mut a.amqp, &mut b.amqp);
}

struct Sealer {
    keys: Arc<Keyring<Recipient>>,
    current: Option<Current>,
}

struct Current {
    session: Session,
    cipher: Cipher,
    count: u64,
    volume: u64,
}

impl Current {
    fn new(recipient: &Recipient) -> Result<Self, String> {
        let random = crypto::random()?;
        let (session, cipher) = match recipient {
            Recipient::Secret(secret) => (random, cipher(secret, &random, &[])),
            Recipient::Public(public) => {
                let private = StaticSecret::from(random);
                let session = PublicKey::from(&private).to_bytes();
                let shared =
                    crypto::agree(&private, *public).ok_or("the public key is a weak one")?;
                (session, cipher(&shared, &session, public))
            }
        };
        Ok(Self { session, cipher, count: 0, volume: 0 })
    }
}

impl Sealer {
    fn seal(&mut self, content: &Content) -> Rewritten {
        let (id, recipient) = &self.keys.first;
        self.current.take_if(|current| current.volume >= VOLUME);
        let current = match &mut self.current {
            Some(current) => current,
            none => none
                .insert(Current::new(recipient).map_err(|why| Objection::Halt(Halt::Close(why)))?),
        };
        let (mut headers, mut hidden, body) =
            (content.headers(), Headers::default(), content.body());
        swap_hidden(&mut headers, &mut hidden);
        let inner =
            Content::new(&hidden, body).map_err(|oversized| Objection::Reject(oversized.into()))?;
        let mut sealed = Vec::from(inner.into_encoded());
        (current.count, current.volume) =
            (current.count + 1, current.volume + weight(sealed.len()));
        let tag = current.cipher.seal(current.count, &associated(&headers), &mut sealed);
        let (start, body) = sealed.split_at(sealed.len() - body.len());
        mark::push(&mut headers, mark::ENCRYPTED, |mark| {
            mark.field(1, id.0);
            mark.field(2, current.session);
            mark.number(3, current.count);
            mark.field(4, start);
            mark.field(5, tag);
        });
        rewritten(&headers, body)
    }
}

struct Opener {
    keys: Arc<Keyring<Identity>>,
    site: Arc<ExitContext>,
    unknown_key: fn(String) -> Objection,
    sessions: BTreeMap<(KeyId, Session), Cipher>,
}

fn altered() -> Objection {
    reject("it cannot be decrypted: it was altered after it was encrypted")
}

impl Opener {
    fn cipher(&mut self, id: KeyId, session: Session) -> Result<&Cipher, Objection> {
        if self.sessions.len() >= MAX_SESSIONS {
            self.sessions.clear();
        }
        let entry = match self.sessions.entry((id, session)) {
            std::collections::btree_map::Entry::Occupied(known) => return Ok(known.into_mut()),
            std::collections::btree_map::Entry::Vacant(entry) => entry,
        };
        let key = self.keys.find(id, &self.site);
        Ok(entry.insert(
            match key.map_err(|key| (self.unknown_key)(format!("it is encrypted with {key}")))? {
                Identity::Secret(secret) => cipher(secret, &session, &[]),
                Identity::Private { public, private } => {
                    cipher(&crypto::agree(private, session).ok_or_else(altered)?, &session, public)
                }
            },
        ))
    }

    fn open(&mut self, content: &Content) -> Rewritten {
        let mut headers = content.headers();
        let mark = mark::pop(&mut headers, mark::ENCRYPTED, |mark| {
            let (id, session) =
                (KeyId(mark.need(1, "key")?.array()?), mark.need(2, "session")?.array()?);
            let sealed = [mark.need(4, "start")?.data, content.body()].concat();
            Ok((id, session, mark.number(3)?, sealed, mark.need(5, "tag")?.array::<TAG>()?))
        });
        let (id, session, count, mut data, tag) =
            mark?.ok_or_else(|| reject("it is not encrypted"))?;
        self.cipher(id, session)?
            .open(count, &associated(&headers), &mut data, &tag)
            .ok_or_else(altered)?;
        let inner = Content::decode(data.into()).map_err(|_| altered())?;
        let mut added = inner.headers();
        swap_hidden(&mut headers, &mut added);
        // What hops have added stays, and overrides nothing.
        let hidden: std::collections::BTreeSet<_> =
            headers.properties.iter().map(|(name, _)| name).collect();
        added.properties.retain(|(name, _)| !hidden.contains(name));
        headers.properties.extend(added.properties);
        rewritten(&headers, inner.body())
    }
}
