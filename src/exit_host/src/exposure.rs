//! Checks that a secret on disk is not open to every user, or to a confined exit.

use crate::plan::exits_with_hooks;
use xmitq_core::config::{ChannelDef, ConfigError, ExitPaths, Isolation, NamedFile};
use xmitq_exit_base::sandbox::folder_that_holds;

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

/// Returns a warning for each grant of a folder that is so wide that it defeats the sandbox.
pub fn grant_warnings(def: &ChannelDef, paths: &ExitPaths) -> Vec<String> {
    let mut warnings = Vec::new();
    for (exit, _) in exits_with_hooks(def) {
        let Some(Isolation::Sandbox(grants)) = &exit.isolate else { continue };
        let readable = grants.read.iter().chain(&grants.write);
        let (folder, contents) = if let Some(folder) = folder_that_holds(readable, &paths.private) {
            (folder, "the agent's configuration, keys or store")
        } else if let Some(folder) = folder_that_holds(&grants.write, [&paths.dir]) {
            (folder, "the code of the agent's exits")
        } else {
            continue;
        };
        warnings.push(format!(
            "channel {} grants exit {} the folder {}, which holds {contents}; grant only the files \
             that the exit needs",
            def.name,
            exit.name,
            folder.display()
        ));
    }
    warnings
}
