//! `xmitq exit new` writes a project for a new exit.
//!
//! Everything that the project needs is embedded in this program, so it builds without a checkout
//! or a network.

use crate::failure::{ExitStatus, Outcome, cannot};
use crate::files::{self, HEADER, PUBLIC};
use crate::terminal::print_note;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    C,
    Rust,
}

/// Pairs each path in the project with the text of a file under `exits/`.
macro_rules! embedded {
    ($($to:literal from $from:literal,)+) => {
        &[$(($to, include_str!(concat!("../../../../../exits/", $from)))),+]
    };
}

const C: &[(&str, &str)] = embedded! {
    "EXIT_NAME.c" from "starter/exit.c",
    "Makefile" from "starter/Makefile",
    "examples/allowlist.c" from "examples/allowlist.c",
    "examples/checksum.c" from "examples/checksum.c",
    "examples/schedule.c" from "examples/schedule.c",
    "examples/stamp.c" from "examples/stamp.c",
};

const RUST: &[(&str, &str)] = embedded! {
    "Cargo.toml" from "starter/project.toml",
    "src/lib.rs" from "starter/exit.rs",
    "examples/mask.rs" from "examples/mask.rs",
    "examples/pad.rs" from "examples/pad.rs",
    "examples/pin.rs" from "examples/pin.rs",
    "examples/triage.rs" from "examples/triage.rs",
    "xmitq-exit/Cargo.toml" from "sdk/Cargo.toml",
    "xmitq-exit/src/abi.rs" from "sdk/src/abi.rs",
    "xmitq-exit/src/context.rs" from "sdk/src/context.rs",
    "xmitq-exit/src/export.rs" from "sdk/src/export.rs",
    "xmitq-exit/src/lib.rs" from "sdk/src/lib.rs",
    "xmitq-exit/src/message.rs" from "sdk/src/message.rs",
};

pub fn run(NewArgs { dir, lang }: &NewArgs) -> Outcome {
    let name = name_for(dir, *lang)?;
    if dir.read_dir().map_or(files::exists(dir), |mut entries| entries.next().is_some()) {
        return Err(ExitStatus::Usage.because(format_args!(
            "{} already exists and is not an empty folder, so it will not be overwritten; choose \
             another name",
            dir.display()
        )));
    }
    let (embedded, build, library) = match lang {
        Language::C => (C, "make", format!("./{name}{SUFFIX}")),
        Language::Rust => (
            RUST,
            "cargo build --release",
            format!("target/release/{DLL_PREFIX}{name}{DLL_SUFFIX}"),
        ),
    };
    let fill = |text: &str| {
        text.replace("EXIT_NAME", &name)
            .replace(".SUFFIX", SUFFIX)
            .replace("BUILD_IT", build)
            .replace("LIBRARY_FILE", &library)
    };
    let common = [
        ("xmitq_exit.h", HEADER),
        ("README.md", include_str!("../../../../../exits/starter/README.md")),
    ];
    for (path, text) in embedded.iter().chain(&common) {
        // The SDK's manifest lists examples by paths that exist only in the checkout.
        let text = text.split_once("\n[[example]]").map_or(*text, |(head, _)| head);
        files::create(&dir.join(fill(path)), &fill(text), PUBLIC)?;
    }
    print_note(format_args!(
        "created exit {name} in {}. To build and test it, run these commands in that folder:",
        dir.display()
    ));
    print_note(format_args!("    {build}"));
    print_note(format_args!("    xmitq exit test {library}"));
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
    } else if xmitq_exit_host::is_built_in(&name) || name == "xmitq_exit" {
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
