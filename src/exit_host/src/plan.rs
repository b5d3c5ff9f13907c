//! Turns the names in a channel's definition into exits that are ready to start.

use crate::catalog::{self, Module};
use crate::chain::RunningExit;
use crate::exposure::exposed_key_error;
use crate::meter::Meter;
use bytes::Bytes;
use std::sync::Arc;
use xmitq_core::config::{
    ChannelDef, ConfigError, Directions, ExitDef, ExitPaths, Place, is_grant_key,
};
use xmitq_core::message::Name;
use xmitq_core::message::text::nearest;
use xmitq_core::wire::status::ExitStatus;
use xmitq_exit_base::sandbox::Rights;
use xmitq_exit_base::{
    EarlierExit, ExitContext, ExitQuery, ExitSetup, ExitUse, Halt, Hook, PreparedExit,
};

/// Every exit that a channel names, with its library, settings and keys already read.
pub struct ExitPlan {
    pub(crate) exits: Vec<PlannedExit>,
}

impl ExitPlan {
    /// Loads a channel's exits. On failure there is an error for each exit that cannot be used.
    pub fn load(def: &ChannelDef, paths: &Arc<ExitPaths>) -> Result<Self, Vec<ConfigError>> {
        let (plan, errors) = Self::load_usable(def, paths);
        if errors.is_empty() { Ok(plan) } else { Err(errors) }
    }

    /// Loads and tries as many exits as it can, so that one error does not hide another. Returns
    /// the exits that load, and every error.
    pub fn check(
        manager: &Name,
        def: &ChannelDef,
        paths: &Arc<ExitPaths>,
    ) -> (Self, Vec<ConfigError>) {
        let (plan, mut errors) = Self::load_usable(def, paths);
        errors.extend(plan.dry_run(manager, def));
        errors.extend(plan.exposed_keys());
        (plan, errors)
    }

    /// Returns a plan of the exits that load, and the errors of the others.
    fn load_usable(def: &ChannelDef, paths: &Arc<ExitPaths>) -> (Self, Vec<ConfigError>) {
        let named = exits_with_hooks(def);
        let mut exits = Vec::new();
        let mut errors = Vec::new();
        for (index, &(exit, hooks)) in named.iter().enumerate() {
            let earlier: Vec<_> = named[..index]
                .iter()
                .filter(|(_, other_hooks)| *other_hooks == hooks)
                .map(|(other, _)| EarlierExit {
                    name: &other.name,
                    capabilities: catalog::capabilities(other),
                })
                .collect();
            match PlannedExit::load(def, exit, hooks, &earlier, paths) {
                Ok(planned) => exits.push(planned),
                Err(error) => errors.push(error),
            }
        }
        (Self { exits }, errors)
    }

    /// Returns an error for each secret key that every user of the host can read.
    pub fn exposed_keys(&self) -> impl Iterator<Item = ConfigError> {
        self.exits.iter().flat_map(|exit| &exit.prepared.secret_files).filter_map(exposed_key_error)
    }

    /// Returns whether the channel has a send or receive exit.
    pub fn has_segment_exits(&self) -> bool {
        self.exits.iter().any(PlannedExit::is_for_segments)
    }

    /// Returns whether the channel has a security, message or retry exit.
    pub fn has_control_exits(&self) -> bool {
        !self.exits.iter().all(PlannedExit::is_for_segments)
    }

    pub fn status(&self) -> Vec<ExitStatus> {
        self.exits.iter().map(PlannedExit::status).collect()
    }

    /// Describes what has changed since `old`, which was loaded from an equal definition.
    pub fn changes(&self, old: &Self) -> Vec<String> {
        self.exits
            .iter()
            .zip(&old.exits)
            .filter_map(|(new, old)| new.describe_change(old))
            .collect()
    }

    /// Starts and ends each library and program, so that it can check its own settings. That
    /// happens in a helper even with `isolate = false`, so it is never a risk to the agent.
    pub fn dry_run(&self, manager: &Name, def: &ChannelDef) -> Vec<ConfigError> {
        let context = ExitContext::new(manager, def, def.dials(), None);
        self.exits.iter().filter_map(|exit| exit.dry_run(&context).err()).collect()
    }

