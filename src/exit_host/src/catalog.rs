//! The list of exit hosts, and the lookups that go through all of them.

use crate::builtin::{self, BuiltInHost};
use crate::native::NativeHost;
use crate::program::ProgramHost;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::{ConfigError, ExitDef, ExitPaths};
use xmitq_core::message::text::nearest;
use xmitq_exit_base::library::locate::file_names;
use xmitq_exit_base::sandbox::Rights;
use xmitq_exit_base::{
    Capability, ExitHost, ExitModule, ExitQuery, ExitUse, Hook, LoadError, Location, Precedence,
    PreparedExit, helper,
};
use xmitq_ibm_exits::IbmHost;

/// Every kind of exit. The order decides only which error is reported if several hosts fail.
pub static HOSTS: &[&dyn ExitHost] = &[&NativeHost, &IbmHost, &BuiltInHost, &ProgramHost];

/// A loaded exit of any kind.
#[derive(Clone)]
pub struct Module(Arc<dyn ExitModule>);

impl Module {
    pub(crate) fn new(module: Box<dyn ExitModule>) -> Self {
        Self(module.into())
    }

    /// Finds and loads an exit.
    pub fn load(query: &ExitQuery) -> Result<Self, LoadError> {
        let (host, location) = find_host(query)?;
        host.load(query, location).map(Self::new)
    }

    pub fn hooks(&self) -> &[Hook] {
        &self.0.description().hooks
    }

    /// Returns the keys that the exit accepts in the configuration.
    pub fn settings(&self) -> Vec<&str> {
        self.0.description().settings.iter().map(String::as_str).collect()
    }

    pub fn version(&self) -> Option<&str> {
        self.0.description().version.as_deref()
    }

    /// Returns the values that `function` may have, if this is a library for IBM MQ only.
    pub fn ibm_functions(&self) -> Option<Vec<String>> {
        self.0.entry_functions()
    }

    /// Returns the exit's file, and the SHA-256 of what was read from it. A built-in has no file.
    pub fn file(&self) -> Option<(&Path, &str)> {
        self.0.file()
    }

    /// Returns what the exit's process may do. A built-in has no process of its own.
    pub fn rights(&self) -> Option<&Rights> {
        self.0.rights()
    }

    pub fn is_program(&self) -> bool {
        self.0.is_program()
    }

    pub(crate) fn host_settings(&self) -> &'static [&'static str] {
        self.0.host_settings()
    }

    pub(crate) fn prepare(&self, usage: &ExitUse) -> Result<PreparedExit, ConfigError> {
        self.0.prepare(usage)
    }
}

/// Returns the host that has the exit. Among hosts of one precedence, a name must never have two
/// meanings.
pub fn find_host(query: &ExitQuery) -> Result<(&'static dyn ExitHost, Location), LoadError> {
    for precedence in [Precedence::First, Precedence::Second, Precedence::Last] {
        let mut found = None;
        for &host in HOSTS.iter().filter(|host| host.precedence(&query.name) == precedence) {
            let location = host.find(query)?.filter(|found| is_wanted(found, &query.paths));
            let Some(location) = location else { continue };
            if let Some((_, first)) = found {
                return Err(conflict_error(first, location));
            }
            found = Some((host, location));
        }
        match (found, &query.paths.only_file) {
            (Some((_, Location::BuiltIn)), Some(file)) => {
                return Err(LoadError::ShadowsBuiltin(file.clone()));
            }
            (Some(found), _) => return Ok(found),
            (None, _) => {}
        }
    }
    Err(missing_error(query))
}

fn is_wanted(location: &Location, paths: &ExitPaths) -> bool {
    match (location, &paths.only_file) {
        (Location::File(path), Some(wanted)) => path.file_name() == wanted.file_name(),
        _ => true,
    }
}

