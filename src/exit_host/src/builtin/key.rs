//! Keys, and the text in which they are kept.

use super::crypto;
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::signature::{Ed25519KeyPair, KeyPair};
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer, pem::PemObject};
use std::fmt;
use x25519_dalek::{PublicKey, StaticSecret};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Secret,
    Ed25519,
    X25519,
}

/// There is no `Debug`, so that none is ever printed.
pub enum Key {
    Secret([u8; 32]),
    Ed25519 { public: [u8; 32], private: Option<Box<Ed25519KeyPair>> },
    X25519 { public: [u8; 32], private: Option<StaticSecret> },
}

/// Names a key without giving it away. The two halves of a pair have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(pub [u8; 8]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// The text of the files of a new key.
pub struct NewKey {
    pub id: KeyId,
    pub private: String,
    pub public: Option<String>,
}

impl Kind {
    /// The DER that comes before the 32 bytes of a private and of a public key (RFC 8410).
    fn der(self) -> ([u8; 16], [u8; 12]) {
        let oid = if self == Self::Ed25519 { 112 } else { 110 };
        (
            [0x30, 46, 2, 1, 0, 0x30, 5, 6, 3, 43, 101, oid, 4, 34, 4, 32],
            [0x30, 42, 0x30, 5, 6, 3, 43, 101, oid, 3, 33, 0],
        )
    }

    pub fn generate(self) -> Result<NewKey, String> {
        let bytes = crypto::random()?;
        let pem = |label, prefix: &[u8], key: &[u8]| {
            let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
            pem::encode_config(&pem::Pem::new(label, [prefix, key].concat()), config)
        };
        let private = match self {
            Self::Secret => hex::encode(bytes) + "\n",
            _ => pem("PRIVATE KEY", &self.der().0, &bytes),
        };
        let key = Key::parse(private.as_bytes()).ok_or("the new key cannot be read back")?;
        let public = key.public().map(|public| pem("PUBLIC KEY", &self.der().1, public));
        Ok(NewKey { id: key.id(), private, public })
    }
}

impl Key {
    /// A secret is 32 bytes in hex or base64. Either half of a pair is PEM, as OpenSSL writes it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.trim_ascii();
        if let Ok(der) = PrivatePkcs8KeyDer::from_pem_slice(text) {
            return Self::private_half(der.secret_pkcs8_der());
        }
        if let Ok(der) = SubjectPublicKeyInfoDer::from_pem_slice(text) {
            let half = |kind: Kind| der.strip_prefix(&kind.der().1)?.try_into().ok();
            return (half(Kind::Ed25519).map(|public| Self::Ed25519 { public, private: None }))
                .or(half(Kind::X25519).map(|public| Self::X25519 { public, private: None }));
        }
        let bytes = hex::decode(text).or_else(|_| BASE64_STANDARD.decode(text));
        bytes.ok()?.try_into().ok().map(Self::Secret)
    }

    fn private_half(der: &[u8]) -> Option<Self> {
        if let Ok(pair) = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der) {
            let public = pair.public_key().as_ref().try_into().ok()?;
            return Some(Self::Ed25519 { public, private: Some(Box::new(pair)) });
        }
        let bytes: [u8; 32] = der.strip_prefix(&Kind::X25519.der().0)?.try_into().ok()?;
        let private = StaticSecret::from(bytes);
        Some(Self::X25519 { public: PublicKey::from(&private).to_bytes(), private: Some(private) })
    }

    fn public(&self) -> Option<&[u8; 32]> {
        match self {
            Self::Secret(_) => None,
            Self::Ed25519 { public, .. } | Self::X25519 { public, .. } => Some(public),
        }
    }

    pub fn id(&self) -> KeyId {
        let (label, bytes) = match self {
            Self::Secret(secret) => ("xmitq secret id", secret),
            Self::Ed25519 { public, .. } => ("xmitq ed25519 id", public),
            Self::X25519 { public, .. } => ("xmitq x25519 id", public),
        };
        let derived = crypto::derive(bytes, &[], &[label.as_bytes()]);
        KeyId(std::array::from_fn(|index| derived[index]))
    }
}
