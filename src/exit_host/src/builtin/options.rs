//! Reads the settings of a built-in. No error shows a value, because any value may be a secret.

use ring::digest::{self, SHA256};
use std::path::PathBuf;
use std::time::Duration;
use xmitq_core::config::{ConfigError, ExitDef, NamedFile, RouteRule, read_bytes};
use xmitq_exit_base::{
    Capability, EarlierExit, ExitFactory, ExitSetup, ExitUse, Hook, MAX_DELAY, PreparedExit,
};

pub type Configured<T> = Result<T, ConfigError>;

/// The settings of one use of a built-in, and a record of what has been read from them.
pub struct Options<'a> {
    def: &'a ExitDef,
    setup: &'a ExitSetup,
    earlier: &'a [EarlierExit<'a>],
    /// Whether messages leave this end.
    pub sends: bool,
    /// The ids of the keys that have been read, for the exit's status.
    pub key_ids: Vec<String>,
    used_settings: Vec<&'static str>,
    files_digest: digest::Context,
    secret_files: Vec<NamedFile>,
}

/// One value of a setting.
#[derive(Clone, Copy)]
pub struct SettingValue<'a> {
    pub text: &'a str,
    /// Whether the text is written in the configuration. Text that comes from the environment or
    /// from a file may be a secret, and is never shown.
    pub is_literal: bool,
}

/// The contents of a file that a setting names.
pub struct FileContents {
    /// The name of the file in error messages. It is the path, unless the path may be a secret.
    pub label: String,
    pub bytes: Vec<u8>,
}

impl<'a> Options<'a> {
    pub fn new(usage: &ExitUse<'a>) -> Self {
        Self {
            def: usage.def,
            setup: usage.setup,
            earlier: usage.earlier,
            sends: usage.channel.sends(),
            key_ids: Vec::new(),
            used_settings: Vec::new(),
            files_digest: digest::Context::new(&SHA256),
            secret_files: Vec::new(),
        }
    }

    /// Refuses any setting that was not read and so has no effect. Returns the prepared exit.
    pub fn finish(self, factory: ExitFactory) -> Configured<PreparedExit> {
        if self.def.isolate.is_some() || self.def.timeout.is_some() || !self.def.host.is_empty() {
            let problem = "`isolate`, `timeout` and `host` apply only to libraries and programs, \
                           and this exit is built in";
            return Err(self.error("", problem, "remove those keys"));
        }
        for setting in &self.def.settings {
            if !self.used_settings.contains(&&*setting.key) {
                self.refuse_if_given(&setting.key, "here")?;
            }
        }
        Ok(PreparedExit {
            key_ids: self.key_ids,
            files_digest: self.files_digest.finish().as_ref().to_vec(),
            secret_files: self.secret_files,
            ..PreparedExit::new(factory)
        })
    }

