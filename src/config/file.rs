//! The text files that a configuration names: secrets, keys and certificates.

use rustls::pki_types::pem::PemObject;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE: u64 = 4 << 20;

pub const PEM_REMEDY: &str =
    "it must be whole, in PEM (text from -----BEGIN to -----END), and have no password";

/// Without a byte-order mark.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE {
        return Err(io::Error::other(format!(
            "it is over {}",
            crate::message::text::size(MAX_FILE)
        )));
    }
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(&read_bytes(path)?[..])
}

/// At least one. What the parser says is not kept, since it may quote a key.
pub fn parse_pem<T: PemObject>(text: &[u8]) -> Option<Vec<T>> {
    T::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok().filter(|found| !found.is_empty())
}

/// What certificates and their keys are used through.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
