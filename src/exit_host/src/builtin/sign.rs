//! `sign`: signs each message where it leaves, and verifies it where it arrives.

use super::key::{Key, KeyId};
use super::keyring::{self, Keyring, Wanted};
use super::*;
use ring::hmac;
use ring::signature::{ED25519, Ed25519KeyPair, UnparsedPublicKey};
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::{Address, Topic};

pub const EXIT: Builtin = Builtin {
    name: "sign",
    hooks: &[Hook::Message],
    settings: &["key_file", "key", "unknown_key", "redirected"],
    read: |options| if options.sends { signer(options) } else { verifier(options) },
};

const LABEL: &str = "xmitq sign 1";
const PAIR: &str = "of an Ed25519 pair, the sender names the private file and the receiver its .pub; `xmitq key new FILE` makes a secret, and with `--kind ed25519` a pair";

/// The key decides the algorithm, so a message cannot choose a weaker one.
enum Algorithm<K> {
    Hmac(hmac::Key),
    Ed25519(K),
}

fn signer(options: &mut Options) -> Configured {
    options.refuse("redirected", "at the end that signs")?;
    let wanted = Wanted { what: "a shared secret or a private Ed25519 key", remedy: PAIR };
    let keys = Arc::new(Keyring::read(options, &wanted, |key| match key {
        Key::Secret(secret) => Some(Algorithm::Hmac(crypto::mac_key(&secret, LABEL))),
        Key::Ed25519 { private, .. } => private.map(Algorithm::Ed25519),
        Key::X25519 { .. } => None,
    })?);
    maker(move |_| {
        let keys = keys.clone();
        Rewriter(move |message: &mut Message| sign(message, &keys.first))
    })
}

fn verifier(options: &mut Options) -> Configured {
    let wanted = Wanted { what: "a shared secret or an Ed25519 key", remedy: PAIR };
    let keys = Arc::new(Keyring::read(options, &wanted, |key| match key {
        Key::Secret(secret) => Some(Algorithm::Hmac(crypto::mac_key(&secret, LABEL))),
        Key::Ed25519 { public, .. } => Some(Algorithm::Ed25519(public)),
        Key::X25519 { .. } => None,
    })?);
    let unknown_key = keyring::unknown_key(options)?;
    let restores = options.keyword("redirected", &[("reject", false), ("restore", true)])?;
    maker(move |site| {
        let (keys, site) = (keys.clone(), site.clone());
        Rewriter(move |message: &mut Message| {
            verify(message, restores, |id| {
                keys.find(id, &site).map_err(|key| unknown_key(format!("it is signed with {key}")))
            })
        })
    })
}

fn sign(
    Message { envelope, content }: &Message,
    (id, key): &(KeyId, Algorithm<Box<Ed25519KeyPair>>),
) -> Rewritten {
    let (mut headers, destination) = (content.headers(), envelope.destination.as_ref());
    let form = form(*id, destination, &headers, content.body());
    mark::push(&mut headers, mark::SIGNATURE, |mark| {
        mark.field(1, id.0);
        destination.iter().for_each(|destination| destination.write(2, mark));
        match key {
            Algorithm::Hmac(key) => mark.field(3, hmac::sign(key, &form)),
            Algorithm::Ed25519(pair) => mark.field(3, pair.sign(&form)),
        }
    });
    rewritten(&headers, content.body())
}

/// With `restores`, the message goes where it was signed for, whatever a hop has made of that.
fn verify<'a>(
    Message { envelope, content }: &mut Message,
    restores: bool,
    find: impl FnOnce(KeyId) -> Result<&'a Algorithm<[u8; 32]>, Objection>,
) -> Rewritten {
    let mut headers = content.headers();
    let mark = mark::pop(&mut headers, mark::SIGNATURE, |mark| {
        Ok((
            KeyId(mark.need(1, "key")?.array()?),
            mark.text(2)?,
            mark.need(3, "signature")?.bytes(),
        ))
    });
    let (id, signed_for, signature) = mark?.ok_or_else(|| {
        reject(match headers.property(mark::ENCRYPTED) {
            Some(_) => "it is unsigned, or was signed before it was encrypted; both ends need the same order in `message_exits`",
            None => "it is unsigned",
        })
    })?;
    let form = form(id, signed_for.as_ref(), &headers, content.body());
    let verified = match find(id)? {
        Algorithm::Hmac(key) => hmac::verify(key, &form, &signature),
        Algorithm::Ed25519(public) => {
            UnparsedPublicKey::new(&ED25519, public).verify(&form, &signature)
        }
    };
    verified.map_err(|_| {
        reject(format!("it was altered: its signature by the key {id} does not match. An exit that comes after `sign` at one end only does that too"))
    })?;
    if restores {
        envelope.destination = signed_for;
    } else if signed_for != envelope.destination {
        let shown = |address: &Option<Address>| {
            address.as_ref().map_or("nowhere".into(), Address::to_string)
        };
        let (from, to) = (shown(&signed_for), shown(&envelope.destination));
        return Err(reject(format!(
            "it was redirected: it is signed for {from}, and bound for {to}"
        )));
    }
    rewritten(&headers, content.body())
}

/// What is signed. It is written out here, apart from how messages are encoded, so that a field
/// that a later version adds cannot change it.
fn form(key: KeyId, destination: Option<&Address>, headers: &Headers, body: &[u8]) -> Vec<u8> {
    let mut form = Vec::with_capacity(256);
    form.field(1, LABEL);
    form.field(2, key.0);
    for (tag, id) in [(3, &headers.id), (4, &headers.correlation_id), (5, &headers.group)] {
        id.iter().for_each(|id| id.write(tag, &mut form));
    }
    let addresses = [destination, headers.addressed_to.as_ref(), headers.reply_to.as_ref()];
    for (tag, address) in (6..).zip(addresses) {
        address.iter().for_each(|address| address.write(tag, &mut form));
    }
    let Headers { context, message_type, content_type, format, charset, .. } = headers;
    for (tag, text) in (9..).zip([&context.user, message_type, content_type, format, charset]) {
        form.optional(tag, text.as_ref());
    }
    form.number(14, headers.body_kind.0);
    form.optional_number(15, headers.sequence);
    form.number(16, headers.last_in_group);
    for (name, value) in &headers.properties {
        form.field(17, name);
        value.write(18, &mut form);
    }
    form.field(19, crypto::sha256(body));
    form.nonzero(20, headers.report);
    for (tag, topic) in (21..).zip([&headers.topic, &headers.reply_topic]) {
        form.optional(tag, topic.as_ref().map(Topic::as_str));
    }
    form.optional(23, headers.amqp.as_ref());
    form
}
