//! From the names in a channel's definition to modules that are ready to start.

use super::chain::Running;
use super::*;
use crate::config::{ConfigError, Directions, ExitDef, Place};
use crate::message::text::nearest;
use std::path::Path;

/// Every exit that a channel names, loaded, with its settings read.
pub struct Plan {
    pub(super) exits: Vec<Planned>,
}

#[derive(Clone)]
pub(super) struct Planned {
    pub module: Arc<dyn Module>,
    pub setup: Setup,
    place: Place,
}

impl Plan {
    /// Fails with every exit that cannot be used, and never with none.
    pub fn load(def: &ChannelDef, exits_dir: &Path) -> Result<Self, Vec<ConfigError>> {
        let named = &def.exits;
        let segment_hooks = |directions| match directions {
            Directions::Both => &[Hook::Send, Hook::Receive][..],
            Directions::Send => &[Hook::Send],
            Directions::Receive => &[Hook::Receive],
        };
        let mentions = (named.security.iter().map(|exit| (exit, &[Hook::Security][..])))
            .chain(named.message.iter().map(|exit| (exit, &[Hook::Message][..])))
            .chain(named.retry.iter().map(|exit| (exit, &[Hook::Retry][..])))
            .chain(
                named.segment.iter().map(|(directions, exit)| (exit, segment_hooks(*directions))),
            );
        let (mut exits, mut errors) = (Vec::new(), Vec::new());
        for (exit, hooks) in mentions {
            match Planned::load(exit, hooks, exits_dir) {
                Ok(planned) => exits.push(planned),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(Self { exits }) } else { Err(errors) }
    }

    pub fn has_segment_exits(&self) -> bool {
        self.exits.iter().any(Planned::is_for_segments)
    }

    pub fn has_control_exits(&self) -> bool {
        !self.exits.iter().all(Planned::is_for_segments)
    }

    /// A line for each exit.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.exits
            .iter()
            .map(|planned| format!("exit {}: {}", planned.setup.name, planned.module.describe()))
    }

    /// Starts and ends each exit, which lets it find fault with its settings.
    pub fn rehearse(&self, site: &Arc<Site>) -> Vec<ConfigError> {
        let rehearse =
            |Planned { module, setup, place }: &Planned| {
                let mut running = Running::new(module.as_ref(), setup, site);
                running.ending = "the check is over".into();
                let (Halt::Close(why) | Halt::Refuse(why)) = running.exit.init().err()?;
                Some(place.error(
                    format!("exit {} does not start: {why}", setup.name),
                    "check its settings",
                ))
            };
        self.exits.iter().filter_map(rehearse).collect()
    }
}

impl Planned {
    fn load(def: &ExitDef, hooks: &'static [Hook], exits_dir: &Path) -> Result<Self, ConfigError> {
        let module = find(&def.name, exits_dir).map_err(|error| {
            def.place.error(format!("exit {} {error}", def.name), error.remedy())
        })?;
        if let Some(hook) = hooks.iter().find(|&&hook| !module.offers(hook)) {
            return Err(def.place.error(
                format!("exit {} has no {} hook", def.name, hook.word()),
                "name it under the key for its kind of exit",
            ));
        }
        check_keys(def, &module.settings())?;
        let setup = Setup {
            name: def.name.clone(),
            hooks,
            settings: def.resolve_settings()?,
            directory: def.place.directory(),
        };
        Ok(Self { module, setup, place: def.place.clone() })
    }

    pub fn is_for_segments(&self) -> bool {
        self.setup.hooks.iter().any(|hook| matches!(hook, Hook::Send | Hook::Receive))
    }
}

fn find(name: &str, exits_dir: &Path) -> Result<Arc<dyn Module>, library::LoadError> {
    match (builtin::find(name), library::find(name, exits_dir)?) {
        (Some(builtin), None) => Ok(builtin),
        (None, Some(path)) => Ok(library::load(&path)?),
        (Some(_), Some(path)) => Err(library::LoadError::ShadowsBuiltin(path)),
        (None, None) => Err(library::missing(name, exits_dir, builtin::NAMES)),
    }
}

fn check_keys(def: &ExitDef, known: &[String]) -> Result<(), ConfigError> {
    let Some(unknown) = def.settings.iter().find(|setting| !known.contains(&setting.key)) else {
        return Ok(());
    };
    let remedy = match nearest(&unknown.key, known.iter().map(String::as_str)) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "it takes no settings".into(),
        None => format!("it takes {}", known.join(", ")),
    };
    Err(unknown.place.error(format!("exit {} has no setting `{}`", def.name, unknown.key), remedy))
}
