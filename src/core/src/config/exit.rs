//! Reads the exits that a channel names.

use super::key::{self, Key};
use super::table::{Item, Table};
use super::{
    ConfigError, DAY, Isolation, NamedFile, Place, RouteRule, Setting, Settings, route_rule,
};
use crate::message::Name;
use std::ops::RangeInclusive;
use std::time::Duration;
use toml::de::DeValue;

const MAX_CHAIN: usize = 32;
const TIMEOUT_RANGE: RangeInclusive<Duration> = Duration::from_millis(10)..=DAY;

/// All the exits of one end of a channel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExitDefs {
    pub security: Option<ExitDef>,
    /// The message exits in the order written. The receiving end runs them backwards.
    pub message: Vec<ExitDef>,
    /// The send and receive exits. They run forwards on what is sent and backwards on what is
    /// received.
    pub segment: Vec<(Directions, ExitDef)>,
    pub retry: Option<ExitDef>,
}

/// The segments that a send or receive exit works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directions {
    Both,
    Send,
    Receive,
}

/// One exit, as the configuration names it.
#[derive(Clone, Debug)]
pub struct ExitDef {
    pub name: String,
    pub place: Place,
    pub isolate: Option<Isolation>,
    pub timeout: Option<Duration>,
    /// The command that runs a program. It is empty if the program needs only the usual command.
    pub host: Vec<String>,
    /// The entry point, for an exit that has IBM's interface.
    pub ibm_function: Option<String>,
    pub settings: Vec<Setting>,
    /// The rules, for the exit `route`.
    pub rules: Vec<RouteRule>,
}

/// `place` is not compared, so that a reload does not treat a moved line as a change.
impl PartialEq for ExitDef {
    fn eq(&self, other: &Self) -> bool {
        let Self { name, place: _, isolate, timeout, host, ibm_function, settings, rules } = self;
        (name, isolate, timeout, host) == (&other.name, &other.isolate, &other.timeout, &other.host)
            && (ibm_function, settings, rules)
                == (&other.ibm_function, &other.settings, &other.rules)
    }
}

impl ExitDefs {
    pub(super) fn read(table: &Table) -> Result<Self, ConfigError> {
        let both = read_chain(table, key::SEND_RECEIVE_EXITS)?;
        let send = read_chain(table, key::SEND_EXITS)?;
        let receive = read_chain(table, key::RECEIVE_EXITS)?;
        if !both.is_empty()
            && let Some(one_way) = send.first().or(receive.first())
        {
            return Err(one_way.place.error(
                "`send_receive_exits` cannot be used together with `send_exits` or \
                 `receive_exits`, because the order of the exits would be unclear",
                "use either `send_receive_exits` for both directions, or `send_exits` and \
                 `receive_exits` for one direction each",
            ));
        }
        let mut segment = Vec::new();
        segment.extend(both.into_iter().map(|def| (Directions::Both, def)));
        segment.extend(send.into_iter().map(|def| (Directions::Send, def)));
        segment.extend(receive.into_iter().rev().map(|def| (Directions::Receive, def)));
        Ok(Self {
            security: table.optional(key::SECURITY_EXIT, ExitDef::read)?,
            message: read_chain(table, key::MESSAGE_EXITS)?,
            segment,
            retry: table.optional(key::RETRY_EXIT, ExitDef::read)?,
        })
    }

    /// Passes the revocation lists of `[tls]` to the exit `pki`, so that the exit refuses revoked
    /// certificates too.
    pub(super) fn inherit_revocations(&mut self, lists: &[NamedFile]) {
        const KEY: &str = "crl_file";
        let pki = self.security.as_mut().filter(|exit| exit.name == "pki");
        let (Some(pki), Some(first)) = (pki, lists.first()) else { return };
        let own = pki.settings.extract_if(.., |setting| setting.key == KEY).next();
        let mut setting = own.unwrap_or_else(|| Setting::empty(KEY, first.place.clone()));
        for list in lists {
            setting.push_path(&list.path);
        }
        pki.settings.push(setting);
    }

    /// Returns the exits that can be loaded without knowing the partner.
    pub(super) fn for_any_partner(&self) -> Self {
        let suits_any_partner = |def: &ExitDef| !def.settings.iter().any(Setting::names_partner);
        let Self { security, mut message, mut segment, retry } = self.clone();
        message.retain(suits_any_partner);
        segment.retain(|(_, def)| suits_any_partner(def));
        Self {
            security: security.filter(suits_any_partner),
            message,
            segment,
            retry: retry.filter(suits_any_partner),
        }
    }

