//! Loading a library into this process.

use super::host::Log;
use super::instance::Instance;
use super::{Hosted, abi, ibm, value};
use crate::loading::{About, LoadError};
use crate::{ExitContext, Hook, Setup};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::message::text::clipped;
use xmitq_platform::library;

const MAX_SETTINGS: usize = 1000;
/// What the oldest libraries describe: two numbers and ten pointers. It never changes.
const FIRST_DESCRIPTION_SIZE: usize = 8 + 10 * size_of::<usize>();

/// A library that is never unloaded, because it may have left threads or destructors behind.
#[derive(Clone)]
pub struct Loaded {
    /// None if it lacks xmitq's own interface.
    pub about: Option<About>,
    hooks: Option<abi::Hooks>,
    handle: &'static libloading::Library,
}

impl Loaded {
    pub(crate) fn start(
        &self,
        setup: &Setup,
        site: &Arc<ExitContext>,
        log: Log,
    ) -> Result<Box<dyn Hosted>, LoadError> {
        let Some(mention) = &setup.ibm else {
            let hooks = self.hooks.ok_or_else(|| LoadError::NoEntry(setup.name.clone()))?;
            return Ok(Box::new(Instance::new(hooks, setup, site, log)));
        };
        let function = ibm::Function::find(self.handle, &mention.function).ok_or_else(|| {
            LoadError::NoFunction { function: mention.function.clone(), exported: Vec::new() }
        })?;
        Ok(Box::new(ibm::Instance::new(function, mention, setup, site, log)))
    }
}

/// `copy` is private, since overwriting a loaded file would change running code. `shown` is
/// the file that it was made from.
pub fn load(copy: &Path, shown: &str) -> Result<Loaded, LoadError> {
    let handle = &*Box::leak(Box::new(open(copy, shown)?));
    // SAFETY: the header gives the symbol this type, and the library stays loaded.
    let entry = unsafe { handle.get::<abi::Entry>(b"xmitq_exit_entry") };
    let Ok(entry) = entry else { return Ok(Loaded { about: None, hooks: None, handle }) };
    let description = describe(*entry)?;
    // SAFETY: by the header, each is null or valid for ever, and the list ends with null.
    let (version, settings) =
        unsafe { (value::text(description.version), keys(description.settings)) };
    let hooks = description.hooks;
    let offered = [
        hooks.security.map(|_| Hook::Security),
        hooks.send.map(|_| Hook::Send),
        hooks.receive.map(|_| Hook::Receive),
        hooks.message.map(|_| Hook::Message),
        hooks.retry.map(|_| Hook::Retry),
    ];
    let version = version.map(|version| clipped(&version));
    let about = About { version, settings, hooks: offered.into_iter().flatten().collect() };
    Ok(Loaded { about: Some(about), hooks: Some(hooks), handle })
}

fn open(copy: &Path, shown: &str) -> Result<libloading::Library, LoadError> {
    // SAFETY: this runs the library's initialisers. Whoever may write to the exits folder
    // and the configuration is trusted with the process.
    let handle = unsafe { library::open(copy) };
    handle.map_err(|error| {
        let said = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        let said = said.replace(&*copy.to_string_lossy(), shown);
        let lacking =
            ["No such file", "undefined symbol", "not found", "not loaded", "not be found"];
        if lacking.iter().any(|words| said.contains(words)) {
            LoadError::Dependency(said)
        } else if said.contains("executable") && !said.contains("stack") {
            LoadError::NotALibrary { path: shown.into(), what: "is a program".into() }
        } else {
            LoadError::Refused(said)
        }
    })
}

fn describe(entry: abi::Entry) -> Result<abi::Description, LoadError> {
    // SAFETY: the entry takes a number and has no preconditions.
    let description = unsafe { entry(abi::ABI) };
    if description.is_null() {
        return Err(LoadError::Undescribed("its entry returned NULL".into()));
    }
    // SAFETY: the description of every version starts with its size and version.
    match unsafe { description.cast::<[u32; 2]>().read() } {
        [_, version] if version != abi::ABI => Err(LoadError::Version(version)),
        [size, _] if (size as usize) < FIRST_DESCRIPTION_SIZE => {
            Err(LoadError::Undescribed("the size in its description is too small".into()))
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
