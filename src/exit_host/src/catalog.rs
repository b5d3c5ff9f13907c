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
static HOSTS: &[&dyn ExitHost] = &[&NativeHost, &IbmHost, &BuiltInHost, &ProgramHost];

/// A loaded exit of any kind.
#[derive(Clone)]
pub struct Module(Arc<dyn ExitModule>);

impl Module {
    /// Finds and loads an exit.
    pub fn load(query: &ExitQuery) -> Result<Self, LoadError> {
        let (host, location) = find_host(query)?;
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

    /// Returns what the exit's process may do. A built-in has no process of its own.
    pub fn rights(&self) -> Option<&Rights> {
        self.0.rights()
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
fn find_host(query: &ExitQuery) -> Result<(&'static dyn ExitHost, Location), LoadError> {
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

/// An exit's name, with the exit or the reason why it does not load.
pub type Listed = (String, Result<Module, LoadError>);

/// Returns the built-ins, and then the exits in a folder in the order of their names. Loading an
/// exit runs its code, so an exit that is among `uses` is loaded as each of them says.
pub fn list(paths: Option<&Arc<ExitPaths>>, uses: &[&ExitDef]) -> io::Result<Vec<Listed>> {
    let mut names = BTreeSet::new();
    let mut fallbacks = Vec::new();
    let mut from_files = Vec::new();
    if let Some(paths) = paths {
        for host in HOSTS {
            names.extend(host.names(&paths.dir)?);
            fallbacks.extend(host.fallback_queries(paths)?);
        }
        names.extend(fallbacks.iter().map(|query| query.name.clone()));
        names.extend(uses.iter().filter(|def| !def.host.is_empty()).map(|def| def.name.clone()));
        for name in &names {
            let fallback = fallbacks.iter().find(|query| query.name == *name);
            for query in distinct_queries(name, paths, uses) {
                from_files.push((name.clone(), load_for_list(&query, fallback)));
            }
        }
    }
    let is_replaced = |name: &str| names.contains(name) && !builtin::is_reserved_name(name);
    let built_ins = builtin::modules().filter(|(name, _)| !is_replaced(name));
    let built_ins = built_ins.map(|(name, module)| (name.into(), Ok(Module(module.into()))));
    Ok(built_ins.chain(from_files).collect())
}

/// Returns a query for each way in which an exit is run, or else the query for its name alone.
fn distinct_queries(name: &str, paths: &Arc<ExitPaths>, uses: &[&ExitDef]) -> Vec<ExitQuery> {
    let mut queries: Vec<ExitQuery> = Vec::new();
    for def in uses.iter().filter(|def| def.name == name) {
        if !queries.iter().any(|known| known.host == def.host && known.isolate == def.isolate) {
            queries.push(ExitQuery { ibm_function: None, ..ExitQuery::for_def(def, paths) });
        }
    }
    if queries.is_empty() { vec![ExitQuery::named(name, paths)] } else { queries }
}

fn load_for_list(query: &ExitQuery, fallback: Option<&ExitQuery>) -> Result<Module, LoadError> {
    let ibm_function = fallback.and_then(|fallback| fallback.ibm_function.clone());
    let load_fallback = || Module::load(&ExitQuery { ibm_function, ..query.clone() });
    match Module::load(query) {
        Err(LoadError::Missing { .. }) if fallback.is_some() => load_fallback(),
        Err(error @ LoadError::NoEntry(_)) if fallback.is_some() => load_fallback().or(Err(error)),
        Ok(module) if module.file().is_none() => Err(LoadError::Other {
            problem: "is a built-in exit, so the program of that name is never used".into(),
            remedy: "rename the program".into(),
        }),
        result => result,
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
        let remedy = |name| find(name, &["stamp.py", "mask.js"]).unwrap_err().remedy();
        assert_eq!(remedy("stam"), "did you mean stamp?");
        assert_eq!(remedy("audt"), "did you mean audit?");
        assert!(remedy("mask").starts_with("the folder contains mask.js"));
    }
}
