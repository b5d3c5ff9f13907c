//! The socket in the data directory through which commands reach the agent.

use crate::Account;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tokio::net::{UnixListener, UnixStream};

/// The application type in the context of a message that is put through this socket.
pub const APPLICATION_TYPE: &str = "unix";
const NAME: &str = "xmitq.sock";
/// A socket's address has room for little more than this many bytes.
#[cfg(target_os = "linux")]
const MAX_PATH: usize = 100;

pub type Accepted = UnixStream;
pub struct Listener(UnixListener);

pub fn path(data_dir: &Path) -> PathBuf {
    data_dir.join(NAME)
}

/// Calls `open` with an address for the socket, even if the socket's path is too long for a socket
/// address.
fn with_address<T>(data_dir: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = path(data_dir);
    #[cfg(target_os = "linux")]
    if path.as_os_str().len() > MAX_PATH {
        use rustix::fs::{Mode, OFlags};
        use std::os::fd::AsRawFd;
        // Other users may pass through the folder but not read it. `O_PATH` needs no permission to
        // read.
        let dir = rustix::fs::open(data_dir, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        return open(Path::new(&format!("/proc/self/fd/{}/{NAME}", dir.as_raw_fd())));
    }
    open(&path)
}

impl Listener {
    /// Listens on the socket. The data directory is locked, so an existing socket is a dead agent's
    /// and is replaced.
    pub fn bind(data_dir: &Path) -> io::Result<Self> {
        with_address(data_dir, |path| {
            let _ = fs::remove_file(path);
            let listener = UnixListener::bind(path)?;
            // Anyone may connect. The client's account decides what it may do.
            fs::set_permissions(path, Permissions::from_mode(0o666))?;
            Ok(Self(listener))
        })
    }

    pub async fn accept(&mut self) -> io::Result<Accepted> {
        Ok(self.0.accept().await?.0)
    }
}

/// Lets other users pass through the data directory to reach the socket. They can read nothing in
/// it.
pub fn allow_other_users(data_dir: &Path) -> io::Result<()> {
    let mode = data_dir.metadata()?.permissions().mode();
    fs::set_permissions(data_dir, Permissions::from_mode(mode | 0o011))
}

/// Returns the client's account. If the system has no name for the user, the uid serves as the
/// name.
pub async fn identify(stream: &mut Accepted) -> io::Result<Account> {
    let uid = stream.peer_cred()?.uid();
    let user = tokio::task::spawn_blocking(move || uzers::get_user_by_uid(uid)).await?;
    Ok(Account {
        name: user.map_or(uid.to_string(), |user| user.name().to_string_lossy().into_owned()),
        id: uid.to_be_bytes().into(),
        is_privileged: is_privileged(&uid.to_be_bytes()),
    })
}

/// Whether this [`Account::id`] is root's or the agent's own user's.
pub fn is_privileged(id: &[u8]) -> bool {
    [0, rustix::process::geteuid().as_raw()].iter().any(|uid| uid.to_be_bytes() == id)
}

pub async fn connect(data_dir: &Path) -> io::Result<UnixStream> {
    let stream = with_address(data_dir, |path| std::os::unix::net::UnixStream::connect(path))?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}
