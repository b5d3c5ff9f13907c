//! The keys that a built-in is given. The first is used, and all are accepted.

use super::key::{Key, KeyId};
use super::*;

pub struct Keyring<K> {
    pub first: (KeyId, K),
    others: Vec<(KeyId, K)>,
}

/// What an exit needs, for the error when it is given something else.
pub struct Wanted {
    /// Reads on from "it takes".
    pub what: &'static str,
    pub remedy: &'static str,
}

const SECRET: Wanted = Wanted {
    what: "a shared secret",
    remedy: "make one with `xmitq key new FILE`, and copy it to both ends",
};

impl Keyring<[u8; 32]> {
    pub fn secrets(options: &mut Options) -> Configured<Self> {
        Self::read(
            options,
            &SECRET,
            |key| if let Key::Secret(key) = key { Some(key) } else { None },
        )
    }
}

impl<K> Keyring<K> {
    /// `accept` turns a key into what the exit works with, if it can.
    pub fn read(
        options: &mut Options,
        Wanted { what, remedy }: &Wanted,
        accept: impl Fn(Key) -> Option<K>,
    ) -> Configured<Self> {
        if options.sends || !options.is_for_messages() {
            options.refuse("unknown_key", "except on messages that arrive")?;
        }
        let (setting, sources) = sources(options)?;
        let (mut keys, mut are_secret) = (Vec::new(), Vec::new());
        for options::File { shown, bytes } in sources {
            let wrong = |problem| options.error(setting, format!("{shown} {problem}"), remedy);
            let key = Key::parse(&bytes).ok_or_else(|| {
                wrong("holds no key of a kind that it takes: a secret is 32 bytes in hex or base64, and an Ed25519 or X25519 key is PEM with no password".into())
            })?;
            are_secret.push(!matches!(
                key,
                Key::Ed25519 { private: None, .. } | Key::X25519 { private: None, .. }
            ));
            let (id, holds) = (key.id(), describe(&key));
            let key = accept(key)
                .ok_or_else(|| wrong(format!("holds {holds}, and here it takes {what}")))?;
            keys.push((id, key));
        }
        if setting == "key_file" {
            options.hold_secrets(setting, |index| are_secret.get(index) == Some(&true));
        }
        options.key_ids = keys.iter().map(|(id, _)| id.to_string()).collect();
        let mut keys = keys.into_iter();
        let missing =
            || options.error("", format!("`key_file` is missing; it takes {what}"), remedy);
        Ok(Self { first: keys.next().ok_or_else(missing)?, others: keys.collect() })
    }

    fn all(&self) -> impl Iterator<Item = &(KeyId, K)> {
        [&self.first].into_iter().chain(&self.others)
    }

    /// The error reads on from a verb, such as "it is signed with".
    pub fn find(&self, id: KeyId, site: &ExitContext) -> Result<&K, String> {
        self.all().find(|(known, _)| *known == id).map(|(_, key)| key).ok_or_else(|| {
            let known: Vec<_> = self.all().map(|(id, _)| id.to_string()).collect();
            let (manager, known) = (&site.manager, known.join(", "));
            format!("the key {id}, which {manager} does not have (it has {known}); add it to `key_file` there, and run `xmitq reload`")
        })
    }
}

fn sources(options: &mut Options) -> Configured<(&'static str, Vec<options::File>)> {
    if !options.is_given("key") {
        let is_key =
            |&(text, written): &(&str, bool)| written && Key::parse(text.as_bytes()).is_some();
        if options.values("key_file").iter().any(is_key) {
            let remedy = "put the key in a file, and give its path";
            return Err(options
                .error("key_file", "`key_file` holds a key itself", remedy)
                .without_quote());
        }
        return Ok(("key_file", options.files("key_file")?));
    }
    let values = options.values("key");
    if values.iter().any(|&(_, written)| written) {
        let remedy = "write key = { env = \"NAME\" }, or key_file = \"path\"";
        let error = options.error("key", "`key` cannot be written in the configuration", remedy);
        return Err(error.without_quote());
    }
    let source = |(text, _): (&str, _)| options::File { shown: "`key`".into(), bytes: text.into() };
    Ok(("key", values.into_iter().map(source).collect()))
}

fn describe(key: &Key) -> &'static str {
    match key {
        Key::Secret(_) => "a shared secret",
        Key::Ed25519 { private: Some(_), .. } => "a private Ed25519 key",
        Key::Ed25519 { .. } => "a public Ed25519 key",
        Key::X25519 { private: Some(_), .. } => "a private X25519 key",
        Key::X25519 { .. } => "a public X25519 key",
    }
}

/// What becomes of a message whose key is not in the ring. Waiting is the default, so that a key
/// that comes late does not turn a backlog into dead letters.
pub fn unknown_key(options: &mut Options) -> Configured<fn(String) -> Objection> {
    let pause: fn(String) -> Objection = |why| Objection::Halt(Halt::Pause(why));
    options.keyword("unknown_key", &[("pause", pause), ("reject", reject)])
}
