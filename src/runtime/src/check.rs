//! Finding what would keep an agent or a channel from running, without starting one.

use crate::log::channel_span;
use crate::{AgentError, store};
use std::collections::BTreeSet;
use std::sync::Arc;
use xmitq_core::config::{
    Access, ChannelDef, Config, ConfigError, ListenerDef, QueueKind, is_loopback,
};
use xmitq_core::message::{AddressPattern, Name};
use xmitq_exit_host::ExitPlan;
use xmitq_net::tls::Certificates;
use xmitq_store::StoreError;

#[derive(Default)]
pub struct Findings {
    /// Each line describes an exit that loads.
    pub exits: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<ConfigError>,
}

/// Makes every check of `xmitq check`.
pub fn check(config: &Config) -> Findings {
    let mut findings = Findings::default();
    if let Err(error) = store::check_present(config) {
        findings.warnings.push(error.to_string());
    }
    check_database(config, &mut findings);
    check_certificates(config, &mut findings);
    findings.warnings.extend(config_warnings(config));
    check_exits(config, &mut findings);
    remove_duplicates(&mut findings.errors);
    findings
}

/// A database that cannot be reached is no error, since the agent would wait for it.
fn check_database(config: &Config, findings: &mut Findings) {
    let database = match store::database(config) {
        Ok(Some(database)) => database,
        Ok(None) => return,
        Err(AgentError::Config(error)) => return findings.errors.push(error),
        Err(error) => return findings.warnings.push(error.to_string()),
    };
    match database.warnings(store::creation_ban(config).as_ref()) {
        Ok(warnings) => findings.warnings.extend(warnings),
        Err(error @ StoreError::Rejected(_)) => {
            let remedy = "check that the database exists, that the role may log in, and that the \
                password is correct; connect directly to PostgreSQL, not through a connection \
                pooler; if `tls` is set, check that it names the server's CA";
            findings.errors.push(ConfigError::new(error.to_string(), remedy));
        }
        Err(error) => {
            findings.warnings.push(format!("{error}; the database's settings were not checked"))
        }
    }
}

fn check_certificates(config: &Config, findings: &mut Findings) {
    match Certificates::load(config) {
        Ok(certificates) => {
            let errors = certificates.errors(config, &Certificates::default());
            findings.errors.extend(errors.into_iter().map(|(error, _)| error));
            findings.warnings.extend(certificates.warnings(&config.name));
            findings.warnings.extend(certificates.expiry_warnings());
        }
        Err(error) => findings.errors.push(error),
    }
    findings.errors.extend(exposed_keys(config));
}

fn check_exits(config: &Config, findings: &mut Findings) {
    let mut listed = BTreeSet::new();
    // While a plan is kept, later channels share its exits instead of loading them again.
    let mut plans = Vec::new();
    for def in all_channels(config) {
        let _span = channel_span(&def.key()).entered();
        let (plan, errors) = ExitPlan::check(&config.name, &def, &config.exit_paths);
        let exits = plans.push_mut(plan).status();
        let lines = exits.iter().map(|exit| format!("{}: {exit}", def.name));
        findings.exits.extend(lines.filter(|line| listed.insert(line.clone())));
        findings.errors.extend(errors);
    }
}

/// Returns every definition, with a sample for each one whose partner is a pattern.
pub fn all_channels(config: &Config) -> impl Iterator<Item = Arc<ChannelDef>> {
    let channels = &config.channels;
    let samples = channels.samples().into_iter().map(Arc::new);
    let clients = channels.clients.iter().map(|client| client.def.clone());
    channels.known.iter().cloned().chain(samples).chain(clients)
}

/// Returns an error for each private key of TLS that every user of the host can read.
pub(crate) fn exposed_keys(config: &Config) -> Vec<ConfigError> {
    let listeners = config.listeners.values().filter_map(|def| def.tls.as_ref());
    let tables = config.tls.iter().chain(config.channels.own_tls.values()).chain(listeners);
    let database = config.store.postgres.iter().filter_map(|def| def.tls.as_ref()?.own.as_ref());
    let keys = tables.map(|files| &files.key).chain(database.map(|[_, key]| key));
    let mut errors = keys.filter_map(xmitq_exit_host::exposed_key_error).collect();
    remove_duplicates(&mut errors);
    errors
}

/// Returns a warning for each setting that is valid, but is probably a mistake.
pub(crate) fn config_warnings(config: &Config) -> Vec<String> {
    let channel_warning_set: BTreeSet<_> =
        all_channels(config).flat_map(|def| channel_warnings(&def, config)).collect();
    let mut warnings = Vec::from_iter(channel_warning_set);
    for def in config.listeners.values() {
        warnings.extend(listener_warnings(def, &config.queues.access));
    }
    if store::is_database_unverified(config) {
        warnings.push(
            "[store] has no `tls`, so the database's identity is not verified; also, messages \
             cross the network unencrypted unless the database offers TLS 1.3"
                .into(),
        );
    }
    warnings
}

pub(crate) fn listener_warnings(def: &ListenerDef, access: &Access) -> Vec<String> {
    let protocol = def.protocol;
    let mut warnings = Vec::new();
    if def.tls.is_none() && !is_loopback(&def.listen.host) {
        warnings.push(format!(
            "[{protocol}] listens on {} with `tls = false`, so passwords and messages cross the \
             network unencrypted",
            def.listen
        ));
    }
    if let Some(user) = def.anonymous.as_ref().filter(|user| !access.has_user(user)) {
        warnings.push(format!(
            "[{protocol}] has `anonymous = \"{user}\"`, but that user has no [[access]] entry, so \
             anonymous clients are refused"
        ));
    } else if access.is_empty() {
        warnings
            .push(format!("there is no [[access]] entry, so [{protocol}] refuses every client"));
    }
    warnings
}

pub(crate) fn channel_warnings(def: &ChannelDef, config: &Config) -> Vec<String> {
    let name = &def.name;
    let queues = &config.queues;
    let mut warnings = xmitq_exit_host::warnings(def);
    warnings.extend(xmitq_exit_host::grant_warnings(def, &config.exit_paths));
    warnings.extend(xmitq_exit_host::hidden_program_warnings(def, &config.exit_paths));
    if let Some(user) = &def.user
        && def.exits.security.is_none()
        && !queues.access.has_user(user)
    {
        warnings.push(format!(
            "channel {name} runs as user {user}, who has no [[access]] entry, so the channel \
             cannot put any messages"
        ));
    }
    let can_be_destination = |queue: &Name| match queues.by_name.get(queue) {
        Some(def) => matches!(def.kind, QueueKind::Local | QueueKind::Topic(_)),
        // Another member of the cluster may have it.
        None => queues.cluster.is_some(),
    };
    for queue in def.allow_queues.iter().flatten().filter_map(AddressPattern::local_name) {
        if !can_be_destination(&queue) {
            warnings.push(format!(
                "channel {name} has {queue} in `allow_queues`, but {queue} is not a local queue; \
                 `allow_queues` must list the queue that a message finally goes to, not an alias \
                 or other name for that queue"
            ));
        }
    }
    warnings
}

/// Duplicates arise because a mistake in one channel's table is found again for each partner.
pub(crate) fn remove_duplicates(errors: &mut Vec<ConfigError>) {
    let mut seen = BTreeSet::new();
    errors.retain(|error| seen.insert(error.to_string()));
}
