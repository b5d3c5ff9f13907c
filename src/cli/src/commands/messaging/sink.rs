//! The destinations to which messages are handed: standard output, a folder, or a command.

use super::context_args;
use super::pipe::Pipe;
use crate::blocking::{Browser, Progress};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::terminal::print_note;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use xmitq_core::message::Reason;
use xmitq_core::message::json::{self, MessageJson, SizedMessage};
use xmitq_core::message::text::printable;
use xmitq_core::wire::command::Delivery;
use xmitq_platform::files::{is_on_disk, sync_directory};
use xmitq_platform::output::{is_pipe, standard_output};
use xmitq_platform::process::{NOT_FOR_SHELL, shell};

/// A longer value is omitted from a command's environment, whose size is limited.
const MAX_VARIABLE_BYTES: usize = 4096;
/// This much of a body is enough to recognise a message in a list.
pub const PREVIEW_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Exact,
    Lines,
    Json,
    /// JSON with the size of the body, and at most [`PREVIEW_BYTES`] of the body itself.
    JsonPreview,
}

impl Format {
    fn write(self, delivery: &Delivery, to: &mut impl Write) -> io::Result<()> {
        let body = delivery.message.content.body();
        match self {
            Self::Exact => to.write_all(body),
            Self::Lines => to.write_all(body).and_then(|()| to.write_all(b"\n")),
            Self::Json => writeln!(
                to,
                "{}",
                json::line(&MessageJson::new(&delivery.message, delivery.in_doubt))
            ),
            Self::JsonPreview => {
                let preview =
                    SizedMessage::new(delivery.message.clone(), delivery.in_doubt, PREVIEW_BYTES);
                writeln!(to, "{}", json::line(&preview))
            }
        }
    }
}

pub enum Sink {
    Output(Output),
    Pipe(Pipe, Format),
    Folder(PathBuf, Format),
    /// `environment` makes any `xmitq` in the command connect to the same agent.
    Command {
        line: OsString,
        environment: Vec<(&'static str, OsString)>,
        format: Format,
    },
}

impl Sink {
    pub fn standard_output(format: Format) -> Outcome<Self> {
        let file = standard_output().map_err(cannot("write the output"))?;
        if is_pipe(&file).map_err(cannot("write the output"))? {
            Ok(Self::Pipe(Pipe::new(file), format))
        } else {
            Output::new(format).map(Self::Output)
        }
    }

    pub fn folder(path: PathBuf, format: Format) -> Outcome<Self> {
        let created = fs::create_dir_all(&path).and_then(|()| sync_directory(&path.join("..")));
        created.map_err(cannot(format_args!("create the folder {}", path.display())))?;
        Ok(Self::Folder(path, format))
    }

    /// Returns the most messages to hold at once.
    pub fn max_batch(&self) -> usize {
        match self {
            Self::Output(_) | Self::Pipe(..) => usize::MAX,
            Self::Folder(..) | Self::Command { .. } => 1,
        }
    }

    pub fn shows_progress(&self) -> bool {
        matches!(
            self,
            Self::Folder(..) | Self::Pipe(..) | Self::Output(Output { is_terminal: false, .. })
        )
    }

    /// Writes a batch, and records in `progress` which messages may be removed. Only a pipe stops
    /// midway when interrupted, since its reader may need hours for a batch.
    pub fn take(
        &mut self,
        batch: &[Delivery],
        is_interrupted: impl Fn() -> bool,
        progress: &mut Progress,
    ) -> Outcome {
        let outcome = match self {
            Self::Pipe(pipe, format) => {
                let format = |delivery: &Delivery, to: &mut Vec<u8>| format.write(delivery, to);
                let handed = pipe.hand_over(batch, format, is_interrupted, progress);
                return handed.map_err(cannot("write the output"));
            }
            Self::Output(output) => {
                output.write(batch).and_then(|()| output.sync()).map_err(cannot("write the output"))
            }
            Self::Folder(path, format) => batch.iter().try_for_each(|delivery| {
                save(delivery, path, *format).map_err(cannot(format_args!(
                    "write the message to a file in {}",
                    path.display()
                )))
            }),
            Self::Command { line, environment, format } => {
                batch.iter().try_for_each(|delivery| execute(delivery, line, environment, *format))
            }
        };
        let taken = if outcome.is_ok() { batch.len() } else { 0 };
        *progress = Progress { taken, seen: batch.len() };
        outcome
    }
}

/// A damaged message's body is its stored bytes, which must not be mistaken for the original.
fn warn_if_damaged(delivery: &Delivery) {
    let why = delivery.message.envelope.dead_letter.as_ref().map(|dead| &dead.why);
    if let Some(why) = why.filter(|why| why.reason == Reason::Damaged) {
        print_note(format_args!("warning: {}", printable(&why.detail)));
    }
}

/// Writes a message to a file whose name sorts in order of arrival. A redelivered message gets the
/// same name, so a crash leaves no second copy.
fn save(delivery: &Delivery, folder: &Path, format: Format) -> io::Result<()> {
    let id = delivery.message.content.headers().id.map(|id| id.to_string()).unwrap_or_default();
    let id: String =
        id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(64).collect();
    let name = format!("{:016}-{id}", delivery.n);
    let partial = folder.join(format!(".{name}"));
    let mut file = File::create(&partial)?;
    let saved = format
        .write(delivery, &mut file)
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&partial, folder.join(name)));
    if let Err(error) = saved {
        let _ = fs::remove_file(&partial);
        return Err(error);
    }
    sync_directory(folder)
}

