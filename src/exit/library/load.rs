//! Loading a library into this process.

use super::instance::Instance;
use super::{LoadError, abi, locate, value};
use crate::exit::{Exit, Hook, Module, Setup, Site};
use crate::message::text::{clipped, size};
use libloading::os::unix::{Library as Handle, RTLD_LOCAL, RTLD_NOW};
use std::collections::BTreeMap;
use std::io::{Error, Write};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

const MAX_FILE: u64 = 1 << 30;
const MAX_SETTINGS: usize = 1000;

/// By the hash of the file. Nothing is ever unloaded, because a library may have left
/// threads or destructors behind, so nothing may be loaded twice either.
static LOADED: Mutex<BTreeMap<String, ManuallyDrop<Handle>>> = Mutex::new(BTreeMap::new());

pub struct Library {
    path: PathBuf,
    hash: String,
    version: Option<String>,
    settings: Vec<String>,
    hooks: abi::Hooks,
}

pub fn load(path: &Path) -> Result<Arc<Library>, LoadError> {
    let bytes =
        read(path).map_err(|cause| LoadError::Unreadable { path: path.to_owned(), cause })?;
    locate::inspect(&bytes)
        .map_err(|what| LoadError::NotALibrary { path: path.to_owned(), what })?;
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes));
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if !loaded.contains_key(&hash) {
        loaded.insert(hash.clone(), ManuallyDrop::new(open(path, &bytes)?));
    }
    // SAFETY: the header gives the symbol this type, and the library stays loaded.
    let entry = unsafe { loaded[&hash].get::<abi::Entry>(b"xmitq_exit_entry") };
    let description = describe(*entry.map_err(|_| LoadError::NoEntry(path.to_owned()))?)?;
    // SAFETY: by the header, each is null or valid for ever, and the list ends with null.
    let (version, settings) =
        unsafe { (value::text(description.version), keys(description.settings)) };
    let version = version.map(|version| clipped(&version));
    Ok(Arc::new(Library {
        path: path.to_owned(),
        hash,
        version,
        settings,
        hooks: description.hooks,
    }))
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    match path.metadata()? {
        file if !file.is_file() => Err(Error::other("it is not a file")),
        file if file.len() > MAX_FILE => {
            Err(Error::other(format!("it is over {}", size(MAX_FILE))))
        }
        _ => std::fs::read(path),
    }
}

/// Loads a private copy, since overwriting a loaded file would change running code.
fn open(path: &Path, bytes: &[u8]) -> Result<Handle, LoadError> {
    let mut copy = tempfile::Builder::new()
        .prefix("xmitq-exit-")
        .rand_bytes(16)
        .tempfile()
        .map_err(LoadError::NoCopy)?;
    copy.write_all(bytes).map_err(LoadError::NoCopy)?;
    // SAFETY: this runs the library's initialisers. Whoever may write to the exits folder
    // and the configuration is trusted with the process.
    let handle = unsafe { Handle::open(Some(copy.path()), RTLD_NOW | RTLD_LOCAL) };
    handle.map_err(|error| {
        let said = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        let said = said.replace(&*copy.path().to_string_lossy(), &path.to_string_lossy());
        let lacking = ["No such file", "undefined symbol", "not found", "not loaded"];
        if lacking.iter().any(|words| said.contains(words)) {
            LoadError::Dependency(said)
        } else if said.contains("executable") && !said.contains("stack") {
            LoadError::NotALibrary { path: path.to_owned(), what: "is a program".into() }
        } else {
            LoadError::Refused(said)
        }
    })
}

fn describe(entry: abi::Entry) -> Result<abi::Description, LoadError> {
    // SAFETY: the entry takes a number and has no preconditions.
    let description = unsafe { entry(abi::VERSION) };
    if description.is_null() {
        return Err(LoadError::Undescribed("its entry returned NULL"));
    }
    // SAFETY: the description of every version starts with its size and version.
    match unsafe { description.cast::<[u32; 2]>().read() } {
        [_, version] if version != abi::VERSION => Err(LoadError::Version(version)),
        [size, _] if (size as usize) < abi::FIRST_DESCRIPTION_SIZE => {
            Err(LoadError::Undescribed("the size in its description is too small"))
        }
        [size, _] => {
            let mut copy = MaybeUninit::<abi::Description>::zeroed();
            let len = size_of_val(&copy).min(size as usize);
            // SAFETY: both have `len` bytes, and zero is valid for each member that the
            // library is too old to have.
            Ok(unsafe {
                copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(description.cast(), len);
                copy.assume_init()
            })
        }
    }
}

/// # Safety
/// `list` is null, or points to C strings that end with a null pointer.
unsafe fn keys(list: *const *const std::ffi::c_char) -> Vec<String> {
    let indices = if list.is_null() { 0..0 } else { 0..MAX_SETTINGS };
    // SAFETY: reading stops at the null pointer.
    indices
        .map_while(|index| unsafe { value::text(*list.add(index)) })
        .map(|key| key.to_ascii_lowercase())
        .collect()
}

impl Module for Library {
    fn describe(&self) -> String {
        let version =
            self.version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
        format!("{}{version}, SHA-256 {}", self.path.display(), &self.hash[..12])
    }

    fn offers(&self, hook: Hook) -> bool {
        match hook {
            Hook::Security => self.hooks.security.is_some(),
            Hook::Send => self.hooks.send.is_some(),
            Hook::Receive => self.hooks.receive.is_some(),
            Hook::Message => self.hooks.message.is_some(),
            Hook::Retry => self.hooks.retry.is_some(),
        }
    }

    fn settings(&self) -> Vec<String> {
        self.settings.clone()
    }

    fn instance(&self, setup: &Setup, site: &Arc<Site>) -> Box<dyn Exit> {
        Box::new(Instance::new(self.hooks, setup, site))
    }
}
