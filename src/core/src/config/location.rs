//! Tells a program where its agent is, from the agent's own file or from a client's file.

use super::error::Source;
use super::key::{self, Key};
use super::table::{Item, Table};
use super::{ChannelDef, ChannelType, ClientTls, ConfigError, Endpoint, ExitPaths, Setting, file};
use crate::message::Name;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

/// How a program reaches its agent.
#[derive(Clone)]
pub enum Location {
    /// The agent is on this host, and this is its data directory.
    Local(PathBuf),
    Remote(Box<Remote>),
}

/// The settings for connecting over a client channel. There is no `Debug`, because they include a
/// password.
#[derive(Clone)]
pub struct Remote {
    /// The program's end of the client channel.
    pub def: Arc<ChannelDef>,
    pub tls: Option<ClientTls>,
    pub exit_paths: Arc<ExitPaths>,
    pub password: Option<String>,
}

/// The value of `--connect`, which is `[NAME=]HOST:PORT`. It replaces a file's `partner` and
/// `connect`.
#[derive(Clone)]
pub struct ConnectTarget {
    partner: Option<Name>,
    endpoint: Endpoint,
}

impl FromStr for ConnectTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (partner, endpoint) = match text.split_once('=') {
            Some((name, rest)) => {
                (Some(name.parse::<Name>().map_err(|why| why.to_string())?), rest)
            }
            None => (None, text),
        };
        let invalid =
            |_| "expected HOST:PORT or NAME=HOST:PORT, such as LONDON=london.example:1414";
        Ok(Self { partner, endpoint: endpoint.parse().map_err(invalid)? })
    }
}

impl Location {
    /// Reads a client's file or an agent's. It reads as little of an agent's file as it can, so
    /// that commands still reach a running agent while its definitions are being edited.
    pub fn load(path: &Path, connect_to: Option<&ConnectTarget>) -> Result<Self, ConfigError> {
        let remedy = "pass a client configuration file with `-c FILE`; to create the file, run \
                      `xmitq client new`";
        let text = match connect_to {
            Some(_) => file::read_config(path, remedy)?,
            None => file::read_agent_config(path)?,
        };
        Self::from_text(path, text, connect_to)
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn from_text(
        path: &Path,
        text: String,
        connect_to: Option<&ConnectTarget>,
    ) -> Result<Self, ConfigError> {
        let source = Source::new(path, text);
        let document = source.parse()?;
        let is_client_file = is_client_file(&document);
        let keys = if is_client_file { key::CLIENT_FILE_KEYS } else { key::AGENT_FILE_KEYS };
        let root = Table::root(&source, &document, keys)?;
        if is_client_file || connect_to.is_some() {
            Ok(Self::Remote(Box::new(Remote::read(&root, connect_to, is_client_file)?)))
        } else {
            Ok(Self::Local(super::data_dir(&root)?))
        }
    }
}

/// Tells a client's file from an agent's. Only an agent has a name, and only a client has a partner
/// outside any table.
pub(super) fn is_client_file(document: &toml::Spanned<toml::de::DeTable>) -> bool {
    let has = |key: Key| {
        document.get_ref().keys().any(|word| word.get_ref().eq_ignore_ascii_case(key.as_str()))
    };
    !has(key::NAME) && (has(key::CONNECT) || has(key::PARTNER) || has(key::USER))
}

impl Remote {
    /// Reads the settings. An agent's file contributes only its certificates.
    fn read(
        root: &Table,
        connect_to: Option<&ConnectTarget>,
        is_client_file: bool,
    ) -> Result<Self, ConfigError> {
        let channel =
            root.get(key::CHANNEL).filter(|_| is_client_file).map(Item::parse).transpose()?;
        let partner = match connect_to.and_then(|connect_to| connect_to.partner.clone()) {
            Some(partner) => partner,
            None if is_client_file => root
                .required(
                    key::PARTNER,
                    "`partner = \"LONDON\"`, the name of the agent to connect to",
                )?
                .parse()?,
            None => {
                let problem = "neither `--connect` nor the configuration gives the name of the \
                               agent to connect to";
                return Err(ConfigError::new(problem, "use `--connect NAME=HOST:PORT`"));
            }
        };
        let channel = channel.unwrap_or_else(Name::client_channel);
        let mut def = ChannelDef::read_as(root, channel, ChannelType::Client, partner, false)?;
        def.partner_cert_name = root.list(key::PARTNER_CERT_NAME, Item::parse)?;
        if let Some(connect_to) = connect_to {
            def.connect = vec![connect_to.endpoint.clone()];
        } else {
            root.required(key::CONNECT, "`connect = \"london.example:1414\"`")?;
        }
        let example = "a [tls] table with `ca = \"ca.pem\"`, or set `tls = false`";
        let tls =
            def.tls.then(|| ClientTls::read(root.required(key::TLS, example)?)).transpose()?;
        def.exits.inherit_revocations(tls.as_ref().map_or(&[], |tls| &tls.crl));
        let password = root.optional(key::PASSWORD, |item| read_password(item, root, &def))?;
        let mut exit_paths = ExitPaths::for_folder(&super::exits_dir(root)?);
        exit_paths.note_private(root);
        Ok(Self { def: Arc::new(def), tls, exit_paths: Arc::new(exit_paths), password })
    }
}

fn read_password(item: &Item, root: &Table, def: &ChannelDef) -> Result<String, ConfigError> {
    root.required(key::USER, "`user = \"app\"`, the user that `password` belongs to")?;
    let [password] = &Setting::read(item)?.resolve(&def.partner)?[..] else {
        return Err(item.expected(
            "a single password, given as text or through `env` or `file`",
            "{ env = \"APP_PASSWORD\" }",
        ));
    };
    Ok(password.clone())
}

impl fmt::Display for ConnectTarget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(partner) = &self.partner {
            write!(f, "{partner}=")?;
        }
        self.endpoint.fmt(f)
    }
}
