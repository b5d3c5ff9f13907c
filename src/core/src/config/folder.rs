//! Reads `[[folder]]` tables, which send the files in a folder or receive files into one.

use super::key::{self, RECEIVE_FOLDER_KEYS, SEND_FOLDER_KEYS};
use super::queue::read_definable_name;
use super::table::{Item, Table};
use super::{ConfigError, DAY, ExitPaths, FilePatterns, QueueKind, Queues};
use crate::message::{Address, Name, Pattern};
use crate::routing::Target;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// In `into`, this is replaced by the name of the agent that sent the file.
pub const FROM_PLACEHOLDER: &str = "{from}";
const DEFAULT_SETTLE_TIME: Duration = Duration::from_secs(5);
const DEFAULT_MODE: u32 = 0o640;
/// Each folder has a thread of its own.
const MAX_FOLDERS: usize = 250;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Folders {
    pub sending: Vec<SendFolder>,
    pub receiving: Vec<ReceiveFolder>,
}

/// A folder whose files are sent, and then deleted or moved.
#[derive(Clone, Debug, PartialEq)]
pub struct SendFolder {
    /// The path from the main configuration file's folder, or else the whole path. It identifies
    /// the folder even if all the agent's files are moved.
    pub label: String,
    pub path: PathBuf,
    pub patterns: FilePatterns,
    pub to: Vec<Address>,
    pub move_to: Option<PathBuf>,
    /// A file that was not renamed into place must stay unchanged for this long.
    pub settle_time: Duration,
}

/// A folder into which the files that arrive on a queue are written.
#[derive(Clone, Debug, PartialEq)]
pub struct ReceiveFolder {
    pub queue: Name,
    /// The part of `into` that is the same for every sender. Nothing is written outside it.
    pub root: PathBuf,
    /// The components of `into` from the first one that has [`FROM_PLACEHOLDER`].
    pub subfolders: Vec<String>,
    pub if_exists: IfExists,
    /// These partners are believed when they say who gave them a file.
    pub relays: Vec<Pattern>,
    pub mode: u32,
}

/// What happens to a file whose name is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IfExists {
    Rename,
    Replace,
    Refuse,
}

impl Folders {
    /// Returns the queues that folders receive from. Such a queue needs no `[[queue]]` table.
    pub(super) fn read_queue_names(tables: &[Table]) -> Result<BTreeSet<Name>, ConfigError> {
        tables.iter().filter_map(|table| table.get(key::RECEIVE)).map(read_definable_name).collect()
    }

    pub(super) fn read(
        root: &Table,
        tables: &[Table],
        queues: &Queues,
        private: &ExitPaths,
    ) -> Result<Self, ConfigError> {
        if let Some(table) = tables.get(MAX_FOLDERS) {
            let problem = format!("there are more than {MAX_FOLDERS} [[folder]] tables");
            return Err(table.place().error(problem, "use fewer folders, with subfolders in them"));
        }
        let mut folders = Self::default();
        for table in tables {
            match (table.get(key::SEND), table.get(key::RECEIVE)) {
                (Some(item), None) => {
                    forbid(table, RECEIVE_FOLDER_KEYS, "sends")?;
                    let folder = SendFolder::read(
                        table,
                        item,
                        &resolved(&root.place().directory().join(".")),
                        queues,
                    )?;
                    check_not_private(item, &folder.path, private)?;
                    folders.check_no_overlap(item, &folder)?;
                    folders.sending.push(folder);
                }
                (None, Some(item)) => {
                    forbid(table, SEND_FOLDER_KEYS, "receives")?;
                    let folder = ReceiveFolder::read(table, item)?;
                    check_not_private(table.already_read(key::INTO), &folder.root, private)?;
                    folders.check_queue(item, &folder.queue, queues)?;
                    folders.receiving.push(folder);
                }
                _ => {
                    return Err(table.place().error(
                        "a [[folder]] must have either `send` or `receive`",
                        "write one [[folder]] with `send` and `to` for the files that leave, and \
                         another with `receive` and `into` for the files that arrive",
                    ));
                }
            }
        }
        let sending_tables = tables.iter().filter(|table| table.has(key::SEND));
        for (table, folder) in sending_tables.zip(&folders.sending) {
            folders.check_archive(table, folder)?;
            folders.check_local_destinations(table, folder, queues)?;
        }
        Ok(folders)
    }

