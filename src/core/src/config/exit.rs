//! The exits that a channel names.

use super::table::{Item, Table};
use super::{ConfigError, NamedFile, Place, Setting, Settings};
use crate::message::Name;
use std::time::Duration;
use toml::de::DeValue;

pub(super) const KEYS: &[&str] =
    &["security_exit", "message_exits", "send_receive_exits", "send_exits", "receive_exits"];

const AGENT_KEYS: &[&str] = &["name", "isolate", "timeout", "abi", "function"];
/// Kept for the agent, so that no exit comes to depend on it as a setting.
const RESERVED: &str = "host";

const MAX_CHAIN: usize = 32;
const TIMEOUTS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExitDefs {
    pub security: Option<ExitDef>,
    /// As written. The receiving end runs them backwards.
    pub message: Vec<ExitDef>,
    /// Run forwards on what is sent and backwards on what is received.
    pub segment: Vec<(Directions, ExitDef)>,
    pub retry: Option<ExitDef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directions {
    Both,
    Send,
    Receive,
}

#[derive(Clone, Debug)]
pub struct ExitDef {
    pub name: String,
    pub place: Place,
    pub isolate: Option<bool>,
    pub timeout: Option<Duration>,
    /// If it has IBM's interface.
    pub ibm_function: Option<String>,
    pub settings: Vec<Setting>,
}

/// Moving a line changes nothing.
impl PartialEq for ExitDef {
    fn eq(&self, other: &Self) -> bool {
        let Self { name, place: _, isolate, timeout, ibm_function, settings } = self;
        (name, isolate, timeout, ibm_function, settings)
            == (&other.name, &other.isolate, &other.timeout, &other.ibm_function, &other.settings)
    }
}

impl ExitDefs {
    pub(super) fn read(table: &Table) -> Result<Self, ConfigError> {
        let both = chain(table, "send_receive_exits")?;
        let (send, receive) = (chain(table, "send_exits")?, chain(table, "receive_exits")?);
        if let (Some(_), Some(one_way)) = (both.first(), send.first().or(receive.first())) {
            return Err(one_way.place.error(
                "`send_receive_exits` cannot be mixed with `send_exits` or `receive_exits`",
                "the order would be unclear: use one list for both directions, or one for each",
            ));
        }
        let segment = (both.into_iter().map(|def| (Directions::Both, def)))
            .chain(send.into_iter().map(|def| (Directions::Send, def)))
            .chain(receive.into_iter().rev().map(|def| (Directions::Receive, def)));
        Ok(Self {
            security: table.map("security_exit", ExitDef::read)?,
            message: chain(table, "message_exits")?,
            segment: segment.collect(),
            retry: table.map("retry_exit", ExitDef::read)?,
        })
    }

    /// A certificate that `[tls]` revokes must not get in by way of the exit `pki`.
    pub(super) fn inherit_revocations(&mut self, lists: &[NamedFile]) {
        const KEY: &str = "crl_file";
        let pki = self.security.as_mut().filter(|exit| exit.name == "pki");
        let Some((pki, first)) = pki.zip(lists.first()) else { return };
        let own = pki.settings.extract_if(.., |setting| setting.key == KEY).next();
        let mut setting = own.unwrap_or_else(|| Setting::empty(KEY, first.place.clone()));
        for list in lists {
            setting.push_path(&list.path);
        }
        pki.settings.push(setting);
    }

    /// Those that can be loaded without knowing the partner.
    pub(super) fn for_any_partner(&self) -> Self {
        let is_general = |def: &ExitDef| !def.settings.iter().any(Setting::names_partner);
        let Self { security, mut message, mut segment, retry } = self.clone();
        message.retain(is_general);
        segment.retain(|(_, def)| is_general(def));
        Self {
            security: security.filter(is_general),
            message,
            segment,
            retry: retry.filter(is_general),
        }
    }

    pub fn message_names(&self) -> Vec<String> {
        self.message.iter().map(|def| def.name.clone()).collect()
    }

    /// The names in `send_receive_exits`, which both ends must share.
    pub fn paired(&self) -> Vec<String> {
        let both = self.segment.iter().filter(|(directions, _)| *directions == Directions::Both);
        both.map(|(_, def)| def.name.clone()).collect()
    }
}

pub fn is_exit_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    (1..=64).contains(&name.len()) && name.chars().all(allowed)
}