    /// Checks that the host of each program follows the protocol. Returns what was checked, or what
    /// a host did wrong.
    pub fn check_hosts(
        &self,
        context: &Arc<ExitContext>,
        certificate: Option<&Bytes>,
    ) -> Result<Vec<&'static str>, String> {
        let mut checked = Vec::new();
        for check in self.exits.iter().filter_map(|exit| exit.prepared.host_check.as_ref()) {
            checked.extend(check(context, certificate.cloned())?);
        }
        Ok(checked)
    }
}

/// Returns each exit of a channel with the hooks that it is named for. Each list of exits is in
/// the order in which it runs for outgoing data.
pub fn exits_with_hooks(def: &ChannelDef) -> Vec<(&ExitDef, &'static [Hook])> {
    let exits = &def.exits;
    let mut named = Vec::new();
    named.extend(exits.security.iter().map(|exit| (exit, &[Hook::Security][..])));
    named.extend(exits.message.iter().map(|exit| (exit, &[Hook::Message][..])));
    named.extend(exits.retry.iter().map(|exit| (exit, &[Hook::Retry][..])));
    for (directions, exit) in &exits.segment {
        let hooks: &[Hook] = match directions {
            Directions::Both => &[Hook::Send, Hook::Receive],
            Directions::Send => &[Hook::Send],
            Directions::Receive => &[Hook::Receive],
        };
        named.push((exit, hooks));
    }
    named
}

/// One exit in a plan.
#[derive(Clone)]
pub(crate) struct PlannedExit {
    module: Module,
    setup: ExitSetup,
    prepared: PreparedExit,
    /// Where the configuration names the exit.
    place: Place,
    meter: Meter,
}

impl PlannedExit {
    fn load(
        channel: &ChannelDef,
        def: &ExitDef,
        hooks: &[Hook],
        earlier: &[EarlierExit],
        paths: &Arc<ExitPaths>,
    ) -> Result<Self, ConfigError> {
        let query = ExitQuery::for_def(def, paths);
        let module = Module::load(&query).map_err(|error| {
            def.place.error(format!("exit {} {error}", def.name), error.remedy())
        })?;
        check_hooks(def, hooks, &module)?;
        check_setting_names(def, &module)?;
        let setup = ExitSetup {
            name: def.name.clone(),
            hooks: hooks.to_vec(),
            settings: def.resolve_settings(&channel.partner)?,
            directory: query.directory.into(),
            host_data: String::new(),
        };
        let prepared = module.prepare(&ExitUse { channel, def, setup: &setup, earlier })?;
        Ok(Self { module, setup, prepared, place: def.place.clone(), meter: Meter::default() })
    }

    pub fn is_for_segments(&self) -> bool {
        self.setup.hooks.iter().any(|hook| matches!(hook, Hook::Send | Hook::Receive))
    }

    /// Creates the instance for a connection. The caller must then call its `init`.
    pub fn instantiate(&self, context: &Arc<ExitContext>) -> RunningExit {
        let exit = self.meter.wrap((self.prepared.factory)(context));
        RunningExit::new(exit, &self.setup, context, self.prepared.skippable)
    }

    fn dry_run(&self, context: &Arc<ExitContext>) -> Result<(), ConfigError> {
        let Some(factory) = &self.prepared.dry_run_factory else { return Ok(()) };
        let mut exit = factory(context);
        let started = exit.init();
        let ended = exit.end("the configuration check has finished");
        let (failure, halt) = match (started, ended) {
            (Err(halt), _) => ("failed to start", halt),
            (Ok(_), Err(halt)) => ("failed while it was shutting down", halt),
            (Ok(_), Ok(())) => return Ok(()),
        };
        let (reason, remedy) = match halt {
            Halt::Fault { problem, .. } => {
                (format!("it {problem}"), "test the exit with `xmitq exit test`")
            }
            Halt::Close(reason) | Halt::Refuse(reason) | Halt::Pause(reason) => {
                (reason, "check the exit's settings")
            }
        };
        Err(self.place.error(format!("exit {} {failure}: {reason}", self.setup.name), remedy))
    }

