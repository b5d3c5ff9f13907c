//! The host of the exits that need no library. `docs/reference/built-in-exits.md` gives their
//! settings, and `docs/internals/protocol.md` their formats.

// The exits.
mod audit;
mod auth;
mod backoff;
mod compress;
mod convert;
mod encrypt;
mod pki;
mod route;
mod sign;

// What they share.
mod challenge;
mod crypto;
mod declaration;
pub mod key;
mod keyring;
mod mark;
mod options;
mod rewrite;

#[cfg(test)]
mod tests;

use declaration::BuiltIn;
use options::Options;
use std::path::Path;
use xmitq_core::config::ConfigError;
use xmitq_exit_base::{
    Capability, Description, ExitHost, ExitModule, ExitQuery, ExitUse, LoadError, Location,
    Precedence, PreparedExit,
};

/// Every built-in, in the order in which they are listed.
static BUILT_INS: &[BuiltIn] = &[
    audit::EXIT,
    auth::EXIT,
    backoff::EXIT,
    compress::EXIT,
    convert::EXIT,
    encrypt::EXIT,
    pki::EXIT,
    route::EXIT,
    sign::EXIT,
];

/// Returns whether only a built-in may have this name. Users had libraries named `route` before it
/// was built in, so a file takes its place.
pub fn is_reserved_name(name: &str) -> bool {
    by_name(name).is_some() && name != route::EXIT.name
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILT_INS.iter().map(|exit| exit.name)
}

/// Returns every built-in with its name.
pub fn modules() -> impl Iterator<Item = (&'static str, Box<dyn ExitModule>)> {
    BUILT_INS.iter().map(|exit| (exit.name, module(exit)))
}

fn by_name(name: &str) -> Option<&'static BuiltIn> {
    BUILT_INS.iter().find(|exit| exit.name == name)
}

pub struct BuiltInHost;

impl ExitHost for BuiltInHost {
    fn find(&self, query: &ExitQuery) -> Result<Option<Location>, LoadError> {
        if by_name(&query.name).is_none() {
            return Ok(None);
        }
        if query.ibm_function.is_some() {
            return if is_reserved_name(&query.name) { Err(LoadError::BuiltIn) } else { Ok(None) };
        }
        Ok(Some(Location::BuiltIn))
    }

    fn precedence(&self, name: &str) -> Precedence {
        if is_reserved_name(name) { Precedence::First } else { Precedence::Last }
    }

    fn load(&self, query: &ExitQuery, _: Location) -> Result<Box<dyn ExitModule>, LoadError> {
        Ok(module(by_name(&query.name).expect("`find` has found it")))
    }

    fn capabilities(&self, name: &str) -> &'static [Capability] {
        by_name(name).map_or(&[], |exit| exit.capabilities)
    }
}

struct BuiltInModule {
    exit: &'static BuiltIn,
    description: Description,
}

fn module(exit: &'static BuiltIn) -> Box<dyn ExitModule> {
    let description = Description {
        version: Some(env!("CARGO_PKG_VERSION").into()),
        settings: exit.settings.iter().map(|&key| key.into()).collect(),
        hooks: exit.hooks.to_vec(),
    };
    Box::new(BuiltInModule { exit, description })
}

impl ExitModule for BuiltInModule {
    fn description(&self) -> &Description {
        &self.description
    }

    fn file(&self) -> Option<(&Path, &str)> {
        None
    }

    fn prepare(&self, usage: &ExitUse) -> Result<PreparedExit, ConfigError> {
        let mut options = Options::new(usage);
        let factory = (self.exit.configure)(&mut options)?;
        options.finish(factory)
    }
}
