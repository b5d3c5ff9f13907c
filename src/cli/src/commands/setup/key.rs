//! `xmitq key new` writes keys for the built-in exits.

use crate::failure::{ExitStatus, Outcome, cannot};
use crate::files::{self, PRIVATE, PUBLIC};
use crate::terminal::print_note;
use std::path::PathBuf;
use xmitq_exit_host::key;

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Create a key for the built-in exit `encrypt`, `sign` or `auth`
    New {
        /// The file to write the key to; for a key pair, the public key is written next to it, with
        /// the extension .pub
        file: PathBuf,
        /// The kind of key to create
        #[arg(long, value_enum, ignore_case = true, default_value = "secret")]
        kind: KeyKind,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum KeyKind {
    /// A shared secret key, which both ends use
    Secret,
    /// A key pair for `sign`; the sender keeps the private key
    Ed25519,
    /// A key pair for `encrypt` as a message exit; the recipient keeps the private key
    X25519,
}

pub fn run(KeyCommand::New { file, kind }: KeyCommand) -> Outcome {
    let (kind, advice, public_use) = match kind {
        KeyKind::Secret => {
            (key::Kind::Secret, "copy it securely to the other end of the channel", "")
        }
        KeyKind::Ed25519 => {
            (key::Kind::Ed25519, "only the agent that signs messages needs it", "verify signatures")
        }
        KeyKind::X25519 => (
            key::Kind::X25519,
            "only the agent that decrypts messages needs it",
            "encrypt messages",
        ),
    };
    let key = kind.generate().map_err(cannot("generate a key"))?;
    let public = key.public.map(|text| (file.with_extension("pub"), text));
    if public.as_ref().is_some_and(|(path, _)| *path == file) {
        return Err(ExitStatus::Usage.because(
            "the extension .pub is reserved for the public key; give the file name of the private \
             key, such as london.key",
        ));
    }
    if let Some(existing) =
        public.iter().map(|(path, _)| path).chain([&file]).find(|path| files::exists(path))
    {
        return Err(ExitStatus::Usage.because(format_args!(
            "{} already exists, and a key is never overwritten; choose another file name",
            existing.display()
        )));
    }
    files::create(&file, &key.private, PRIVATE)?;
    print_note(format_args!(
        "wrote {}, key id {}: keep this file secret; {advice}",
        file.display(),
        key.id
    ));
    if let Some((path, text)) = public {
        files::create(&path, &text, PUBLIC)?;
        print_note(format_args!(
            "wrote {}: copy this public key to the agents that {public_use}",
            path.display()
        ));
    }
    Ok(())
}
