//! From the names in a channel's definition to exits that are ready to start.

use super::builtin::Options;
use super::catalog::Source;
use super::chain::Running;
use super::helper::{DEFAULT_TIMEOUT, Isolated};
use super::image::Image;
use super::library;
use super::loading::LoadError;
use super::meter::Meter;
use super::voice::Voice;
use super::*;
use std::path::Path;
use xmitq_core::config::{ChannelDef, ConfigError, Directions, ExitDef, NamedFile, Place};
use xmitq_core::message::Name;
use xmitq_core::message::text::nearest;
use xmitq_core::wire::status::ExitStatus;

/// Every exit that a channel names, with its library, settings and keys read.
pub struct ExitPlan {
    pub(super) exits: Vec<Planned>,
}

#[derive(Clone)]
pub(super) struct Planned {
    module: Module,
    setup: Setup,
    maker: Maker,
    isolated: bool,
    /// The ids of its keys.
    keys: Vec<String>,
    /// Of the files that a built-in has read.
    digest: Vec<u8>,
    secret_files: Vec<NamedFile>,
    place: Place,
    meter: Meter,
}

/// An exit as a channel names it, with the hooks that it is named for.
type Mention<'a> = (&'a ExitDef, &'static [Hook]);

/// Each list is in the order that it runs for what leaves.
pub(super) fn mentions(def: &ChannelDef) -> Vec<Mention<'_>> {
    let named = &def.exits;
    let segment_hooks = |directions| match directions {
        Directions::Both => &[Hook::Send, Hook::Receive][..],
        Directions::Send => &[Hook::Send],
        Directions::Receive => &[Hook::Receive],
    };
    (named.security.iter().map(|exit| (exit, &[Hook::Security][..])))
        .chain(named.message.iter().map(|exit| (exit, &[Hook::Message][..])))
        .chain(named.retry.iter().map(|exit| (exit, &[Hook::Retry][..])))
        .chain(named.segment.iter().map(|(directions, exit)| (exit, segment_hooks(*directions))))
        .collect()
}

impl ExitPlan {
    /// Fails with every exit that cannot be used, and never with none.
    pub fn load(def: &ChannelDef, exits_dir: &Path) -> Result<Self, Vec<ConfigError>> {
        let (plan, errors) = Self::load_some(def, exits_dir);
        if errors.is_empty() { Ok(plan) } else { Err(errors) }
    }

    /// Loads and rehearses all that it can, so that one error does not hide another. Returns the
    /// exits that load, and every error.
    pub fn check(
        manager: &Name,
        def: &ChannelDef,
        exits_dir: &Path,
    ) -> (Vec<ExitStatus>, Vec<ConfigError>) {
        let (plan, mut errors) = Self::load_some(def, exits_dir);
        errors.extend(plan.rehearse(manager, def));
        errors.extend(plan.exposed_keys());
        (plan.status(), errors)
    }

    pub fn exposed_keys(&self) -> impl Iterator<Item = ConfigError> {
        self.exits.iter().flat_map(|exit| &exit.secret_files).filter_map(crate::key_exposure)
    }

    fn load_some(def: &ChannelDef, exits_dir: &Path) -> (Self, Vec<ConfigError>) {
        let (mentions, mut exits, mut errors) = (mentions(def), Vec::new(), Vec::new());
        for (index, &(exit, hooks)) in mentions.iter().enumerate() {
            let before = mentions[..index].iter().filter(|(_, theirs)| *theirs == hooks);
            let before: Vec<_> = before.map(|(exit, _)| exit.name.as_str()).collect();
            match Planned::load(def, (exit, hooks), &before, exits_dir) {
                Ok(planned) => exits.push(planned),
                Err(error) => errors.push(error),
            }
        }
        (Self { exits }, errors)
    }

    pub fn has_segment_exits(&self) -> bool {
        self.exits.iter().any(Planned::is_for_segments)
    }

    pub fn has_control_exits(&self) -> bool {
        !self.exits.iter().all(Planned::is_for_segments)
    }

