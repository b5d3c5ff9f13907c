//! Where commands find a running agent.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

const NAME: &str = "xmitq.sock";
/// A socket's address has room for little more.
const MAX_PATH: usize = 100;

pub fn socket_path(data_dir: &Path) -> PathBuf {
    data_dir.join(NAME)
}

/// Calls `bind` or `connect` with an address for the socket, however deep its folder is.
pub fn with_socket<T>(data_dir: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = socket_path(data_dir);
    if path.as_os_str().len() <= MAX_PATH || !cfg!(target_os = "linux") {
        return open(&path);
    }
    let dir = File::open(data_dir)?;
    open(Path::new(&format!("/proc/self/fd/{}/{NAME}", dir.as_raw_fd())))
}
