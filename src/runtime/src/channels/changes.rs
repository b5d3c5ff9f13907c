//! Finding how a new configuration changes the channels. Nothing here affects a running channel.

use crate::log::channel_span;
use crate::{Agent, Reload, check};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, ChannelKey, Config, ConfigError};
use xmitq_core::message::Name;
use xmitq_core::message::text::joined;
use xmitq_core::wire::CloseKind;
use xmitq_exit_host::ExitPlan;
use xmitq_net::exits::LoadedChannel;

#[derive(Default)]
pub(super) struct ChannelChanges {
    /// These are all the channels to partners that are to run.
    pub defs: Vec<Arc<ChannelDef>>,
    /// These are the exits of each channel that is new or has changed, client channels included.
    pub loaded: BTreeMap<ChannelKey, Arc<LoadedChannel>>,
}

/// The state of a channel before the reload.
enum OldState {
    Running(Arc<LoadedChannel>),
    FailedToLoad,
    Stopped,
}

/// Returns the channels that the configuration names, and then those of the `known_partners` that
/// match a pattern in it. Each known partner is the name of a channel and the name of an agent.
pub(super) fn definitions<'a>(
    config: &Config,
    known_partners: impl Iterator<Item = (&'a Name, &'a Name)>,
) -> Vec<Arc<ChannelDef>> {
    let mut defs = config.channels.known.clone();
    let mut keys: BTreeSet<_> = defs.iter().map(|def| def.case_folded()).collect();
    let matched = known_partners.filter_map(|(name, partner)| config.channels.find(name, partner));
    defs.extend(matched.filter(|def| keys.insert(def.case_folded())));
    defs
}

/// Loads and tries the exits of every channel that has changed, and records the outcome in `reload`.
pub(super) async fn find(agent: &Agent, reload: &mut Reload) -> ChannelChanges {
    // Loading exits blocks, so the reload is moved to another thread and back.
    let empty = Reload::new(reload.old.clone(), reload.config.clone(), reload.certificates.clone());
    let comparison = Comparison {
        old_states: old_states(agent, reload).await,
        reload: std::mem::replace(reload, empty),
        changes: ChannelChanges::default(),
    };
    match tokio::task::spawn_blocking(|| comparison.run()).await {
        Ok(finished) => {
            *reload = finished.reload;
            finished.changes
        }
        Err(error) => {
            reload.failure = Some(error.to_string());
            ChannelChanges::default()
        }
    }
}

async fn old_states(agent: &Agent, reload: &Reload) -> BTreeMap<ChannelKey, OldState> {
    let mut states = BTreeMap::new();
    for channel in &reload.old.channels {
        let state = match channel.loaded().await {
            Ok(loaded) => OldState::Running(loaded),
            Err(reason) if reason.kind == CloseKind::Fault => OldState::FailedToLoad,
            Err(_) => OldState::Stopped,
        };
        states.insert(channel.key.clone(), state);
    }
    for channel in &reload.old.client_channels {
        let state = if channel.is_stopped() {
            OldState::Stopped
        } else {
            channel.last_load(agent).await.map_or(OldState::FailedToLoad, OldState::Running)
        };
        states.insert(channel.config.def.key(), state);
    }
    states
}

struct Comparison {
    reload: Reload,
    old_states: BTreeMap<ChannelKey, OldState>,
    changes: ChannelChanges,
}

impl Comparison {
    fn run(mut self) -> Self {
        let old = self.reload.old.clone();
        let config = self.reload.config.clone();
        let mut removed: BTreeSet<_> = self.old_states.keys().cloned().collect();

        let keys = old.channels.iter().map(|channel| &channel.key);
        let partners = keys.filter_map(|key| Some((&key.name, key.partner.as_ref()?)));
        let mut defs = definitions(&config, partners);
        defs.extend(super::member_channels(&config, &old.contacts));
        for def in defs {
            let old_def = old.channel(&def.key()).map(|channel| channel.def());
            let is_same_def =
                old_def.as_ref().is_some_and(|old_def| old_def.eq_except_traffic(&def));
            if is_same_def && old_def.as_ref() != Some(&def) {
                let key = def.key();
                self.reload
                    .changes
                    .push(format!("channel {key}: its rate or its schedule changed"));
            }
            let errors = self.compare_channel(&def, is_same_def).err().unwrap_or_default();
            if !errors.is_empty() && self.is_partner_removed(&def, &errors) {
                let why = joined(errors, "; and ");
                self.reload.warnings.push(format!(
                    "channel {} is removed, and its partner is now refused: {why}",
                    def.key()
                ));
                continue;
            }
            removed.remove(&def.key());
            self.reload
                .errors
                .extend(errors.into_iter().map(|error| add_removal_hint(error, &def)));
            self.changes.defs.push(def);
        }

        for client in &config.channels.clients {
            let is_same_def = old
                .client_channel(&client.def.name)
                .is_some_and(|channel| channel.config == *client);
            removed.remove(&client.def.key());
            if let Err(errors) = self.compare_channel(&client.def, is_same_def) {
                self.reload.errors.extend(errors);
            }
        }
        self.reload.changes.extend(removed.iter().map(|key| format!("channel {key}: removed")));
        self.compare_patterns(&old.config, &config);
        self
    }

