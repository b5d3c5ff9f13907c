//! Reading the configuration again, and finding what differs from what runs. It changes nothing.

use super::current::{self, Current};
use super::log::channel_span;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::{
    ChannelDef, ChannelKey, Channels, Config, ConfigError, Protocol, Queues, TopicDefs,
};
use xmitq_core::message::Name;
use xmitq_core::message::text::joined;
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_exit_host::ExitPlan;
use xmitq_net::exits::LoadedChannel;
use xmitq_net::tls::Certificates;

/// For each channel, what it runs with, or why it does not run.
pub type Running = BTreeMap<ChannelKey, Result<Arc<LoadedChannel>, CloseReason>>;

pub struct Changes {
    pub config: Arc<Config>,
    pub certificates: Arc<Certificates>,
    /// Of every channel that is to run.
    pub defs: Vec<Arc<ChannelDef>>,
    /// For the channels that are new or affected.
    pub kits: BTreeMap<ChannelKey, Arc<LoadedChannel>>,
    pub lines: Vec<String>,
    pub warnings: Vec<String>,
}

impl Changes {
    pub fn find(path: &Path, old: &Current, running: &Running) -> Result<Self, Vec<ConfigError>> {
        let mut changes = Self::of_agent(path, old).map_err(|error| vec![error])?;
        let (config, mut errors) = (changes.config.clone(), Vec::new());
        changes.lines.extend(of_queues(&old.config.queues, &config.queues));
        let mut gone: BTreeSet<_> = running.keys().cloned().collect();
        for def in changes.defs.clone() {
            let _span = channel_span(&def.key()).entered();
            let is_same = old.channel(&def.key()).is_some_and(|channel| channel.def() == def);
            match changes.of_channel(&def, is_same, old, running) {
                Err(own) if changes.has_lost_its_own_files(&def, &own, old) => {
                    changes.defs.retain(|kept| *kept != def);
                    changes.warnings.push(format!(
                        "{} is shut out: {}",
                        def.key(),
                        joined(own, "; and ")
                    ));
                }
                outcome => {
                    gone.remove(&def.key());
                    let own = outcome.err().unwrap_or_default();
                    errors.extend(own.into_iter().map(|error| with_way_to_remove(error, &def)));
                }
            }
        }
        for client in &config.channels.clients {
            let _span = channel_span(&client.def.key()).entered();
            let is_same = old.desk(&client.def.name).is_some_and(|desk| desk.channel == *client);
            gone.remove(&client.def.key());
            errors.extend(
                changes.of_channel(&client.def, is_same, old, running).err().unwrap_or_default(),
            );
        }
        changes.lines.extend(gone.iter().map(|key| format!("channel {key}: removed")));
        errors.extend(changes.of_patterns(&old.config));
        super::check::drop_repeats(&mut errors);
        changes.warnings.dedup();
        if errors.is_empty() { Ok(changes) } else { Err(errors) }
    }

    fn of_agent(path: &Path, old: &Current) -> Result<Self, ConfigError> {
        let config = Config::load(path)?;
        let fixed = [
            ("[store]", config.store.postgres == old.config.store.postgres),
            ("name", config.name == old.config.name),
            ("data_dir", config.data_dir == old.config.data_dir),
        ];
        if let Some((key, _)) = fixed.iter().find(|(_, same)| !same) {
            let problem = format!("`{key}` cannot change while the agent runs");
            return Err(ConfigError::new(problem, "write it as it was, or restart the agent"));
        }
        let (certificates, mut lines, mut warnings) =
            (Certificates::load(&config)?, Vec::new(), Vec::new());
        for (flaw, is_old) in certificates.flaws(&config, &old.certificates) {
            warnings.push(if is_old { flaw.to_string() } else { return Err(flaw) });
        }
        warnings.extend(certificates.expiries());
        warnings.extend(super::check::exposed_keys(&config).iter().map(ToString::to_string));
        if certificates != *old.certificates {
            lines.push("certificates: changed".into());
            warnings.extend(certificates.doubts(&config.name));
        }
        if config.listen != old.config.listen {
            let address = config.listen.as_ref().map(ToString::to_string);
            lines.push(format!("listen: {}", address.as_deref().unwrap_or("removed")));
        }
        for protocol in Protocol::ALL {
            let def = config.listeners.get(&protocol);
            if def != old.config.listeners.get(&protocol) {
                let address = def.map(|def| format!("changed, listening on {}", def.listen));
                lines.push(format!("{protocol}: {}", address.as_deref().unwrap_or("removed")));
                let doubts = |def| super::check::doubts_of_listener(def, &config.queues.access);
                warnings.extend(def.into_iter().flat_map(doubts));
            }
        }
        if config.store.create != old.config.store.create {
            let setting = config.store.create.map_or("is unset".into(), |it| format!("= {it}"));
            lines.push(format!("store: create {setting}, from the next start"));
        }
        let [was_in, is_in] =
            [&*old.config, &config].map(|it| it.queues.cluster.as_ref().map(|def| &def.name));
        if let Some(cluster) = was_in.filter(|_| was_in != is_in) {
            warnings.push(format!(
                "if the members of {cluster} still list this agent, run `xmitq cluster remove {}` on a repository",
                config.name
            ));
        }
        if config.ibm != old.config.ibm {
            lines.push("ibm: changed".into());
        }
        if config.exits_dir != old.config.exits_dir {
            lines.push(format!("exits_dir: {}", config.exits_dir.display()));
        }
        let partners = old.channels.iter().map(|channel| &channel.key);
        let mut defs = current::definitions(
            &config,
            partners.filter_map(|key| Some((&key.name, key.partner.as_ref()?))),
        );
        defs.extend(super::cluster::definitions(&config, &old.contacts));
        let (config, certificates) = (Arc::new(config), Arc::new(certificates));
        Ok(Self { config, certificates, defs, kits: BTreeMap::new(), lines, warnings })
    }

