//! This process among others: signals, limits, the service manager and the shell.

use crate::Signal;
use rustix::process::{self, Pid, Resource, Rlimit};
use sd_notify::NotifyState;
use std::ffi::OsStr;
use std::io;
use std::process::Command;
use tokio::signal::unix::SignalKind;

fn listen(kind: SignalKind) -> io::Result<Signal> {
    let mut signal = tokio::signal::unix::signal(kind)?;
    Ok(Signal(Box::new(move |context| signal.poll_recv(context).is_ready())))
}

pub fn interrupt() -> io::Result<Signal> {
    listen(SignalKind::interrupt())
}

pub fn terminate() -> io::Result<Signal> {
    listen(SignalKind::terminate())
}

pub fn hangup() -> io::Result<Signal> {
    listen(SignalKind::hangup())
}

/// To systemd, if that has started this process.
pub fn say_ready() -> io::Result<()> {
    sd_notify::notify(&[NotifyState::Ready])
}

pub fn say_stopping() -> io::Result<()> {
    sd_notify::notify(&[NotifyState::Stopping])
}

/// The usual 1024 is soon used up by a crowd of callers, or by many partners.
pub fn raise_descriptor_limit() {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    // If this fails, the agent runs within the limit that it was given.
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// glibc keeps all that a busy time has freed, unless it is told otherwise.
pub fn give_back_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is its signature. It takes any value, locks what it works on, and touches only free blocks.
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

/// What the value of a variable must not hold.
pub const NOT_FOR_SHELL: &[char] = &['\0'];

pub fn shell(line: &OsStr) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line);
    command
}

pub fn set_frozen(pid: u32, is_frozen: bool) -> io::Result<()> {
    let pid = pid.try_into().ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
    let signal = if is_frozen { process::Signal::STOP } else { process::Signal::CONT };
    Ok(process::kill_process(pid, signal)?)
}

/// For a library's thread in another's program, which may count on where its signals arrive.
pub fn leave_signals_to_others() {
    let mut all = std::mem::MaybeUninit::uninit();
    // SAFETY: the first call fills the set, and the second changes only this thread's mask.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

/// Differs after each start of the system. Only Linux has one.
pub fn boot_id() -> Option<[u8; 16]> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    text.trim().parse().ok().map(uuid::Uuid::into_bytes)
}