pub(super) fn chain(table: &Table, key: &str) -> Result<Vec<ExitDef>, ConfigError> {
    let items = table.get(key).map(Item::list).unwrap_or_default();
    if let Some(item) = items.get(MAX_CHAIN) {
        let problem = format!("`{key}` has more than {MAX_CHAIN} exits");
        return Err(item.place().error(problem, "join some of them into one"));
    }
    items.iter().map(ExitDef::read).collect()
}

fn ibm_function(table: &Table) -> Result<Option<String>, ConfigError> {
    if table.map("abi", |item| item.keyword(&[("xmitq", false), ("ibm", true)]))? == Some(true) {
        return Ok(Some(table.need("function", "function = \"MsgExit\"")?.text()?.into()));
    }
    match ["function", "data"].iter().find_map(|key| table.get(key)) {
        Some(item) => Err(item.key_place.error(
            format!("`{}` is only for an exit that was written for IBM MQ", item.key),
            "add abi = \"ibm\", or give the exit's setting another name",
        )),
        None => Ok(None),
    }
}

impl ExitDef {
    fn read(item: &Item) -> Result<Self, ConfigError> {
        match item.value() {
            DeValue::String(_) => Self::named(item),
            DeValue::Table(_) => Self::with_settings(&item.open_table()?),
            _ => Err(item.expected("one exit", "\"NAME\", or { name = \"NAME\", ... }")),
        }
    }

    fn with_settings(table: &Table) -> Result<Self, ConfigError> {
        if let Some(item) = table.get(RESERVED) {
            return Err(item.key_place.error(
                format!("`{}` is reserved for the agent, which does not support it", item.key),
                "remove it, or give the exit's setting another name",
            ));
        }
        let isolate = table.map("isolate", Item::flag)?;
        if let (Some(false), Some(timeout)) = (isolate, table.get("timeout")) {
            return Err(timeout.key_place.error(
                "`timeout` cannot be kept with `isolate = false`: only a helper process can be cut off",
                "remove one of the two",
            ));
        }
        let settings = table.items.iter().filter(|item| !AGENT_KEYS.contains(&item.key.as_str()));
        Ok(Self {
            isolate,
            timeout: table.map("timeout", |item| item.duration(TIMEOUTS))?,
            ibm_function: ibm_function(table)?,
            settings: settings.map(Setting::read).collect::<Result<_, _>>()?,
            ..Self::named(table.need("name", "name = \"stamp\"")?)?
        })
    }

    fn named(item: &Item) -> Result<Self, ConfigError> {
        let name = item.text()?;
        if !is_exit_name(name) {
            return Err(item.place().error(
                format!("\"{name}\" cannot name an exit"),
                "leave out the folder and the extension: \"stamp\" finds stamp.so in exits_dir; \
                 a name has up to 64 letters, digits, _ and -",
            ));
        }
        let (isolate, timeout, ibm_function, settings) = Default::default();
        Ok(Self {
            name: name.to_owned(),
            place: item.place(),
            isolate,
            timeout,
            ibm_function,
            settings,
        })
    }

    pub fn setting(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.key == key)
    }

    /// Reads the environment and the files that settings point to.
    pub fn resolve_settings(&self, partner: &Name) -> Result<Settings, ConfigError> {
        let resolve = |setting: &Setting| Ok((setting.key.clone(), setting.resolve(partner)?));
        self.settings.iter().map(resolve).collect::<Result<_, _>>().map(Settings)
    }
}