    pub fn status(&self) -> Vec<ExitStatus> {
        self.exits.iter().map(Planned::status).collect()
    }

    /// What has changed since `old`, which was loaded from an equal definition.
    pub fn changes(&self, old: &Self) -> Vec<String> {
        self.exits.iter().zip(&old.exits).filter_map(|(new, old)| new.change(old)).collect()
    }

    /// Starts and ends each library, which lets it find fault with its settings. That is done in
    /// a helper even with `isolate = false`, so that trying a library is never a risk.
    pub fn rehearse(&self, manager: &Name, def: &ChannelDef) -> Vec<ConfigError> {
        let site = ExitContext::new(manager, def, def.dials(), None);
        let rehearse = |Planned { module, setup, maker, isolated, place, .. }: &Planned| {
            let Source::Library { image, .. } = &module.0 else { return None };
            let maker = if *isolated { maker } else { &in_helper(image, setup, DEFAULT_TIMEOUT) };
            let mut exit = maker(&site);
            let (started, ended) = (exit.init(), exit.end("the check is over"));
            let fails = if started.is_err() { "does not start" } else { "does not end well" };
            let (why, remedy) = match started.and(ended).err()? {
                Halt::Fault { what, .. } => (format!("it {what}"), "try it with `xmitq exit test`"),
                Halt::Close(why) | Halt::Refuse(why) | Halt::Pause(why) => {
                    (why, "check its settings")
                }
            };
            Some(place.error(format!("exit {} {fails}: {why}", setup.name), remedy))
        };
        self.exits.iter().filter_map(rehearse).collect()
    }
}

impl Planned {
    /// `before` names the exits ahead of it in its list.
    fn load(
        channel: &ChannelDef,
        (def, hooks): Mention,
        before: &[&str],
        exits_dir: &Path,
    ) -> Result<Self, ConfigError> {
        let module = Module::find(&def.name, def.ibm_function.as_deref(), exits_dir, def.timeout)
            .map_err(|error| {
            def.place.error(format!("exit {} {error}", def.name), error.remedy())
        })?;
        check_fit(def, hooks, &module)?;
        let directory = def.place.directory().join(".");
        let setup = Setup {
            name: def.name.clone(),
            hooks: hooks.to_vec(),
            settings: def.resolve_settings(&channel.partner)?,
            directory: std::path::absolute(&directory).unwrap_or(directory).into(),
            ibm: def.ibm_function.as_ref().map(|it| library::Mention::new(channel, def, it)),
        };
        if setup.ibm.is_some() {
            check_ibm(def, &setup)?;
        }
        let isolated = module.file().is_some() && is_isolated(def)?;
        let mut options = Options::new(def, &setup, channel.sends(), before);
        let maker = match &module.0 {
            Source::Builtin(builtin) => builtin.configure(&mut options)?,
            Source::Library { image, .. } if isolated => {
                in_helper(image, &setup, def.timeout.unwrap_or(DEFAULT_TIMEOUT))
            }
            Source::Library { image, .. } => in_agent(image, &setup),
        };
        let secret_files = std::mem::take(&mut options.secret_files);
        let (keys, digest) = options.into_traces();
        let (place, meter) = (def.place.clone(), Meter::default());
        Ok(Self { module, setup, maker, isolated, keys, digest, secret_files, place, meter })
    }

    pub fn is_for_segments(&self) -> bool {
        self.setup.hooks.iter().any(|hook| matches!(hook, Hook::Send | Hook::Receive))
    }

    pub fn start(&self, site: &Arc<ExitContext>) -> Running {
        let exit = self.meter.watch((self.maker)(site));
        Running::new(exit, &self.setup, site, self.module.file().is_some())
    }

    fn status(&self) -> ExitStatus {
        let file = self.module.file();
        ExitStatus {
            name: self.setup.name.clone(),
            kind: self.setup.kind(),
            version: self.module.version().map(String::from),
            path: file.map(|(path, _)| path.display().to_string()),
            sha256: file.map(|(_, hash)| hash.into()),
            isolated: self.isolated,
            keys: self.keys.clone(),
            effort: self.meter.read(),
        }
    }

