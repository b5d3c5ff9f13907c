//! `key new`.

use super::Outcome;
use super::failure::{Code, cannot};
use super::files::{self, PRIVATE, PUBLIC};
use super::terminal::note;
use std::path::PathBuf;
use xmitq_exit_host::key;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a new key for `encrypt`, `sign` or `auth`
    New {
        /// Where to write it; the public half of a pair goes beside it, with the ending .pub
        file: PathBuf,
        #[arg(long, value_enum, ignore_case = true, default_value = "secret")]
        kind: Kind,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// One key that both ends have
    Secret,
    /// A pair for `sign`: the sender has the private half
    Ed25519,
    /// A pair for `encrypt` on messages: the recipient has the private half
    X25519,
}

pub fn run(Command::New { file, kind }: Command) -> Outcome {
    let (kind, holder, others) = match kind {
        Kind::Secret => (key::Kind::Secret, "copy it to the other end by a safe way", ""),
        Kind::Ed25519 => (key::Kind::Ed25519, "it stays with the end that signs", "verify"),
        Kind::X25519 => (key::Kind::X25519, "it stays with the end that decrypts", "encrypt"),
    };
    let key = kind.generate().map_err(cannot("make a key"))?;
    let public = key.public.map(|text| (file.with_extension("pub"), text));
    if public.as_ref().is_some_and(|(path, _)| *path == file) {
        return Err(Code::Usage.because(
            "the ending .pub is for the public half; name the private one, such as london.key",
        ));
    }
    if let Some(taken) =
        public.iter().map(|(path, _)| path).chain([&file]).find(|path| files::exists(path))
    {
        return Err(Code::Usage.because(format_args!(
            "{} exists, and a key is never overwritten; choose another name",
            taken.display()
        )));
    }
    files::create(&file, &key.private, PRIVATE)?;
    note(format_args!("wrote {}, key id {}: keep it secret; {holder}", file.display(), key.id));
    if let Some((path, text)) = public {
        files::create(&path, &text, PUBLIC)?;
        note(format_args!("wrote {}: give it to the ends that {others}", path.display()));
    }
    Ok(())
}