fn conflict_error(first: Location, second: Location) -> LoadError {
    match (first, second) {
        (Location::File(first), Location::File(second)) => LoadError::Ambiguous(first, second),
        (Location::File(path), Location::BuiltIn) | (Location::BuiltIn, Location::File(path)) => {
            LoadError::ShadowsBuiltin(path)
        }
        (Location::BuiltIn, Location::BuiltIn) => unreachable!("only one host has built-ins"),
    }
}

fn missing_error(ExitQuery { name, paths, .. }: &ExitQuery) -> LoadError {
    let dir = &paths.dir;
    let mut known: BTreeSet<String> = builtin::names().map(String::from).collect();
    for host in HOSTS {
        known.extend(host.names(dir).unwrap_or_default());
    }
    let suggestion = nearest(name, known.iter().map(String::as_str)).map(String::from);
    let has_name = |file: &String| {
        let is_file = dir.join(file).is_file();
        is_file && Path::new(file).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name))
    };
    let other_file = file_names(dir).unwrap_or_default().into_iter().filter(has_name).min();
    LoadError::Missing {
        name: name.clone(),
        dir: dir.display().to_string(),
        suggestion,
        other_file,
    }
}

/// Returns whether an exit declares a capability. The exit is not loaded for this.
pub fn has_capability(exit: &ExitDef, capability: Capability) -> bool {
    capabilities(exit).contains(&capability)
}

pub(crate) fn capabilities(exit: &ExitDef) -> &'static [Capability] {
    let mut declared = HOSTS.iter().map(|host| host.capabilities(&exit.name));
    declared.find(|capabilities| !capabilities.is_empty()).unwrap_or_default()
}

/// Runs this process as the helper for one instance of a library. `folder` has the files that the
/// agent has written for it.
pub fn serve_as_helper(folder: &Path) -> io::Result<()> {
    let abis: Vec<_> = HOSTS.iter().filter_map(|host| host.library_abi()).collect();
    helper::serve(folder, &abis)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks for an exit in a folder that holds the given empty files. Returns the name of the file
    /// that is found, or "built in".
    fn find(name: &str, files: &[&str]) -> Result<String, LoadError> {
        let dir = tempfile::tempdir().unwrap();
        for file in files {
            std::fs::write(dir.path().join(file), "").unwrap();
        }
        let paths = Arc::new(ExitPaths::for_folder(dir.path()));
        Ok(match find_host(&ExitQuery::named(name, &paths))?.1 {
            Location::File(path) => path.file_name().unwrap().to_string_lossy().into(),
            Location::BuiltIn => "built in".into(),
        })
    }

    #[test]
    fn a_new_kind_of_exit_never_takes_a_name_from_an_older_kind() {
        let cases: [(&str, &[&str], &str); 8] = [
            ("stamp", &["stamp.py"], "stamp.py"),
            ("stamp", &["stamp.so"], "stamp.so"),
            ("stamp", &["stamp.py", "stamp.mjs", "stamp.so"], "stamp.so"),
            ("sign", &[], "built in"),
            ("sign", &["sign.py"], "built in"),
            ("route", &[], "built in"),
            ("route", &["route.jar"], "route.jar"),
            ("route", &["route.jar", "route.so"], "route.so"),
        ];
        for (name, files, expected) in cases {
            assert_eq!(find(name, files).unwrap(), expected);
        }
    }

    #[test]
    fn a_name_with_two_meanings_is_refused() {
        assert!(matches!(find("a", &["a.py", "a.mjs"]), Err(LoadError::Ambiguous(..))));
        assert!(matches!(find("sign", &["sign.so"]), Err(LoadError::ShadowsBuiltin(_))));
    }

    #[test]
    fn a_missing_exit_gets_a_suggestion_from_any_host() {
        let remedy = |name| find(name, &["stamp.py", "mask.js", "vet.c"]).unwrap_err().remedy();
        assert_eq!(remedy("stam"), "did you mean stamp?");
        assert_eq!(remedy("audt"), "did you mean audit?");
        assert!(remedy("mask").starts_with("rename mask.js to mask.mjs"));
        assert!(remedy("vet").starts_with("the folder contains vet.c; build it"));
    }
}
