//! Starting and ending the helper process that isolates an exit library, on the agent's side and on
//! the helper's.

use super::bool_result;
use crate::End;
use std::io::{self, Read, Write};
pub use std::net::TcpStream as Socket;
use std::net::{Ipv4Addr, TcpListener};
use std::os::windows::io::{
    AsRawHandle, AsRawSocket, FromRawSocket, HandleOrNull, OwnedHandle, RawSocket,
};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::ptr::null;
use std::sync::Arc;
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Networking::WinSock::*;
use windows_sys::Win32::System::Diagnostics::Debug::{
    EXCEPTION_EXECUTE_HANDLER, EXCEPTION_POINTERS, SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX,
    SetErrorMode, SetUnhandledExceptionFilter,
};
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

/// The job object of the helper and of any process that it starts. They all end when this handle
/// closes, so they end with the agent however it dies.
pub struct Group(OwnedHandle);

/// The bytes of the description from which another process can open a socket.
#[repr(C, align(8))]
struct ProtocolInfo([u8; size_of::<WSAPROTOCOL_INFOW>()]);

pub fn path_of_this_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn this_program() -> io::Result<Command> {
    path_of_this_program().map(Command::new)
}

/// Returns a connection on the loopback address, because pipes have no timeouts.
pub fn socket_pair() -> io::Result<(Socket, Socket)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let ours = Socket::connect(listener.local_addr()?)?;
    loop {
        let (theirs, from) = listener.accept()?;
        // Another program may have connected first.
        if from == ours.local_addr()? {
            ours.set_nodelay(true)?;
            theirs.set_nodelay(true)?;
            return Ok((ours, theirs));
        }
    }
}

/// Reads from the socket, and waits no longer than the socket's timeout. It peeks first, because a
/// read that times out may lose bytes.
pub fn receive(mut socket: &Socket, buffer: &mut [u8]) -> io::Result<usize> {
    socket.peek(&mut [0]).and_then(|_| socket.read(buffer))
}

/// Starts a helper. It gets its own console, so it does not receive the terminal's Ctrl-C. The
/// helper loads no library until the agent asks, so it cannot start a process before it has joined
/// the group.
pub fn spawn(mut command: Command, socket: Socket) -> io::Result<(Child, Group)> {
    let group = Group::new()?;
    let mut child = command.stdin(Stdio::piped()).creation_flags(CREATE_NO_WINDOW).spawn()?;
    // SAFETY: both handles are open.
    let joined =
        unsafe { AssignProcessToJobObject(group.0.as_raw_handle(), child.as_raw_handle()) };
    if let Err(error) = bool_result(joined).and_then(|()| pass_socket(&socket, &mut child)) {
        let _ = child.kill();
        return Err(error);
    }
    Ok((child, group))
}

/// Passes the socket to the helper. A socket cannot be inherited, so Windows describes it for that
/// one process, which reads the description from its standard input.
fn pass_socket(socket: &Socket, to: &mut Child) -> io::Result<()> {
    let mut info = ProtocolInfo([0; _]);
    // SAFETY: the socket is open, and `info` has the size and the alignment of a WSAPROTOCOL_INFOW.
    if unsafe {
        WSADuplicateSocketW(socket.as_raw_socket() as SOCKET, to.id(), (&raw mut info).cast())
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    to.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&info.0)
}

impl Group {
    fn new() -> io::Result<Self> {
        // SAFETY: the call is given no attributes and no name, and gives a new handle or null.
        let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let kind = JobObjectExtendedLimitInformation;
        let len = size_of_val(&limits) as u32;
        // SAFETY: the limits are of that kind and length.
        bool_result(unsafe {
            SetInformationJobObject(job.as_raw_handle(), kind, (&raw const limits).cast(), len)
        })?;
        Ok(Self(job))
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), DBG_TERMINATE_PROCESS as u32) };
    }

    /// This does nothing, because a process on Windows leaves nothing for its parent to collect.
    pub fn reap(self) {}
}

pub fn end_of(status: ExitStatus) -> End {
    match status.code() {
        None | Some(DBG_TERMINATE_PROCESS) => End::Killed,
        Some(STATUS_ACCESS_VIOLATION) => End::Crashed("an access violation".into()),
        Some(STATUS_STACK_OVERFLOW) => End::Crashed("a stack overflow".into()),
        Some(code) if code as u32 >> 24 == 0xc0 => End::Crashed(format!("exception {code:#x}")),
        Some(code) => End::Exited(code),
    }
}

/// Makes this process a helper, and returns its socket to the agent.
pub fn join_agent() -> io::Result<Arc<Socket>> {
    let mut info = ProtocolInfo([0; _]);
    let not_from_agent = || {
        io::Error::other(
            "this command is internal, and only an agent can start an exit's helper process",
        )
    };
    io::stdin().read_exact(&mut info.0).map_err(|_| not_from_agent())?;
    let from_info = FROM_PROTOCOL_INFO;
    let flags = WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT;
    // SAFETY: Windows checks the description, and any socket that it makes of it is new.
    unsafe {
        // A crash must end the process, and not wait for a debugger or for someone to close a window.
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
        SetUnhandledExceptionFilter(Some(end_at_once));
        WSAStartup(0x0202, &mut WSADATA::default());
        match WSASocketW(from_info, from_info, from_info, (&raw const info).cast(), 0, flags) {
            INVALID_SOCKET => Err(not_from_agent()),
            socket => Ok(Arc::new(Socket::from_raw_socket(socket as RawSocket))),
        }
    }
}

/// Ends the process with the code of an unhandled exception.
extern "system" fn end_at_once(_: *const EXCEPTION_POINTERS) -> i32 {
    EXCEPTION_EXECUTE_HANDLER
}

/// This does nothing. If the agent dies, Windows ends the group with no time to clean up.
pub fn end_with_agent(_: Arc<Socket>, _clean_up: impl FnOnce()) -> io::Result<()> {
    Ok(())
}

/// This does nothing, because the agent's [`Group`] ends the helper.
pub fn end_own_group() -> io::Result<()> {
    Ok(())
}
