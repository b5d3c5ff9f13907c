//! The running agent: threads, sockets and clocks around the state machines.

mod answer;
mod board;
mod broker;
mod changes;
mod check;
mod clients;
mod cluster;
mod connection;
mod crowd;
mod current;
mod greet;
mod line;
mod listener;
pub mod log;
mod metrics;
mod operate;
mod orders;
mod probes;
mod refusal;
mod reload;
mod repair;
mod route;
mod status;
mod storage;
mod supervisor;

pub use check::check;
pub use storage::{Kind as StoreKind, database, relocate};

use clients::{Desk, Register, local};
use current::Current;
use listener::Port;
use reload::Reloader;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use storage::{Duty, Storage};
use supervisor::Channel;
use tokio::sync::{mpsc, oneshot, watch};
use xmitq_channel::Pool;
use xmitq_core::config::{ChannelDef, ClientChannel, Config, ConfigError, Endpoint, Protocol};
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_core::wire::status::Reloaded;
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_manager::OpenError;
use xmitq_net::exits::LoadedChannel;
use xmitq_net::{ShutdownGuard, tls};
use xmitq_platform::{process, wall_clock};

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
    /// Held from recording a stop or a start until it has taken effect, so that the two agree.
    switching: tokio::sync::Mutex<()>,
    storage: Storage,
    /// Follows that of the store, between reloads.
    duty: watch::Sender<Duty>,
    pool: Pool,
    amqp: clients::amqp::Amqp,
    http: clients::http::Http,
    passwords: clients::Passwords,
    current: watch::Sender<Arc<Current>>,
    reloads: mpsc::Sender<reload::Order>,
    stopping: watch::Receiver<bool>,
    work: mpsc::WeakSender<()>,
}

impl Shared {
    fn current(&self) -> Arc<Current> {
        self.current.borrow().clone()
    }

    /// For a caller, who should try the next address. While this agent waits for its database,
    /// another may have taken over.
    fn takes_no_calls(&self) -> Option<String> {
        let waiting = |_| format!("this agent of {} is waiting for its database", self.name);
        self.off_duty().or_else(|| self.storage.outage().map(waiting))
    }

    fn off_duty(&self) -> Option<String> {
        let what = match *self.duty.borrow() {
            Duty::Active(_) => return None,
            Duty::Standby(_) => "is a standby",
            Duty::Absent => "does not have the store",
        };
        Some(format!("this agent of {} {what}", self.name))
    }

    fn register(&self, protocol: Protocol) -> &Arc<Register> {
        match protocol {
            Protocol::Amqp => &self.amqp.register,
            Protocol::Http => &self.http.register,
        }
    }

    /// Reads its libraries and keys anew.
    async fn load_kit(&self, def: Arc<ChannelDef>) -> Result<Arc<LoadedChannel>, String> {
        LoadedChannel::load(def, self.current().config.exits_dir.clone()).await
    }

    /// `by` is who ordered it, for the log.
    async fn reload(&self, by: &str, dry_run: bool) -> Result<Reloaded, Refusal> {
        self.change(|reply| reload::Order::Reload { by: by.into(), dry_run, reply }).await
    }

    /// Gives a partner that a pattern takes a channel, if it has none. A kit comes with the
    /// configuration that it was loaded under.
    async fn enrol(
        &self,
        def: Arc<ChannelDef>,
        kit: Option<(Arc<LoadedChannel>, Arc<Config>)>,
    ) -> Result<Channel, Refusal> {
        self.change(|reply| reload::Order::Enrol { def, kit, reply }).await?
    }

    async fn change<T>(
        &self,
        order: impl FnOnce(oneshot::Sender<T>) -> reload::Order,
    ) -> Result<T, Refusal> {
        let (reply, answer) = oneshot::channel();
        let _ = self.reloads.send(order(reply)).await;
        answer.await.map_err(|_| Reason::StoreUnavailable.because("the agent is stopping"))
    }

    fn reloaded_meanwhile(&self) -> CloseReason {
        CloseKind::Stopped.because(format!("{} has been reloaded during the call", self.name))
    }

    /// For the partner, who is not told of this host's files.
    fn cannot_load(&self, def: &ChannelDef) -> CloseReason {
        CloseKind::Fault.because(format!(
            "{} does not run on {} for {}, because an exit cannot be loaded; the log there says why",
            def.name, self.name, def.partner
        ))
    }

    fn work(&self) -> ShutdownGuard {
        self.work.upgrade()
    }

    async fn stopping(&self) {
        // An error means that the agent is already past stopping.
        let _ = self.stopping.clone().wait_for(|&stopping| stopping).await;
    }
}

