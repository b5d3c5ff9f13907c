//! Runs real agents in a temporary folder, for `demo` and `bench`.

mod agent;
mod pair;

pub use agent::{AgentProcess, depth};
pub use pair::{AgentPair, CHANNEL};

use crate::agent_spec::AgentSpec;
use crate::commands::setup::init;
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::{files, signals};
use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use xmitq_core::config::Endpoint;

/// How long to wait for any one thing, such as the arrival of the next message.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Ctrl-C only sets this flag, so that the command unwinds and removes its agents and their folder.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn check_interrupt() -> Outcome {
    if INTERRUPTED.load(Ordering::Relaxed) {
        Err(ExitStatus::Failed.because("interrupted"))
    } else {
        Ok(())
    }
}

/// Creates a folder in `parent`, with the files that `init` writes for these agents.
pub fn folder(parent: &Path, specs: &[AgentSpec]) -> Outcome<TempDir> {
    let dir = temporary_folder(parent)?;
    init::write(dir.path(), specs)?;
    Ok(dir)
}

/// Creates an empty folder in `parent`, which is removed even after Ctrl-C.
pub fn temporary_folder(parent: &Path) -> Outcome<TempDir> {
    static WATCH: Once = Once::new();
    let mut watching = Ok(());
    WATCH.call_once(|| {
        let interrupt = || INTERRUPTED.store(true, Ordering::Relaxed);
        watching = signals::on_interrupt(interrupt).and(signals::on_hangup(interrupt))
    });
    watching?;
    TempDir::with_prefix_in("xmitq-", parent)
        .map_err(cannot(format_args!("create a temporary folder in {}", parent.display())))
}

/// Finds a free port. Until it is dropped, the listener keeps another agent from getting that port.
pub fn free_port() -> Outcome<(SocketAddr, TcpListener)> {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| Ok((listener.local_addr()?, listener)))
        .map_err(cannot("find a free port"))
}

/// Describes an agent that listens on a [`free_port`].
pub fn listening_agent(name: &str) -> Outcome<(AgentSpec, TcpListener)> {
    let (address, listener) = free_port()?;
    let address = Some(Endpoint { host: address.ip().to_string(), port: address.port() });
    Ok((AgentSpec { name: parse_name(name)?, address }, listener))
}

pub fn parse_name<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Outcome<T> {
    text.parse().map_err(cannot(format_args!("use the name {text}")))
}

/// Compiles the C source of an exit, and returns the library.
pub fn compile(source: &str) -> std::io::Result<Vec<u8>> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("xmitq_exit.h"), files::HEADER)?;
    fs::write(dir.path().join("exit.c"), source)?;
    let arguments = ["-shared", "-fPIC", "-o", "exit.so", "exit.c"];
    match Command::new("cc").args(arguments).current_dir(&dir).status()? {
        status if status.success() => fs::read(dir.path().join("exit.so")),
        status => Err(std::io::Error::other(status.to_string())),
    }
}

/// Waits for a thread, and passes its panic on.
pub fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn sleep_interruptibly(time: Duration) -> Outcome {
    let until = Instant::now() + time;
    while let Some(left) = until.checked_duration_since(Instant::now()) {
        check_interrupt()?;
        std::thread::sleep(left.min(Duration::from_millis(100)));
    }
    Ok(())
}
