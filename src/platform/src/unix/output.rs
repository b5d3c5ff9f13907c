//! Standard output, and whether the program that reads it has taken what was written.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A reader that is already waiting takes what is written within this time.
const SPIN_TIME: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Before `main`, Rust opens /dev/null in place of a closed standard output. Afterwards a closed
/// output looks the same as a /dev/null that the user chose, so this function checks before Rust
/// does so.
// SAFETY: the loader calls each entry of this section once as a C function, and this one uses
// nothing of Rust's runtime.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static NOTE_IF_CLOSED: extern "C" fn() = {
    extern "C" fn note_if_closed() {
        // SAFETY: F_GETFD only reads a descriptor's flags, and fails if it is not open.
        let is_closed = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } == -1;
        WAS_CLOSED.store(is_closed, Ordering::Relaxed);
    }
    note_if_closed
};

/// Returns standard output as a file. This fails if it was closed when the process started.
pub fn standard_output() -> io::Result<File> {
    if WAS_CLOSED.load(Ordering::Relaxed) {
        return Err(io::Error::other(
            "standard output is closed; to discard the messages, redirect it with `> /dev/null`",
        ));
    }
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Whether what is written waits in a buffer for another program. Some shells and runtimes join
/// their commands with sockets. This is always false outside Linux, where a writer cannot see how
/// much is unread.
pub fn is_pipe(file: &File) -> io::Result<bool> {
    let kind = file.metadata()?.file_type();
    Ok(cfg!(target_os = "linux") && (kind.is_fifo() || kind.is_socket()))
}

/// Whether the other end is still open.
pub fn has_reader(pipe: &File) -> io::Result<bool> {
    Ok(poll_for_hangup(pipe, Duration::ZERO)?.is_empty())
}

/// Waits until the reader has taken all that was written. This fails if the reader goes away first,
/// or if `should_give_up` returns true for the time waited so far. No system call waits for a pipe
/// to be empty, so this polls at growing intervals.
pub fn wait_until_read(pipe: &File, should_give_up: impl Fn(Duration) -> bool) -> io::Result<()> {
    let started = Instant::now();
    while unread(pipe)? > 0 {
        let waited = started.elapsed();
        if waited < SPIN_TIME {
            std::thread::yield_now();
        } else if should_give_up(waited) {
            return Err(io::ErrorKind::Interrupted.into());
        } else if !poll_for_hangup(pipe, (waited / 4).min(LONGEST_SLEEP))?.is_empty()
            && unread(pipe)? > 0
        {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
    }
    // A socket that is closed with bytes unread drops them, and shows an error instead.
    if is_socket(pipe)? && poll_for_hangup(pipe, Duration::ZERO)?.contains(PollFlags::ERR) {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    Ok(())
}

/// Waits up to `timeout`, which must be under a second, for the reader to go away. The flags are
/// empty if it is still there.
fn poll_for_hangup(pipe: &File, timeout: Duration) -> io::Result<PollFlags> {
    let timeout = Timespec { tv_sec: 0, tv_nsec: timeout.subsec_nanos().into() };
    let mut polled = [PollFd::new(pipe, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut polled, Some(&timeout)))?;
    Ok(polled[0].revents())
}

fn is_socket(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.file_type().is_socket())
}

/// Returns how many of the written bytes are still waiting for the reader.
pub fn unread(pipe: &File) -> io::Result<usize> {
    let request = if is_socket(pipe)? { libc::TIOCOUTQ } else { libc::FIONREAD };
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and either request writes one int through the pointer.
    match unsafe { libc::ioctl(pipe.as_raw_fd(), request, &raw mut bytes) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(bytes.unsigned_abs() as usize),
    }
}
