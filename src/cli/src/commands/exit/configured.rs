//! Finds out how the agent's channels run an exit, so that `exit list` and `exit test` give the
//! exit no more rights than it has there.

use crate::agent_args::AgentArgs;
use crate::terminal::print_note;
use std::path::Path;
use std::sync::Arc;
use xmitq_core::config::{Config, ExitDef, ExitPaths, Location};
use xmitq_exit_host::exits_with_hooks;

/// What the agent's configuration says about the exits in a folder.
pub enum Configured {
    /// There is no configuration here, or the folder is not its `exits_dir`.
    Nothing,
    /// The configuration has a mistake, so it is not known which exits it confines.
    Unknown,
    Known {
        paths: Arc<ExitPaths>,
        uses: Vec<ExitDef>,
    },
}

impl Configured {
    pub fn for_folder(agent: &AgentArgs, dir: &Path) -> Self {
        let real = |dir: &Path| dir.canonicalize().ok();
        let loaded = match Config::locate_exits(&agent.config) {
            Ok(agents_dir) if real(&agents_dir) != real(dir) => return Self::Nothing,
            Err(_) if !agent.config.exists() || is_for_client(agent) => return Self::Nothing,
            _ => Config::load(&agent.config),
        };
        match loaded {
            Ok(config) => Self::Known { paths: config.exit_paths.clone(), uses: uses(&config) },
            Err(error) => {
                print_note(format_args!(
                    "warning: the channels' `host` and `isolate` are not used, because the \
                     configuration has a mistake: {}",
                    error.problem
                ));
                Self::Unknown
            }
        }
    }
}

fn is_for_client(agent: &AgentArgs) -> bool {
    matches!(Location::load(&agent.config, None), Ok(Location::Remote(_)))
}

/// Returns every entry that names an exit, including those for a pattern of partners.
fn uses(config: &Config) -> Vec<ExitDef> {
    let templates = config.channels.wildcard_templates.iter();
    let for_patterns = templates.map(|template| Arc::new(template.def(&config.name)));
    let mut uses = Vec::new();
    for channel in xmitq_runtime::check::all_channels(config).chain(for_patterns) {
        uses.extend(exits_with_hooks(&channel).into_iter().map(|(exit, _)| exit.clone()));
    }
    uses
}
