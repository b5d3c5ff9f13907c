//! From an exit's name to what it is: a built-in, or a library.

use super::builtin::{self, Builtin};
use super::helper::DEFAULT_TIMEOUT;
use super::image::Image;
use super::loading::LoadError;
use super::{Hook, locate};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Module(pub(super) Source);

#[derive(Clone)]
pub(super) enum Source {
    Builtin(&'static Builtin),
    Library { path: PathBuf, image: Arc<Image> },
}

impl Module {
    pub fn find(name: &str, dir: &Path, timeout: Option<Duration>) -> Result<Self, LoadError> {
        match (built_in(name), locate::find(name, dir)?) {
            (Some(builtin), None) => Ok(Self(Source::Builtin(builtin))),
            (None, Some(path)) => {
                let image = Image::read(name, &path, timeout.unwrap_or(DEFAULT_TIMEOUT))?;
                Ok(Self(Source::Library { path, image }))
            }
            (Some(_), Some(path)) => Err(LoadError::ShadowsBuiltin(path)),
            (None, None) => Err(locate::missing(name, dir)),
        }
    }

    pub fn hooks(&self) -> &[Hook] {
        match &self.0 {
            Source::Builtin(builtin) => builtin.hooks,
            Source::Library { image, .. } => &image.about.hooks,
        }
    }

    /// The keys that it understands.
    pub fn settings(&self) -> Vec<&str> {
        match &self.0 {
            Source::Builtin(builtin) => builtin.settings.to_vec(),
            Source::Library { image, .. } => {
                image.about.settings.iter().map(String::as_str).collect()
            }
        }
    }

    pub fn version(&self) -> Option<&str> {
        match &self.0 {
            Source::Builtin(_) => Some(env!("CARGO_PKG_VERSION")),
            Source::Library { image, .. } => image.about.version.as_deref(),
        }
    }

    /// Of a library: its file, and the SHA-256 of what was read from it.
    pub fn file(&self) -> Option<(&Path, &str)> {
        let Source::Library { path, image } = &self.0 else { return None };
        Some((path, &image.hash))
    }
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
        let find = |name: String| (name.clone(), Module::find(&name, dir, None));
        all.extend(locate::names(dir)?.into_iter().map(find));
    }
    Ok(all)
}
