//! Creates the instances of a shared library, in a helper process or in the agent.

use crate::context::{ExitContext, ExitSetup};
use crate::description::Description;
use crate::error::{FailedExit, LoadError};
use crate::exit::Exit;
use crate::helper::{self, IsolatedExit, LibraryLaunch};
use crate::host::{ExitFactory, ExitQuery, ExitUse, Location, PreparedExit};
use crate::image::Image;
use crate::library::LibraryAbi;
use crate::logger::ExitLogger;
use crate::sandbox::Rights;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xmitq_core::config::{ConfigError, ExitDef, Isolation};

/// A shared library that has been read from the folder of exits, and is known to load.
pub struct LibraryFile {
    path: PathBuf,
    image: Arc<Image>,
    launch: LibraryLaunch,
}

impl LibraryFile {
    /// The keys that say how a library is run.
    pub const HOST_SETTINGS: &[&str] = &["isolate", "timeout"];

    /// Reads the library at a location that its host has found.
    pub fn read(query: &ExitQuery, location: Location) -> Result<Self, LoadError> {
        let Location::File(path) = location else {
            unreachable!("a host of libraries finds only files");
        };
        if !query.host.is_empty() {
            return Err(LoadError::HostForLibrary(path));
        }
        let rights = Rights::for_library(query.isolate.as_ref(), &query.paths)?;
        if rights.is_confined() && !helper::is_available() {
            return Err(LoadError::NoHelpersHere);
        }
        let launch = LibraryLaunch {
            name: query.name.clone(),
            timeout: query.timeout,
            rights,
            directory: query.directory.clone(),
        };
        let image = Image::read(&path, &launch)?;
        Ok(Self { path, image, launch })
    }

    pub fn rights(&self) -> &Rights {
        &self.launch.rights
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

    /// Prepares to call the library through `abi`, in the process that its definition asks for.
    pub fn prepare(
        &self,
        abi: &'static dyn LibraryAbi,
        usage: &ExitUse,
        setup: ExitSetup,
    ) -> Result<PreparedExit, ConfigError> {
        let isolated = is_isolated(usage.def)?;
        let rights = self.rights().clone().for_messages_up_to(usage.channel.max_message_size);
        let launcher = Launcher { image: self.image.clone(), abi, setup };
        // A dry run is in a helper even with `isolate = false`, so that it is never a risk.
        let launch = LibraryLaunch { rights: rights.clone(), ..self.launch.clone() };
        let helper_factory = launcher.clone().helper_factory(launch);
        let factory = if isolated { helper_factory.clone() } else { launcher.agent_factory() };
        Ok(PreparedExit {
            dry_run_factory: Some(helper_factory),
            isolated,
            rights: Some(rights),
            skippable: true,
            ..PreparedExit::new(factory)
        })
    }
}

fn is_isolated(def: &ExitDef) -> Result<bool, ConfigError> {
    let is_off = def.isolate == Some(Isolation::Off);
    if is_off && def.timeout.is_some() {
        return Err(def.place.error(
            "`timeout` cannot be used with `isolate = false`, because the agent can interrupt only \
             a library that runs in a separate process",
            "remove `timeout` or `isolate = false`",
        ));
    }
    if helper::is_available() {
        return Ok(!is_off);
    }
    if def.isolate == Some(Isolation::On) || def.timeout.is_some() {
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
    fn helper_factory(self, launch: LibraryLaunch) -> ExitFactory {
        Arc::new(move |context| match self.image.load_in_helper(&launch) {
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
