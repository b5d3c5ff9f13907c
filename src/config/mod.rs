//! One agent's TOML file, as plain validated data.

mod channel;
mod error;
mod exit;
mod file;
mod queue;
mod setting;
mod socket;
mod table;

pub use channel::{ChannelDef, Endpoint, Role, Start};
pub use error::{ConfigError, Place};
pub use exit::{Directions, ExitDef, ExitDefs, is_exit_name};
pub use file::{PEM_REMEDY, certificate_names, crypto_provider, parse_pem, read_bytes};
pub use queue::{QueueDef, QueueKind, Queues};
pub use setting::{Setting, Settings};
pub use socket::{socket_path, with_socket};

use crate::message::Name;
use error::Source;
use file::read_text;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use table::Table;

const MAX_FILE: u64 = 8 << 20;
const DEFAULT_MAX_MESSAGE_SIZE: usize = 4 << 20;

const KEYS: &[&str] =
    &["name", "listen", "data_dir", "exits_dir", "dead_letter_queue", "tls", "queue", "channel"];

#[derive(Debug)]
pub struct Config {
    pub name: Name,
    pub listen: Option<Endpoint>,
    pub data_dir: PathBuf,
    pub exits_dir: PathBuf,
    pub tls: Option<TlsFiles>,
    pub queues: Queues,
    pub channels: Vec<Arc<ChannelDef>>,
}

#[derive(Debug)]
pub struct TlsFiles {
    pub cert: NamedFile,
    pub key: NamedFile,
    pub ca: NamedFile,
}

/// A file, and the line that names it.
#[derive(Debug)]
pub struct NamedFile {
    pub path: PathBuf,
    pub place: Place,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::from_text(path, read(path)?)
    }

    /// As if `text` were in the file at `path`.
    pub fn from_text(path: &Path, text: String) -> Result<Self, ConfigError> {
        with_root(path, text, Self::read)
    }

    pub fn channel(&self, name: &Name) -> Option<&Arc<ChannelDef>> {
        self.channels.iter().find(|def| def.name == *name)
    }

    /// Reads no further than the folder of the exits.
    pub fn locate_exits(path: &Path) -> Result<PathBuf, ConfigError> {
        with_root(path, read(path)?, exits_dir)
    }

    /// Reads no further than the data directory, so that commands still reach a
    /// running agent while its definitions are being edited.
    pub fn locate(path: &Path) -> Result<PathBuf, ConfigError> {
        with_root(path, read(path)?, data_dir)
    }

    fn read(root: &Table) -> Result<Self, ConfigError> {
        let name = root.need("name", "name = \"LONDON\"")?.parse()?;
        let listen = root.map("listen", |item| item.parse())?;
        let tls = root.map("tls", |item| TlsFiles::read(&item.table(&["cert", "key", "ca"])?))?;
        let mut queues = Queues::read(root, &name)?;
        let agent =
            channel::Agent { name: &name, listens: listen.is_some(), has_tls: tls.is_some() };
        let channels = channel::read_all(root, &agent, &mut queues)?;
        Ok(Self {
            data_dir: data_dir(root)?,
            exits_dir: exits_dir(root)?,
            channels: channels.into_iter().map(Arc::new).collect(),
            name,
            listen,
            tls,
            queues,
        })
    }
}

impl TlsFiles {
    fn read(table: &Table) -> Result<Self, ConfigError> {
        let file = |key, example| {
            let item = table.need(key, example)?;
            Ok(NamedFile { path: item.path()?, place: item.place() })
        };
        Ok(Self {
            cert: file("cert", "cert = \"certs/london.pem\"")?,
            key: file("key", "key = \"certs/london.key\"")?,
            ca: file("ca", "ca = \"certs/ca.pem\"")?,
        })
    }
}

fn with_root<T>(
    path: &Path,
    text: String,
    read: impl FnOnce(&Table) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let source = Source::new(path, text);
    let document = source.parse()?;
    read(&Table::root(&source, &document, KEYS)?)
}

fn data_dir(root: &Table) -> Result<PathBuf, ConfigError> {
    root.path_or("data_dir", "data")
}

fn exits_dir(root: &Table) -> Result<PathBuf, ConfigError> {
    root.path_or("exits_dir", "exits")
}

fn read(path: &Path) -> Result<String, ConfigError> {
    let mut text = String::new();
    let shown = path.display();
    match std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_string(&mut text))
    {
        Ok(len) if len as u64 <= MAX_FILE => Ok(text),
        Ok(_) => Err(ConfigError::new(
            format!("{shown} is over {}", crate::message::text::size(MAX_FILE)),
            "check that this is the agent's configuration file",
        )),
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => Err(ConfigError::new(
            format!("{shown} is not UTF-8 text"),
            "save it with the encoding UTF-8",
        )),
        Err(error) => Err(ConfigError::new(
            format!("cannot read {shown}: {error}"),
            "name the agent's file with -c FILE or XMITQ_CONFIG, or make one with `xmitq init`",
        )),
    }
}

#[cfg(test)]
impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::from_text(Path::new("xmitq.toml"), text.to_owned())
    }
}

#[cfg(test)]
mod tests;
