//! Confines a process. Only Linux can, and other systems report that they cannot.

cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod linux;
        pub use linux::{Descendants, check_available, confine};
    }
    _ => {
        mod unsupported;
        pub use unsupported::{Descendants, check_available, confine};
    }
}

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// All that a confined process may do. A folder stands for everything below it.
#[derive(Serialize, Deserialize)]
pub struct Policy {
    /// What the process may read and run. A path that does not exist is left out.
    pub read: Vec<PathBuf>,
    /// What it may also change.
    pub write: Vec<PathBuf>,
    /// Whether it may use TCP and UDP.
    pub network: bool,
    /// The most bytes of writable memory that each process may map.
    pub max_mapped: u64,
}
