//! The list of exit hosts, and the lookups that go through all of them.

use crate::builtin::{self, BuiltInHost};
use crate::native::NativeHost;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{ConfigError, ExitDef};
use xmitq_core::message::text::nearest;
use xmitq_exit_base::{
    Capability, ExitHost, ExitModule, ExitQuery, ExitUse, Hook, LoadError, Location, PreparedExit,
    helper,
};
use xmitq_ibm_exits::IbmHost;

/// Every kind of exit. The order decides only which error is reported if several hosts fail.
static HOSTS: &[&dyn ExitHost] = &[&NativeHost, &IbmHost, &BuiltInHost];

/// A loaded exit of any kind.
#[derive(Clone)]
pub struct Module(Arc<dyn ExitModule>);

impl Module {
    /// Finds and loads an exit. With `ibm_function` it must be a library that exports that
    /// function, and it need not have xmitq's interface.
    pub fn find(
        name: &str,
        ibm_function: Option<&str>,
        dir: &Path,
        timeout: Option<Duration>,
    ) -> Result<Self, LoadError> {
        let ibm_function = ibm_function.map(String::from);
        Self::load(&ExitQuery { ibm_function, timeout, ..ExitQuery::named(name, dir) })
    }

    fn load(query: &ExitQuery) -> Result<Self, LoadError> {
        let (host, location) = find_host(HOSTS, query)?;
        Ok(Self(host.load(query, location)?.into()))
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

    pub(crate) fn host_settings(&self) -> &'static [&'static str] {
        self.0.host_settings()
    }

    pub(crate) fn prepare(&self, usage: &ExitUse) -> Result<PreparedExit, ConfigError> {
        self.0.prepare(usage)
    }
}

/// Returns the one host that has the exit. A name must never have two meanings.
fn find_host<'a>(
    hosts: &[&'a dyn ExitHost],
    query: &ExitQuery,
) -> Result<(&'a dyn ExitHost, Location), LoadError> {
    let mut found = None;
    for &host in hosts {
        let Some(location) = host.find(query)? else { continue };
        if let Some((_, first)) = found {
            return Err(conflict_error(first, location));
        }
        found = Some((host, location));
    }
    found.ok_or_else(|| missing_error(hosts, query))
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

fn missing_error(hosts: &[&dyn ExitHost], ExitQuery { name, dir, .. }: &ExitQuery) -> LoadError {
    let mut known: BTreeSet<String> = builtin::names().map(String::from).collect();
    for host in hosts {
        known.extend(host.names(dir).unwrap_or_default());
    }
    let suggestion = nearest(name, known.iter().map(String::as_str)).map(String::from);
    LoadError::Missing { name: name.clone(), dir: dir.display().to_string(), suggestion }
}

/// Returns the built-ins, and then the exits in a folder in the order of their names.
pub fn list(dir: Option<&Path>) -> io::Result<Vec<(String, Result<Module, LoadError>)>> {
    let mut listed = Vec::new();
    for (name, module) in builtin::modules() {
        listed.push((name.to_owned(), Ok(Module(module.into()))));
    }
    let Some(dir) = dir else { return Ok(listed) };
    let mut names = BTreeSet::new();
    let mut fallbacks = Vec::new();
    for host in HOSTS {
        names.extend(host.names(dir)?);
        fallbacks.extend(host.fallback_queries(dir)?);
    }
    names.extend(fallbacks.iter().map(|query| query.name.clone()));
    for name in names {
        let fallback = fallbacks.iter().find(|query| query.name == name);
        let module = match (Module::load(&ExitQuery::named(&name, dir)), fallback) {
            (Err(LoadError::Missing { .. }), Some(query)) => Module::load(query),
            (Err(error @ LoadError::NoEntry(_)), Some(query)) => Module::load(query).or(Err(error)),
            (result, _) => result,
        };
        listed.push((name, module));
    }
    Ok(listed)
}

/// Returns whether an exit declares a capability. The exit is not loaded for this.
pub fn has_capability(exit: &ExitDef, capability: Capability) -> bool {
    capabilities(exit).contains(&capability)
}

pub(crate) fn capabilities(exit: &ExitDef) -> &'static [Capability] {
    let mut declared = HOSTS.iter().map(|host| host.capabilities(&exit.name));
    declared.find(|capabilities| !capabilities.is_empty()).unwrap_or_default()
}

/// Runs this process as the helper for one instance of a library. `copy` is the file that the
/// agent has written for it.
pub fn serve_as_helper(copy: &Path) -> io::Result<()> {
    let abis: Vec<_> = HOSTS.iter().filter_map(|host| host.library_abi()).collect();
    helper::serve(copy, &abis)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A further kind of exit, whose files are named NAME.py.
    struct ScriptHost;

    impl ExitHost for ScriptHost {
        fn find(&self, query: &ExitQuery) -> Result<Option<Location>, LoadError> {
            let path = query.dir.join(format!("{}.py", query.name));
            Ok(path.exists().then_some(Location::File(path)))
        }

        fn load(&self, _: &ExitQuery, _: Location) -> Result<Box<dyn ExitModule>, LoadError> {
            unreachable!("these tests load nothing")
        }

        fn names(&self, _: &Path) -> io::Result<Vec<String>> {
            Ok(vec!["stamp".into()])
        }
    }

    /// Looks for an exit in a folder that holds the given empty files.
    fn find(name: &str, files: &[&str]) -> Result<Location, LoadError> {
        let dir = tempfile::tempdir().unwrap();
        for file in files {
            std::fs::write(dir.path().join(file), "").unwrap();
        }
        let hosts = [HOSTS, &[&ScriptHost]].concat();
        find_host(&hosts, &ExitQuery::named(name, dir.path())).map(|(_, location)| location)
    }

    #[test]
    fn each_host_finds_its_own_exits() {
        for file in ["stamp.py", "stamp.so"] {
            let found = find("stamp", &[file]);
            assert!(matches!(found, Ok(Location::File(path)) if path.ends_with(file)));
        }
        assert!(matches!(find("sign", &[]), Ok(Location::BuiltIn)));
    }

    #[test]
    fn a_name_that_two_hosts_have_is_refused() {
        assert!(matches!(find("stamp", &["stamp.py", "stamp.so"]), Err(LoadError::Ambiguous(..))));
        assert!(matches!(find("sign", &["sign.py"]), Err(LoadError::ShadowsBuiltin(_))));
        assert!(matches!(find("sign", &["sign.so"]), Err(LoadError::ShadowsBuiltin(_))));
    }

    #[test]
    fn a_misspelt_name_gets_a_suggestion_from_any_host() {
        for (misspelt, remedy) in [("stam", "did you mean stamp?"), ("audt", "did you mean audit?")]
        {
            assert_eq!(find(misspelt, &[]).err().unwrap().remedy(), remedy);
        }
    }
}
