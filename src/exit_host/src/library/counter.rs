//! How far a helper has come, in shared memory.

use memmap2::MmapRaw;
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