    pub fn message_names(&self) -> Vec<String> {
        self.message.iter().map(|def| def.name.clone()).collect()
    }

    /// Returns the names in `send_receive_exits`, which both ends must share.
    pub fn paired(&self) -> Vec<String> {
        let both = self.segment.iter().filter(|(directions, _)| *directions == Directions::Both);
        both.map(|(_, def)| def.name.clone()).collect()
    }
}

pub fn is_exit_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    (1..=64).contains(&name.len()) && name.chars().all(allowed)
}

/// Returns whether the agent reads this key of an exit's table, so that it cannot be a setting.
pub fn is_agents_exit_key(word: &str) -> bool {
    key::contains(key::EXIT_KEYS, word) || key::contains(key::IBM_EXIT_KEYS, word)
}

pub(super) fn read_chain(table: &Table, key: Key) -> Result<Vec<ExitDef>, ConfigError> {
    let items = table.get(key).map(Item::elements).unwrap_or_default();
    if let Some(item) = items.get(MAX_CHAIN) {
        let problem = format!("`{key}` has more than {MAX_CHAIN} exits");
        return Err(item.place().error(problem, "combine some of the exits into one exit"));
    }
    items.iter().map(ExitDef::read).collect()
}

fn read_ibm_function(table: &Table) -> Result<Option<String>, ConfigError> {
    let is_ibm =
        table.optional(key::ABI, |item| item.keyword(&[("xmitq", false), ("ibm", true)]))?;
    if is_ibm == Some(true) {
        return Ok(Some(table.required(key::FUNCTION, "`function = \"MsgExit\"`")?.text()?.into()));
    }
    match table.first_of(key::IBM_EXIT_KEYS) {
        Some(item) => Err(item.key_place.error(
            format!("`{}` applies only to an exit that was written for IBM MQ", item.key),
            "if the exit was written for IBM MQ, add `abi = \"ibm\"`; if this key is one of the \
             exit's own settings, rename the setting",
        )),
        None => Ok(None),
    }
}

fn read_host(item: &Item) -> Result<Vec<String>, ConfigError> {
    let words = item.elements();
    let has_command =
        |word: &Item| word.value().as_str().is_some_and(|text| !text.trim().is_empty());
    if !words.first().is_some_and(has_command) {
        return Err(item.expected("a command and its arguments", "[\"venv/bin/python\"]"));
    }
    words.iter().map(|word| word.text().map(String::from)).collect()
}

impl ExitDef {
    fn read(item: &Item) -> Result<Self, ConfigError> {
        match item.value() {
            DeValue::String(_) => Self::named(item),
            DeValue::Table(_) => Self::with_settings(&item.table_with_any_keys()?),
            _ => Err(item.expected("one exit", "\"NAME\", or { name = \"NAME\", ... }")),
        }
    }

    fn with_settings(table: &Table) -> Result<Self, ConfigError> {
        let named = Self::named(table.required(key::NAME, "`name = \"stamp\"`")?)?;
        let rules = table
            .first_of(key::ROUTE_KEYS)
            .filter(|item| named.name == "route" && route_rule::holds_rules(item));
        let is_setting = |item: &&Item| {
            !key::contains(key::EXIT_KEYS, &item.key)
                && rules.is_none_or(|rules| rules.key != item.key)
        };
        let settings = table.items.iter().filter(is_setting);
        Ok(Self {
            isolate: table.optional(key::ISOLATE, Isolation::read)?,
            timeout: table.optional(key::TIMEOUT, |item| item.duration(TIMEOUT_RANGE))?,
            host: table.optional(key::HOST, read_host)?.unwrap_or_default(),
            ibm_function: read_ibm_function(table)?,
            settings: settings.map(Setting::read).collect::<Result<_, _>>()?,
            rules: rules.map(route_rule::read_rules).transpose()?.unwrap_or_default(),
            ..named
        })
    }

    fn named(item: &Item) -> Result<Self, ConfigError> {
        let name = item.text()?;
        if !is_exit_name(name) {
            return Err(item.place().error(
                format!("\"{name}\" is not a valid exit name"),
                "omit the directory and the file extension: \"stamp\" loads stamp.so or stamp.py \
                 from `exits_dir`; a name must be 1 to 64 letters, digits, _ or -",
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            place: item.place(),
            isolate: None,
            timeout: None,
            host: Vec::new(),
            ibm_function: None,
            settings: Vec::new(),
            rules: Vec::new(),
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
