//! One agent's TOML file, as plain validated data.

mod access;
mod cert_name;
mod channel;
mod client_channel;
mod cluster;
mod endpoint;
mod error;
mod exit;
mod file;
pub mod ibm;
mod include;
mod listener;
mod location;
mod partners;
mod password;
mod queue;
mod revocation;
mod route;
mod setting;
mod store;
mod table;
mod tls;
mod topics;

pub use access::{Access, Permission};
pub use cert_name::{CertName, CertRole, CertSubject, describe_certificate};
pub use channel::{ChannelDef, ChannelKey, ChannelType, PutAuthority, Role, Start};
pub use client_channel::ClientChannel;
pub use cluster::{ClusterDef, Contact, MAX_ADDRESSES, MAX_CLUSTERED, MAX_WEIGHT};
pub use endpoint::{Endpoint, is_loopback};
pub use error::{ConfigError, Place};
pub use exit::{Directions, ExitDef, ExitDefs, is_exit_name};
pub use file::{PEM_REMEDY, crypto_provider, parse_pem, read_bytes, read_text};
pub use listener::{ListenerDef, Protocol};
pub use location::{Call, Location, Remote};
pub use partners::{Channels, Template};
pub use password::PasswordHash;
pub use queue::{DedupeScope, QueueDef, QueueKind, Queues};
pub use revocation::newest_lists;
pub use route::{Directory, MAX_TARGETS, Spread, Target};
pub use setting::{Setting, Settings};
pub use store::{PostgresDef, StoreDef};
pub use tls::{ClientTls, NamedFile, TlsFiles};
pub use topics::{TopicDefs, WhenFull, check_subscription_name};

use crate::message::{AddressPattern, Name};
use error::Source;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use table::Table;

const MAX_FILE: u64 = 8 << 20;
const DEFAULT_MAX_MESSAGE_SIZE: usize = 4 << 20;
/// Stands for the name of a channel's partner.
const PARTNER: &str = "{partner}";

const KEYS: &[&str] = &[
    "name",
    "listen",
    "data_dir",
    "exits_dir",
    "include",
    "dead_letter_queue",
    "default_transmission_queue",
    "max_hops",
    "dedupe_window",
    "tls",
    "queue",
    "channel",
    "access",
    "topics",
    "subscription",
    "amqp",
    "http",
    "store",
    "cluster",
    "ibm",
];

#[derive(Debug)]
pub struct Config {
    /// The file that this was read from.
    pub path: PathBuf,
    pub name: Name,
    pub listen: Option<Endpoint>,
    pub data_dir: PathBuf,
    pub store: StoreDef,
    pub exits_dir: PathBuf,
    pub tls: Option<TlsFiles>,
    pub queues: Queues,
    pub channels: Channels,
    pub listeners: BTreeMap<Protocol, ListenerDef>,
    pub ibm: ibm::IbmDefs,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::from_text(path, read_main(path)?)
    }

    /// As if `text` were in the file at `path`.
    pub fn from_text(path: &Path, text: String) -> Result<Self, ConfigError> {
        with_root(path, text, |root| Self::read(root, path))
    }

    /// Reads no further than the folder of the exits.
    pub fn locate_exits(path: &Path) -> Result<PathBuf, ConfigError> {
        with_root(path, read_main(path)?, exits_dir)
    }

    fn read(root: &Table, path: &Path) -> Result<Self, ConfigError> {
        let sources = include::sources(root, path)?;
        let documents = sources.iter().map(Source::parse).collect::<Result<Vec<_>, _>>()?;
        let included = sources.iter().zip(&documents);
        let included =
            included.map(|(source, document)| Table::root(source, document, include::KEYS));
        let included = included.collect::<Result<Vec<_>, _>>()?;
        let tables = |key, keys: &[&str]| {
            let mut all = root.tables(key, keys)?;
            for file in &included {
                all.extend(file.tables(key, keys)?);
            }
            Ok::<_, ConfigError>(all)
        };
        let name = root.need("name", "name = \"LONDON\"")?.parse()?;
        let listen = root.map("listen", |item| item.parse())?;
        let tls = root.map("tls", |item| TlsFiles::read(item, None))?;
        let access = Access::read(&tables("access", access::KEYS)?, &name)?;
        let (ibm, defined) = (ibm::IbmDefs::read(root)?, tables("queue", &queue::keys())?);
        let joining = root.map("cluster", |item| item.table(&cluster::keys()))?;
        let cluster = joining.as_ref().map(|table| ClusterDef::read(table, &name)).transpose()?;
        let mut queues = Queues::read(root, &defined, ibm.queues(), (&name, cluster), access)?;
        ibm.check(root, &queues)?;
        queues.topics = TopicDefs::read(root, &tables("subscription", topics::KEYS)?, &queues)?;
        let agent = partners::Agent { name: &name, listens: listen.is_some(), tls: tls.as_ref() };
        let mut channels =
            Channels::read(&tables("channel", &channel::keys())?, &agent, &mut queues)?;
        if let Some((table, cluster)) = joining.as_ref().zip(queues.cluster.as_ref()) {
            channels.read_cluster(table, &agent, cluster)?;
        }
        let (data_dir, exits_dir) = (data_dir(root)?, exits_dir(root)?);
        let listeners = ListenerDef::read_all(root, listen.as_ref(), tls.as_ref())?;
        let store = StoreDef::read(root)?;
        let path = path.to_owned();
        Ok(Self {
            path,
            name,
            listen,
            data_dir,
            store,
            exits_dir,
            tls,
            queues,
            channels,
            listeners,
            ibm,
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
    if location::is_clients(&document) {
        let problem = format!("{} is a client's file, and this needs an agent's", path.display());
        return Err(ConfigError::new(problem, "name that with -c FILE; it begins with `name`"));
    }
    read(&Table::root(&source, &document, KEYS)?)
}

fn data_dir(root: &Table) -> Result<PathBuf, ConfigError> {
    root.path_or("data_dir", "data")
}

fn exits_dir(root: &Table) -> Result<PathBuf, ConfigError> {
    root.path_or("exits_dir", "exits")
}

fn read_main(path: &Path) -> Result<String, ConfigError> {
    read(path, "name the agent's file with -c FILE or XMITQ_CONFIG, or make one with `xmitq init`")
}

/// `remedy` is for a file that cannot be opened.
fn read(path: &Path, remedy: &str) -> Result<String, ConfigError> {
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
        Err(error) => Err(ConfigError::new(format!("cannot read {shown}: {error}"), remedy)),
    }
}

#[cfg(any(test, feature = "testing"))]
impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::from_text(Path::new("xmitq.toml"), text.to_owned())
    }
}

#[cfg(test)]
mod tests;
