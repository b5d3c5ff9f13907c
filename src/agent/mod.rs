//! The running agent: threads, sockets and clocks around the state machines.

mod board;
mod changes;
mod check;
mod commands;
mod connection;
mod exits;
mod greet;
mod line;
mod listener;
mod local;
pub mod log;
mod reload;
mod socket;
mod status;
mod storage;
mod supervisor;
mod tls;
mod transport;

pub use check::check;

use crate::config::{Config, ConfigError, Endpoint, socket_path};
use crate::message::{Name, Reason, Refusal};
use crate::queue::OpenError;
use crate::wire::status::Reloaded;
use reload::Reloader;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use storage::Storage;
use supervisor::Channel;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};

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
    /// Of the configuration.
    path: PathBuf,
    storage: Storage,
    current: watch::Sender<Arc<Current>>,
    reloads: mpsc::Sender<reload::Order>,
    stopping: watch::Receiver<bool>,
    work: mpsc::WeakSender<()>,
}

/// What a reload replaces.
#[derive(Clone)]
struct Current {
    config: Arc<Config>,
    tls: Option<Arc<tls::Tls>>,
    channels: Vec<Channel>,
}

impl Current {
    fn channel(&self, name: &Name) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.name == *name)
    }

    fn has_tls(&self, tls: Option<&tls::Tls>) -> bool {
        self.tls.as_deref() == tls
    }

    fn warnings(&self) -> Option<String> {
        Some(self.tls.as_ref()?.flaw(&self.config)?.to_string())
    }
}

/// Held by whatever the agent should wait for before it exits.
type Work = Option<mpsc::Sender<()>>;

impl Shared {
    fn current(&self) -> Arc<Current> {
        self.current.borrow().clone()
    }

    /// `by` is who ordered it, for the log.
    async fn reload(&self, by: &str, dry_run: bool) -> Result<Reloaded, Refusal> {
        let (reply, answer) = oneshot::channel();
        let _ = self.reloads.send(reload::Order { by: by.into(), dry_run, reply }).await;
        answer.await.map_err(|_| Reason::StoreUnavailable.because("the agent is stopping"))
    }

    fn work(&self) -> Work {
        self.work.upgrade()
    }

    async fn stopping(&self) {
        // An error means that the agent is already past stopping.
        let _ = self.stopping.clone().wait_for(|&stopping| stopping).await;
    }
}

/// Runs until SIGTERM or SIGINT. `config` was read from `path`.
pub fn run(path: &Path, config: Config) -> Result<(), AgentError> {
    let tls = config.tls.as_ref().map(tls::Tls::load).transpose()?.map(Arc::new);
    let (storage, stopped) = Storage::start(&config)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let current = Current { config: Arc::new(config), tls, channels: Vec::new() };
    let outcome = runtime.block_on(serve(path, current, storage.clone(), &stopped));
    runtime.shutdown_background();
    storage.stop();
    outcome
}

async fn serve(
    path: &Path,
    mut current: Current,
    storage: Storage,
    stopped: &[Name],
) -> Result<(), AgentError> {
    let config = current.config.clone();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let hangup = signal(SignalKind::hangup())?;
    let listener = match &config.listen {
        Some(address) => Some(listener::bind(address).await?),
        None => None,
    };
    let socket = local::bind(&config.data_dir)?;
    let listening = listener.as_ref().and_then(|listener| listener.local_addr().ok());
    let listening =
        listening.map(|address| format!(", listening on {address}")).unwrap_or_default();
    tracing::info!("{} is running{listening} (xmitq {})", config.name, env!("CARGO_PKG_VERSION"));
    let doubts = config.channels.iter().flat_map(|def| crate::exit::warnings(def));
    current.warnings().into_iter().chain(doubts).for_each(|warning| tracing::warn!("{warning}"));

    let ((stop, stopping), (work, mut all_work)) = (watch::channel(false), mpsc::channel(1));
    let (reloads, orders) = mpsc::channel(16);
    let shared = Arc::new(Shared {
        name: config.name.clone(),
        path: path.into(),
        storage,
        current: watch::Sender::new(Arc::new(current.clone())),
        reloads,
        stopping,
        work: work.downgrade(),
    });
    let start = |def: &Arc<_>| Channel::start(&shared, Arc::clone(def), None, stopped);
    current.channels = config.channels.iter().map(start).collect();
    shared.current.send_replace(Arc::new(current));
    tokio::spawn(local::serve(socket, shared.clone()));
    tokio::spawn(Reloader::new(shared, listener).run(orders, hangup));

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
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
