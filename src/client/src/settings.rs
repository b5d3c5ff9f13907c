//! Where a client finds its agent, and who it says it is.

use super::error::{Error, Result};
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::{ConfigError, Location};

/// How to reach an agent.
///
/// An agent's own `xmitq.toml` leads to its socket on this host. A client's file leads to a client
/// channel on any host:
///
/// ```
/// let settings = xmitq::Settings::parse(
///     r#"
///     connect = "london.example:1414"
///     partner = "LONDON"
///     tls = { ca = "ca.pem" }
///     "#,
/// )?
/// .password("app", "from a vault")?
/// .application("till 12");
/// # Ok::<(), xmitq::Error>(())
/// ```
#[derive(Clone)]
pub struct Settings {
    #[doc(hidden)]
    pub location: Location,
    #[doc(hidden)]
    pub application: String,
}

pub fn invalid(error: ConfigError) -> Error {
    Error::Invalid(error.to_string())
}

impl Settings {
    /// Reads an agent's file or a client's. Paths in it are relative to it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Location::load(path.as_ref(), None).map(Self::at).map_err(invalid)
    }

    /// As [`Settings::load`], from the text of a file. Paths are relative to the current directory.
    pub fn parse(text: &str) -> Result<Self> {
        Location::from_text("settings".as_ref(), text.into(), None).map(Self::at).map_err(invalid)
    }

    #[doc(hidden)]
    pub fn at(location: Location) -> Self {
        let program = std::env::args_os().next().unwrap_or_default();
        let application = Path::new(&program).file_name().unwrap_or_default();
        Self { location, application: application.to_string_lossy().into() }
    }

    /// What the context of each message calls this program. The default is the name of its file.
    pub fn application(self, name: &str) -> Self {
        Self { application: name.into(), ..self }
    }

    /// In place of the file's `user` and `password`. The local socket takes none.
    pub fn password(mut self, user: &str, password: &str) -> Result<Self> {
        let Location::Remote(remote) = &mut self.location else {
            let why = "an agent knows the users of its own host by their accounts, and takes no password there";
            return Err(Error::Invalid(why.into()));
        };
        Arc::make_mut(&mut remote.def).user = Some(user.into());
        remote.password = Some(password.into());
        Ok(self)
    }
}
