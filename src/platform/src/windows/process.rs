//! This process among others: the console's events, and the shell.

use crate::Signal;
use std::ffi::OsStr;
use std::io;
use std::os::windows::process::CommandExt;
use std::process::Command;
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

pub fn interrupt() -> io::Result<Signal> {
    let mut key = ctrl_c()?;
    Ok(Signal(Box::new(move |context| key.poll_recv(context).is_ready())))
}

/// Ctrl-Break, the closing of the window, or the shutting down of the host.
pub fn terminate() -> io::Result<Signal> {
    let (mut key, mut close, mut shutdown) = (ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
    Ok(Signal(Box::new(move |context| {
        key.poll_recv(context).is_ready()
            || close.poll_recv(context).is_ready()
            || shutdown.poll_recv(context).is_ready()
    })))
}

/// Windows has none.
pub fn hangup() -> io::Result<Signal> {
    Ok(Signal(Box::new(|_| false)))
}

/// The agent does not speak to the service control manager.
pub fn say_ready() -> io::Result<()> {
    Ok(())
}

pub fn say_stopping() -> io::Result<()> {
    Ok(())
}

pub fn raise_descriptor_limit() {}

pub fn give_back_memory() {}

/// What the value of a variable must not hold. `cmd` puts values in before it reads a line, so these would act.
pub const NOT_FOR_SHELL: &[char] = &['\0', '"', '&', '|', '<', '>', '^', '\r', '\n'];

/// `cmd` has its own rules for quotes: with /S, it takes off the outer pair and nothing else.
pub fn shell(line: &OsStr) -> Command {
    let mut command = Command::new("cmd.exe");
    command.raw_arg("/D /S /C \"").raw_arg(line).raw_arg("\"");
    command
}

pub fn set_frozen(_: u32, _: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// No event of the console is given to a thread that is running.
pub fn leave_signals_to_others() {}

/// Windows has no id that is sure to differ after each start of the system.
pub fn boot_id() -> Option<[u8; 16]> {
    None
}
