//! Where a client finds its agent, and who it says it is.

use crate::error::{Error, Result};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::Location;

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

impl Settings {
    /// Reads an agent's or a client's file. Paths in the file are relative to it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Location::load(path.as_ref(), None).map(Self::at).map_err(Error::invalid)
    }

    /// Parses the text of an agent's or a client's file. Paths in it are relative to the current
    /// directory.
    pub fn parse(text: &str) -> Result<Self> {
        let location = Location::from_text("settings".as_ref(), text.into(), None);
        location.map(Self::at).map_err(Error::invalid)
    }

    #[doc(hidden)]
    pub fn at(location: Location) -> Self {
        let program = std::env::args_os().next().unwrap_or_default();
        let application = Path::new(&program).file_name().unwrap_or_default();
        Self { location, application: application.to_string_lossy().into() }
    }

    /// Sets the application name in each message's context. The default is the program's file name.
    pub fn application(self, name: &str) -> Self {
        Self { application: name.into(), ..self }
    }

    /// Replaces the configuration's `user` and `password`. This fails for the local socket, which
    /// does not accept a password.
    pub fn password(mut self, user: &str, password: &str) -> Result<Self> {
        let Location::Remote(remote) = &mut self.location else {
            let why = "a password cannot be used with the agent's local socket, because the agent \
                       identifies local users by their operating system accounts; omit the \
                       password";
            return Err(Error::Invalid(why.into()));
        };
        Arc::make_mut(&mut remote.def).user = Some(user.into());
        remote.password = Some(password.into());
        Ok(self)
    }
}

/// This shows only where the agent is and who connects. The password is a secret, and the settings
/// of the exits may hold keys.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Settings");
        match &self.location {
            Location::Local(data_dir) => fields.field("data_dir", data_dir),
            Location::Remote(remote) => {
                let connect: Vec<_> = remote.def.connect.iter().map(ToString::to_string).collect();
                fields
                    .field("connect", &connect)
                    .field("partner", &remote.def.partner.as_str())
                    .field("channel", &remote.def.name.as_str())
                    .field("tls", &remote.tls.is_some())
                    .field("user", &remote.def.user)
            }
        };
        fields.field("application", &self.application).finish_non_exhaustive()
    }
}
