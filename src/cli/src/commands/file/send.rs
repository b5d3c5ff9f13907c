//! `xmitq file send` lists the files, and asks the agent to send them. The agent reads them itself,
//! a little at a time, so the transfers go on after the command has ended.

use super::wait::wait_for_batch;
use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, unexpected_reply};
use crate::terminal::{print_line, print_note};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use xmitq_core::message::text::count;
use xmitq_core::message::{Address, user_input};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::files::{FileRequest, FileResponse, FileToSend, WORKING_PREFIX};

/// This many of the longest paths still fit in one request.
const FILES_PER_REQUEST: usize = 50;

#[derive(clap::Args)]
pub struct SendArgs {
    /// The files and folders to send. A folder arrives under its own name, with everything in it
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where to send them: QUEUE@AGENT or a distribution list. Separate several with commas
    #[arg(long, required = true, value_name = "ADDRESS", value_delimiter = ',')]
    to: Vec<Address>,
    /// Show the progress, and exit with status 0 only when every destination has confirmed every
    /// file
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long, such as 10m, and exit with status 5. The transfers go on
    #[arg(long, requires = "wait", value_name = "DURATION", value_parser = user_input::duration)]
    timeout: Option<Duration>,
}

/// The files that were found, and how many paths have failed so far.
#[derive(Default)]
struct Selection {
    files: Vec<FileToSend>,
    failures: u64,
}

pub fn run(agent: &AgentArgs, args: &SendArgs) -> Outcome {
    let mut selection = select(&args.paths)?;
    let batch = fastrand::u64(..);
    let mut started = 0;
    for files in std::mem::take(&mut selection.files).chunks(FILES_PER_REQUEST) {
        let request = FileRequest::Send { batch, to: args.to.clone(), files: files.to_vec() };
        let response =
            agent.request_change(AdminRequest::File(request)).map_err(|failure| match started {
                0 => failure,
                _ => failure.with_note(format_args!(
                    "the transfers of {} had started, and go on",
                    count(started, "file")
                )),
            })?;
        let AdminResponse::File(FileResponse::Started(outcomes)) = response else {
            return Err(unexpected_reply());
        };
        for (file, outcome) in files.iter().zip(outcomes) {
            match outcome {
                Ok(_) if args.wait => {}
                Ok(ref id) => print_line(format_args!("{id}  {}", file.name.display()))?,
                Err(ref cause) => selection.fail(&Path::new(&file.folder).join(&file.name), cause),
            }
            started += u64::from(outcome.is_ok());
        }
    }
    if args.wait && started > 0 {
        selection.failures += wait_for_batch(agent, batch, started, args.timeout)?;
    }
    match (selection.failures, started) {
        (0, 0) => Err(ExitStatus::Failed.because("there is no file to send in these folders")),
        (0, _) => Ok(()),
        (failures, _) => {
            Err(ExitStatus::Failed.because(format!("{} failed", count(failures, "transfer"))))
        }
    }
}

/// A path that does not exist is probably mistyped, so then nothing is sent.
fn select(paths: &[PathBuf]) -> Outcome<Selection> {
    let mut selection = Selection::default();
    for path in paths {
        let (folder, name) = split(path).map_err(|error| {
            let is_duration = path.to_str().is_some_and(|text| user_input::duration(text).is_ok());
            let hint = if is_duration { "; to limit the wait, use `--timeout`" } else { "" };
            ExitStatus::Usage.because(format_args!("cannot send {}: {error}{hint}", path.display()))
        })?;
        selection.add_tree(&folder, name);
    }
    Ok(selection)
}

/// Returns the absolute path of the folder that holds `path`, and the name in that folder.
fn split(path: &Path) -> io::Result<(PathBuf, PathBuf)> {
    // A link is not resolved, so that the agent refuses it as it does in a watched folder.
    let is_folder = path.symlink_metadata()?.is_dir();
    let path = if is_folder { path.canonicalize()? } else { std::path::absolute(path)? };
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((folder.canonicalize()?, name.into()))
}

impl Selection {
    fn add_tree(&mut self, folder: &Path, name: PathBuf) {
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            let path = folder.join(&name);
            match list_if_folder(&path) {
                Ok(Some(children)) => {
                    pending.extend(children.iter().rev().map(|child| name.join(child)))
                }
                Ok(None) => {
                    self.files.push(FileToSend { folder: folder.into(), name: name.into() })
                }
                Err(error) => self.fail(&path, &error),
            }
        }
    }

    fn fail(&mut self, path: &Path, cause: &dyn std::fmt::Display) {
        print_note(format_args!("failed: {}: {cause}", path.display()));
        self.failures += 1;
    }
}

fn list_if_folder(path: &Path) -> io::Result<Option<Vec<std::ffi::OsString>>> {
    if !path.symlink_metadata()?.is_dir() {
        return Ok(None);
    }
    let names = path.read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(WORKING_PREFIX.as_bytes()));
    names.sort();
    Ok(Some(names))
}