    fn status(&self) -> ExitStatus {
        let file = self.module.file();
        ExitStatus {
            name: self.setup.name.clone(),
            kind: self.setup.kind(),
            version: self.module.version().map(String::from),
            path: file.map(|(path, _)| path.display().to_string()),
            sha256: file.map(|(_, hash)| hash.into()),
            isolated: self.prepared.isolated,
            confined: self.prepared.rights.as_ref().is_some_and(Rights::is_confined),
            confinement: self.prepared.rights.as_ref().map(Rights::to_string),
            keys: self.prepared.key_ids.clone(),
            counters: self.meter.read(),
        }
    }

    /// Describes the most important difference from `old`, if there is any.
    fn describe_change(&self, old: &Self) -> Option<String> {
        let name = &self.setup.name;
        if let Some((old_path, old_hash)) = old.module.file()
            && let Some((new_path, new_hash)) = self.module.file()
        {
            if old_hash != new_hash {
                return Some(format!(
                    "the file of exit {name} changed, from hash {old_hash:.12} to {new_hash:.12}"
                ));
            }
            if old_path != new_path {
                return Some(format!("the path of exit {name} changed"));
            }
        }
        match (&old.prepared.rights, &self.prepared.rights) {
            (Some(old), Some(new)) if !new.allow_the_same(old) => {
                return Some(format!("the sandbox of exit {name} changed"));
            }
            (Some(_), None) | (None, Some(_)) => {
                return Some(format!("the file of exit {name} was added or removed"));
            }
            _ => {}
        }
        if self.prepared.key_ids != old.prepared.key_ids {
            let old_keys = old.prepared.key_ids.join(", ");
            let new_keys = self.prepared.key_ids.join(", ");
            return Some(format!(
                "the keys of exit {name} changed, from [{old_keys}] to [{new_keys}]"
            ));
        }
        let has_changed_file = self.prepared.files_digest != old.prepared.files_digest
            || self.setup.settings.0 != old.setup.settings.0;
        has_changed_file.then(|| format!("a file that exit {name} reads has changed"))
    }
}

fn check_hooks(def: &ExitDef, hooks: &[Hook], module: &Module) -> Result<(), ConfigError> {
    let Some(missing) = hooks.iter().find(|hook| !module.hooks().contains(hook)) else {
        return Ok(());
    };
    Err(def.place.error(
        format!("exit {} has no {} hook", def.name, missing.as_str()),
        "run `xmitq exit list` to see what kind of exit it is; then move it to the channel's \
         setting for that kind, for example `message_exits` for a message exit",
    ))
}

fn check_setting_names(def: &ExitDef, module: &Module) -> Result<(), ConfigError> {
    if let Some((path, _)) = module.file().filter(|_| !def.rules.is_empty()) {
        return Err(def.place.error(
            format!(
                "exit {} has rules, but {} takes the built-in exit's place",
                def.name,
                path.display()
            ),
            "to use the built-in exit, rename that file",
        ));
    }
    let known = module.settings();
    let Some(unknown) = def.settings.iter().find(|setting| !known.contains(&&*setting.key)) else {
        return Ok(());
    };
    let remedy = match nearest(&unknown.key, known.iter().chain(module.host_settings()).copied()) {
        _ if module.file().is_some() && is_grant_key(&unknown.key) => {
            format!("to grant this to the exit, write `isolate = {{ {} = … }}`", unknown.key)
        }
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None if known.is_empty() => {
            "this exit accepts no settings, because its code declares none".into()
        }
        None => format!("this exit accepts these settings: {}", known.join(", ")),
    };
    Err(unknown.place.error(format!("exit {} has no setting `{}`", def.name, unknown.key), remedy))
}
