//! Where a program finds its agent: through the agent's own file, or through a client's.

use super::error::Source;
use super::table::{Item, Table};
use super::{ChannelDef, ChannelType, ClientTls, ConfigError, Endpoint, Name, Setting};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

pub(super) const KEYS: &[&str] = &[
    "connect",
    "partner",
    "channel",
    "user",
    "password",
    "tls",
    "partner_cert_name",
    "heartbeat",
    "exits_dir",
    "security_exit",
    "send_receive_exits",
    "send_exits",
    "receive_exits",
];

#[derive(Clone)]
pub enum Location {
    /// The agent's data directory.
    Local(PathBuf),
    Remote(Box<Remote>),
}

/// There is no `Debug`, since it has a password.
#[derive(Clone)]
pub struct Remote {
    /// The program's end of the client channel.
    pub def: Arc<ChannelDef>,
    pub tls: Option<ClientTls>,
    pub exits_dir: PathBuf,
    pub password: Option<String>,
}

/// `[NAME=]HOST:PORT`, in place of a file's `partner` and `connect`.
#[derive(Clone)]
pub struct Call {
    partner: Option<Name>,
    endpoint: Endpoint,
}

impl FromStr for Call {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, endpoint) = text.split_once('=').map_or((None, text), |(a, b)| (Some(a), b));
        let partner = name.map(str::parse::<Name>).transpose().map_err(|why| why.to_string())?;
        let wrong = |_| "write HOST:PORT or NAME=HOST:PORT, such as LONDON=london.example:1414";
        Ok(Self { partner, endpoint: endpoint.parse().map_err(wrong)? })
    }
}

impl Location {
    /// Of an agent's file it reads no more than it must, so that commands still reach a running
    /// agent while its definitions are being edited.
    pub fn load(path: &Path, call: Option<&Call>) -> Result<Self, ConfigError> {
        let remedy = "name a client's file with -c FILE; `xmitq client new` makes one";
        let text = if call.is_some() { super::read(path, remedy) } else { super::read_main(path) };
        Self::from_text(path, text?, call)
    }

    /// As if `text` were in the file at `path`.
    pub fn from_text(path: &Path, text: String, call: Option<&Call>) -> Result<Self, ConfigError> {
        let source = Source::new(path, text);
        let document = source.parse()?;
        let is_clients = is_clients(&document);
        let root = Table::root(&source, &document, if is_clients { KEYS } else { super::KEYS })?;
        match call {
            None if !is_clients => super::data_dir(&root).map(Self::Local),
            _ => Remote::read(&root, call, is_clients).map(|remote| Self::Remote(remote.into())),
        }
    }
}

/// Only an agent has a name, and only a client has a partner outside any table.
pub(super) fn is_clients(document: &toml::Spanned<toml::de::DeTable>) -> bool {
    let has =
        |key| document.get_ref().keys().any(|known| known.get_ref().eq_ignore_ascii_case(key));
    !has("name") && ["connect", "partner", "user"].into_iter().any(has)
}

impl Remote {
    /// An agent's file gives only its certificates.
    fn read(root: &Table, call: Option<&Call>, is_clients: bool) -> Result<Self, ConfigError> {
        let channel = root.get("channel").filter(|_| is_clients).map(Item::parse).transpose()?;
        let partner = match call.and_then(|call| call.partner.clone()) {
            Some(partner) => partner,
            None if is_clients => {
                root.need("partner", "partner = \"LONDON\", the agent's name")?.parse()?
            }
            None => {
                let problem = "the file does not say which agent must answer";
                return Err(ConfigError::new(problem, "write --connect NAME=HOST:PORT"));
            }
        };
        let channel = channel.unwrap_or_else(Name::client_channel);
        let mut def = ChannelDef::read_as(root, channel, ChannelType::Client, partner, false)?;
        def.partner_cert_name = root.each("partner_cert_name", Item::parse)?;
        match call {
            Some(call) => def.connect = vec![call.endpoint.clone()],
            None => drop(root.need("connect", "connect = \"london.example:1414\"")?),
        }
        let example = "a [tls] table with ca = \"ca.pem\", or tls = false";
        let tls = def.tls.then(|| ClientTls::read(root.need("tls", example)?)).transpose()?;
        def.exits.inherit_revocations(tls.as_ref().map_or(&[], |tls| &tls.crl));
        let password = root.map("password", |item| password(item, root, &def))?;
        Ok(Self { def: Arc::new(def), tls, exits_dir: super::exits_dir(root)?, password })
    }
}

fn password(item: &Item, root: &Table, def: &ChannelDef) -> Result<String, ConfigError> {
    root.need("user", "user = \"app\", whose password it is")?;
    let [password] = &Setting::read(item)?.resolve(&def.partner)?[..] else {
        return Err(item.expected("one secret", "{ env = \"APP_PASSWORD\" }"));
    };
    Ok(password.clone())
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.partner.iter().try_for_each(|partner| write!(f, "{partner}="))?;
        self.endpoint.fmt(f)
    }
}
