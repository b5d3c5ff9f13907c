//! Real agents in a temporary folder, for `demo` and `bench`.

mod agent;
mod pair;

pub use agent::{Agent, depth};
pub use pair::{CHANNEL, Pair};

use super::failure::{Code, cannot};
use super::init::{self, Site};
use super::{Outcome, terminal};
use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tempfile::TempDir;
use xmitq_core::config::Endpoint;

/// For any one thing to happen, such as the next message to arrive.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// So that Ctrl-C unwinds, and the agents and their folder go.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn check_interrupt() -> Outcome {
    if INTERRUPTED.load(Ordering::Relaxed) {
        Err(Code::Failed.because("interrupted"))
    } else {
        Ok(())
    }
}

/// A new folder in `parent`, with what `init` writes for these sites.
pub fn folder(parent: &Path, sites: &[Site]) -> Outcome<TempDir> {
    static WATCH: Once = Once::new();
    let mut watching = Ok(());
    WATCH.call_once(|| {
        let interrupt = || INTERRUPTED.store(true, Ordering::Relaxed);
        watching = terminal::on_interrupt(interrupt).and(terminal::on_hangup(interrupt))
    });
    watching?;
    let dir = TempDir::with_prefix_in("xmitq-", parent)
        .map_err(cannot(format_args!("make a folder in {}", parent.display())))?;
    init::write(dir.path(), sites).map(|()| dir)
}

/// The listener keeps another agent from being given the same port.
pub fn free_port() -> Outcome<(SocketAddr, TcpListener)> {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| Ok((listener.local_addr()?, listener)))
        .map_err(cannot("find a free port"))
}

/// On a [`free_port`].
pub fn listening_site(name: &str) -> Outcome<(Site, TcpListener)> {
    let (address, listener) = free_port()?;
    let address = Some(Endpoint { host: address.ip().to_string(), port: address.port() });
    Ok((Site { name: parsed(name)?, address }, listener))
}

pub fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Outcome<T> {
    text.parse().map_err(cannot(format_args!("use the name {text}")))
}

/// Makes a library of an exit in C.
pub fn compile(source: &str) -> std::io::Result<Vec<u8>> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("xmitq_exit.h"), super::files::HEADER)?;
    fs::write(dir.path().join("exit.c"), source)?;
    let arguments = ["-shared", "-fPIC", "-o", "exit.so", "exit.c"];
    match Command::new("cc").args(arguments).current_dir(&dir).status()? {
        status if status.success() => fs::read(dir.path().join("exit.so")),
        status => Err(std::io::Error::other(status.to_string())),
    }
}
