//! What a helper process needs of C and of shared memory.

use memmap2::MmapRaw;
use rustix::process::Signal;
use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

/// A number in a file that the agent can read even after this process has died. Writing it
/// costs no call to the system, which matters twice for each message.
pub struct Counter(MmapRaw);

impl Counter {
    pub fn map(file: &File) -> io::Result<Self> {
        let map = MmapRaw::map_raw(file)?;
        (map.len() >= size_of::<u64>())
            .then_some(Self(map))
            .ok_or(io::ErrorKind::InvalidData.into())
    }

    pub fn step(&self) {
        // SAFETY: the map is long enough, starts on a page, and is written only here.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast()) }.fetch_add(1, Ordering::SeqCst);
    }
}

/// Has C pass on each line as it is printed. It would otherwise hold them until a page is
/// full, and lose them in a crash.
pub fn print_by_lines() {
    const LINES: c_int = 1;
    unsafe extern "C" {
        #[cfg_attr(target_vendor = "apple", link_name = "__stdoutp")]
        static stdout: *mut c_void;
        fn setvbuf(stream: *mut c_void, buffer: *mut c_char, mode: c_int, size: usize) -> c_int;
    }
    // SAFETY: these are the C library's own signatures, and no exit has printed yet.
    unsafe { setvbuf(stdout, std::ptr::null_mut(), LINES, 0) };
}

/// A service manager signals every process of a service, while the agent still needs its helpers
/// to settle. A handler, unlike ignoring the signal, is not passed on to what a library starts.
pub fn leave_stopping_to_agent() {
    extern "C" fn nothing(_: c_int) {}
    unsafe extern "C" {
        fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    }
    for stop in [Signal::TERM, Signal::INT, Signal::HUP] {
        // SAFETY: this is the C library's own signature, and the handler touches nothing.
        unsafe { signal(stop.as_raw(), nothing) };
    }
}
