//! Finding what would keep an agent or a channel from running, without starting one.

use super::{AgentError, storage};
use std::collections::BTreeSet;
use std::sync::Arc;
use xmitq_core::config::{
    Access, ChannelDef, Config, ConfigError, ListenerDef, QueueKind, Queues, is_loopback,
};
use xmitq_core::message::{AddressPattern, Name};
use xmitq_exit_host::ExitPlan;
use xmitq_net::tls::Certificates;
use xmitq_store::StoreError;

#[derive(Default)]
pub struct Findings {
    /// A line for each exit that loads.
    pub exits: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<ConfigError>,
}

pub fn check(config: &Config) -> Findings {
    let mut findings = Findings::default();
    findings.warnings.extend(storage::check_present(config).err().map(|it| it.to_string()));
    check_database(config, &mut findings);
    match Certificates::load(config) {
        Ok(certificates) => {
            let flaws = certificates.flaws(config, &Certificates::default());
            findings.errors.extend(flaws.into_iter().map(|(flaw, _)| flaw));
            findings.warnings.extend(certificates.doubts(&config.name));
            findings.warnings.extend(certificates.expiries());
        }
        Err(error) => findings.errors.push(error),
    }
    findings.errors.extend(exposed_keys(config));
    findings.warnings.extend(doubts(config));
    let samples = config.channels.samples();
    let mut listed = BTreeSet::new();
    let clients = config.channels.clients.iter().map(|client| &*client.def);
    for def in config.channels.known.iter().map(Arc::as_ref).chain(&samples).chain(clients) {
        let _span = super::log::channel_span(&def.key()).entered();
        let (exits, errors) = ExitPlan::check(&config.name, def, &config.exits_dir);
        let lines = exits.iter().map(|exit| format!("{}: {exit}", def.name));
        findings.exits.extend(lines.filter(|line| listed.insert(line.clone())));
        findings.errors.extend(errors);
    }
    drop_repeats(&mut findings.errors);
    findings
}

/// The private keys of TLS that every user of the host can read.
pub fn exposed_keys(config: &Config) -> Vec<ConfigError> {
    let listeners = config.listeners.values().filter_map(|def| def.tls.as_ref());
    let tables = config.tls.iter().chain(config.channels.own_tls.values()).chain(listeners);
    let database = config.store.postgres.iter().filter_map(|def| def.tls.as_ref()?.own.as_ref());
    let keys = tables.map(|files| &files.key).chain(database.map(|[_, key]| key));
    let mut errors = keys.filter_map(xmitq_exit_host::key_exposure).collect();
    drop_repeats(&mut errors);
    errors
}

/// One that cannot be reached is no error, since the agent would wait for it.
fn check_database(config: &Config, findings: &mut Findings) {
    match storage::database(config)
        .map(|database| database.map(|it| it.doubts(storage::creation_ban(config).as_ref())))
    {
        Ok(None) => {}
        Ok(Some(Ok(doubts))) => findings.warnings.extend(doubts),
        Ok(Some(Err(error @ StoreError::TurnedAway(_)))) => {
            let remedy = "it needs a direct connection, a role that may log in, its password, a database that exists, and with `tls` the server's CA";
            findings.errors.push(ConfigError::new(error.to_string(), remedy))
        }
        Ok(Some(Err(error))) => {
            findings.warnings.push(format!("{error}; its settings are not checked"))
        }
        Err(AgentError::Config(error)) => findings.errors.push(error),
        Err(error) => findings.warnings.push(error.to_string()),
    }
}

/// What the definitions allow, and is probably a mistake.
pub fn doubts(config: &Config) -> Vec<String> {
    let channels = &config.channels;
    let samples = channels.samples().into_iter().map(Arc::new);
    let all = channels.known.iter().cloned().chain(samples);
    let all = all.chain(channels.clients.iter().map(|client| client.def.clone()));
    let doubts: BTreeSet<_> = all.flat_map(|def| doubts_of(&def, &config.queues)).collect();
    let listeners = config.listeners.values();
    let listeners = listeners.flat_map(|def| doubts_of_listener(def, &config.queues.access));
    let clear = storage::is_unverified(config).then(|| {
        "[store] has no `tls`, so nothing checks who the database is, and messages cross the \
         network in the clear unless it offers TLS 1.3"
            .into()
    });
    doubts.into_iter().chain(listeners).chain(clear).collect()
}

pub fn doubts_of_listener(def: &ListenerDef, access: &Access) -> Vec<String> {
    let (protocol, is_local) = (def.protocol, is_loopback(&def.listen.host));
    let clear = (def.tls.is_none() && !is_local).then(|| {
        format!("[{protocol}] listens on {} with tls = false, so passwords and messages cross the network in the clear", def.listen)
    });
    let nobody = match &def.anonymous {
        Some(user) if !access.lists(user) => Some(format!(
            "[{protocol}] has anonymous = \"{user}\", who has no [[access]] entry, so such callers are refused"
        )),
        _ => access
            .is_empty()
            .then(|| format!("there is no [[access]] entry, so [{protocol}] refuses every caller")),
    };
    clear.into_iter().chain(nobody).collect()
}

pub fn doubts_of(def: &ChannelDef, queues: &Queues) -> Vec<String> {
    let name = &def.name;
    let user =
        def.user.iter().filter(|user| def.exits.security.is_none() && !queues.access.lists(user));
    let user = user.map(|user| {
        format!("{name} has the user {user}, who has no [[access]] entry, so it can put nothing")
    });
    let is_local = |queue: &Name| {
        queues
            .by_name
            .get(queue)
            .is_some_and(|def| matches!(def.kind, QueueKind::Local | QueueKind::Topic(_)))
    };
    let listed = def.allow_queues.iter().flatten().filter_map(AddressPattern::local_name);
    let may_be_clustered =
        |queue: &Name| queues.cluster.is_some() && !queues.by_name.contains_key(queue);
    let listed = listed.filter(|queue| !is_local(queue) && !may_be_clustered(queue)).map(|queue| {
        format!("{name} has {queue} in `allow_queues`, which is no local queue; the list is checked after names are resolved")
    });
    xmitq_exit_host::warnings(def).into_iter().chain(user).chain(listed).collect()
}

/// A mistake in one table is met again for each of its partners.
pub fn drop_repeats(errors: &mut Vec<ConfigError>) {
    let mut seen = BTreeSet::new();
    errors.retain(|error| seen.insert(error.to_string()));
}
