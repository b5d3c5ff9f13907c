//! DLLs.

use object::BinaryFormat;
use std::path::Path;

pub const FORMAT: BinaryFormat = BinaryFormat::Pe;
pub const SUFFIX: &str = ".dll";
pub const CAN_BE_DELETED_IN_USE: bool = false;

/// # Safety
/// This runs the library's initialisers.
pub unsafe fn open(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller answers for the library.
    unsafe { libloading::Library::new(path) }
}
