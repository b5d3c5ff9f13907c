//! Giving freed memory back to the system.

/// glibc keeps all that a busy time has freed, unless it is told otherwise.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn give_back() {
    // SAFETY: this is its signature. It takes any value, locks what it works on, and touches only free blocks.
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn give_back() {}
