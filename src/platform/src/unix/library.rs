//! Loading shared libraries.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::BinaryFormat;
use std::path::Path;

pub const FORMAT: BinaryFormat =
    if cfg!(target_vendor = "apple") { BinaryFormat::MachO } else { BinaryFormat::Elf };
/// The suffix of an exit library that is built with a C compiler.
pub const SUFFIX: &str = ".so";
pub const CAN_BE_DELETED_IN_USE: bool = true;

/// Loads a library. A missing symbol is an error now, and not when a hook first needs it.
///
/// # Safety
/// This runs the library's initialisers, which must be sound.
pub unsafe fn open(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller guarantees that the initialisers are sound.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
}
