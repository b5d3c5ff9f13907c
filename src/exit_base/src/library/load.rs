//! Loads a library into this process, and reads its description.
//!
//! A library is trusted to keep the contract in `exits/include/xmitq_exit.h`. Null pointers, sizes
//! and versions are checked all the same.

use crate::description::{Description, MAX_SETTINGS};
use crate::error::LoadError;
use crate::exit::Hook;
use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::path::Path;
use xmitq_core::message::text::clipped;
use xmitq_exit::abi;
use xmitq_platform::library;

/// The size of the description in the first version of the interface, which has two numbers and ten
/// pointers. This must not grow when members are added, or older libraries would be refused.
const MIN_DESCRIPTION_SIZE: usize = 8 + 10 * size_of::<usize>();
/// The ways in which the loaders of different systems say that a dependency is missing.
const MISSING_DEPENDENCY_PHRASES: [&str; 5] =
    ["No such file", "undefined symbol", "not found", "not loaded", "not be found"];

/// A library in this process. It is never unloaded, because it may have left threads or
/// destructors behind.
#[derive(Clone)]
pub struct LoadedLibrary {
    pub handle: &'static libloading::Library,
    /// The library's functions. They are `None` if it does not have xmitq's own interface.
    pub hooks: Option<abi::Hooks>,
    pub(crate) description: Option<Description>,
}

/// Whether a library shares its process with other exits.
#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Alone,
    Shared,
}

/// Loads a private copy of a library. Errors show `label` in place of the copy's path.
pub fn load(copy: &Path, label: &str, company: Company) -> Result<LoadedLibrary, LoadError> {
    let handle = &*Box::leak(Box::new(open(copy, label, company)?));
    // SAFETY: the header gives the symbol this type, and the library stays loaded.
    let Ok(entry) = (unsafe { handle.get::<abi::Entry>(b"xmitq_exit_entry") }) else {
        return Ok(LoadedLibrary { handle, hooks: None, description: None });
    };
    let raw = call_entry(*entry)?;
    // SAFETY: the header requires null, or a C string that is valid forever.
    let version = unsafe { c_text(raw.version) }.map(|version| clipped(&version));
    // SAFETY: the header requires null, or a list of C strings that ends with null.
    let settings = unsafe { setting_keys(raw.settings) };
    let description = Description { version, settings, hooks: offered_hooks(&raw.hooks) };
    Ok(LoadedLibrary { handle, hooks: Some(raw.hooks), description: Some(description) })
}

fn open(copy: &Path, label: &str, company: Company) -> Result<libloading::Library, LoadError> {
    // SAFETY: this runs the library's initialisers. Whoever may write to the exits folder
    // and the configuration is trusted with the process.
    let handle = unsafe { library::open(copy, company == Company::Alone) };
    handle.map_err(|error| {
        let text = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        let text = text.replace(&*copy.to_string_lossy(), label);
        if MISSING_DEPENDENCY_PHRASES.iter().any(|phrase| text.contains(phrase)) {
            LoadError::Dependency(text)
        } else if text.contains("executable") && !text.contains("stack") {
            LoadError::NotALibrary {
                path: label.into(),
                problem: "is an executable program".into(),
            }
        } else {
            LoadError::Refused(text)
        }
    })
}

/// Returns a copy of the description that the library's entry function points to.
fn call_entry(entry: abi::Entry) -> Result<abi::Description, LoadError> {
    // SAFETY: the entry takes a number and has no preconditions.
    let description = unsafe { entry(abi::ABI) };
    if description.is_null() {
        return Err(LoadError::Undescribed("its entry function returned NULL".into()));
    }
    // SAFETY: the description of every version starts with its size and version.
    let [size, version] = unsafe { description.cast::<[u32; 2]>().read() };
    if version != abi::ABI {
        return Err(LoadError::Version(version));
    }
    if (size as usize) < MIN_DESCRIPTION_SIZE {
        return Err(LoadError::Undescribed(
            "the `size` field of the description is too small".into(),
        ));
    }
    let mut copy = MaybeUninit::<abi::Description>::zeroed();
    let len = size_of_val(&copy).min(size as usize);
    // SAFETY: the description and the copy both have at least `len` bytes, and zero is valid for
    // each member that the library is too old to have.
    unsafe {
        copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(description.cast(), len);
        Ok(copy.assume_init())
    }
}

fn offered_hooks(hooks: &abi::Hooks) -> Vec<Hook> {
    let offered = [
        hooks.security.map(|_| Hook::Security),
        hooks.send.map(|_| Hook::Send),
        hooks.receive.map(|_| Hook::Receive),
        hooks.message.map(|_| Hook::Message),
        hooks.retry.map(|_| Hook::Retry),
    ];
    offered.into_iter().flatten().collect()
}

/// # Safety
/// `list` is null, or points to C strings that end with a null pointer.
unsafe fn setting_keys(list: *const *const c_char) -> Vec<String> {
    if list.is_null() {
        return Vec::new();
    }
    // SAFETY: reading stops at the null pointer.
    let keys = (0..MAX_SETTINGS).map_while(|index| unsafe { c_text(*list.add(index)) });
    keys.map(|key| key.to_ascii_lowercase()).collect()
}

/// Reads a C string, and replaces any bytes that are not UTF-8. Returns `None` for null.
///
/// # Safety
/// `text` is null, or a C string that outlives the result.
pub unsafe fn c_text<'a>(text: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the pointer is not null, and the caller promises the rest.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy())
}
