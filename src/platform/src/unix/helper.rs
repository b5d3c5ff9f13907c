//! Starting and ending the helper process that isolates an exit library, on the agent's side and on
//! the helper's.

use crate::End;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
pub use std::os::unix::net::UnixStream as Socket;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;

/// The signals that a helper outlives. A service manager may signal every process of a service,
/// while the agent still needs its helpers to finish its batches.
pub(super) const STOP_SIGNALS: [c_int; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

/// The process group of the helper and of any process that it starts.
pub struct Group(Pid);

/// Returns a path to this program. On Linux that is the running code, even after an upgrade has
/// replaced its file.
pub fn path_of_this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Returns a command that runs this program.
pub fn this_program() -> io::Result<Command> {
    let mut command = Command::new(path_of_this_program()?);
    command.arg0("xmitq");
    Ok(command)
}

pub fn socket_pair() -> io::Result<(Socket, Socket)> {
    Socket::pair()
}

/// Reads from the socket, and waits no longer than the socket's timeout.
pub fn receive(mut socket: &Socket, buffer: &mut [u8]) -> io::Result<usize> {
    socket.read(buffer)
}

/// Starts a helper, with the socket as its standard input. It gets its own process group, which can
/// be killed as a whole and does not receive the terminal's Ctrl-C.
pub fn spawn(mut command: Command, socket: Socket) -> io::Result<(Child, Group)> {
    let child = command.stdin(OwnedFd::from(socket)).process_group(0).spawn()?;
    let group = Group(Pid::from_child(&child));
    Ok((child, group))
}

impl Group {
    /// Kills the whole group. Call this before waiting for the helper, because after that another
    /// process may get its process id.
    pub fn kill(&self) {
        let _ = process::kill_process_group(self.0, Signal::KILL);
    }

    /// Collects the rest of a killed group, after the helper itself. As the first process of a
    /// container, the agent inherits them, and nothing else would.
    pub fn reap(self) {
        while let Ok(_) | Err(Errno::INTR) = process::waitpgid(self.0, WaitOptions::empty()) {}
    }
}

pub fn end_of(status: ExitStatus) -> End {
    match (status.code(), status.signal()) {
        (Some(code), _) => End::Exited(code),
        (_, Some(signal)) if signal != Signal::KILL.as_raw() => End::Crashed(signal_name(signal)),
        _ => End::Killed,
    }
}

fn signal_name(raw: i32) -> String {
    let names = [
        (Signal::SEGV, "SIGSEGV, a segmentation fault,"),
        (Signal::ABORT, "SIGABRT, an abort,"),
        (Signal::BUS, "SIGBUS"),
        (Signal::FPE, "SIGFPE"),
        (Signal::ILL, "SIGILL"),
        (Signal::TRAP, "SIGTRAP"),
        (Signal::TERM, "SIGTERM"),
    ];
    match names.iter().find(|(signal, _)| signal.as_raw() == raw) {
        Some((_, name)) => name.to_string(),
        None => format!("signal {raw}"),
    }
}

/// Makes this process a helper, and returns its socket to the agent. The socket comes as standard
/// input, and is moved away before the library can see it.
pub fn join_agent() -> io::Result<Arc<Socket>> {
    let socket = Arc::new(Socket::from(io::stdin().as_fd().try_clone_to_owned()?));
    if socket.peer_addr().is_err() {
        return Err(io::Error::other(
            "this command is internal, and only an agent can start an exit's helper process",
        ));
    }
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    line_buffer_c_stdout();
    for signal in STOP_SIGNALS {
        handle_by_doing_nothing(signal);
    }
    Ok(socket)
}

/// Starts a thread that runs `clean_up` and kills the whole group if the agent dies. A helper that
/// has a supervisor leaves that to the supervisor.
pub fn end_with_agent(
    socket: Arc<Socket>,
    clean_up: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    // The system closes the agent's end however the agent dies, and this thread sees that
    // whatever a hook is doing.
    let watch = move || {
        let mut hangup = [PollFd::new(&*socket, PollFlags::HUP)];
        while poll(&mut hangup, None) == Err(Errno::INTR) {}
        clean_up();
        end_own_group()
    };
    if leads_group() {
        std::thread::Builder::new().name("watch".into()).spawn(watch)?;
    }
    Ok(())
}

/// Kills this process and its group, if it leads that group as a child of the agent does.
pub fn end_own_group() -> io::Result<()> {
    if leads_group() {
        process::kill_current_process_group(Signal::KILL)?;
    }
    Ok(())
}

fn leads_group() -> bool {
    process::getpgrp() == process::getpid()
}

/// Makes C write each line as it is printed. It would otherwise hold lines until its buffer is
/// full, and lose them in a crash.
fn line_buffer_c_stdout() {
    const LINE_BUFFERED: c_int = 1;
    unsafe extern "C" {
        #[cfg_attr(target_vendor = "apple", link_name = "__stdoutp")]
        static stdout: *mut c_void;
        fn setvbuf(stream: *mut c_void, buffer: *mut c_char, mode: c_int, size: usize) -> c_int;
    }
    // SAFETY: these are the C library's own signatures, and no exit has printed yet.
    unsafe { setvbuf(stdout, std::ptr::null_mut(), LINE_BUFFERED, 0) };
}

/// Installs a handler. Unlike ignoring the signal, that is not inherited by the programs that a
/// library starts.
pub(super) fn handle_by_doing_nothing(signal: c_int) {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: the handler touches nothing.
    unsafe { libc::signal(signal, do_nothing as extern "C" fn(c_int) as libc::sighandler_t) };
}
