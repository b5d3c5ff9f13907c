//! The host of exits that are programs, in Python, JavaScript, Java or any other language.
//!
//! Each instance is an interpreter in a helper process. This module is the agent's side of
//! `docs/reference/exit-protocol.md`. The other side is part of each SDK in `exits/`, and is what
//! users call a host. Nothing that the process sends is trusted.

mod answers;
mod conformance;
mod exception;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod instance;
mod interpreter;
mod language;
mod loaded;
mod locate;
mod protocol;
mod values;

pub use language::{Language, SDK_FILES};

use exception::Secrets;
use instance::ProgramExit;
use loaded::LoadedProgram;
use std::io;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::ConfigError;
use xmitq_exit_base::sandbox::Rights;
use xmitq_exit_base::{
    Description, Exit, ExitContext, ExitFactory, ExitHost, ExitModule, ExitQuery, ExitUse,
    FailedExit, LoadError, Location, Precedence, PreparedExit,
};

pub struct ProgramHost;

impl ExitHost for ProgramHost {
    fn find(&self, query: &ExitQuery) -> Result<Option<Location>, LoadError> {
        if query.ibm_function.is_some() {
            return Ok(None);
        }
        Ok(locate::find(query)?.map(Location::File))
    }

    fn precedence(&self, _: &str) -> Precedence {
        Precedence::Second
    }

    fn load(
        &self,
        query: &ExitQuery,
        location: Location,
    ) -> Result<Box<dyn ExitModule>, LoadError> {
        let Location::File(path) = location else { unreachable!("this host finds only files") };
        Ok(Box::new(loaded::load(query, path)?))
    }

    fn names(&self, dir: &Path) -> io::Result<Vec<String>> {
        locate::exit_names(dir)
    }
}

impl ExitModule for LoadedProgram {
    fn description(&self) -> &Description {
        &self.description
    }

    fn file(&self) -> Option<(&Path, &str)> {
        Some((&self.launcher.path, &self.hash))
    }

    fn rights(&self) -> Option<&Rights> {
        Some(&self.launcher.rights)
    }

    fn is_program(&self) -> bool {
        true
    }

    fn host_settings(&self) -> &'static [&'static str] {
        &["host", "isolate", "timeout"]
    }

    fn prepare(&self, usage: &ExitUse) -> Result<PreparedExit, ConfigError> {
        let mut launcher = self.launcher.clone();
        launcher.rights = launcher.rights.for_messages_up_to(usage.channel.max_message_size);
        let rights = launcher.rights_with_interpreter();
        let setup = usage.setup.clone();
        let secrets = Secrets::of(usage.def, &setup.settings);
        let start = Arc::new(move |context: &Arc<ExitContext>| {
            let started = launcher.start()?;
            Ok(ProgramExit::new(started, &setup, &secrets, context))
        });
        let start_for_check = start.clone();
        let factory: ExitFactory = Arc::new(move |context| -> Box<dyn Exit> {
            match start(context) {
                Ok(exit) => Box::new(exit),
                Err(error) => Box::new(FailedExit(error)),
            }
        });
        Ok(PreparedExit {
            dry_run_factory: Some(factory.clone()),
            isolated: true,
            rights: Some(rights),
            host_check: Some(Arc::new(move |context, certificate| {
                let exit =
                    start_for_check(context).map_err(|error: LoadError| error.to_string())?;
                conformance::check(exit, certificate)
            })),
            skippable: true,
            ..PreparedExit::new(factory)
        })
    }
}
