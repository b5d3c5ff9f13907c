//! The host of libraries that have xmitq's own C interface.
//!
//! A library is trusted to keep the contract in `exits/include/xmitq_exit.h`. Null pointers,
//! lengths and answers are checked all the same.

#[allow(unsafe_code)]
mod callbacks;
#[allow(unsafe_code)]
mod instance;
mod message;
#[allow(unsafe_code)]
mod value;

use instance::Instance;
use std::io;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::ConfigError;
use xmitq_exit_base::library::{LibraryAbi, LibraryExit, LoadedLibrary, LogFn, locate};
use xmitq_exit_base::sandbox::Rights;
use xmitq_exit_base::{
    Description, ExitContext, ExitHost, ExitModule, ExitQuery, ExitSetup, ExitUse, LibraryFile,
    LoadError, Location, PreparedExit,
};

pub struct NativeHost;

impl ExitHost for NativeHost {
    fn find(&self, query: &ExitQuery) -> Result<Option<Location>, LoadError> {
        if query.ibm_function.is_some() {
            return Ok(None);
        }
        let candidates = locate::candidates(&query.name, &query.paths.dir);
        Ok(locate::choose(candidates, &query.paths.dir)?.map(Location::File))
    }

    fn load(
        &self,
        query: &ExitQuery,
        location: Location,
    ) -> Result<Box<dyn ExitModule>, LoadError> {
        let library = LibraryFile::read(query, location)?;
        let Some(description) = library.description().cloned() else {
            return Err(LoadError::NoEntry(library.path().display().to_string()));
        };
        Ok(Box::new(NativeModule { library, description }))
    }

    fn names(&self, dir: &Path) -> io::Result<Vec<String>> {
        locate::exit_names(dir)
    }

    fn library_abi(&self) -> Option<&dyn LibraryAbi> {
        Some(&NativeAbi)
    }
}

struct NativeModule {
    library: LibraryFile,
    description: Description,
}

impl ExitModule for NativeModule {
    fn description(&self) -> &Description {
        &self.description
    }

    fn file(&self) -> Option<(&Path, &str)> {
        Some((self.library.path(), self.library.hash()))
    }

    fn rights(&self) -> Option<&Rights> {
        Some(self.library.rights())
    }

    fn host_settings(&self) -> &'static [&'static str] {
        LibraryFile::HOST_SETTINGS
    }

    fn prepare(&self, usage: &ExitUse) -> Result<PreparedExit, ConfigError> {
        self.library.prepare(&NativeAbi, usage, usage.setup.clone())
    }
}

struct NativeAbi;

impl LibraryAbi for NativeAbi {
    fn name(&self) -> &'static str {
        "xmitq"
    }

    fn instantiate(
        &self,
        library: &LoadedLibrary,
        setup: &ExitSetup,
        context: &Arc<ExitContext>,
        log: LogFn,
    ) -> Result<Box<dyn LibraryExit>, LoadError> {
        let hooks = library.hooks.ok_or_else(|| LoadError::NoEntry(setup.name.clone()))?;
        Ok(Box::new(Instance::new(hooks, setup, context, log)))
    }
}