/// Runs until SIGTERM or SIGINT. `config` was read from `path`.
pub fn run(path: &Path, config: Config) -> Result<(), AgentError> {
    process::raise_descriptor_limit();
    let certificates = Arc::new(tls::Certificates::load(&config)?);
    let storage = Storage::start(&config)?;
    let runtime = runtime()?;
    let current = Current::new(Arc::new(config), certificates, Vec::new());
    let outcome = runtime.block_on(serve(path, current, storage.clone()));
    runtime.shutdown_background();
    storage.stop();
    outcome
}

/// One core is left to the store's thread, which is as busy as all the connections together.
fn runtime() -> io::Result<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads((cores - 1).max(1)).enable_all().build()
}

async fn serve(path: &Path, mut current: Current, storage: Storage) -> Result<(), AgentError> {
    let config = current.config.clone();
    let (mut terminate, mut interrupt) = (process::terminate()?, process::interrupt()?);
    let hangup = process::hangup()?;
    let mut bound = Vec::new();
    for port in Port::ALL {
        bound.push((port, port.bind(&config).await?));
    }
    let socket = local::bind(&config)?;
    announce(&config.name, &bound);
    let exposed = check::exposed_keys(&config).into_iter().map(|error| error.to_string());
    let doubts = exposed.chain(check::doubts(&config));
    let doubts = current.certificates.doubts(&config.name).into_iter().chain(doubts);
    doubts.for_each(|warning| tracing::warn!("{warning}"));

    let ((stop, stopping), (work, mut all_work)) = (watch::channel(false), mpsc::channel(1));
    let (reloads, orders) = mpsc::channel(16);
    let mut duties = storage.duty();
    let duty = duties.borrow_and_update().clone();
    let stops = &duty.stops().cloned().unwrap_or_default();
    let shared = Arc::new(Shared {
        name: config.name.clone(),
        path: path.into(),
        switching: Default::default(),
        storage,
        duty: watch::Sender::new(duty),
        pool: Pool::default(),
        amqp: Default::default(),
        http: Default::default(),
        passwords: Default::default(),
        current: watch::Sender::new(Arc::new(current.clone())),
        reloads,
        stopping,
        work: work.downgrade(),
    });
    let start = |def| Channel::start(&shared, def, None, stops);
    // A partner that an operator has stopped is shown, even before it calls.
    current.channels =
        current::definitions(&config, stops.partners()).into_iter().map(start).collect();
    let open = |client: &ClientChannel| {
        Desk::new(&shared, client.clone(), None, stops.has(&client.def.key()))
    };
    current.desks = config.channels.clients.iter().map(open).collect();
    shared.current.send_replace(Arc::new(current));
    tokio::spawn(local::serve(socket, shared.clone()));
    tokio::spawn(broker::supervise(shared.clone()));
    tokio::spawn(cluster::follow(shared.clone()));
    tokio::spawn(remind(shared.clone()));
    tokio::spawn(clients::http::keep_history(shared.clone()));
    tokio::spawn(Reloader::new(shared, bound).run(orders, duties, hangup));
    if let Err(error) = process::say_ready() {
        tracing::warn!("cannot tell the service manager that the agent is ready: {error}");
    }

    tokio::select! {
        () = terminate.next() => {}
        () = interrupt.next() => {}
    }
    tracing::info!("{} is stopping", config.name);
    // The service manager learns of it anyway, when the process ends.
    let _ = process::say_stopping();
    stop.send_replace(true);
    drop(work);
    tokio::select! {
        _ = all_work.recv() => {}
        () = interrupt.next() => {}
        () = tokio::time::sleep(PATIENCE_AT_STOP) => tracing::warn!("an exit or a client has not finished; not waiting for it"),
    }
    // The next start removes it if this fails.
    let _ = std::fs::remove_file(xmitq_platform::local::path(&config.data_dir));
    Ok(())
}

fn announce(name: &Name, bound: &reload::Bound) {
    for (port, listener) in bound {
        let address = listener.as_ref().and_then(|listener| listener.local_addr().ok());
        match (port, address) {
            (Port::Channels, _) => {
                let at = address.map(|at| format!(", listening on {at}")).unwrap_or_default();
                tracing::info!("{name} is running{at} (xmitq {})", env!("CARGO_PKG_VERSION"));
            }
            (Port::Listener(protocol), Some(at)) => tracing::info!("{protocol}: listening on {at}"),
            (Port::Listener(_), None) => {}
        }
    }
}

/// Logs what is wrong with the certificates, now and once a day.
async fn remind(shared: Arc<Shared>) {
    loop {
        shared
            .current()
            .certificate_warnings()
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        tokio::time::sleep(Duration::from_secs(24 * 3600)).await;
    }
}
