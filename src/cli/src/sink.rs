//! Where `get` and `browse` hand messages: standard output, a folder, or a command.

use super::blocking::{Browser, Progress};
use super::failure::{Code, cannot};
use super::pipe::Pipe;
use super::terminal::note;
use super::{Outcome, context, json};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use xmitq_core::message::Reason;
use xmitq_core::message::text::printable;
use xmitq_core::wire::command::Delivery;
use xmitq_platform::files::{is_on_disk, sync_directory};
use xmitq_platform::output::{is_pipe, standard_output};
use xmitq_platform::process::{NOT_FOR_SHELL, shell};

/// A longer value is left out of a command's environment, which has a limit.
const MAX_VARIABLE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Exact,
    Lines,
    Json,
}

impl Format {
    fn write(self, delivery: &Delivery, to: &mut impl Write) -> io::Result<()> {
        let body = delivery.message.content.body();
        match self {
            Self::Exact => to.write_all(body),
            Self::Lines => to.write_all(body).and_then(|()| to.write_all(b"\n")),
            Self::Json => writeln!(to, "{}", json::line(&json::message(delivery))),
        }
    }
}

pub enum Sink {
    Output(Output),
    Pipe(Pipe, Format),
    Folder(PathBuf, Format),
    /// With the variables that lead the commands that it runs to the same agent.
    Command {
        line: OsString,
        agent: Vec<(&'static str, OsString)>,
        format: Format,
    },
}

impl Sink {
    pub fn standard_output(format: Format) -> Outcome<Self> {
        let file = standard_output().map_err(cannot("write the output"))?;
        match is_pipe(&file).map_err(cannot("write the output"))? {
            true => Ok(Self::Pipe(Pipe::new(file), format)),
            false => Output::new(format).map(Self::Output),
        }
    }

    pub fn folder(path: PathBuf, format: Format) -> Outcome<Self> {
        let made = fs::create_dir_all(&path).and_then(|()| sync_directory(&path.join("..")));
        made.map_err(cannot(format_args!("make the folder {}", path.display())))?;
        Ok(Self::Folder(path, format))
    }

    /// The most messages to hold at once.
    pub fn batch(&self) -> usize {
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

    /// Leaves in `progress` which of the messages may be removed. Only a pipe stops midway when it
    /// is interrupted, since its reader may need hours for a batch.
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
                save(delivery, path, *format)
                    .map_err(cannot(format_args!("write in {}", path.display())))
            }),
            Self::Command { line, agent, format } => {
                batch.iter().try_for_each(|delivery| execute(delivery, line, agent, *format))
            }
        };
        let taken = if outcome.is_ok() { batch.len() } else { 0 };
        *progress = Progress { taken, seen: batch.len() };
        outcome
    }
}

/// Its body is then the stored bytes, which must not pass for the message.
fn warn_if_damaged(delivery: &Delivery) {
    let why = delivery.message.envelope.dead_letter.as_ref().map(|dead| &dead.why);
    if let Some(why) = why.filter(|why| why.reason == Reason::Damaged) {
        note(format_args!("warning: {}", printable(&why.detail)));
    }
}

/// The name sorts in order of arrival. It is the same if the message comes again, so a crash
/// leaves no second copy.
fn save(delivery: &Delivery, folder: &Path, format: Format) -> io::Result<()> {
    let id = delivery.message.content.headers().id.map(|id| id.to_string()).unwrap_or_default();
    let id: String =
        id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(64).collect();
    let name = format!("{:016}-{id}", delivery.n);
    let partial = folder.join(format!(".{name}"));
    let mut file = File::create(&partial)?;
    let saved = format.write(delivery, &mut file).and_then(|()| file.sync_all());
    saved
        .and_then(|()| fs::rename(&partial, folder.join(name)))
        .inspect_err(|_| drop(fs::remove_file(&partial)))?;
    sync_directory(folder)
}

/// Nothing of the message is ever part of the command line.
fn execute(
    delivery: &Delivery,
    line: &OsString,
    agent: &[(&str, OsString)],
    format: Format,
) -> Outcome {
    let mut command = shell(line);
    command.envs(agent.iter().cloned()).stdin(Stdio::piped());
    for (name, value) in variables(delivery) {
        match value.filter(|value| value.len() <= MAX_VARIABLE && !value.contains(NOT_FOR_SHELL)) {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut child = command.spawn().map_err(cannot("start a shell"))?;
    // A command need not read it all. Its exit status alone decides.
    child.stdin.take().map(|mut input| format.write(delivery, &mut input));
    match child.wait().map_err(cannot("wait for the command"))? {
        status if status.success() => Ok(()),
        status => Err(Code::Failed.because(format_args!(
            "the command failed on {}, with {status}",
            delivery.message.label().unwrap_or("a message".into())
        ))),
    }
}

fn variables(Delivery { n, message, .. }: &Delivery) -> [(&'static str, Option<String>); 8] {
    let (headers, envelope) = (message.content.headers(), &message.envelope);
    [
        (context::LEASE, Some(n.to_string())),
        (context::ID, headers.id.map(|id| id.to_string())),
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

    /// Returns how many. A reader that has seen enough, as `head` does, is no failure.
    pub fn show(mut self, mut browser: Browser) -> Outcome<u64> {
        let mut shown = 0;
        loop {
            let batch = browser.next()?;
            shown += batch.len() as u64;
            batch.iter().for_each(warn_if_damaged);
            match self.write(&batch) {
                Ok(()) if !batch.is_empty() => {}
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    return Err(cannot("write the output")(error));
                }
                _ => return Ok(shown),
            }
        }
    }

    fn write(&mut self, batch: &[Delivery]) -> io::Result<()> {
        for delivery in batch {
            if self.is_terminal && self.format != Format::Json {
                let text =
                    String::from_utf8_lossy(delivery.message.content.body()).replace('\t', "    ");
                text.lines().try_for_each(|line| writeln!(self.file, "{}", printable(line)))?;
            } else {
                self.format.write(delivery, &mut self.file)?;
            }
        }
        self.file.flush()
    }

    /// A file is about to hold the only copy.
    fn sync(&self) -> io::Result<()> {
        let file = self.file.get_ref();
        if is_on_disk(file)? { file.sync_data() } else { Ok(()) }
    }
}
