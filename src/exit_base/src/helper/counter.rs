//! The counter that shows the agent how far a helper has come, even after the helper has died.
//!
//! It is a file in the helper's folder. The helper adds one before and after each call of a hook,
//! so the count is odd during a call.

use memmap2::MmapRaw;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use xmitq_platform::files::FileExt;

/// The agent's end of the counter.
pub struct CounterReader(File);

impl CounterReader {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::create_new(path)?;
        file.write_all(&0u64.to_ne_bytes())?;
        Ok(Self(file))
    }

    pub fn read(&self) -> u64 {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, 0).map_or(0, |()| u64::from_ne_bytes(bytes))
    }
}

/// The helper's end of the counter. It maps the file, because a system call for each of the two
/// writes would slow down every message.
pub struct CounterWriter(MmapRaw);

impl CounterWriter {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        let map = MmapRaw::map_raw(&file)?;
        if map.len() < size_of::<u64>() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self(map))
    }

    /// Runs one call of a hook, and counts its start and its end.
    pub fn count_call<T>(&self, call: impl FnOnce() -> T) -> T {
        self.increment();
        let result = call();
        self.increment();
        result
    }

    fn increment(&self) {
        // SAFETY: the map is long enough, starts on a page, and is written only here.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast()) }.fetch_add(1, Ordering::SeqCst);
    }
}