/// Runs the command for one message. No part of the message goes into the command line.
fn execute(
    delivery: &Delivery,
    line: &OsString,
    environment: &[(&str, OsString)],
    format: Format,
) -> Outcome {
    let mut command = shell(line);
    command.envs(environment.iter().cloned()).stdin(Stdio::piped());
    for (name, value) in variables(delivery) {
        match value
            .filter(|value| value.len() <= MAX_VARIABLE_BYTES && !value.contains(NOT_FOR_SHELL))
        {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut child = command.spawn().map_err(cannot("start a shell for the `--exec` command"))?;
    // The command need not read all of its input. Only its exit status counts.
    if let Some(mut input) = child.stdin.take() {
        let _ = format.write(delivery, &mut input);
    }
    match child.wait().map_err(cannot("wait for the `--exec` command"))? {
        status if status.success() => Ok(()),
        status => Err(ExitStatus::Failed.because(format_args!(
            "the `--exec` command failed on {} ({status})",
            delivery.message.label().unwrap_or("a message".into())
        ))),
    }
}

fn variables(Delivery { n, message, .. }: &Delivery) -> [(&'static str, Option<String>); 8] {
    let headers = message.content.headers();
    let envelope = &message.envelope;
    [
        (context_args::LEASE_VARIABLE, Some(n.to_string())),
        (context_args::ID_VARIABLE, headers.id.map(|id| id.to_string())),
        ("XMITQ_CORRELATION_ID", headers.correlation_id.map(|id| id.to_string())),
        ("XMITQ_REPLY_TO", headers.reply_to.map(|to| to.to_string())),
        ("XMITQ_TOPIC", headers.topic.map(|topic| topic.to_string())),
        ("XMITQ_USER", headers.context.user),
        ("XMITQ_RECEIVED_FROM", envelope.received_from.as_ref().map(|name| name.to_string())),
        ("XMITQ_DELIVERY_COUNT", Some(envelope.deliveries.to_string())),
    ]
}

pub struct Output {
    file: BufWriter<File>,
    format: Format,
    is_terminal: bool,
}

impl Output {
    pub fn new(format: Format) -> Outcome<Self> {
        let file = standard_output().map_err(cannot("write the output"))?;
        Ok(Self {
            is_terminal: file.is_terminal(),
            file: BufWriter::with_capacity(256 << 10, file),
            format,
        })
    }

    /// Writes all that the browser finds, and returns the count. A reader that stops early, as
    /// `head` does, is not a failure.
    pub fn write_all(mut self, mut browser: Browser) -> Outcome<u64> {
        let mut written = 0;
        loop {
            let batch = browser.next()?;
            written += batch.len() as u64;
            for delivery in &batch {
                warn_if_damaged(delivery);
            }
            match self.write(&batch) {
                Ok(()) if !batch.is_empty() => {}
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    return Err(cannot("write the output")(error));
                }
                _ => return Ok(written),
            }
        }
    }

    fn write(&mut self, batch: &[Delivery]) -> io::Result<()> {
        for delivery in batch {
            if self.is_terminal && matches!(self.format, Format::Exact | Format::Lines) {
                let text =
                    String::from_utf8_lossy(delivery.message.content.body()).replace('\t', "    ");
                text.lines().try_for_each(|line| writeln!(self.file, "{}", printable(line)))?;
            } else {
                self.format.write(delivery, &mut self.file)?;
            }
        }
        self.file.flush()
    }

    /// Syncs the output if it is a file, because that is about to hold the only copy.
    fn sync(&self) -> io::Result<()> {
        let file = self.file.get_ref();
        if is_on_disk(file)? { file.sync_data() } else { Ok(()) }
    }
}
