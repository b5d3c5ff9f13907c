//! Reading a built-in's settings. No error shows a value, since any may be a secret.

use super::Configured;
use crate::{Hook, Setup};
use ring::digest::{Context, SHA256};
use std::path::PathBuf;
use std::time::Duration;
use xmitq_core::config::{ConfigError, ExitDef, NamedFile, read_bytes};

pub struct Options<'a> {
    def: &'a ExitDef,
    setup: &'a Setup,
    /// Whether messages leave this end.
    pub sends: bool,
    /// The names of the exits ahead of this one in its list.
    pub before: &'a [&'a str],
    used: Vec<&'static str>,
    files: Context,
    pub key_ids: Vec<String>,
    /// The files with private keys or shared secrets.
    pub secret_files: Vec<NamedFile>,
}

/// What a setting's file holds.
pub struct File {
    /// Its path, unless that came from a secret.
    pub shown: String,
    pub bytes: Vec<u8>,
}

impl<'a> Options<'a> {
    pub(crate) fn new(
        def: &'a ExitDef,
        setup: &'a Setup,
        sends: bool,
        before: &'a [&'a str],
    ) -> Self {
        let (used, key_ids, secret_files) = Default::default();
        Self {
            def,
            setup,
            sends,
            before,
            used,
            files: Context::new(&SHA256),
            key_ids,
            secret_files,
        }
    }

    /// The ids of the keys, and a digest of the files, that were read.
    pub fn into_traces(self) -> (Vec<String>, Vec<u8>) {
        (self.key_ids, self.files.finish().as_ref().to_vec())
    }

    pub fn is_for_messages(&self) -> bool {
        self.setup.hooks == [Hook::Message]
    }

    /// At the setting if it is given, and else at the exit's name.
    pub fn error(&self, key: &str, problem: impl AsRef<str>, remedy: &str) -> ConfigError {
        let place = self.def.setting(key).map_or(&self.def.place, |setting| &setting.place);
        place.error(format!("exit {}: {}", self.def.name, problem.as_ref()), remedy)
    }

    /// Whether it is given what leaves this end.
    pub fn is_for_leaving(&self) -> bool {
        self.setup.hooks.contains(&Hook::Send) || (self.is_for_messages() && self.sends)
    }

    /// Fails if the setting is given. `why` reads on from "has no effect".
    pub fn refuse(&self, key: &str, why: &str) -> Configured<()> {
        let error = || self.error(key, format!("`{key}` has no effect {why}"), "remove it");
        if self.is_given(key) { Err(error()) } else { Ok(()) }
    }

    pub fn is_given(&self, key: &str) -> bool {
        self.def.setting(key).is_some()
    }

    /// Each value, and whether it is written in the file itself.
    pub fn values(&mut self, key: &'static str) -> Vec<(&'a str, bool)> {
        self.used.push(key);
        let written = self.def.setting(key).into_iter().flat_map(|setting| setting.written());
        self.setup.settings.get(key).iter().map(String::as_str).zip(written).collect()
    }

    /// `expected` reads on from "must be", and `example` is a value in TOML.
    pub fn list<T>(
        &mut self,
        key: &'static str,
        (expected, example): (&str, &str),
        parse: impl Fn(&str) -> Option<T>,
    ) -> Configured<Vec<T>> {
        let parsed = self.values(key).into_iter().map(|(text, _)| parse(text.trim()));
        let parsed: Option<Vec<T>> = parsed.collect();
        parsed.filter(|all| !all.is_empty() || !self.is_given(key)).ok_or_else(|| {
            let problem = format!("`{key}` must be {expected}");
            self.error(key, problem, &format!("for example {key} = {example}"))
        })
    }

    pub fn one<T>(
        &mut self,
        key: &'static str,
        expected: (&str, &str),
        parse: impl Fn(&str) -> Option<T>,
    ) -> Configured<Option<T>> {
        let mut all = self.list(key, expected, parse)?;
        if all.len() > 1 {
            return Err(self.error(key, format!("`{key}` cannot be a list"), "give one value"));
        }
        Ok(all.pop())
    }

    /// The first word is the default.
    pub fn keyword<T: Copy>(&mut self, key: &'static str, words: &[(&str, T)]) -> Configured<T> {
        let quoted: Vec<_> = words.iter().map(|(word, _)| format!("\"{word}\"")).collect();
        let find = |text: &str| words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        Ok(self.one(key, (&quoted.join(" or "), &quoted[0]), find)?.unwrap_or(&words[0]).1)
    }

    pub fn duration(&mut self, key: &'static str) -> Configured<Option<Duration>> {
        let range = Duration::from_millis(1)..=crate::MAX_DELAY;
        self.one(key, ("a duration with its unit, from 1 ms to a day", "\"30s\""), |text| {
            humantime::parse_duration(text).ok().filter(|duration| range.contains(duration))
        })
    }

    /// Paths are relative to the configuration.
    pub fn path(&self, text: &str) -> PathBuf {
        self.def.place.directory().join(text)
    }

    pub fn files(&mut self, key: &'static str) -> Configured<Vec<File>> {
        let values = self.values(key);
        let read = |(index, (text, written)): (usize, (&str, bool))| {
            let path = self.path(text);
            let shown = if written {
                path.display().to_string()
            } else {
                format!("the file that `{key}` names")
            };
            let bytes = read_bytes(&path).map_err(|error| {
                let remedy = if written {
                    "check the path, which is relative to this file, and that the agent's user may read it"
                } else {
                    "`env` or `file` must yield a path here; to read a file itself, write just its path"
                };
                let setting = self.def.setting(key);
                ConfigError {
                    lacks_partners_file: setting.is_some_and(|it| it.lacks_partners_file(index, &path)),
                    ..self.error(key, format!("cannot read {shown}: {error}"), remedy)
                }
            })?;
            Ok(File { shown, bytes })
        };
        let files: Vec<File> =
            values.into_iter().enumerate().map(read).collect::<Configured<_>>()?;
        files.iter().for_each(|file| self.files.update(&file.bytes));
        Ok(files)
    }

    /// Notes which files of a setting, by their index, others must not be able to read. A path
    /// that comes from a secret cannot be shown, and is left out.
    pub fn hold_secrets(&mut self, key: &'static str, is_secret: impl Fn(usize) -> bool) {
        let Some(setting) = self.def.setting(key) else { return };
        for (index, (text, is_written)) in self.values(key).into_iter().enumerate() {
            if is_written && is_secret(index) {
                let file = NamedFile { path: self.path(text), place: setting.place.clone() };
                self.secret_files.push(file);
            }
        }
    }

    /// Refuses a place in the list behind any of these.
    pub fn must_precede(&self, others: &[&str], why: &str) -> Configured<()> {
        let Some(other) = others.iter().find(|other| self.before.contains(other)) else {
            return Ok(());
        };
        let name = &self.def.name;
        Err(self.def.place.error(
            format!("`{name}` comes after `{other}`: {why}"),
            format!(
                "put `{name}` before `{other}` at both ends; what arrives runs the list backwards"
            ),
        ))
    }

    /// Refuses what would have no effect.
    pub(super) fn check_all_used(&self) -> Configured<()> {
        if self.def.isolate.is_some() || self.def.timeout.is_some() {
            let problem = "`isolate` and `timeout` are for libraries, and it is built in";
            return Err(self.error("", problem, "remove them"));
        }
        match self.def.settings.iter().find(|setting| !self.used.contains(&&*setting.key)) {
            Some(unused) => self.refuse(&unused.key, "here"),
            None => Ok(()),
        }
    }
}