    /// A file is deleted once it is confirmed, so a second folder that wanted it would lose it.
    fn check_no_overlap(&self, item: &Item, new: &SendFolder) -> Result<(), ConfigError> {
        let overlaps = |old: &&SendFolder| {
            (old.path.starts_with(&new.path) || new.path.starts_with(&old.path))
                && old.patterns.may_overlap(&new.patterns)
        };
        match self.sending.iter().find(overlaps) {
            Some(old) => Err(item.place().error(
                format!("the [[folder]] that sends from \"{}\" may send the same files", old.label),
                "to send a file to several places, list them all in one `to`; to send different \
                 files to different places, give the two folders a `pattern` with a different \
                 beginning or ending, such as \"*.csv\" and \"*.xml\"",
            )),
            None => Ok(()),
        }
    }

    /// No `move_to` is ever scanned, so a watched folder inside one would send nothing.
    fn check_archive(&self, table: &Table, folder: &SendFolder) -> Result<(), ConfigError> {
        let Some(archive) = &folder.move_to else { return Ok(()) };
        match self.sending.iter().find(|other| other.path.starts_with(archive)) {
            Some(inner) => Err(table.error_at(
                key::MOVE_TO,
                format!("`move_to` contains the watched folder \"{}\"", inner.label),
                "move sent files to a folder of their own, such as \"sent\"",
            )),
            None => Ok(()),
        }
    }

    /// A file may go to another folder of this agent, but not to a plain queue or back to its own.
    fn check_local_destinations(
        &self,
        table: &Table,
        folder: &SendFolder,
        queues: &Queues,
    ) -> Result<(), ConfigError> {
        let targets = folder.to.iter().flat_map(|to| queues.resolve(to)).flatten();
        for Target { queue, .. } in targets.filter(Target::is_local) {
            let problem = match self.receiving.iter().find(|inbox| inbox.queue == queue) {
                None => {
                    format!("`to` leads to this agent's queue {queue}, which no folder receives")
                }
                Some(inbox) if inbox.root.starts_with(&folder.path) => {
                    format!("the files for queue {queue} would come back into this folder")
                }
                Some(_) => continue,
            };
            let remedy = format!("to send files to another agent, name it, as in {queue}@PARIS");
            return Err(table.error_at(key::TO, problem, remedy));
        }
        Ok(())
    }

    fn check_queue(&self, item: &Item, name: &Name, queues: &Queues) -> Result<(), ConfigError> {
        let def = &queues.by_name[name];
        let problem = if self.receiving.iter().any(|folder| folder.queue == *name) {
            "another [[folder]] already receives from it"
        } else if def.kind != QueueKind::Local {
            "it is not a local queue"
        } else if queues.is_agents_own(name) {
            "the agent uses it for something else"
        } else if def.max_deliveries.is_some() {
            "it has `max_deliveries`, which could take parts out of a file"
        } else {
            return Ok(());
        };
        Err(item.place().error(
            format!("a folder cannot receive from queue {name}, because {problem}"),
            "name a queue that is only for this folder; it needs no [[queue]] table",
        ))
    }
}

impl SendFolder {
    fn read(table: &Table, item: &Item, home: &Path, queues: &Queues) -> Result<Self, ConfigError> {
        let to = table.required(key::TO, "`to = \"FILES@HQ\"`")?.non_empty_list(|item| {
            let address = item.parse()?;
            match queues.resolve(&address) {
                Ok(_) => Ok(address),
                Err(refusal) => {
                    Err(item.place().error(format!("files cannot reach {address}"), refusal.detail))
                }
            }
        })?;
        let settle_time = |item: &Item| item.duration(Duration::from_millis(100)..=DAY);
        let path = read_path(item, item.text()?)?;
        Ok(Self {
            label: path.strip_prefix(home).unwrap_or(&path).display().to_string(),
            path,
            patterns: table.optional(key::PATTERN, FilePatterns::read)?.unwrap_or_default(),
            to,
            move_to: table.optional(key::MOVE_TO, |item| read_path(item, item.text()?))?,
            settle_time: table
                .optional(key::SETTLE_TIME, settle_time)?
                .unwrap_or(DEFAULT_SETTLE_TIME),
        })
    }
}

