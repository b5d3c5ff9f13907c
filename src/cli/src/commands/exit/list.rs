//! `xmitq exit list` shows the built-in exits and the libraries and programs in a folder.

use super::configured::Configured;
use crate::agent_args::AgentArgs;
use crate::failure::{Outcome, cannot};
use crate::terminal::{print_line, print_note, table};
use std::path::PathBuf;
use std::sync::Arc;
use xmitq_core::config::{ExitPaths, Grants, Isolation};
use xmitq_core::message::json;
use xmitq_exit_host::{Folder, Listed, Module, can_confine};

#[derive(clap::Args)]
pub struct ListArgs {
    /// The folder of exits to list [default: the agent's `exits_dir`]
    dir: Option<PathBuf>,
    /// Print each exit as a JSON object, one per line
    #[arg(long)]
    json: bool,
}

#[derive(Default, serde::Serialize)]
struct Entry {
    name: String,
    kinds: Vec<&'static str>,
    version: Option<String>,
    settings: Vec<String>,
    /// Only an exit for IBM MQ has these.
    functions: Option<Vec<String>>,
    /// A built-in exit has no path.
    path: Option<String>,
    sha256: Option<String>,
    confined: bool,
    /// What the sandbox allows, or why the exit is unconfined. A built-in exit has neither.
    confinement: Option<String>,
    /// The reason why the exit cannot be loaded.
    error: Option<String>,
}

pub fn run(agent: &AgentArgs, ListArgs { dir, json }: ListArgs) -> Outcome {
    let dir = match dir {
        Some(dir) => Some(dir),
        None => agent.exits_dir()?.filter(|dir| dir.exists()),
    };
    let configured = dir.as_ref().map(|dir| Configured::for_folder(agent, dir));
    let is_unknown = matches!(configured, Some(Configured::Unknown));
    let folder = dir.as_ref().map(|dir| match &configured {
        Some(Configured::Known { paths, uses }) => {
            Folder { paths: paths.clone(), uses, isolate: None }
        }
        _ => Folder {
            paths: Arc::new(ExitPaths::for_folder(dir)),
            uses: &[],
            // Any of the libraries may be one that the configuration confines.
            isolate: (is_unknown && can_confine()).then(|| Isolation::Sandbox(Grants::default())),
        },
    });
    let found = xmitq_exit_host::list(folder.as_ref())
        .map_err(cannot(format_args!("read {}", dir.unwrap_or_default().display())))?;
    let entry = |(name, module): Listed| match module {
        Ok(module) if is_unknown => {
            Entry { confined: false, confinement: None, ..Entry::from_module(name, &module) }
        }
        Ok(module) => Entry::from_module(name, &module),
        Err(error) => {
            Entry { name, error: Some(format!("{error}; {}", error.remedy())), ..Entry::default() }
        }
    };
    let entries: Vec<_> = found.into_iter().map(entry).collect();
    if json {
        return entries.iter().try_for_each(|entry| print_line(json::line(entry)));
    }
    let rows = entries.iter().filter(|entry| entry.error.is_none()).map(Entry::row);
    table(["EXIT", "KINDS", "VERSION", "SHA-256", "FILE", "SETTINGS", "SANDBOX"], rows)
        .iter()
        .try_for_each(print_line)?;
    for Entry { name, error, .. } in &entries {
        if let Some(error) = error {
            print_note(format_args!("warning: exit {name} {error}"));
        }
    }
    if folder.is_none() {
        print_note(
            "found no folder of exits, so only the built-in exits are listed; to list a \
             folder, run `xmitq exit list DIR`",
        );
    }
    Ok(())
}

impl Entry {
    fn from_module(name: String, module: &Module) -> Self {
        let functions = module.ibm_functions();
        Self {
            name,
            kinds: match functions {
                Some(_) => vec!["ibm"],
                None => module.hooks().iter().map(|hook| hook.as_str()).collect(),
            },
            functions,
            version: module.version().map(String::from),
            settings: module.settings().into_iter().map(String::from).collect(),
            path: module.file().map(|(path, _)| path.display().to_string()),
            sha256: module.file().map(|(_, hash)| hash.into()),
            confined: module.rights().is_some_and(|rights| rights.is_confined()),
            confinement: module.rights().map(ToString::to_string),
            error: None,
        }
    }

    fn row(&self) -> [String; 7] {
        [
            self.name.clone(),
            self.kinds.join(","),
            self.version.clone().unwrap_or("-".into()),
            self.sha256.as_ref().map_or("-".into(), |hash| format!("{hash:.12}")),
            self.path.clone().unwrap_or("built in".into()),
            match &self.functions {
                Some(functions) => format!("data,function={:.200}", functions.join("|")),
                None => self.settings.join(","),
            },
            self.confinement.clone().unwrap_or("-".into()),
        ]
    }
}
