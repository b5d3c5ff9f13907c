//! `xmitq import` converts an MQSC script, and prints the configuration and the notes.

use crate::failure::{ExitStatus, Outcome, cannot};
use crate::terminal::print_note;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, size};
use xmitq_mqsc::{ImportOptions, Imported, Level, Note};

const MAX_SCRIPT: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// An MQSC script or the output of dmpmqcfg; use - for standard input
    file: PathBuf,
    /// The name of the IBM queue manager, which becomes the agent's name [default: the name in the
    /// dmpmqcfg output, or a guess from the channels]
    #[arg(long)]
    name: Option<Name>,
    /// The name of the agent at the other end of a channel; may be repeated [default: a guess]
    #[arg(long, value_name = "CHANNEL=NAME", value_parser = partner)]
    partner: Vec<(String, Name)>,
    /// The users who get the permissions that the script grants to a group; may be repeated
    #[arg(long, value_name = "GROUP=USER,USER", value_parser = group)]
    group: Vec<(String, Vec<String>)>,
}

fn partner(text: &str) -> Result<(String, Name), String> {
    let (channel, name) = text.split_once('=').ok_or("expected CHANNEL=NAME")?;
    Ok((channel.into(), name.parse().map_err(|why| format!("{why}"))?))
}

fn group(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (group, users) = text.rsplit_once('=').ok_or("expected GROUP=USER,USER")?;
    let users: Vec<_> = users.split(',').map(|user| user.trim().to_owned()).collect();
    let is_valid = users.iter().all(|user| !user.is_empty() && !user.contains('*'));
    is_valid
        .then(|| (group.into(), users))
        .ok_or("a user name cannot be empty or contain *; list each user by name")
}

pub fn run(ImportArgs { file, name, partner, group }: ImportArgs) -> Outcome {
    let mut options = ImportOptions { manager: name, ..ImportOptions::default() };
    for (channel, name) in partner {
        if options.partners.insert(channel.clone(), name).is_some() {
            return Err(ExitStatus::Usage.because(format_args!(
                "`--partner` is given twice for channel {channel}; give it only once"
            )));
        }
    }
    for (name, users) in group {
        options.groups.entry(name).or_default().extend(users);
    }
    let Imported { config, notes } = xmitq_mqsc::import(&read(&file)?, &options)
        .map_err(|why| ExitStatus::Usage.because(why))?;
    io::stdout().write_all(config.as_bytes()).map_err(cannot("write the output"))?;
    for Note { line, level, text } in &notes {
        print_note(format_args!("{}:{line}: {level}: {text}", file.display()));
    }
    let total = |level| notes.iter().filter(|entry| entry.level == level).count();
    let tasks = count(total(Level::Task), "task");
    let security = count(total(Level::Security), "security note");
    print_note(format_args!(
        "the import has {tasks} for you to do and {security} for you to read; when you have \
         finished, run `xmitq check` on the configuration"
    ));
    match total(Level::Error) {
        0 => Ok(()),
        bad => Err(ExitStatus::Failed.because(format_args!(
            "skipped {}; fix the script, then import it again",
            count(bad, "invalid command")
        ))),
    }
}

fn read(file: &Path) -> Outcome<String> {
    let source: io::Result<Box<dyn Read>> = match file.to_str() {
        Some("-") => Ok(Box::new(io::stdin())),
        _ => std::fs::File::open(file).map(|file| Box::new(file) as _),
    };
    let mut bytes = Vec::new();
    let path = file.display();
    let unreadable = |why: &dyn std::fmt::Display| {
        ExitStatus::Usage.because(format_args!("cannot read {path}: {why}"))
    };
    source
        .and_then(|source| source.take(MAX_SCRIPT + 1).read_to_end(&mut bytes))
        .map_err(|why| unreadable(&why))?;
    if bytes.len() as u64 > MAX_SCRIPT {
        return Err(unreadable(&format_args!(
            "the script is larger than the limit of {}",
            size(MAX_SCRIPT)
        )));
    }
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = valid.split('\0').next().unwrap_or_default();
    if text.len() < bytes.len() {
        let line = text.split('\n').count();
        return Err(unreadable(&format_args!(
            "line {line} is not UTF-8 text; save the script as UTF-8, or convert it with `iconv`"
        )));
    }
    Ok(text.into())
}
