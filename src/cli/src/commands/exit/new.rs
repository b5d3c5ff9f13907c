//! `xmitq exit new` writes a project for a new exit.

use super::projects::{Language, Project};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::files::{self, PUBLIC};
use crate::terminal::print_note;
use std::path::{Path, PathBuf};
use xmitq_platform::library::SUFFIX;

#[derive(clap::Args)]
pub struct NewArgs {
    /// A new or empty folder for the project; the exit is named after the folder
    dir: PathBuf,
    /// The programming language of the exit
    #[arg(long, value_enum, ignore_case = true)]
    lang: Language,
}

pub fn run(NewArgs { dir, lang }: &NewArgs) -> Outcome {
    let name = name_for(dir, *lang)?;
    if dir.read_dir().map_or(files::exists(dir), |mut entries| entries.next().is_some()) {
        return Err(ExitStatus::Usage.because(format_args!(
            "{} already exists and is not an empty folder, so it will not be overwritten; choose \
             another name",
            dir.display()
        )));
    }
    let Project { files, interface, build, exit_file } = Project::new(*lang, &name);
    let test = format!("xmitq exit test {exit_file}");
    let commands: Vec<_> = build.into_iter().chain([&*test]).collect();
    // The name goes in last, because it may contain one of the other placeholders.
    let fill = |text: &str| {
        text.replace(".SUFFIX", SUFFIX)
            .replace("`INTERFACE`", &format!("`{interface}`"))
            .replace("`EXIT_FILE`", &format!("`{exit_file}`"))
            .replace("TRY_IT", &commands.join("\n   "))
            .replace("EXIT_NAME", &name)
    };
    for (path, text) in files {
        // The SDK's manifest lists examples by paths that exist only in the checkout.
        let text = text.split_once("\n[[example]]").map_or(text, |(head, _)| head);
        files::create(&dir.join(fill(path)), &fill(text), PUBLIC)?;
    }
    print_note(format_args!(
        "created exit {name} in {}. To try it, run this in that folder:",
        dir.display()
    ));
    for command in commands {
        print_note(format_args!("    {command}"));
    }
    Ok(())
}

fn name_for(dir: &Path, lang: Language) -> Outcome<String> {
    let dir = std::path::absolute(dir).map_err(cannot("find the absolute path of the folder"))?;
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    let name = if lang == Language::Rust { name.replace('-', "_") } else { name.into_owned() };
    let problem = if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !xmitq_core::config::is_exit_name(&name)
    {
        "the name must start with a letter, contain only letters, digits, _ and -, and have at \
         most 64 characters"
    } else if xmitq_exit_host::is_reserved_name(&name) || name == "xmitq_exit" {
        "xmitq already uses that name"
    } else if lang == Language::C && name.starts_with("lib") {
        "the name cannot start with `lib`, because xmitq removes that prefix from library file \
         names"
    } else {
        return Ok(name);
    };
    Err(ExitStatus::Usage.because(format_args!(
        "\"{name}\" is not a valid exit name: {problem}; choose another folder name"
    )))
}
