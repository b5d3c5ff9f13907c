//! Reading the configuration again, and finding what differs from what runs. It changes nothing.

use super::Current;
use super::exits::Kit;
use super::log::channel_span;
use super::tls::Tls;
use crate::config::{ChannelDef, Config, ConfigError, Queues};
use crate::exit::{self, Plan};
use crate::message::Name;
use crate::wire::{Ending, EndingKind};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// For each channel, what it runs with, or why it does not run.
pub type Running = BTreeMap<Name, Result<Arc<Kit>, Ending>>;

pub struct Changes {
    pub config: Arc<Config>,
    pub tls: Option<Arc<Tls>>,
    /// For the channels that are new or affected.
    pub kits: BTreeMap<Name, Arc<Kit>>,
    pub lines: Vec<String>,
    pub warnings: Vec<String>,
}

impl Changes {
    pub fn find(path: &Path, old: &Current, running: &Running) -> Result<Self, Vec<ConfigError>> {
        let mut changes = Self::of_agent(path, old).map_err(|error| vec![error])?;
        let (config, mut errors) = (changes.config.clone(), Vec::new());
        changes.lines.extend(of_queues(&old.config.queues, &config.queues));
        for def in &config.channels {
            let _span = channel_span(&def.name).entered();
            errors.extend(changes.of_channel(def, old, running).err().unwrap_or_default());
        }
        let gone = running.keys().filter(|name| config.channel(name).is_none());
        changes.lines.extend(gone.map(|name| format!("channel {name}: removed")));
        if errors.is_empty() { Ok(changes) } else { Err(errors) }
    }

    fn of_agent(path: &Path, old: &Current) -> Result<Self, ConfigError> {
        let config = Config::load(path)?;
        let fixed = [
            ("name", config.name == old.config.name),
            ("data_dir", config.data_dir == old.config.data_dir),
        ];
        if let Some((key, _)) = fixed.iter().find(|(_, same)| !same) {
            let problem = format!("`{key}` cannot change while the agent runs");
            return Err(ConfigError::new(problem, "write it as it was, or restart the agent"));
        }
        let tls = config.tls.as_ref().map(Tls::load).transpose()?;
        let (mut lines, mut warnings) = (Vec::new(), Vec::new());
        match (tls.as_ref().and_then(|tls| tls.flaw(&config)), old.has_tls(tls.as_ref())) {
            (Some(flaw), false) => return Err(flaw),
            (flaw, true) => warnings.extend(flaw.map(|flaw| flaw.to_string())),
            (None, false) => lines.push("certificates: changed".into()),
        }
        if config.listen != old.config.listen {
            let address = config.listen.as_ref().map(ToString::to_string);
            lines.push(format!("listen: {}", address.as_deref().unwrap_or("removed")));
        }
        if config.exits_dir != old.config.exits_dir {
            lines.push(format!("exits_dir: {}", config.exits_dir.display()));
        }
        let (config, tls) = (Arc::new(config), tls.map(Arc::new));
        Ok(Self { config, tls, kits: BTreeMap::new(), lines, warnings })
    }

    fn of_channel(
        &mut self,
        def: &Arc<ChannelDef>,
        old: &Current,
        running: &Running,
    ) -> Result<(), Vec<ConfigError>> {
        let (name, state) = (&def.name, running.get(&def.name));
        let is_same = old.channel(name).is_some_and(|channel| channel.def() == *def);
        let prepared = Plan::load(def, &self.config.exits_dir).and_then(|plan| {
            let what = match state {
                None => vec!["added".into()],
                Some(_) if !is_same => vec!["its definition changed".into()],
                Some(Ok(kit)) => {
                    plan.changes(&kit.plan).iter().map(|what| format!("{what} changed")).collect()
                }
                Some(Err(Ending { kind: EndingKind::Fault, .. })) => {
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
        let has_new_tls = def.tls && !old.has_tls(self.tls.as_deref());
        if what.is_empty() && has_new_tls && state.is_some_and(Result::is_ok) {
            what.push("its certificates changed".into());
        }
        if !what.is_empty() {
            self.lines.push(format!("channel {name}: {}", what.join("; ")));
            self.warnings.extend(exit::warnings(def));
            self.kits.insert(name.clone(), Kit::new(def.clone(), plan));
        }
        Ok(())
    }
}

/// Whether the file now defines the channel otherwise. One that cannot be read does not say so.
pub async fn is_edited(path: &Path, def: Arc<ChannelDef>) -> bool {
    let path = path.to_owned();
    let read = tokio::task::spawn_blocking(move || Config::load(&path)).await;
    matches!(read, Ok(Ok(config)) if config.channel(&def.name).is_some_and(|new| *new != def))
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
    (new.by_name.iter().filter_map(differs))
        .chain(gone.map(|name| format!("queue {name}: removed")))
        .chain(dead_letter)
        .collect()
}
