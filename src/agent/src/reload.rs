//! Putting a changed configuration in force, one reload at a time. All that can fail comes before
//! the first change to a channel, so a reload takes effect whole or not at all.

use super::changes::{Changes, Running};
use super::clients::{Desk, local};
use super::listener::Port;
use super::storage::Duty;
use super::supervisor::Channel;
use super::{AgentError, Current, Shared, cluster, listener};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use xmitq_core::config::{ChannelDef, ClientChannel, Config, ConfigError, Contact};
use xmitq_core::message::text::printable;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::CloseKind;
use xmitq_core::wire::status::Reloaded;
use xmitq_manager::{Event, Request, StoppedChannels};
use xmitq_net::exits::LoadedChannel;
use xmitq_platform::Signal;

/// For one definition with a `*` in `partner`.
const MAX_PARTNERS: usize = 10_000;

pub enum Order {
    Reload {
        by: String,
        dry_run: bool,
        reply: oneshot::Sender<Reloaded>,
    },
    Enrol {
        def: Arc<ChannelDef>,
        kit: Option<(Arc<LoadedChannel>, Arc<Config>)>,
        reply: oneshot::Sender<Result<Channel, Refusal>>,
    },
    Contacts {
        contacts: Vec<Contact>,
        reply: oneshot::Sender<Result<(), Refusal>>,
    },
}

pub struct Reloader {
    shared: Arc<Shared>,
    listening: BTreeMap<Port, JoinHandle<()>>,
}

/// Ports that are to be opened, moved or closed.
pub type Bound = Vec<(Port, Option<TcpListener>)>;

enum Failure {
    Config(Vec<ConfigError>),
    Other(String),
}

impl Reloader {
    pub fn new(shared: Arc<Shared>, bound: Bound) -> Self {
        let mut reloader = Self { shared, listening: BTreeMap::new() };
        reloader.listen(bound);
        reloader
    }

    pub async fn run(
        mut self,
        mut orders: mpsc::Receiver<Order>,
        mut duties: watch::Receiver<Duty>,
        mut hangup: Signal,
    ) {
        let shared = self.shared.clone();
        loop {
            tokio::select! {
                () = shared.stopping() => break,
                () = hangup.next() => drop(self.reload("SIGHUP", false).await),
                Ok(()) = duties.changed() => {
                    let duty = duties.borrow_and_update().clone();
                    self.take_up(duty).await
                }
                Some(order) = orders.recv() => match order {
                    Order::Reload { by, dry_run, reply } => drop(reply.send(self.reload(&by, dry_run).await)),
                    Order::Enrol { def, kit, reply } => drop(reply.send(self.enrol(def, kit).await)),
                    Order::Contacts { contacts, reply } => drop(reply.send(cluster::connect(&shared, contacts).await)),
                },
            }
        }
    }

    /// What an operator has stopped or started on another agent of this name holds here too.
    async fn take_up(&self, duty: Duty) {
        let (shared, current) = (&self.shared, self.shared.current());
        for (stops, desk) in duty.stops().into_iter().cycle().zip(&current.desks) {
            match (stops.has(&desk.channel.def.key()), desk.is_stopped()) {
                (true, false) => desk.stop(shared),
                (false, true) => desk.start(shared).await,
                _ => {}
            }
        }
        shared.duty.send_replace(duty);
    }

    /// It is done here so that it cannot cross a reload.
    async fn enrol(
        &self,
        def: Arc<ChannelDef>,
        kit: Option<(Arc<LoadedChannel>, Arc<Config>)>,
    ) -> Result<Channel, Refusal> {
        let mut current = Current::clone(&self.shared.current());
        if let Some(channel) = current.channel(&def.key()) {
            return Ok(channel.clone());
        }
        if current.named(&def.name).count() >= MAX_PARTNERS {
            let full = format!(
                "{} on {} has {MAX_PARTNERS} partners, which is the limit",
                def.name, self.shared.name
            );
            return Err(Reason::InUse.because(full));
        }
        let found = current.config.channels.find(&def.name, &def.partner).filter(|now| *now == def);
        let (Some(def), Event::Stops(stops)) =
            (found, self.shared.storage.ask(Request::Stops).await?)
        else {
            return Err(Reason::UnknownChannel.because(self.shared.reloaded_meanwhile().text));
        };
        make_way(&mut current, &def).await?;
        let kit =
            kit.filter(|(_, config)| Arc::ptr_eq(config, &current.config)).map(|(kit, _)| kit);
        let channel =
            current.channels.push_mut(Channel::start(&self.shared, def, kit, &stops)).clone();
        self.shared.current.send_replace(Arc::new(current));
        Ok(channel)
    }

    async fn reload(&mut self, by: &str, dry_run: bool) -> Reloaded {
        if !dry_run {
            tracing::info!("reload ordered by {by}");
        }
        let (reports, lines): (Vec<_>, Vec<_>) = match self.attempt(dry_run).await {
            Ok(reloaded) => return reloaded,
            Err(Failure::Config(errors)) => {
                errors.iter().map(|error| (error.report(), error.to_string())).unzip()
            }
            Err(Failure::Other(why)) => (vec![format!("error: {}", printable(&why))], vec![why]),
        };
        if !dry_run {
            tracing::error!("the reload failed, and changed nothing: {}", lines.join("; and "));
        }
        Reloaded { errors: reports, ..Reloaded::default() }
    }