    /// Taking away the key of a partner that only a pattern names is a way to remove it, and no mistake.
    fn has_lost_its_own_files(
        &self,
        def: &Arc<ChannelDef>,
        errors: &[ConfigError],
        old: &Current,
    ) -> bool {
        let channels = &self.config.channels;
        errors.iter().all(|error| error.lacks_partners_file)
            && !channels.known.contains(def)
            && channels
                .template(&def.name)
                .is_some_and(|new| old.config.channels.open.contains(new))
    }

    /// What partners that have not called yet would get.
    fn of_patterns(&mut self, old: &Config) -> Vec<ConfigError> {
        let (new, mut errors) = (self.config.clone(), Vec::new());
        for template in
            new.channels.open.iter().filter(|template| !old.channels.open.contains(template))
        {
            let what = if old.channels.template(template.name()).is_some() {
                "its definition changed"
            } else {
                "added"
            };
            self.lines.push(format!(
                "channel {} ({}): {what}",
                template.name(),
                template.partners()
            ));
            errors.extend(ExitPlan::check(&new.name, &template.sample(), &new.exits_dir).1);
        }
        let gone = old
            .channels
            .open
            .iter()
            .filter(|template| new.channels.template(template.name()).is_none());
        self.lines.extend(
            gone.map(|old| format!("channel {} ({}): removed", old.name(), old.partners())),
        );
        errors
    }

    fn of_channel(
        &mut self,
        def: &Arc<ChannelDef>,
        is_same: bool,
        old: &Current,
        running: &Running,
    ) -> Result<(), Vec<ConfigError>> {
        let name = &def.key();
        let state = running.get(name);
        let prepared = ExitPlan::load(def, &self.config.exits_dir).and_then(|plan| {
            let what = match state {
                None => vec!["added".into()],
                Some(_) if !is_same => vec!["its definition changed".into()],
                Some(Ok(kit)) => {
                    plan.changes(&kit.plan).iter().map(|what| format!("{what} changed")).collect()
                }
                Some(Err(CloseReason { kind: CloseKind::Fault, .. })) => {
                    vec!["its exits now load".into()]
                }
                Some(Err(_)) => Vec::new(),
            };
            let errors =
                if what.is_empty() { Vec::new() } else { plan.rehearse(&self.config.name, def) };
            if errors.is_empty() { Ok((plan, what)) } else { Err(errors) }
        });
        let (plan, mut what) = match prepared {
            // A channel that does not run anyway must not stand in the way of the others.
            Err(errors) if is_same && state.is_some_and(Result::is_err) => {
                self.warnings
                    .extend(errors.iter().map(|error| format!("{name} cannot start: {error}")));
                return Ok(());
            }
            prepared => prepared?,
        };
        let has_new_tls =
            def.tls && old.certificates.of(&def.name) != self.certificates.of(&def.name);
        if what.is_empty() && has_new_tls && state.is_some_and(Result::is_ok) {
            what.push("its certificates changed".into());
        }
        if !what.is_empty() {
            self.lines.push(format!("channel {name}: {}", what.join("; ")));
            self.warnings.extend(super::check::doubts_of(def, &self.config.queues));
            self.kits.insert(name.clone(), LoadedChannel::new(def.clone(), plan));
        }
        Ok(())
    }
}

/// The channels as the file now has them, unless it cannot be read.
pub async fn channels_in(path: &Path) -> Option<Channels> {
    let path = path.to_owned();
    let config = tokio::task::spawn_blocking(move || Config::load(&path)).await.ok()?.ok()?;
    Some(config.channels)
}

/// A server has a partner for as long as it has that partner's queue, whatever became of the key.
fn with_way_to_remove(mut error: ConfigError, def: &ChannelDef) -> ConfigError {
    if error.lacks_partners_file && def.is_one_of_many && def.sends() {
        error.remedy +=
            &format!("; if {} is to go, remove its transmission queue too", def.partner);
    }
    error
}

fn of_queues(old: &Queues, new: &Queues) -> Vec<String> {
    let differs = |(name, def)| match old.by_name.get(name) {
        None => Some(format!("queue {name}: added")),
        Some(was) => (was != def).then(|| format!("queue {name}: its definition changed")),
    };
    let gone = old.by_name.keys().filter(|name| !new.by_name.contains_key(name));
    let dead_letter = (old.dead_letter != new.dead_letter).then(|| {
        format!("dead_letter_queue: {}", new.dead_letter.as_ref().map_or("false", Name::as_str))
    });
    let settings = |topics: &TopicDefs| TopicDefs { subscriptions: Vec::new(), ..topics.clone() };
    let others = [
        ("default_transmission_queue", old.default_transmission == new.default_transmission),
        ("max_hops", old.max_hops == new.max_hops),
        ("dedupe_window", old.dedupe_window == new.dedupe_window),
        ("cluster", old.cluster == new.cluster),
        ("access", old.access == new.access),
        ("topics", settings(&old.topics) == settings(&new.topics)),
        ("subscriptions", old.topics.subscriptions == new.topics.subscriptions),
    ];
    (new.by_name.iter().filter_map(differs))
        .chain(gone.map(|name| format!("queue {name}: removed")))
        .chain(dead_letter)
        .chain(others.iter().filter(|(_, same)| !same).map(|(key, _)| format!("{key}: changed")))
        .collect()
}
