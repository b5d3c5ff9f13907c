//! Starting and ending the helper process that isolates an exit library, on the agent's side and on
//! the helper's.

use crate::End;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal};
use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
pub use std::os::unix::net::UnixStream as Socket;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;

/// The process group of the helper and of any process that it starts.
pub struct Group(Pid);

/// Returns a command that runs this program. On Linux that is the running code, even after an
/// upgrade has replaced its file.
pub fn this_program() -> io::Result<Command> {
    let is_linux = cfg!(target_os = "linux");
    let path = if is_linux { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(path);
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
    pub fn kill(self) {
        let _ = process::kill_process_group(self.0, Signal::KILL);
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
/// input, and is moved away before the library can see it. If the agent dies, `clean_up` runs and
/// the whole group is killed.
pub fn join_agent(clean_up: impl FnOnce() + Send + 'static) -> io::Result<Arc<Socket>> {
    let socket = Arc::new(Socket::from(io::stdin().as_fd().try_clone_to_owned()?));
    // The helper may kill its group only if it leads that group, as it does when an agent starts
    // it.
    if socket.peer_addr().is_err() || process::getpgrp() != process::getpid() {
        return Err(io::Error::other(
            "this command is internal, and only an agent can start an exit's helper process",
        ));
    }
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    line_buffer_c_stdout();
    disregard_stop_signals();
    let watched = socket.clone();
    // The system closes the agent's end however the agent dies, and this thread sees that
    // whatever a hook is doing.
    let watch = move || {
        let mut hangup = [PollFd::new(&*watched, PollFlags::HUP)];
        while poll(&mut hangup, None) == Err(rustix::io::Errno::INTR) {}
        clean_up();
        end_own_group()
    };
    std::thread::Builder::new().name("watch".into()).spawn(watch)?;
    Ok(socket)
}

pub fn end_own_group() -> io::Result<()> {
    Ok(process::kill_current_process_group(Signal::KILL)?)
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

/// Keeps the helper running through signals to stop. A service manager signals every process of a
/// service, while the agent still needs its helpers to finish its batches. This installs a handler
/// instead of ignoring the signals, because programs that the library starts would inherit the
/// ignoring.
fn disregard_stop_signals() {
    extern "C" fn do_nothing(_: c_int) {}
    unsafe extern "C" {
        fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    }
    for stop in [Signal::TERM, Signal::INT, Signal::HUP] {
        // SAFETY: this is the C library's own signature, and the handler touches nothing.
        unsafe { signal(stop.as_raw(), do_nothing) };
    }
}
