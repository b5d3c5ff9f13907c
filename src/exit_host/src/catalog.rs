//! From an exit's name to what it is: a built-in, or a library.

use super::builtin::{self, Builtin};
use super::helper::DEFAULT_TIMEOUT;
use super::image::Image;
use super::loading::{About, LoadError};
use super::{Hook, locate};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Module(pub(super) Source);

#[derive(Clone)]
pub(super) enum Source {
    Builtin(&'static Builtin),
    Library { path: PathBuf, image: Arc<Image>, about: About },
}

impl Module {
    /// With `ibm_function`, the library must export that, and need not have xmitq's interface.
    pub fn find(
        name: &str,
        ibm_function: Option<&str>,
        dir: &Path,
        timeout: Option<Duration>,
    ) -> Result<Self, LoadError> {
        let path = match (built_in(name), locate::find(name, dir, ibm_function.is_some())?) {
            (Some(_), _) if ibm_function.is_some() => return Err(LoadError::BuiltIn),
            (Some(builtin), None) => return Ok(Self(Source::Builtin(builtin))),
            (None, Some(path)) => path,
            (Some(_), Some(path)) => return Err(LoadError::ShadowsBuiltin(path)),
            (None, None) => return Err(locate::missing(name, dir)),
        };
        let image = Image::read(name, &path, timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        let about = match ibm_function {
            Some(function) => about_ibms(&image, function)?,
            None => image.about.clone().ok_or(LoadError::NoEntry(path.display().to_string()))?,
        };
        Ok(Self(Source::Library { path, image, about }))
    }

    pub fn hooks(&self) -> &[Hook] {
        match &self.0 {
            Source::Builtin(builtin) => builtin.hooks,
            Source::Library { about, .. } => &about.hooks,
        }
    }

    /// The keys that it understands.
    pub fn settings(&self) -> Vec<&str> {
        match &self.0 {
            Source::Builtin(builtin) => builtin.settings.to_vec(),
            Source::Library { about, .. } => about.settings.iter().map(String::as_str).collect(),
        }
    }

    pub fn version(&self) -> Option<&str> {
        match &self.0 {
            Source::Builtin(_) => Some(env!("CARGO_PKG_VERSION")),
            Source::Library { about, .. } => about.version.as_deref(),
        }
    }

    /// None unless it is a library without xmitq's interface.
    pub fn ibm_functions(&self) -> Option<Vec<String>> {
        let Source::Library { image, .. } = &self.0 else { return None };
        let others = || image.functions().into_iter().filter(|name| name != locate::IBM_MARK);
        image.about.is_none().then(|| others().collect())
    }

    /// Of a library: its file, and the SHA-256 of what was read from it.
    pub fn file(&self) -> Option<(&Path, &str)> {
        let Source::Library { path, image, .. } = &self.0 else { return None };
        Some((path, &image.hash))
    }
}

/// Such an exit says nothing of itself: its place in the definition decides how it is called.
fn about_ibms(image: &Image, function: &str) -> Result<About, LoadError> {
    let mut exported = image.functions();
    if !exported.iter().any(|known| known == function) {
        exported.retain(|name| name != locate::IBM_MARK);
        return Err(LoadError::NoFunction { function: function.into(), exported });
    }
    let hooks = vec![Hook::Security, Hook::Send, Hook::Receive, Hook::Message, Hook::Retry];
    Ok(About { version: None, settings: vec!["data".into()], hooks })
}

fn built_in(name: &str) -> Option<&'static Builtin> {
    builtin::ALL.iter().find(|builtin| builtin.name == name)
}

pub fn is_built_in(name: &str) -> bool {
    built_in(name).is_some()
}

/// The built-ins, and then the libraries in a folder.
pub fn list(dir: Option<&Path>) -> std::io::Result<Vec<(String, Result<Module, LoadError>)>> {
    let builtins = builtin::ALL.iter();
    let mut all: Vec<_> = builtins
        .map(|builtin| (builtin.name.into(), Ok(Module(Source::Builtin(builtin)))))
        .collect();
    if let Some(dir) = dir {
        let (as_ibms, mut names) = (Some(locate::IBM_MARK), locate::names(dir)?);
        names.extend(locate::bare_names(dir)?);
        for name in names {
            let module = Module::find(&name, None, dir, None).or_else(|error| match error {
                LoadError::NoEntry(_) => Module::find(&name, as_ibms, dir, None).or(Err(error)),
                LoadError::Missing { .. } => Module::find(&name, as_ibms, dir, None),
                _ => Err(error),
            });
            all.push((name, module));
        }
    }
    Ok(all)
}
