//! `completions` and `man`, both made from the definition of the commands.

use super::Outcome;
use super::failure::cannot;
use clap::Command;
use clap_complete::Shell;
use std::io::{self, Write};
use std::path::Path;

pub fn completions(all: Command, shell: Shell) -> Outcome {
    // The generators would offer a hidden command too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut shown = Command::new("xmitq")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, "xmitq", &mut script);
    io::stdout().write_all(&script).map_err(cannot("write the output"))
}

pub fn pages(all: Command, dir: Option<&Path>) -> Outcome {
    match dir {
        Some(dir) => std::fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(all, dir))
            .map_err(cannot(format_args!("write in {}", dir.display()))),
        None => clap_mangen::Man::new(all.disable_help_subcommand(true))
            .render(&mut io::stdout())
            .map_err(cannot("write the output")),
    }
}