    fn change(&self, old: &Self) -> Option<String> {
        let name = &self.setup.name;
        match (old.module.file(), self.module.file()) {
            (Some((_, was)), Some((_, is))) if was != is => {
                Some(format!("the library of exit {name} ({} to {})", &was[..12], &is[..12]))
            }
            (Some((was, _)), Some((is, _))) if was != is => {
                Some(format!("the file of exit {name}"))
            }
            _ if self.keys != old.keys => Some(format!(
                "the keys of exit {name} ([{}] to [{}])",
                old.keys.join(", "),
                self.keys.join(", ")
            )),
            _ if self.digest != old.digest || self.setup.settings.0 != old.setup.settings.0 => {
                Some(format!("a file that exit {name} reads"))
            }
            _ => None,
        }
    }
}

fn is_isolated(def: &ExitDef) -> Result<bool, ConfigError> {
    if !helper::is_available() && (def.isolate == Some(true) || def.timeout.is_some()) {
        let problem =
            format!("exit {} cannot have a process of its own outside the xmitq command", def.name);
        return Err(def.place.error(problem, "remove `isolate` and `timeout`"));
    }
    Ok(helper::is_available() && def.isolate != Some(false))
}

fn in_helper(image: &Arc<Image>, setup: &Setup, timeout: std::time::Duration) -> Maker {
    let (image, setup) = (image.clone(), setup.clone());
    Arc::new(move |site| match image.load_in_helper(&setup.name, timeout) {
        Ok(helper) => Box::new(Isolated::new(helper, &setup, site)),
        Err(error) => Box::new(error),
    })
}

fn in_agent(image: &Arc<Image>, setup: &Setup) -> Maker {
    let (image, setup) = (image.clone(), setup.clone());
    Arc::new(move |site| {
        let voice = Voice::logging(&setup.name);
        let log = Box::new(move |level, text: &str| voice.say(level, text));
        match image.load_in_agent(&setup.name).and_then(|loaded| loaded.start(&setup, site, log)) {
            Ok(instance) => instance,
            Err(error) => Box::new(error),
        }
    })
}

/// A library that loaded once and now does not is an exit that fails to start.
impl Exit for LoadError {
    fn init(&mut self) -> Answered<usize> {
        Err(Halt::Fault { what: format!("{self}; {}", self.remedy()), item: None })
    }
}

fn check_ibm(def: &ExitDef, setup: &Setup) -> Result<(), ConfigError> {
    let (problem, remedy) = match setup.settings.get("data") {
        [_, _, ..] => ("has a list as its `data`", "give it one text"),
        [data] if data.len() > 32 => {
            ("has over 32 bytes of `data`", "shorten it to what ExitData holds")
        }
        _ if size_of::<usize>() != 8 => {
            ("has IBM's interface, which needs 64 bits", "use a 64-bit xmitq")
        }
        _ => return Ok(()),
    };
    Err(def.place.error(format!("exit {} {problem}", def.name), remedy))
}

fn check_fit(def: &ExitDef, hooks: &[Hook], module: &Module) -> Result<(), ConfigError> {
    if let Some(hook) = hooks.iter().find(|hook| !module.hooks().contains(hook)) {
        return Err(def.place.error(
            format!("exit {} has no {} hook", def.name, hook.word()),
            "name it under the key for its kind of exit, which `xmitq exit list` shows",
        ));
    }
    let known = module.settings();
    let Some(unknown) = def.settings.iter().find(|setting| !known.contains(&&*setting.key)) else {
        return Ok(());
    };
    let agents = if module.file().is_some() { &["isolate", "timeout"][..] } else { &[] };
    let remedy = match nearest(&unknown.key, known.iter().chain(agents).copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "it takes no settings".into(),
        None => format!("it takes {}", known.join(", ")),
    };
    Err(unknown.place.error(format!("exit {} has no setting `{}`", def.name, unknown.key), remedy))
}
