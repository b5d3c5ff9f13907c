//! `xmitq completions` and `xmitq man`, which are both generated from the definition of the
//! commands.

use crate::failure::{Outcome, cannot};
use clap::Command;
use clap_complete::Shell;
use std::io::{self, Write};
use std::path::Path;

pub fn completions(root: Command, shell: Shell) -> Outcome {
    // The generators would offer a hidden command too.
    let visible = root.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut visible = Command::new("xmitq")
        .version(env!("CARGO_PKG_VERSION"))
        .args(root.get_arguments())
        .subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible, "xmitq", &mut script);
    io::stdout().write_all(&script).map_err(cannot("write the output"))
}

pub fn pages(root: Command, dir: Option<&Path>) -> Outcome {
    match dir {
        Some(dir) => std::fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(root, dir))
            .map_err(cannot(format_args!("write the man pages to {}", dir.display()))),
        None => clap_mangen::Man::new(root.disable_help_subcommand(true))
            .render(&mut io::stdout())
            .map_err(cannot("write the output")),
    }
}
