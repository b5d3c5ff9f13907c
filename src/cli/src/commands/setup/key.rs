//! `xmitq key new` writes keys for the built-in exits.

use crate::failure::{ExitStatus, Outcome, cannot};
use crate::files::{self, PRIVATE, PUBLIC};
use crate::terminal::print_note;
use std::path::PathBuf;
use xmitq_exit_host::key;

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Write a new key for `encrypt`, `sign` or `auth`
    New {
        /// Where to write it; the public half of a pair goes beside it, with the ending .pub
        file: PathBuf,
        #[arg(long, value_enum, ignore_case = true, default_value = "secret")]
        kind: KeyKind,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum KeyKind {
    /// One key that both ends have
    Secret,
    /// A pair for `sign`: the sender has the private half
    Ed25519,
    /// A pair for `encrypt` on messages: the recipient has the private half
    X25519,
}

pub fn run(KeyCommand::New { file, kind }: KeyCommand) -> Outcome {
    let (kind, advice, public_use) = match kind {
        KeyKind::Secret => (key::Kind::Secret, "copy it to the other end by a safe way", ""),
        KeyKind::Ed25519 => (key::Kind::Ed25519, "it stays with the end that signs", "verify"),
        KeyKind::X25519 => (key::Kind::X25519, "it stays with the end that decrypts", "encrypt"),
    };
    let key = kind.generate().map_err(cannot("make a key"))?;
    let public = key.public.map(|text| (file.with_extension("pub"), text));
    if public.as_ref().is_some_and(|(path, _)| *path == file) {
        return Err(ExitStatus::Usage.because(
            "the ending .pub is for the public half; name the private one, such as london.key",
        ));
    }
    if let Some(existing) =
        public.iter().map(|(path, _)| path).chain([&file]).find(|path| files::exists(path))
    {
        return Err(ExitStatus::Usage.because(format_args!(
            "{} exists, and a key is never overwritten; choose another name",
            existing.display()
        )));
    }
    files::create(&file, &key.private, PRIVATE)?;
    print_note(format_args!(
        "wrote {}, key id {}: keep it secret; {advice}",
        file.display(),
        key.id
    ));
    if let Some((path, text)) = public {
        files::create(&path, &text, PUBLIC)?;
        print_note(format_args!("wrote {}: give it to the ends that {public_use}", path.display()));
    }
    Ok(())
}