    pub fn rules(&self) -> &'a [RouteRule] {
        &self.def.rules
    }

    pub fn is_for_messages(&self) -> bool {
        self.setup.hooks == [Hook::Message]
    }

    /// Returns whether the exit is given segments or messages that leave this end.
    pub fn is_for_outgoing(&self) -> bool {
        self.setup.hooks.contains(&Hook::Send) || (self.is_for_messages() && self.sends)
    }

    /// Returns how often this same exit appears earlier in its list.
    pub fn earlier_use_count(&self) -> usize {
        self.earlier.iter().filter(|exit| exit.name == self.def.name).count()
    }

    /// Fails if an earlier exit in the list has one of the capabilities.
    pub fn must_precede(&self, capabilities: &[Capability], reason: &str) -> Configured<()> {
        let earlier_with =
            |capability| self.earlier.iter().find(|exit| exit.capabilities.contains(capability));
        let Some(EarlierExit { name: other, .. }) = capabilities.iter().find_map(earlier_with)
        else {
            return Ok(());
        };
        let name = &self.def.name;
        Err(self.def.place.error(
            format!("exit `{name}` is listed after `{other}`, but {reason}"),
            format!(
                "list `{name}` before `{other}` at both ends; the same order is correct for \
                 receiving, because incoming data passes through the list in reverse"
            ),
        ))
    }

    /// Returns an error that points at the setting if it is given, and else at the exit's name.
    pub fn error(&self, key: &str, problem: impl AsRef<str>, remedy: &str) -> ConfigError {
        let place = self.def.setting(key).map_or(&self.def.place, |setting| &setting.place);
        place.error(format!("exit {}: {}", self.def.name, problem.as_ref()), remedy)
    }

    /// Fails if the setting is given. `circumstance` completes "it has no effect".
    pub fn refuse_if_given(&self, key: &str, circumstance: &str) -> Configured<()> {
        if self.is_given(key) {
            let problem = format!("`{key}` has no effect {circumstance}");
            return Err(self.error(key, problem, "remove the setting"));
        }
        Ok(())
    }

    pub fn is_given(&self, key: &str) -> bool {
        self.def.setting(key).is_some()
    }

    /// Returns the values of a setting, and records that the setting is used.
    pub fn values(&mut self, key: &'static str) -> Vec<SettingValue<'a>> {
        self.used_settings.push(key);
        let Some(setting) = self.def.setting(key) else { return Vec::new() };
        let values = self.setup.settings.get(key).iter().zip(setting.written());
        values.map(|(text, is_literal)| SettingValue { text, is_literal }).collect()
    }

    /// Parses each value of a setting. For the error, `expected` completes "it must be", and
    /// `example` is a value in TOML.
    pub fn parse_list<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        example: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Configured<Vec<T>> {
        let parsed: Option<Vec<T>> =
            self.values(key).into_iter().map(|value| parse(value.text.trim())).collect();
        match parsed {
            Some(values) if !values.is_empty() || !self.is_given(key) => Ok(values),
            _ => {
                let problem = format!("`{key}` must be {expected}");
                Err(self.error(key, problem, &format!("for example, use `{key} = {example}`")))
            }
        }
    }

    /// Parses a setting that has at most one value. The arguments are those of
    /// [`Self::parse_list`].
    pub fn parse_one<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        example: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Configured<Option<T>> {
        let mut values = self.parse_list(key, expected, example, parse)?;
        if values.len() > 1 {
            return Err(self.error(key, format!("`{key}` cannot be a list"), "use a single value"));
        }
        Ok(values.pop())
    }

    /// Parses a setting that is one of a few words. The first choice is the default.
    pub fn keyword<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Configured<T> {
        let quoted: Vec<_> = choices.iter().map(|(word, _)| format!("\"{word}\"")).collect();
        let find = |text: &str| choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        let chosen = self.parse_one(key, &quoted.join(" or "), &quoted[0], find)?;
        Ok(chosen.unwrap_or(&choices[0]).1)
    }

    pub fn duration(&mut self, key: &'static str) -> Configured<Option<Duration>> {
        let range = Duration::from_millis(1)..=MAX_DELAY;
        self.parse_one(key, "a duration with a unit, from 1 ms to 1 day", "\"30s\"", |text| {
            humantime::parse_duration(text).ok().filter(|duration| range.contains(duration))
        })
    }

    /// Resolves a path, which is relative to the configuration.
    pub fn path(&self, text: &str) -> PathBuf {
        self.def.place.directory().join(text)
    }

    /// Reads the files that a setting names.
    pub fn read_files(&mut self, key: &'static str) -> Configured<Vec<FileContents>> {
        let mut files = Vec::new();
        for (index, value) in self.values(key).into_iter().enumerate() {
            let file = self.read_file(key, index, value)?;
            self.files_digest.update(&file.bytes);
            files.push(file);
        }
        Ok(files)
    }

    fn read_file(&self, key: &str, index: usize, value: SettingValue) -> Configured<FileContents> {
        let path = self.path(value.text);
        let label = if value.is_literal {
            path.display().to_string()
        } else {
            format!("the file that `{key}` names")
        };
        let error = match read_bytes(&path) {
            Ok(bytes) => return Ok(FileContents { label, bytes }),
            Err(error) => error,
        };
        let remedy = if value.is_literal {
            "check the path, which is relative to the configuration file, and check that the \
             agent's user can read the file"
        } else {
            "this setting needs a path, so the variable in `env` or the file in `file` must \
             contain a path; to use a file directly, give that file's path as the setting's value"
        };
        let lacks_partners_file =
            self.def.setting(key).is_some_and(|setting| setting.lacks_partners_file(index, &path));
        Err(ConfigError {
            lacks_partners_file,
            ..self.error(key, format!("cannot read {label}: {error}"), remedy)
        })
    }

    /// Records which files of a setting, by their index, other users must not be able to read.
    /// A path that may itself be a secret is omitted, because an error could not show it.
    pub fn note_secret_files(
        &mut self,
        key: &'static str,
        is_confidential: impl Fn(usize) -> bool,
    ) {
        let Some(setting) = self.def.setting(key) else { return };
        for (index, value) in self.values(key).into_iter().enumerate() {
            if value.is_literal && is_confidential(index) {
                let file = NamedFile { path: self.path(value.text), place: setting.place.clone() };
                self.secret_files.push(file);
            }
        }
    }
}