    /// `is_same_def` says that the definition is unchanged, though its files may have changed.
    fn compare_channel(
        &mut self,
        def: &Arc<ChannelDef>,
        is_same_def: bool,
    ) -> Result<(), Vec<ConfigError>> {
        let key = def.key();
        let _span = channel_span(&key).entered();
        let old_state = self.old_states.get(&key);
        let was_running = matches!(old_state, Some(OldState::Running(_)));
        let (plan, mut differences) = match self.load_and_compare(def, is_same_def, old_state) {
            // A channel that does not run anyway must not stand in the way of the others.
            Err(errors) if is_same_def && old_state.is_some() && !was_running => {
                let warnings =
                    errors.iter().map(|error| format!("channel {key} cannot start: {error}"));
                self.reload.warnings.extend(warnings);
                return Ok(());
            }
            compared => compared?,
        };
        let Reload { old, config, certificates, changes, warnings, .. } = &mut self.reload;
        let has_new_tls = def.tls
            && old.certificates.for_channel(&def.name) != certificates.for_channel(&def.name);
        if differences.is_empty() && has_new_tls && was_running {
            differences.push("its certificates changed".into());
        }
        if !differences.is_empty() {
            changes.push(format!("channel {key}: {}", differences.join("; ")));
            warnings.extend(check::channel_warnings(def, config));
            self.changes.loaded.insert(key, LoadedChannel::new(def.clone(), plan));
        }
        Ok(())
    }

    /// Returns the channel's exits, and what differs. If anything does, the exits are tried too.
    fn load_and_compare(
        &self,
        def: &ChannelDef,
        is_same_def: bool,
        old_state: Option<&OldState>,
    ) -> Result<(ExitPlan, Vec<String>), Vec<ConfigError>> {
        let config = &self.reload.config;
        let plan = ExitPlan::load(def, &config.exit_paths)?;
        let differences = match old_state {
            None => vec!["added".into()],
            Some(_) if !is_same_def => vec!["its definition changed".into()],
            Some(OldState::Running(old)) => plan.changes(&old.plan),
            Some(OldState::FailedToLoad) => {
                vec!["its exits, which failed to load before, now load".into()]
            }
            Some(OldState::Stopped) => Vec::new(),
        };
        if !differences.is_empty() {
            let errors = plan.dry_run(&config.name, def);
            if !errors.is_empty() {
                return Err(errors);
            }
        }
        Ok((plan, differences))
    }

    /// Deleting the key file of a partner that only a pattern names is a way to remove that
    /// partner, so the missing file is not an error.
    fn is_partner_removed(&self, def: &Arc<ChannelDef>, errors: &[ConfigError]) -> bool {
        let channels = &self.reload.config.channels;
        let old_patterns = &self.reload.old.config.channels.wildcard_templates;
        errors.iter().all(|error| error.lacks_partners_file)
            && !channels.known.contains(def)
            && channels.template(&def.name).is_some_and(|pattern| old_patterns.contains(pattern))
    }

    /// Checks the definitions that partners will get when they first connect.
    fn compare_patterns(&mut self, old: &Config, new: &Config) {
        let Reload { changes, errors, .. } = &mut self.reload;
        for pattern in &new.channels.wildcard_templates {
            if old.channels.wildcard_templates.contains(pattern) {
                continue;
            }
            let existed = old.channels.template(pattern.name()).is_some();
            let what = if existed { "its definition changed" } else { "added" };
            changes.push(format!("channel {} ({}): {what}", pattern.name(), pattern.partners()));
            let (_, own_errors) = ExitPlan::check(&new.name, &pattern.sample(), &new.exit_paths);
            errors.extend(own_errors);
        }
        for pattern in &old.channels.wildcard_templates {
            if new.channels.template(pattern.name()).is_none() {
                changes.push(format!(
                    "channel {} ({}): removed",
                    pattern.name(),
                    pattern.partners()
                ));
            }
        }
    }
}

/// A server keeps a partner for as long as it has that partner's queue, even without its key.
fn add_removal_hint(mut error: ConfigError, def: &ChannelDef) -> ConfigError {
    if error.lacks_partners_file && def.has_other_partners && def.sends() {
        error.remedy +=
            &format!("; to remove the partner {}, remove its transmission queue too", def.partner);
    }
    error
}
