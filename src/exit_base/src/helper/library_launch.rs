//! Starts the helper of a library, with or without a sandbox.

use super::folder::HelperFolder;
use super::launch::Launch;
use super::library_protocol::LoadRequest;
use super::process::Helper;
use super::timeouts::Timeouts;
use crate::description::Description;
use crate::error::LoadError;
use crate::sandbox::Rights;
use std::path::PathBuf;
use std::time::Duration;
use xmitq_core::wire::Chunks;
use xmitq_platform::helper::path_of_this_program;

/// Says how to start the helper of a library.
#[derive(Clone)]
pub struct LibraryLaunch {
    /// The name of the exit.
    pub name: String,
    pub timeout: Duration,
    pub rights: Rights,
    /// The configuration's folder, which is the working directory of a confined helper.
    pub directory: PathBuf,
}

impl LibraryLaunch {
    /// Starts a helper and has it load a library. Errors refer to the library as `label`. Also
    /// returns the library's description, if it has xmitq's own interface.
    pub fn start(
        &self,
        bytes: &[u8],
        label: &str,
    ) -> Result<(Helper, Option<Description>), LoadError> {
        let folder = HelperFolder::create()?;
        folder.add_library(bytes)?;
        let mut helper = self.spawn(folder)?;
        let request = LoadRequest { label: label.into() };
        let timeouts = Timeouts::capped(self.timeout, None);
        let reply =
            helper.request::<Result<_, LoadError>>(&request, Chunks::default(), 0, timeouts);
        if xmitq_platform::library::CAN_BE_DELETED_IN_USE && !self.rights.is_confined() {
            helper.delete_folder();
        }
        Ok((helper, reply.map_err(|failure| LoadError::Died(failure.problem))?.value?))
    }

    fn spawn(&self, folder: HelperFolder) -> Result<Helper, LoadError> {
        const COMMAND: &str = "exit-helper";
        if !self.rights.is_confined() {
            return Helper::spawn(COMMAND, &self.name, folder, self.timeout);
        }
        let launch = Launch {
            program: path_of_this_program()
                .map_err(|error| LoadError::NoHelper(error.to_string()))?,
            arguments: vec![COMMAND.into(), "--".into(), (&self.name).into(), folder.path().into()],
            directory: &self.directory,
            unused_memory: 0,
            rights: &self.rights,
        };
        Helper::supervised(&self.name, folder, launch, self.timeout)
    }
}
