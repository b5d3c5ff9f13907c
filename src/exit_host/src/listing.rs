//! Loads every exit in a folder, for `xmitq exit list`.

use crate::builtin;
use crate::catalog::{self, HOSTS, Module};
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use xmitq_core::config::{ExitDef, ExitPaths, Isolation};
use xmitq_exit_base::{ExitQuery, LoadError, Location};

/// An exit's name, with the exit or the reason why it does not load.
pub type Listed = (String, Result<Module, LoadError>);

/// The exits to list. Loading an exit runs its code, so each is loaded as its channels would.
pub struct Folder<'a> {
    pub paths: Arc<ExitPaths>,
    /// The entries of the configuration that name exits.
    pub uses: &'a [ExitDef],
    /// The `isolate` of an exit that has no entry.
    pub isolate: Option<Isolation>,
}

/// Returns the built-ins, and then the exits in the folder in the order of their names.
pub fn list(folder: Option<&Folder>) -> io::Result<Vec<Listed>> {
    let from_files = folder.map(Folder::load_all).transpose()?.unwrap_or_default();
    let is_replaced = |name: &str| {
        !builtin::is_reserved_name(name) && from_files.iter().any(|(other, _)| other == name)
    };
    let mut listed: Vec<Listed> = builtin::modules()
        .filter(|(name, _)| !is_replaced(name))
        .map(|(name, module)| (name.into(), Ok(Module::new(module))))
        .collect();
    listed.extend(from_files);
    Ok(listed)
}

impl Folder<'_> {
    fn load_all(&self) -> io::Result<Vec<Listed>> {
        let mut names = BTreeSet::new();
        let mut fallbacks = Vec::new();
        for host in HOSTS {
            names.extend(host.names(&self.paths.dir)?);
            fallbacks.extend(host.fallback_queries(&self.paths)?);
        }
        names.extend(fallbacks.iter().map(|query| query.name.clone()));

        let mut queries = self.queries_for_uses();
        // One file may have two names, as `libra.so` has `libra` and `ra`.
        let used_files: Vec<_> = queries.iter().filter_map(file_of).collect();
        names.retain(|name| queries.iter().all(|query| query.name != *name));
        for name in names {
            let query =
                ExitQuery { isolate: self.isolate.clone(), ..ExitQuery::named(&name, &self.paths) };
            if file_of(&query).is_none_or(|file| !used_files.contains(&file)) {
                queries.push(query);
            }
        }
        queries.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(queries.into_iter().map(|query| (query.name.clone(), load(query, &fallbacks))).collect())
    }

    /// Returns a query for each different way in which the channels run a file.
    fn queries_for_uses(&self) -> Vec<ExitQuery> {
        let mut queries: Vec<ExitQuery> = Vec::new();
        for def in self.uses {
            let is_known = |known: &ExitQuery| {
                (&known.name, &known.host, &known.isolate) == (&def.name, &def.host, &def.isolate)
            };
            let query = ExitQuery::for_def(def, &self.paths);
            if !queries.iter().any(is_known) && file_of(&query).is_some() {
                queries.push(query);
            }
        }
        queries
    }
}

fn file_of(query: &ExitQuery) -> Option<PathBuf> {
    match catalog::find_host(query) {
        Ok((_, Location::File(path))) => Some(path),
        _ => None,
    }
}

/// Loads an exit by xmitq's own interface, or else as one that was written for IBM MQ.
fn load(mut query: ExitQuery, fallbacks: &[ExitQuery]) -> Result<Module, LoadError> {
    let fallback = fallbacks.iter().find(|fallback| fallback.name == query.name);
    let ibm_function =
        query.ibm_function.take().or(fallback.and_then(|it| it.ibm_function.clone()));
    let as_ibm = ibm_function.map(|name| ExitQuery { ibm_function: Some(name), ..query.clone() });
    match (Module::load(&query), as_ibm) {
        (Err(LoadError::Missing { .. }), Some(query)) => Module::load(&query),
        (Err(error @ LoadError::NoEntry(_)), Some(query)) => Module::load(&query).or(Err(error)),
        (Ok(module), _) if module.file().is_none() => Err(LoadError::Other {
            problem: "is a built-in exit, so the program of that name is never used".into(),
            remedy: "rename the program".into(),
        }),
        (result, _) => result,
    }
}