impl ReceiveFolder {
    fn read(table: &Table, item: &Item) -> Result<Self, ConfigError> {
        let into = table.required(key::INTO, "`into = \"inbox\"`")?;
        let (root, subfolders) = split_at_sender(into)?;
        let choices = [
            ("rename", IfExists::Rename),
            ("replace", IfExists::Replace),
            ("refuse", IfExists::Refuse),
        ];
        let if_exists = table.optional(key::IF_EXISTS, |item| item.keyword(&choices))?;
        Ok(Self {
            queue: read_definable_name(item)?,
            root,
            subfolders,
            if_exists: if_exists.unwrap_or(IfExists::Rename),
            relays: table.list(key::RELAYS, Item::parse)?,
            mode: table.optional(key::MODE, read_mode)?.unwrap_or(DEFAULT_MODE),
        })
    }
}

/// Splits `into` before the first component that depends on the sender.
fn split_at_sender(item: &Item) -> Result<(PathBuf, Vec<String>), ConfigError> {
    let text = item.text()?;
    let Some(start) = text.to_ascii_lowercase().find(FROM_PLACEHOLDER) else {
        return Ok((read_path(item, text)?, Vec::new()));
    };
    let root_len = text[..start].rfind(std::path::is_separator).map_or(0, |index| index + 1);
    let after = &text[start + FROM_PLACEHOLDER.len()..];
    let rest = [&text[root_len..start], FROM_PLACEHOLDER, after].concat();
    let subfolders = rest.split(std::path::is_separator).filter(|part| !matches!(*part, "" | "."));
    let subfolders: Vec<_> = subfolders.map(String::from).collect();
    if root_len == 0 || after.contains(['{', '}']) || subfolders.iter().any(|part| part == "..") {
        return Err(item.expected(
            "a path in which {from} appears once, below a fixed folder and with no .. after it",
            "\"inbox/{from}\"",
        ));
    }
    Ok((read_path(item, &text[..root_len])?, subfolders))
}

/// Returns an absolute path in which the links are resolved, as far as the path exists. Two names
/// for one folder then compare as equal.
fn read_path(item: &Item, text: &str) -> Result<PathBuf, ConfigError> {
    if text.trim().is_empty() || text.contains(['{', '}', '*']) || text.starts_with('~') {
        return Err(item.place().error(
            format!("`{}` is not the path of a folder", item.key),
            "write a plain path, without ~ or *; the only placeholder is {from}, in `into`; to \
             choose among the files that are sent, use `pattern`",
        ));
    }
    Ok(resolved(&item.place().directory().join(text)))
}

fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve_from = |ancestor: &Path| {
        let rest = path.strip_prefix(ancestor).ok()?;
        Some(ancestor.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve_from).unwrap_or(path)
}

fn read_mode(item: &Item) -> Result<u32, ConfigError> {
    if cfg!(windows) {
        return Err(item.place().error(
            "`mode` does not apply on Windows",
            "remove this key; a received file inherits the permissions of its folder",
        ));
    }
    let mode = item.value().as_str().and_then(|text| u32::from_str_radix(text, 8).ok());
    mode.filter(|mode| mode & !0o177 == 0o600).ok_or_else(|| {
        item.expected("octal permissions in quotes that let the owner read and write", "\"660\"")
    })
}

fn forbid(table: &Table, keys: &[key::Key], verb: &str) -> Result<(), ConfigError> {
    match table.first_of(keys) {
        Some(item) => Err(item.key_place.error(
            format!("`{}` does not apply to a folder that {verb} files", item.key),
            "remove this key, or move it to a [[folder]] of its own",
        )),
        None => Ok(()),
    }
}

/// Sending such a folder would leak and delete the agent's own files, and receiving into it would
/// let a partner add to them.
fn check_not_private(item: &Item, folder: &Path, paths: &ExitPaths) -> Result<(), ConfigError> {
    let mut private = paths.private().chain([&*paths.dir]).map(resolved);
    match private.find(|path| path.starts_with(folder)) {
        Some(path) => Err(item.place().error(
            format!("this folder contains the agent's own files, in {}", path.display()),
            "use a folder that is only for the files that are transferred",
        )),
        None => Ok(()),
    }
}
