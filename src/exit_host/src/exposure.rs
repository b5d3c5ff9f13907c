//! Checks that a secret on disk is not open to every user, or to a confined exit.

use crate::plan::exits_with_hooks;
use std::path::Path;
use xmitq_core::config::{ChannelDef, ConfigError, ExitPaths, Isolation, NamedFile};
use xmitq_exit_base::sandbox::contains;

/// Returns an error if every user of the host can read this private key or shared secret.
pub fn exposed_key_error(file: &NamedFile) -> Option<ConfigError> {
    xmitq_platform::files::is_world_readable(&file.path).then(|| {
        let path = file.path.display();
        file.place.error(
            format!("the key file {path} can be read by every user of this host"),
            format!("run `chmod o-rwx {path}`, and replace the key if others may have read it"),
        )
    })
}

/// Returns a warning for each grant that is so wide that it defeats the sandbox.
pub fn grant_warnings(def: &ChannelDef, paths: &ExitPaths) -> Vec<String> {
    let mut warnings = Vec::new();
    for (exit, _) in exits_with_hooks(def) {
        let Some(Isolation::Sandbox(grants)) = &exit.isolate else { continue };
        let read = grants.read.iter().map(|path| (path, exposed_by_reading(path, paths)));
        let write = grants.write.iter().map(|path| (path, exposed_by_writing(path, paths)));
        for (path, exposed) in read.chain(write) {
            let Some(exposed) = exposed else { continue };
            warnings.push(format!(
                "channel {} grants exit {} the path {}, which opens {exposed} to the exit; grant \
                 only the files that the exit needs",
                def.name,
                exit.name,
                path.display()
            ));
        }
    }
    warnings
}

const AGENTS_FILES: &str = "the agent's configuration, keys or store";

/// Granting one key file for reading is deliberate, so only a folder counts.
fn exposed_by_reading(grant: &Path, paths: &ExitPaths) -> Option<&'static str> {
    if grant.is_dir() && paths.private().any(|path| contains(grant, path)) {
        Some(AGENTS_FILES)
    } else {
        contains(grant, &std::env::temp_dir()).then_some("the code and files of running exits")
    }
}

fn exposed_by_writing(grant: &Path, paths: &ExitPaths) -> Option<&'static str> {
    let overlaps = |path: &Path| contains(grant, path) || contains(path, grant);
    let is_code = contains(grant, &paths.dir) || (grant.is_file() && contains(&paths.dir, grant));
    if paths.agents_files.iter().any(|path| overlaps(path)) {
        Some(AGENTS_FILES)
    } else {
        exposed_by_reading(grant, paths).or(is_code.then_some("the code of the agent's exits"))
    }
}
