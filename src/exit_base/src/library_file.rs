//! Creates the instances of a shared library, in a helper process or in the agent.

use crate::context::{ExitContext, ExitSetup};
use crate::description::Description;
use crate::error::LoadError;
use crate::exit::{Exit, ExitResult};
use crate::helper::{self, DEFAULT_TIMEOUT, IsolatedExit};
use crate::host::{ExitFactory, ExitQuery, Location, PreparedExit};
use crate::image::Image;
use crate::library::LibraryAbi;
use crate::logger::ExitLogger;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{ConfigError, ExitDef};

/// A shared library that has been read from the folder of exits, and is known to load.
pub struct LibraryFile {
    path: PathBuf,
    image: Arc<Image>,
}

impl LibraryFile {
    /// The keys that say how a library is run.
    pub const HOST_SETTINGS: &[&str] = &["isolate", "timeout"];

    /// Reads the library at a location that its host has found.
    pub fn read(query: &ExitQuery, location: Location) -> Result<Self, LoadError> {
        let Location::File(path) = location else {
            unreachable!("a host of libraries finds only files");
        };
        let image = Image::read(&query.name, &path, query.timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        Ok(Self { path, image })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the SHA-256 of what was read, in hex.
    pub fn hash(&self) -> &str {
        &self.image.hash
    }

    /// Returns what the library says of itself, if it has xmitq's own interface.
    pub fn description(&self) -> Option<&Description> {
        self.image.description.as_ref()
    }

    /// Returns the names that the library exports, sorted.
    pub fn exported_functions(&self) -> Vec<String> {
        self.image.exported_functions()
    }

    /// Prepares to call the library through `abi`, in the process that `def` asks for.
    pub fn prepare(
        &self,
        abi: &'static dyn LibraryAbi,
        def: &ExitDef,
        setup: ExitSetup,
    ) -> Result<PreparedExit, ConfigError> {
        let isolated = is_isolated(def)?;
        let launcher = Launcher { image: self.image.clone(), abi, setup };
        // A dry run is in a helper even with `isolate = false`, so that it is never a risk.
        let helper_factory =
            launcher.clone().helper_factory(def.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let factory = if isolated { helper_factory.clone() } else { launcher.agent_factory() };
        Ok(PreparedExit {
            dry_run_factory: Some(helper_factory),
            isolated,
            skippable: true,
            ..PreparedExit::new(factory)
        })
    }
}

fn is_isolated(def: &ExitDef) -> Result<bool, ConfigError> {
    if helper::is_available() {
        return Ok(def.isolate != Some(false));
    }
    if def.isolate == Some(true) || def.timeout.is_some() {
        let problem = format!(
            "exit {} cannot run in a separate process here, because only the `xmitq` program can \
             start helper processes",
            def.name
        );
        return Err(def.place.error(problem, "remove `isolate` and `timeout`"));
    }
    Ok(false)
}

/// All that is needed to start an instance, apart from its connection.
#[derive(Clone)]
struct Launcher {
    image: Arc<Image>,
    abi: &'static dyn LibraryAbi,
    setup: ExitSetup,
}

impl Launcher {
    fn helper_factory(self, timeout: Duration) -> ExitFactory {
        Arc::new(move |context| match self.image.load_in_helper(&self.setup.name, timeout) {
            Ok(helper) => Box::new(IsolatedExit::new(helper, self.abi, &self.setup, context)),
            Err(error) => Box::new(FailedExit(error)),
        })
    }

    fn agent_factory(self) -> ExitFactory {
        Arc::new(move |context| {
            self.start_in_agent(context).unwrap_or_else(|error| Box::new(FailedExit(error)))
        })
    }

    fn start_in_agent(&self, context: &Arc<ExitContext>) -> Result<Box<dyn Exit>, LoadError> {
        let library = self.image.load_in_agent(&self.setup.name)?;
        let logger = ExitLogger::new(&self.setup.name);
        let log = Box::new(move |level, text: &str| logger.log(level, text));
        Ok(self.abi.instantiate(&library, &self.setup, context, log)?)
    }
}

/// Stands in for a library that loaded once and now does not. It fails to start.
struct FailedExit(LoadError);

impl Exit for FailedExit {
    fn init(&mut self) -> ExitResult<usize> {
        Err(self.0.to_fault())
    }
}
