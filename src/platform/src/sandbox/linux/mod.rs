//! The sandbox on Linux. Landlock limits which files a process can open, and stops it from tracing
//! any process outside. A seccomp filter refuses the system calls that Landlock does not cover.
//!
//! Neither needs privileges or namespaces, which service managers and containers often withhold.

mod descendants;
mod files;
mod system_calls;

pub use descendants::Descendants;

use super::Policy;
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The buffers of pipes and sockets are the kernel's memory, which only this limit bounds.
const MAX_OPEN_FILES: u64 = 1024;

/// Returns why this system cannot confine a process, if it cannot.
pub fn check_available() -> Result<(), String> {
    if !files::has_landlock() {
        return Err("the kernel's Landlock is missing, turned off or blocked".into());
    }
    if !system_calls::has_seccomp() {
        return Err("the kernel's seccomp is missing or blocked".into());
    }
    Ok(())
}

/// Makes the command start confined. This process must have only one thread when it spawns the
/// command. It also adopts the command's orphans, so that none escapes [`Descendants`].
pub fn confine(command: &mut Command, policy: &Policy) -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut ruleset = Some(files::ruleset(policy).map_err(io::Error::other)?);
    let scopes_signals = files::can_scope_signals();
    let Policy { network, max_mapped, .. } = *policy;
    let enter = move || {
        lower_limit(Resource::Data, max_mapped)?;
        // A core dump would copy the exit's secrets and messages to wherever the system puts dumps.
        lower_limit(Resource::Core, 0)?;
        lower_limit(Resource::Nofile, MAX_OPEN_FILES)?;
        close_inherited_files()?;
        drop_capabilities()?;
        files::enforce(ruleset.take().ok_or(io::ErrorKind::InvalidInput)?)?;
        system_calls::enforce(network, scopes_signals)
    };
    // SAFETY: the closure allocates memory, which is sound after a fork because no other thread can
    // have held the allocator's locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

fn lower_limit(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = process::getrlimit(resource).current.map_or(limit, |current| current.min(limit));
    Ok(process::setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?)
}

/// Landlock does not apply to a file that is already open, such as one that the agent's own parent
/// has left open.
fn close_inherited_files() -> io::Result<()> {
    // SAFETY: this only marks descriptors, to be closed when the new program starts.
    let result =
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Takes away root's powers. An unprivileged service has none, and may not be allowed to ask.
fn drop_capabilities() -> io::Result<()> {
    if !thread::capabilities(None)?.permitted.is_empty() {
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        thread::set_capabilities(None, sets)?;
    }
    Ok(())
}
