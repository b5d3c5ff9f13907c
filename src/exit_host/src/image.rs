//! A library as it was when it was read. Whatever becomes of the file, instances start from this.

use super::helper::{self, Helper};
use super::library::{self, Loaded};
use super::loading::{About, LoadError, private_copy};
use super::locate;
use std::collections::BTreeMap;
use std::io::Error;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use xmitq_core::message::text::size;

const MAX_FILE: u64 = 1 << 30;

/// By hash, so that many channels hold one library once.
static IMAGES: Mutex<BTreeMap<String, Weak<Image>>> = Mutex::new(BTreeMap::new());
/// By hash. Nothing is ever unloaded from the agent, so nothing may be loaded twice either.
static IN_AGENT: Mutex<BTreeMap<String, Loaded>> = Mutex::new(BTreeMap::new());

pub struct Image {
    bytes: Vec<u8>,
    pub hash: String,
    /// None if it lacks xmitq's own interface.
    pub about: Option<About>,
}

impl Image {
    /// A helper tries it first, so that one that cannot even be loaded harms nothing.
    pub fn read(name: &str, path: &Path, timeout: Duration) -> Result<Arc<Self>, LoadError> {
        let shown = path.display().to_string();
        let bytes = read(path).map_err(|cause| LoadError::unreadable(path, &cause))?;
        let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes));
        let images = || IMAGES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(image) = images().get(&hash).and_then(Weak::upgrade) {
            return Ok(image);
        }
        locate::inspect(&bytes)
            .map_err(|what| LoadError::NotALibrary { path: shown.clone(), what })?;
        let about = match helper::is_available() {
            true => Helper::start(name, &bytes, &shown, timeout)?.1,
            false => load_here(&hash, &bytes, &shown)?.about,
        };
        let (image, mut images) = (Arc::new(Self { bytes, hash, about }), images());
        images.retain(|_, image| image.strong_count() > 0);
        images.insert(image.hash.clone(), Arc::downgrade(&image));
        Ok(image)
    }

    pub fn functions(&self) -> Vec<String> {
        locate::functions(&self.bytes)
    }

    pub fn load_in_helper(&self, name: &str, timeout: Duration) -> Result<Helper, LoadError> {
        Helper::start(name, &self.bytes, name, timeout).map(|(helper, _)| helper)
    }

    pub fn load_in_agent(&self, name: &str) -> Result<Loaded, LoadError> {
        load_here(&self.hash, &self.bytes, name)
    }
}

fn load_here(hash: &str, bytes: &[u8], shown: &str) -> Result<Loaded, LoadError> {
    let mut in_agent = IN_AGENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(loaded) = in_agent.get(hash) {
        return Ok(loaded.clone());
    }
    let (_folder, copy) = private_copy(bytes)?;
    Ok(in_agent.entry(hash.into()).or_insert(library::load(&copy, shown)?).clone())
}

pub(super) fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    match path.metadata()? {
        file if !file.is_file() => Err(Error::other("it is not a file")),
        file if file.len() > MAX_FILE => {
            Err(Error::other(format!("it is over {}", size(MAX_FILE))))
        }
        _ => std::fs::read(path),
    }
}
