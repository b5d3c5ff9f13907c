//! The running agent: threads, sockets and clocks around the state machines.

mod board;
mod check;
mod commands;
mod connection;
mod exits;
mod greet;
mod line;
mod listener;
mod local;
pub mod log;
mod socket;
mod status;
mod storage;
mod supervisor;
mod tls;
mod transport;

pub use check::check;

use crate::config::{Config, ConfigError, Endpoint, socket_path};
use crate::message::Name;
use crate::queue::OpenError;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use storage::Storage;
use supervisor::Channel;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

/// Long enough for channels to settle and for exits to end. The store needs neither.
const PATIENCE_AT_STOP: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("cannot listen on {address}: {cause}; {}", listen_remedy(cause))]
    Listen { address: Endpoint, cause: io::Error },
    #[error("cannot make the command socket {}: {cause}", path.display())]
    Socket { path: PathBuf, cause: io::Error },
    #[error("the system refused a thread or a signal handler: {0}")]
    System(#[from] io::Error),
}

fn listen_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "stop the program that has the port, or change `listen`",
        io::ErrorKind::PermissionDenied => "choose a port above 1023 in `listen`",
        _ => "`listen` must be an address of this host, or 0.0.0.0 for all of them",
    }
}

/// What every part of the agent may use.
struct Shared {
    name: Name,
    exits_dir: PathBuf,
    tls: Option<tls::Tls>,
    storage: Storage,
    warnings: Vec<String>,
    stopping: watch::Receiver<bool>,
    work: mpsc::WeakSender<()>,
}

/// Held by whatever the agent should wait for before it exits.
type Work = Option<mpsc::Sender<()>>;

impl Shared {
    fn work(&self) -> Work {
        self.work.upgrade()
    }

    async fn stopping(&self) {
        // An error means that the agent is already past stopping.
        let _ = self.stopping.clone().wait_for(|&stopping| stopping).await;
    }
}

/// Runs until SIGTERM or SIGINT.
pub fn run(config: Config) -> Result<(), AgentError> {
    let tls = config.tls.as_ref().map(tls::Tls::load).transpose()?;
    let (storage, stopped) = Storage::start(&config)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(&config, tls, storage.clone(), &stopped));
    runtime.shutdown_background();
    storage.stop();
    outcome
}

async fn serve(
    config: &Config,
    tls: Option<tls::Tls>,
    storage: Storage,
    stopped: &[Name],
) -> Result<(), AgentError> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let listener = match &config.listen {
        Some(address) => Some(listener::bind(address).await?),
        None => None,
    };
    let socket = local::bind(&config.data_dir)?;
    let warnings: Vec<_> =
        tls.iter().filter_map(|tls| Some(tls.flaw(config)?.to_string())).collect();
    let listening = listener.as_ref().and_then(|listener| listener.local_addr().ok());
    let listening =
        listening.map(|address| format!(", listening on {address}")).unwrap_or_default();
    tracing::info!("{} is running{listening} (xmitq {})", config.name, env!("CARGO_PKG_VERSION"));
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let ((stop, stopping), (work, mut all_work)) = (watch::channel(false), mpsc::channel(1));
    let (name, exits_dir) = (config.name.clone(), config.exits_dir.clone());
    let shared = Arc::new(Shared {
        name,
        exits_dir,
        tls,
        storage,
        warnings,
        stopping,
        work: work.downgrade(),
    });
    let start = |def: &Arc<_>| Channel::start(&shared, Arc::clone(def), stopped);
    let channels: Arc<[Channel]> = config.channels.iter().map(start).collect();
    tokio::spawn(local::serve(socket, shared.clone(), channels.clone()));
    if let Some(listener) = listener {
        tokio::spawn(listener::serve(listener, shared, channels));
    }

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => tracing::warn!("SIGHUP changes nothing; restart the agent to apply a changed file"),
        }
    }
    tracing::info!("{} is stopping", config.name);
    stop.send_replace(true);
    drop(work);
    tokio::select! {
        _ = all_work.recv() => {}
        _ = interrupt.recv() => {}
        () = tokio::time::sleep(PATIENCE_AT_STOP) => tracing::warn!("an exit or a client has not finished; not waiting for it"),
    }
    // The next start removes it if this fails.
    let _ = std::fs::remove_file(socket_path(&config.data_dir));
    Ok(())
}

/// Milliseconds since 1970.
fn wall_clock() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
