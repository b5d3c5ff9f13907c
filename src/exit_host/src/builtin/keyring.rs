//! The keys that a built-in is given.

use super::key::{Key, KeyId};
use super::options::{Configured, FileContents, Options, SettingValue};
use super::rewrite::{RewriteError, reject};
use xmitq_exit_base::{ExitContext, Halt};

/// This end uses the first key, and accepts any of them from the partner. That lets an operator
/// replace a key at one end at a time.
pub struct Keyring<K> {
    pub first: (KeyId, K),
    others: Vec<(KeyId, K)>,
}

impl Keyring<[u8; 32]> {
    /// Reads keys that must all be shared secrets.
    pub fn read_secrets(options: &mut Options) -> Configured<Self> {
        let remedy =
            "create a shared secret with `xmitq key new FILE`, and copy the file to both ends";
        Self::read(options, "a shared secret", remedy, |key| match key {
            Key::Secret(secret) => Some(secret),
            Key::Ed25519 { .. } | Key::X25519 { .. } => None,
        })
    }
}

impl<K> Keyring<K> {
    /// Reads the setting `key` or `key_file`. `convert` turns a key into what the exit works with,
    /// or refuses it. The error for a wrong key says that the exit needs `expected`.
    pub fn read(
        options: &mut Options,
        expected: &str,
        remedy: &str,
        convert: impl Fn(Key) -> Option<K>,
    ) -> Configured<Self> {
        if options.sends || !options.is_for_messages() {
            options
                .refuse_if_given("unknown_key", "except in `message_exits` at the receiving end")?;
        }
        let is_inline = options.is_given("key");
        let setting = if is_inline { "key" } else { "key_file" };
        let sources = if is_inline { inline_keys(options)? } else { read_key_files(options)? };
        let mut keys = Vec::new();
        let mut confidential_flags = Vec::new();
        for FileContents { label, bytes } in sources {
            let error =
                |problem: &str| options.error(setting, format!("{label} {problem}"), remedy);
            let Some(key) = Key::parse(&bytes) else {
                return Err(error(
                    "does not contain a supported key: a shared secret must be 32 bytes in hex or \
                     base64, and an Ed25519 or X25519 key must be PEM with no password",
                ));
            };
            confidential_flags.push(key.is_confidential());
            let id = key.id();
            let actual = key.describe();
            let Some(key) = convert(key) else {
                return Err(error(&format!(
                    "contains {actual}, but the exit needs {expected} here"
                )));
            };
            keys.push((id, key));
        }
        if keys.is_empty() {
            return Err(options.error(
                "",
                format!("`key_file` is missing; the exit needs {expected}"),
                remedy,
            ));
        }
        if !is_inline {
            options.note_secret_files(setting, |index| confidential_flags[index]);
        }
        options.key_ids = keys.iter().map(|(id, _)| id.to_string()).collect();
        let first = keys.remove(0);
        Ok(Self { first, others: keys })
    }

    fn all(&self) -> impl Iterator<Item = &(KeyId, K)> {
        std::iter::once(&self.first).chain(&self.others)
    }

    /// Returns the key with an id. The error completes a phrase such as "... is signed with".
    pub fn find(&self, id: KeyId, context: &ExitContext) -> Result<&K, String> {
        if let Some((_, key)) = self.all().find(|(known, _)| *known == id) {
            return Ok(key);
        }
        let manager = &context.manager;
        let known = self.all().map(|(id, _)| id.to_string()).collect::<Vec<_>>().join(", ");
        Err(format!(
            "the key {id}, which {manager} does not have (its keys are: {known}); add the key to \
             `key_file` on {manager}, and run `xmitq reload` there"
        ))
    }
}

fn read_key_files(options: &mut Options) -> Configured<Vec<FileContents>> {
    let is_key =
        |value: &SettingValue| value.is_literal && Key::parse(value.text.as_bytes()).is_some();
    if options.values("key_file").iter().any(is_key) {
        let remedy = "put the key in a file, and set `key_file` to the path of that file";
        let error =
            options.error("key_file", "`key_file` contains a key instead of a path", remedy);
        return Err(error.without_quote());
    }
    options.read_files("key_file")
}

/// Returns the values of `key`, which must come from the environment or from files.
fn inline_keys(options: &mut Options) -> Configured<Vec<FileContents>> {
    let values = options.values("key");
    if values.iter().any(|value| value.is_literal) {
        let remedy = "use `key = { env = \"NAME\" }` or `key_file = \"path\"`";
        let error =
            options.error("key", "the key itself must not be written in the configuration", remedy);
        return Err(error.without_quote());
    }
    let contents =
        |value: SettingValue| FileContents { label: "`key`".into(), bytes: value.text.into() };
    Ok(values.into_iter().map(contents).collect())
}

/// What becomes of a message whose key is not in the ring.
#[derive(Clone, Copy)]
pub enum UnknownKey {
    Pause,
    Reject,
}

impl UnknownKey {
    /// The default is to pause, so that a key that comes late does not turn a backlog into dead
    /// letters.
    pub fn read(options: &mut Options) -> Configured<Self> {
        options.keyword("unknown_key", &[("pause", Self::Pause), ("reject", Self::Reject)])
    }

    pub fn error(self, detail: String) -> RewriteError {
        match self {
            Self::Pause => RewriteError::Halt(Halt::Pause(detail)),
            Self::Reject => reject(detail),
        }
    }
}
