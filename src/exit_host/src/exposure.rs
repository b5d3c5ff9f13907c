//! Checks that a secret on disk is not open to every user.

use xmitq_core::config::{ConfigError, NamedFile};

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
