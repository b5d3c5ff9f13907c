//! The text files that a configuration names: secrets, keys and certificates.

use rustls::pki_types::pem::{self, PemObject};
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE: u64 = 4 << 20;

pub const PEM_REMEDY: &str =
    "it must be whole, in PEM (text from -----BEGIN to -----END) and not DER, and have no password";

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

/// Returns every block of the wanted kind, and at least one. What the parser says is not kept,
/// since it may quote a key.
///
/// Files get joined with no newline or with a byte-order mark between them, and the parser would
/// pass over the second. So each block is cut out first, and none may be incomplete or binary.
pub fn parse_pem<T: PemObject>(bytes: &[u8]) -> Option<Vec<T>> {
    const BEGIN: &str = "-----BEGIN";
    let text = String::from_utf8_lossy(bytes);
    if text.contains('\0') || text.matches(BEGIN).count() != text.matches("-----END").count() {
        return None;
    }
    let mut found = Vec::new();
    for block in text.split(BEGIN).skip(1) {
        let lines: Vec<_> = block.lines().map(str::trim_end).collect();
        let block = format!("{BEGIN}{}\n", lines.join("\n"));
        match T::from_pem_slice(block.as_bytes()) {
            Ok(item) => found.push(item),
            Err(pem::Error::NoItemsFound) => {}
            Err(_) => return None,
        }
    }
    (!found.is_empty()).then_some(found)
}

/// What certificates and their keys are used through.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
