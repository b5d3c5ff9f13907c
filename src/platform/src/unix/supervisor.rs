//! What a supervisor needs in order to run a command as its child, and to watch both that child and
//! the agent.

use super::helper::{self, Socket};
use crate::End;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, WaitOptions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

pub const IS_SUPPORTED: bool = true;

/// Creates a symbolic link, which is how a helper's folder refers to files that are not copied.
pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Starts the command in this process's group, with the agent's socket as its standard input.
pub fn spawn(mut command: Command, socket: &Socket) -> io::Result<Child> {
    // A handler for this signal ends `wait_for_hangup` as soon as a child ends.
    helper::handle_by_doing_nothing(libc::SIGCHLD);
    let ignore_stop_signals = || {
        for signal in helper::STOP_SIGNALS {
            // SAFETY: ignoring a signal runs no code.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        Ok(())
    };
    // SAFETY: `signal` may be called between a fork and an exec.
    unsafe { command.pre_exec(ignore_stop_signals) };
    command.stdin(OwnedFd::from(socket.try_clone()?)).spawn()
}

/// Returns whether the agent has closed its end of the socket. It waits up to `limit` for that, and
/// returns early if a child ends.
pub fn wait_for_hangup(socket: &Socket, limit: Duration) -> bool {
    let limit = Timespec::try_from(limit).unwrap_or_default();
    poll(&mut [PollFd::new(socket, PollFlags::HUP)], Some(&limit)) == Ok(1)
}

/// Collects the children that have ended, including adopted orphans. Returns how `child` ended, if
/// it is one of them.
pub fn reap(child: &Child) -> Option<End> {
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
        if pid == Pid::from_child(child) {
            return Some(helper::end_of(ExitStatus::from_raw(status.as_raw())));
        }
    }
    None
}