    async fn attempt(&mut self, dry_run: bool) -> Result<Reloaded, Failure> {
        let old = self.shared.current();
        let mut changes = self.find_changes(old.clone()).await?;
        changes
            .warnings
            .extend(self.shared.off_duty().and_then(|_| unchecked(&old.config, &changes.config)));
        let bound = bind_changed(&old.config, &changes.config).await?;
        let redefined = self.shared.storage.redefine(&changes.config.queues, dry_run).await;
        let stops = redefined.map_err(|refusal| Failure::Other(refusal.detail))?;
        if !dry_run {
            changes.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            self.apply(&old, &changes, &stops).await;
            local::let_users_in(&changes.config);
            self.listen(bound);
            match &changes.lines[..] {
                [] => tracing::info!("reloaded: nothing has changed"),
                lines => lines.iter().for_each(|line| tracing::info!("reloaded {line}")),
            }
        }
        Ok(Reloaded { changes: changes.lines, warnings: changes.warnings, errors: Vec::new() })
    }

    async fn find_changes(&self, old: Arc<Current>) -> Result<Changes, Failure> {
        let (path, mut running) = (self.shared.path.clone(), Running::new());
        for channel in &old.channels {
            running.insert(channel.key.clone(), channel.admit().await);
        }
        for desk in &old.desks {
            let kit = match desk.is_stopped() {
                true => Err(CloseKind::Stopped.because("")),
                false => desk
                    .kit_as_it_is(&self.shared)
                    .await
                    .map_err(|why| CloseKind::Fault.because(why)),
            };
            running.insert(desk.channel.def.key(), kit);
        }
        let found = tokio::task::spawn_blocking(move || Changes::find(&path, &old, &running)).await;
        found.map_err(|error| Failure::Other(error.to_string()))?.map_err(Failure::Config)
    }

    /// Old channels let go of their transmission queues before new ones start.
    async fn apply(
        &self,
        old: &Current,
        Changes { config, certificates, defs, kits, .. }: &Changes,
        stops: &StoppedChannels,
    ) {
        let mut new = Current::new(config.clone(), certificates.clone(), old.channels.clone());
        new.contacts.clone_from(&old.contacts);
        let keep_or_open = |client: &ClientChannel| {
            let (key, shared) = (client.def.key(), &self.shared);
            let kept = old.desk(&key.name).filter(|_| !kits.contains_key(&key)).cloned();
            kept.unwrap_or_else(|| {
                Desk::new(shared, client.clone(), kits.get(&key).cloned(), stops.has(&key))
            })
        };
        new.desks = config.channels.clients.iter().map(keep_or_open).collect();
        self.shared.current.send_replace(Arc::new(new.clone()));
        for desk in
            old.desks.iter().filter(|old| !new.desks.iter().any(|new| Arc::ptr_eq(old, new)))
        {
            desk.shut(format!(
                "a reload has changed or removed the channel on {}",
                self.shared.name
            ));
        }
        let (kept, mut settling) =
            (defs.iter().map(|def| def.key()).collect::<BTreeSet<_>>(), JoinSet::new());
        for channel in &old.channels {
            let kit = kits.get(&channel.key).cloned();
            if kit.is_some() || !kept.contains(&channel.key) {
                // The name may have gone to a client channel.
                settling
                    .spawn(channel.clone().redefine(kit.filter(|_| kept.contains(&channel.key))));
            }
        }
        settling.join_all().await;
        let keep_or_start = |def: &Arc<ChannelDef>| {
            old.channel(&def.key()).cloned().unwrap_or_else(|| {
                Channel::start(&self.shared, def.clone(), kits.get(&def.key()).cloned(), stops)
            })
        };
        new.channels = defs.iter().map(keep_or_start).collect();
        self.shared.current.send_replace(Arc::new(new));
    }

    /// Connections that came through the old port stay.
    fn listen(&mut self, bound: Bound) {
        for (port, listener) in bound {
            self.listening.remove(&port).iter().for_each(JoinHandle::abort);
            let serve =
                |listener| tokio::spawn(listener::serve(port, listener, self.shared.clone()));
            self.listening.extend(listener.map(|listener| (port, serve(listener))));
        }
    }
}

/// Two partners may not differ only in letter case. A row that an operator's slip has left gives way.
async fn make_way(current: &mut Current, def: &ChannelDef) -> Result<(), Refusal> {
    let is_alike = |other: &&Channel| other.def().partner.is_like(&def.partner);
    let Some(other) = current.named(&def.name).find(is_alike).cloned() else { return Ok(()) };
    if other.board.has_connected() || current.config.channels.known.contains(&other.def()) {
        return Err(Reason::NotAuthorized.because(format!(
            "{} differs only in letter case from the partner of {}; spell it so, or give it another name",
            def.partner, other.key
        )));
    }
    current.channels.retain(|channel| channel.key != other.key);
    other.redefine(None).await;
    Ok(())
}

/// Only the active agent can tell whether a queue that goes is empty.
fn unchecked(old: &Config, new: &Config) -> Option<String> {
    let mut stored = old.queues.by_name.iter().filter(|(_, def)| def.kind.holds_messages());
    let (name, _) = stored
        .find(|(name, def)| new.queues.by_name.get(*name).is_none_or(|it| it.kind != def.kind))?;
    Some(format!(
        "this agent cannot take over while {name} holds messages; make the same change on the active one, which checks that"
    ))
}

async fn bind_changed(old: &Config, new: &Config) -> Result<Bound, Failure> {
    let is_own =
        |number| Port::ALL.iter().any(|port| port.address(old).is_some_and(|it| it.port == number));
    let explain = |error| match error {
        AgentError::Listen { address, cause }
            if is_own(address.port) && cause.kind() == std::io::ErrorKind::AddrInUse =>
        {
            format!("cannot listen on {address}, since the agent itself has that port; restart it")
        }
        error => error.to_string(),
    };
    let mut bound = Vec::new();
    for port in Port::ALL.into_iter().filter(|port| port.address(old) != port.address(new)) {
        bound.push((port, port.bind(new).await.map_err(explain).map_err(Failure::Other)?));
    }
    Ok(bound)
}
