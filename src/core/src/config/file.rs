//! Reads configuration files, and the secrets, keys and certificates that they name.

use super::ConfigError;
use crate::message::text::size;
use rustls::pki_types::pem::{self, PemObject};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(super) const MAX_CONFIG_SIZE: u64 = 8 << 20;
/// The limit for a secret, a key or a file of certificates.
const MAX_NAMED_FILE_SIZE: u64 = 4 << 20;

/// What to tell the user when [`parse_pem`] fails.
pub const PEM_REMEDY: &str = "the file must be in PEM format (text from -----BEGIN to -----END), \
                              not DER. It must be complete, and must not be protected by a \
                              password";

pub(super) fn read_agent_config(path: &Path) -> Result<String, ConfigError> {
    let remedy = "set XMITQ_CONFIG to the agent's configuration file, or add `-c FILE` to the \
                  `xmitq` command; if there is no configuration yet, create one with `xmitq init`";
    read_config(path, remedy)
}

/// Reads a configuration file. `remedy` is shown if the file cannot be opened.
pub(super) fn read_config(path: &Path, remedy: &str) -> Result<String, ConfigError> {
    let mut text = String::new();
    let name = path.display();
    match File::open(path).and_then(|file| file.take(MAX_CONFIG_SIZE + 1).read_to_string(&mut text))
    {
        Ok(len) if len as u64 <= MAX_CONFIG_SIZE => Ok(text),
        Ok(_) => Err(ConfigError::new(
            format!(
                "{name} is larger than {}, the limit for a configuration file",
                size(MAX_CONFIG_SIZE)
            ),
            "check that this is the agent's configuration file",
        )),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(ConfigError::new(
            format!("{name} is not UTF-8 text"),
            "save the file with UTF-8 encoding",
        )),
        Err(error) => Err(ConfigError::new(format!("cannot read {name}: {error}"), remedy)),
    }
}

/// Reads a file that a configuration names, and drops any byte-order mark.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let len = File::open(path)?.take(MAX_NAMED_FILE_SIZE + 1).read_to_end(&mut bytes)?;
    if len as u64 > MAX_NAMED_FILE_SIZE {
        return Err(io::Error::other(format!(
            "the file is larger than the limit of {}",
            size(MAX_NAMED_FILE_SIZE)
        )));
    }
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

/// Reads a file as [`read_bytes`] does, and requires it to be UTF-8.
pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(&read_bytes(path)?[..])
}

/// Returns every PEM block of the kind `T`, or `None` if there is none or the file is damaged. The
/// parser's error is dropped, because it may quote a key.
///
/// People concatenate PEM files with no newline or with a byte-order mark between them, and the
/// parser would silently skip the second file. So each block is parsed separately. A file with an
/// incomplete block or with binary data counts as damaged.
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

/// Returns the cryptography with which all certificates and keys are used.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
