//! Reads an agent's TOML file into plain, validated data. `key.rs` lists every key.

mod access;
mod cert_name;
mod changes;
mod channel;
mod channels;
mod client_channel;
mod cluster;
mod endpoint;
mod error;
mod exit;
mod exit_paths;
mod file;
mod file_patterns;
mod folder;
mod forwarding;
mod history;
pub mod ibm;
mod include;
mod isolation;
mod key;
mod listener;
mod location;
mod password;
pub mod pasted;
mod proxy;
mod queue;
mod queues;
mod revocation;
mod route_rule;
mod setting;
mod store;
mod table;
mod template;
mod tls;
mod topics;
mod traffic;
mod week;

pub use access::{Access, Permission};
pub use cert_name::{CertName, CertRole, CertSubject, describe_certificate};
pub use channel::{ChannelDef, ChannelKey, ChannelType, PutAuthority, Role, Start};
pub use channels::Channels;
pub use client_channel::ClientChannel;
pub use cluster::{ClusterDef, Contact};
pub use endpoint::{Endpoint, is_loopback};
pub use error::{ConfigError, Place};
pub use exit::{Directions, ExitDef, ExitDefs, is_agents_exit_key, is_exit_name};
pub use exit_paths::ExitPaths;
pub use file::{PEM_REMEDY, crypto_provider, parse_pem, read_bytes, read_text};
pub use file_patterns::{FilePatterns, is_unfinished};
pub use folder::{FROM_PLACEHOLDER, Folders, IfExists, ReceiveFolder, SendFolder};
pub use history::HistoryDef;
pub use isolation::{Grants, Isolation, is_grant_key};
pub use listener::{ListenerDef, Protocol};
pub use location::{ConnectTarget, Location, Remote};
pub use password::PasswordHash;
pub use proxy::{ProxyDef, ProxyLogin, ProxyProtocol};
pub use queue::{DedupeScope, QueueDef, QueueKind};
pub use queues::Queues;
pub use revocation::newest_lists;
pub use route_rule::{RouteAction, RouteRule};
pub use setting::{Setting, Settings};
pub use store::{PostgresDef, StoreDef};
pub use template::Template;
pub use tls::{ClientTls, NamedFile, TlsFiles};
pub use topics::{TopicDefs, WhenFull, check_subscription_name};
pub use traffic::TrafficDef;

pub(crate) use cluster::{MAX_ADDRESSES, MAX_CLUSTER_QUEUES, MAX_WEIGHT};

use crate::message::Name;
use channel::AgentContext;
use error::Source;
use forwarding::Forwarding;
use key::Key;
use queues::ImpliedQueues;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use table::Table;

const DAY: Duration = Duration::from_secs(24 * 3600);
pub const DEFAULT_MAX_MESSAGE_SIZE: usize = 4 << 20;
const DEFAULT_CLIENT_MEMORY: usize = 128 << 20;
const CLIENT_MEMORY: RangeInclusive<usize> = 16 << 20..=64 << 30;
/// In a setting or a pattern, this is replaced by the name of the channel's partner.
const PARTNER_PLACEHOLDER: &str = "{partner}";

/// The whole configuration of one agent, including the files that its own file includes.
#[derive(Debug)]
pub struct Config {
    /// The file that this was read from.
    pub path: PathBuf,
    pub name: Name,
    pub listen: Option<Endpoint>,
    pub data_dir: PathBuf,
    pub store: StoreDef,
    pub exit_paths: Arc<ExitPaths>,
    /// The bytes that the messages of all clients may take while they pass through the agent.
    pub client_memory: usize,
    pub tls: Option<TlsFiles>,
    pub queues: Queues,
    pub channels: Channels,
    pub listeners: BTreeMap<Protocol, ListenerDef>,
    pub ibm: ibm::IbmDefs,
    pub folders: Folders,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::from_text(path, file::read_agent_config(path)?)
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn from_text(path: &Path, text: String) -> Result<Self, ConfigError> {
        with_root(path, text, |root| Self::read(root, path))
    }

    /// Reads only `exits_dir`, so that it works while the rest of the file has mistakes.
    pub fn locate_exits(path: &Path) -> Result<PathBuf, ConfigError> {
        with_root(path, file::read_agent_config(path)?, exits_dir)
    }

