//! `xmitq exit list` shows the built-in exits and the libraries in a folder.

use crate::agent_args::AgentArgs;
use crate::failure::{Outcome, cannot};
use crate::terminal::{print_line, print_note, table};
use std::path::PathBuf;
use xmitq_core::message::json;
use xmitq_exit_host::Module;

#[derive(clap::Args)]
pub struct ListArgs {
    /// The folder of exit libraries to list [default: the agent's `exits_dir`]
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
    /// The reason why the library cannot be loaded.
    error: Option<String>,
}

pub fn run(agent: &AgentArgs, ListArgs { dir, json }: ListArgs) -> Outcome {
    let dir = match dir {
        Some(dir) => Some(dir),
        None => agent.exits_dir()?.filter(|dir| dir.exists()),
    };
    let folder = dir.clone().unwrap_or_default();
    let found = xmitq_exit_host::list(dir.as_deref())
        .map_err(cannot(format_args!("read {}", folder.display())))?;
    let entry = |(name, module): (String, Result<Module, xmitq_exit_host::LoadError>)| match module
    {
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
    table(["EXIT", "KINDS", "VERSION", "SHA-256", "FILE", "SETTINGS"], rows)
        .iter()
        .try_for_each(print_line)?;
    for Entry { name, error, .. } in &entries {
        if let Some(error) = error {
            print_note(format_args!("warning: exit {name} {error}"));
        }
    }
    if dir.is_none() {
        print_note(
            "found no folder of exit libraries, so only the built-in exits are listed; to list a \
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
            error: None,
        }
    }

    fn row(&self) -> [String; 6] {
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
        ]
    }
}
