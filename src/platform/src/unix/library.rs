//! Loading shared libraries.

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use object::BinaryFormat;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::path::Path;

pub const FORMAT: BinaryFormat =
    if cfg!(target_vendor = "apple") { BinaryFormat::MachO } else { BinaryFormat::Elf };
/// The suffix of an exit library that is built with a C compiler.
pub const SUFFIX: &str = ".so";
pub const CAN_BE_DELETED_IN_USE: bool = true;

/// Loads a library. A missing symbol is an error now, and not when a hook first needs it.
///
/// An interpreter that the library embeds loads modules that expect its symbols to be global. So
/// with `is_alone`, which says that no other exit shares the process, all symbols are made global.
/// Otherwise only Python's are, because one exit's functions would take the place of another's.
///
/// # Safety
/// This runs the library's initialisers, which must be sound.
pub unsafe fn open(path: &Path, is_alone: bool) -> Result<libloading::Library, libloading::Error> {
    let visibility = if is_alone { RTLD_GLOBAL } else { RTLD_LOCAL };
    // SAFETY: the caller guarantees that the initialisers are sound.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | visibility) }?;
    make_python_global(&library);
    Ok(library.into())
}

fn make_python_global(library: &Library) {
    // SAFETY: the symbol is used only as an address.
    let Ok(symbol) = (unsafe { library.get::<*const c_void>(b"Py_Initialize") }) else { return };
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `info` if it succeeds. With RTLD_NOLOAD, `dlopen` only changes the
    // visibility of a file that is loaded already, and runs none of its code.
    unsafe {
        if libc::dladdr(*symbol, info.as_mut_ptr()) != 0 {
            libc::dlopen(info.assume_init().dli_fname, RTLD_NOW | RTLD_GLOBAL | libc::RTLD_NOLOAD);
        }
    }
}
