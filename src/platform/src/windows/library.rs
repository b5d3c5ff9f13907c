//! Loading DLLs.

use object::BinaryFormat;
use std::path::Path;

pub const FORMAT: BinaryFormat = BinaryFormat::Pe;
pub const SUFFIX: &str = ".dll";
pub const CAN_BE_DELETED_IN_USE: bool = false;

/// Loads a library.
///
/// # Safety
/// This runs the library's initialisers, which must be sound.
pub unsafe fn open(path: &Path, _is_alone: bool) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller guarantees that the initialisers are sound.
    unsafe { libloading::Library::new(path) }
}
