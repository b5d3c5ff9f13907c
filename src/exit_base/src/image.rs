//! The contents of a library as they were read. Instances start from these bytes, whatever happens
//! to the file later.

use crate::description::Description;
use crate::error::LoadError;
use crate::helper::{self, Helper, HelperFolder, LibraryLaunch};
use crate::library::{self, Company, LoadedLibrary, object_file};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// The images in use, by hash, so that many channels share one copy of a library.
static IMAGES: Mutex<BTreeMap<String, Weak<Image>>> = Mutex::new(BTreeMap::new());
/// The libraries in this process, by hash. None is ever unloaded, so none may be loaded twice.
static LOADED: Mutex<BTreeMap<String, LoadedLibrary>> = Mutex::new(BTreeMap::new());

pub struct Image {
    bytes: Vec<u8>,
    /// The SHA-256 of the bytes, in hex.
    pub hash: String,
    /// It is `None` if the library does not have xmitq's own interface.
    pub description: Option<Description>,
}

impl Image {
    /// Reads a library and loads it once. If helpers are available, that happens in a helper, so
    /// a library that crashes while it loads does no harm.
    pub fn read(path: &Path, launch: &LibraryLaunch) -> Result<Arc<Self>, LoadError> {
        let (bytes, hash) = read_exit_file(path)?;
        if let Some(image) = lock(&IMAGES).get(&hash).and_then(Weak::upgrade) {
            return Ok(image);
        }
        let label = path.display().to_string();
        object_file::check(&bytes)
            .map_err(|problem| LoadError::NotALibrary { path: label.clone(), problem })?;
        let description = if helper::is_available() {
            let (_helper, description) = launch.start(&bytes, &label)?;
            description
        } else {
            load_once(&hash, &bytes, &label)?.description
        };
        let image = Arc::new(Self { bytes, hash, description });
        let mut images = lock(&IMAGES);
        images.retain(|_, image| image.strong_count() > 0);
        images.insert(image.hash.clone(), Arc::downgrade(&image));
        Ok(image)
    }

    pub fn exported_functions(&self) -> Vec<String> {
        object_file::exported_functions(&self.bytes)
    }

    pub fn load_in_helper(&self, launch: &LibraryLaunch) -> Result<Helper, LoadError> {
        launch.start(&self.bytes, &launch.name).map(|(helper, _)| helper)
    }

    pub fn load_in_agent(&self, name: &str) -> Result<LoadedLibrary, LoadError> {
        load_once(&self.hash, &self.bytes, name)
    }
}

/// Returns the bytes of an exit's file, and their SHA-256 in hex.
pub fn read_exit_file(path: &Path) -> Result<(Vec<u8>, String), LoadError> {
    let bytes = object_file::read(path).map_err(|cause| LoadError::unreadable(path, &cause))?;
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes));
    Ok((bytes, hash))
}

/// Loads a library into this process, unless it is there already. Errors refer to the library as
/// `label`.
fn load_once(hash: &str, bytes: &[u8], label: &str) -> Result<LoadedLibrary, LoadError> {
    let mut loaded = lock(&LOADED);
    if let Some(library) = loaded.get(hash) {
        return Ok(library.clone());
    }
    let folder = HelperFolder::create()?;
    let library = library::load(&folder.add_library(bytes)?, label, Company::Shared)?;
    loaded.insert(hash.into(), library.clone());
    Ok(library)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
