//! `import`.

use super::Outcome;
use super::failure::{Code, cannot};
use super::terminal::note;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, size};
use xmitq_mqsc::{ImportOptions, Imported, Level};

const MAX_SCRIPT: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// An MQSC script or a dump of dmpmqcfg, or - for standard input
    file: PathBuf,
    /// The name of the queue manager [default: a dump's own, or a guess from the channels]
    #[arg(long)]
    name: Option<Name>,
    /// The agent at the other end of a channel; may be repeated [default: a guess]
    #[arg(long, value_name = "CHANNEL=NAME", value_parser = partner)]
    partner: Vec<(String, Name)>,
    /// The users who get a group's authorities; may be repeated
    #[arg(long, value_name = "GROUP=USER,USER", value_parser = group)]
    group: Vec<(String, Vec<String>)>,
}

fn partner(text: &str) -> Result<(String, Name), String> {
    let (channel, name) = text.split_once('=').ok_or("write CHANNEL=NAME")?;
    Ok((channel.into(), name.parse().map_err(|why| format!("{why}"))?))
}

fn group(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (group, users) = text.rsplit_once('=').ok_or("write GROUP=USER,USER")?;
    let users: Vec<_> = users.split(',').map(|user| user.trim().to_owned()).collect();
    let is_valid = users.iter().all(|user| !user.is_empty() && !user.contains('*'));
    is_valid.then(|| (group.into(), users)).ok_or("name each user, with no *")
}

pub fn run(Args { file, name, partner, group }: Args) -> Outcome {
    let mut options = ImportOptions { manager: name, ..ImportOptions::default() };
    for (channel, name) in partner {
        if options.partners.insert(channel.clone(), name).is_some() {
            return Err(Code::Usage.because(format_args!("--partner names {channel} twice")));
        }
    }
    group
        .into_iter()
        .for_each(|(name, users)| options.groups.entry(name).or_default().extend(users));
    let Imported { config, notes } =
        xmitq_mqsc::import(&read(&file)?, &options).map_err(|why| Code::Usage.because(why))?;
    io::stdout().write_all(config.as_bytes()).map_err(cannot("write the output"))?;
    notes.iter().for_each(|it| {
        note(format_args!("{}:{}: {}: {}", file.display(), it.line, it.level, it.text))
    });
    let total = |level| notes.iter().filter(|it| it.level == level).count();
    let (tasks, security) =
        (count(total(Level::Task), "thing"), count(total(Level::Security), "note"));
    note(format_args!("{tasks} to do, and {security} on security to read; then run `xmitq check`"));
    match total(Level::Error) {
        0 => Ok(()),
        bad => Err(Code::Failed.because(format_args!(
            "{} skipped; mend the script, and import it again",
            count(bad, "bad command")
        ))),
    }
}

fn read(file: &Path) -> Outcome<String> {
    let source: io::Result<Box<dyn Read>> = match file.to_str() {
        Some("-") => Ok(Box::new(io::stdin())),
        _ => std::fs::File::open(file).map(|file| Box::new(file) as _),
    };
    let (mut bytes, shown) = (Vec::new(), file.display());
    let unfit = |why: &dyn std::fmt::Display| {
        Code::Usage.because(format_args!("cannot read {shown}: {why}"))
    };
    source
        .and_then(|it| it.take(MAX_SCRIPT + 1).read_to_end(&mut bytes))
        .map_err(|why| unfit(&why))?;
    if bytes.len() as u64 > MAX_SCRIPT {
        return Err(unfit(&format_args!("it is over {}", size(MAX_SCRIPT))));
    }
    let valid = bytes.utf8_chunks().next().map_or("", |it| it.valid());
    let text = valid.split('\0').next().unwrap_or_default();
    if text.len() < bytes.len() {
        let line = text.split('\n').count();
        return Err(unfit(&format_args!(
            "line {line} is not UTF-8 text; save it with the encoding UTF-8, or convert it with iconv"
        )));
    }
    Ok(text.into())
}