    fn read(root: &Table, path: &Path) -> Result<Self, ConfigError> {
        let sources = include::sources(root, path)?;
        let documents = sources.iter().map(Source::parse).collect::<Result<Vec<_>, _>>()?;
        let mut included = Vec::new();
        for (source, document) in sources.iter().zip(&documents) {
            included.push(Table::root(source, document, key::INCLUDED_FILE_KEYS)?);
        }
        let tables_of_all_files = |key: Key, keys: &[Key]| {
            let mut tables = root.tables(key, keys)?;
            for file in &included {
                tables.extend(file.tables(key, keys)?);
            }
            Ok::<_, ConfigError>(tables)
        };

        let name = root.required(key::NAME, "`name = \"LONDON\"`")?.parse()?;
        let listen = root.optional(key::LISTEN, |item| item.parse())?;
        let tls = root.optional(key::TLS, |item| TlsFiles::read(item, None))?;
        let access = Access::read(&tables_of_all_files(key::ACCESS, key::ACCESS_KEYS)?, &name)?;
        let ibm = ibm::IbmDefs::read(root)?;

        let queue_tables = tables_of_all_files(key::QUEUE, &key::queue_keys())?;
        let cluster_table = root.optional(key::CLUSTER, |item| item.table(&key::cluster_keys()))?;
        let cluster =
            cluster_table.as_ref().map(|table| ClusterDef::read(table, &name)).transpose()?;
        let folder_tables = tables_of_all_files(key::FOLDER, &key::folder_keys())?;
        let implied = ImpliedQueues {
            broker: ibm.queues().cloned().collect(),
            folders: Folders::read_queue_names(&folder_tables)?,
        };
        let mut queues = Queues::read(root, &queue_tables, implied, &name, cluster, access)?;
        ibm.check(root, &queues)?;
        let subscription_tables = tables_of_all_files(key::SUBSCRIPTION, key::SUBSCRIPTION_KEYS)?;
        queues.topics = TopicDefs::read(root, &subscription_tables, &queues)?;

        let agent = AgentContext { name: &name, listens: listen.is_some(), tls: tls.as_ref() };
        let channel_tables = tables_of_all_files(key::CHANNEL, &key::channel_keys())?;
        let mut channels = Channels::read(&channel_tables, &agent, &mut queues)?;
        if let (Some(table), Some(cluster)) = (&cluster_table, &queues.cluster) {
            channels.read_cluster(table, &agent, cluster)?;
        }
        queues.forwarding =
            channel_tables.iter().chain(&cluster_table).filter_map(Forwarding::read).collect();

        let data_dir = data_dir(root)?;
        let mut exit_paths = ExitPaths::for_folder(&exits_dir(root)?);
        exit_paths.agents_files.insert(data_dir.clone());
        for file in included.iter().chain([root]) {
            exit_paths.note_private(file);
        }
        let folders = Folders::read(root, &folder_tables, &queues, &exit_paths)?;
        let client_memory = root.optional(key::CLIENT_MEMORY, |item| item.size(CLIENT_MEMORY))?;
        let listeners = ListenerDef::read_all(root, listen.as_ref(), tls.as_ref())?;
        let store = StoreDef::read(root)?;
        Ok(Self {
            path: path.to_owned(),
            name,
            listen,
            data_dir,
            store,
            exit_paths: Arc::new(exit_paths),
            client_memory: client_memory.unwrap_or(DEFAULT_CLIENT_MEMORY),
            tls,
            queues,
            channels,
            listeners,
            ibm,
            folders,
        })
    }
}

/// Parses an agent's file, and passes its top level to `read`.
fn with_root<T>(
    path: &Path,
    text: String,
    read: impl FnOnce(&Table) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let source = Source::new(path, text);
    let document = source.parse()?;
    if location::is_client_file(&document) {
        let problem = format!(
            "{} is a client configuration file, but this command needs an agent configuration file",
            path.display()
        );
        return Err(ConfigError::new(
            problem,
            "pass the agent's configuration file with `-c FILE`; an agent's file has a top-level \
             `name` key",
        ));
    }
    read(&Table::root(&source, &document, key::AGENT_FILE_KEYS)?)
}

fn data_dir(root: &Table) -> Result<PathBuf, ConfigError> {
    root.path_or(key::DATA_DIR, "data")
}

fn exits_dir(root: &Table) -> Result<PathBuf, ConfigError> {
    root.path_or(key::EXITS_DIR, "exits")
}

#[cfg(any(test, feature = "testing"))]
impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::from_text(Path::new("xmitq.toml"), text.to_owned())
    }
}

#[cfg(test)]
mod tests;
