//! Finds, loads and starts the libraries that a channel names with `abi = "ibm"`.

use crate::call::Function;
use crate::channel_info::ChannelInfo;
use crate::instance::Instance;
use std::io;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::{ConfigError, ExitPaths, is_exit_name};
use xmitq_exit_base::library::{
    LibraryAbi, LibraryExit, LoadedLibrary, LogFn, locate, object_file,
};
use xmitq_exit_base::sandbox::Rights;
use xmitq_exit_base::{
    Description, ExitContext, ExitHost, ExitModule, ExitQuery, ExitSetup, ExitUse, Hook,
    LibraryFile, LoadError, Location, PreparedExit,
};

/// IBM requires every exit library to export this function. xmitq uses it to recognize such a
/// library, and never calls it.
const MARKER_FUNCTION: &str = "MQStart";
/// The size of `ExitData` in an MQCXP.
const MAX_DATA: usize = 32;

/// The host of libraries with IBM's interface.
pub struct IbmHost;

impl ExitHost for IbmHost {
    fn find(&self, query: &ExitQuery) -> Result<Option<Location>, LoadError> {
        if query.ibm_function.is_none() {
            return Ok(None);
        }
        let mut candidates = locate::candidates(&query.name, &query.paths.dir);
        // IBM's manuals build an exit as a file whose name has no suffix.
        let without_suffix = query.paths.dir.join(&query.name);
        if without_suffix.is_file() {
            candidates.push(without_suffix);
        }
        Ok(locate::choose(candidates, &query.paths.dir)?.map(Location::File))
    }

    fn load(
        &self,
        query: &ExitQuery,
        location: Location,
    ) -> Result<Box<dyn ExitModule>, LoadError> {
        let function = query.ibm_function.clone().expect("`find` requires a function");
        let library = LibraryFile::read(query, location)?;
        if !library.exported_functions().contains(&function) {
            return Err(LoadError::NoFunction { function, exported: callable_functions(&library) });
        }
        // An IBM exit does not describe itself, so it is offered for every hook. Its place in the
        // channel's definition decides how it is called.
        let description =
            Description { version: None, settings: vec!["data".into()], hooks: Hook::ALL.into() };
        Ok(Box::new(IbmModule { library, function, description }))
    }

    fn fallback_queries(&self, paths: &Arc<ExitPaths>) -> io::Result<Vec<ExitQuery>> {
        let dir = &paths.dir;
        let mut names = locate::exit_names(dir)?;
        for file in locate::file_names(dir)? {
            if is_exit_name(&file) && exports_marker(&dir.join(&file)) {
                names.push(file);
            }
        }
        let query = |name: &String| ExitQuery {
            ibm_function: Some(MARKER_FUNCTION.into()),
            ..ExitQuery::named(name, paths)
        };
        Ok(names.iter().map(query).collect())
    }

    fn library_abi(&self) -> Option<&dyn LibraryAbi> {
        Some(&IbmAbi)
    }
}

fn exports_marker(path: &Path) -> bool {
    let bytes = object_file::read(path).unwrap_or_default();
    object_file::exported_functions(&bytes).iter().any(|function| function == MARKER_FUNCTION)
}

/// Returns the exported functions that a definition could name.
fn callable_functions(library: &LibraryFile) -> Vec<String> {
    let mut functions = library.exported_functions();
    functions.retain(|function| function != MARKER_FUNCTION);
    functions
}

struct IbmModule {
    library: LibraryFile,
    function: String,
    description: Description,
}

impl ExitModule for IbmModule {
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

    fn entry_functions(&self) -> Option<Vec<String>> {
        self.library.description().is_none().then(|| callable_functions(&self.library))
    }

    fn prepare(&self, usage: &ExitUse) -> Result<PreparedExit, ConfigError> {
        check_usable(usage)?;
        let info = ChannelInfo::new(usage.channel, usage.def, &self.function);
        let host_data = serde_json::to_string(&info).expect("it holds only text and numbers");
        self.library.prepare(&IbmAbi, usage, ExitSetup { host_data, ..usage.setup.clone() })
    }
}

fn check_usable(ExitUse { def, setup, .. }: &ExitUse) -> Result<(), ConfigError> {
    let (problem, remedy) = match setup.settings.get("data") {
        [_, _, ..] => (
            "has a list in its `data` setting, but an IBM MQ exit accepts only one value",
            "set `data` to a single string",
        ),
        [data] if data.len() > MAX_DATA => (
            "has more than 32 bytes in its `data` setting",
            "shorten `data` to 32 bytes, the size of ExitData",
        ),
        _ if size_of::<usize>() != 8 => (
            "uses IBM's exit interface, which is supported only on 64-bit systems",
            "use a 64-bit build of xmitq",
        ),
        _ => return Ok(()),
    };
    Err(def.place.error(format!("exit {} {problem}", def.name), remedy))
}

struct IbmAbi;

impl LibraryAbi for IbmAbi {
    fn name(&self) -> &'static str {
        "ibm"
    }

    fn instantiate(
        &self,
        library: &LoadedLibrary,
        setup: &ExitSetup,
        context: &Arc<ExitContext>,
        log: LogFn,
    ) -> Result<Box<dyn LibraryExit>, LoadError> {
        let info: ChannelInfo =
            serde_json::from_str(&setup.host_data).expect("`IbmModule::prepare` wrote it");
        let Some(function) = Function::find(library, &info.function) else {
            return Err(LoadError::NoFunction { function: info.function, exported: Vec::new() });
        };
        Ok(Box::new(Instance::new(function, &info, setup, context, log)))
    }
}
