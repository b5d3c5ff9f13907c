//! Shared libraries.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::BinaryFormat;
use std::path::Path;

pub const FORMAT: BinaryFormat =
    if cfg!(target_vendor = "apple") { BinaryFormat::MachO } else { BinaryFormat::Elf };
/// Of an exit that is built with a C compiler.
pub const SUFFIX: &str = ".so";
pub const CAN_BE_DELETED_IN_USE: bool = true;

/// A symbol that is missing shows now, and not when a hook first needs it.
///
/// # Safety
/// This runs the library's initialisers.
pub unsafe fn open(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller answers for the library.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
}
