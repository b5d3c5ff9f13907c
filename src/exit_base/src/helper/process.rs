//! Starts a helper process, waits for its replies, and finds out how it failed.

use super::counter::CounterReader;
use super::folder::HelperFolder;
use super::frames::{self, ReplyCollector, SocketReader};
use super::launch::{Launch, Outcome};
use super::output::{OutputLog, Printed};
use super::supervisor::{MAX_PROCESSES, MAX_THREADS};
use super::timeouts::Timeouts;
use crate::error::LoadError;
use crate::logger::ExitLogger;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, ErrorKind};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use xmitq_core::message::MAX_BODY;
use xmitq_core::message::text::{clipped, size};
use xmitq_core::wire::Chunks;
use xmitq_core::wire::command::MAX_FRAME;
use xmitq_platform::End;
use xmitq_platform::helper::{self, Group, Socket};

/// The longest time between two looks at the counter, while the agent waits for a reply.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The most bytes by which the items of a reply may exceed those of its request. This leaves room
/// for the largest message, after the growth at which an honest helper stops answering.
const MAX_GROWTH: usize = 2 * MAX_BODY;

/// The problem that is reported for a reply that makes no sense.
pub const GARBLED_REPLY: &str = "sent the agent a garbled reply";

/// A running helper process. Dropping it kills the process, and any process that it has started.
pub struct Helper {
    logger: ExitLogger,
    child: Child,
    /// It is `None` once the helper has been killed.
    group: Option<Group>,
    socket: Socket,
    reader: SocketReader,
    counter: CounterReader,
    timeout: Duration,
    max_memory: Option<usize>,
    output: OutputLog,
    /// It is `None` once the helper no longer needs its files.
    folder: Option<HelperFolder>,
}

/// What a helper has sent in reply to a request.
pub struct Reply<R> {
    pub value: R,
    pub items: Vec<Bytes>,
    /// By how much the counter has moved since the request.
    pub counter_steps: u64,
}

/// How a helper failed. The process is dead by now.
pub struct HelperFailure {
    /// The rest of a sentence about the exit, such as "crashed with SIGSEGV".
    pub problem: String,
    /// The index, within the request, of the hook call that was running, if any was.
    pub call_index: Option<usize>,
    pub is_out_of_memory: bool,
    /// The first lines that the helper printed.
    pub printed: Vec<String>,
}

impl HelperFailure {
    /// Adds the hook that the helper was asked to call to the problem.
    pub fn in_hook(&self, hook_name: &str) -> String {
        let when = if self.call_index.is_some() { "in" } else { "just before or after a call to" };
        format!("{} {when} its {hook_name} hook", self.problem)
    }
}

impl Helper {
    /// Starts a command under a supervisor. `name` is the exit's name.
    pub fn supervised(
        name: &str,
        folder: HelperFolder,
        launch: Launch,
        timeout: Duration,
    ) -> Result<Self, LoadError> {
        let max_memory = launch.rights.memory();
        launch.prepare(&folder).map_err(|error| LoadError::NoCopy(error.to_string()))?;
        let mut helper = Self::spawn("exit-supervisor", name, folder, timeout)?;
        helper.max_memory = max_memory;
        helper.reader = SocketReader::new(frames::MAX_UNTRUSTED_JSON);
        Ok(helper)
    }

    /// Starts one of this program's internal commands.
    pub(super) fn spawn(
        internal_command: &str,
        name: &str,
        folder: HelperFolder,
        timeout: Duration,
    ) -> Result<Self, LoadError> {
        let start = |mut command: Command| {
            command.args([internal_command, "--", name]).arg(folder.path());
            let counter = CounterReader::create(&folder.counter())?;
            let (socket, helpers_socket) = helper::socket_pair()?;
            let (output_reader, output_writer) = io::pipe()?;
            socket.set_read_timeout(Some(POLL_INTERVAL.min(timeout / 4)))?;
            socket.set_write_timeout(Some(Timeouts::capped(timeout, None).between_calls()))?;
            let output = OutputLog::start(name, output_reader)?;
            command.stdout(output_writer.try_clone()?).stderr(output_writer);
            let (child, group) = helper::spawn(command, helpers_socket)?;
            Ok(Self {
                logger: ExitLogger::new(name),
                child,
                group: Some(group),
                socket,
                reader: SocketReader::new(MAX_FRAME),
                counter,
                timeout,
                max_memory: None,
                output,
                folder: Some(folder),
            })
        };
        helper::this_program()
            .and_then(start)
            .map_err(|error| LoadError::NoHelper(error.to_string()))
    }

    /// Returns the limit for one call.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Writes a line to the agent's log, as if the exit had logged it.
    pub fn log_error(&self, line: &str) {
        self.logger.log(xmitq_exit::abi::ERROR, &clipped(line));
    }

    pub(super) fn delete_folder(&mut self) {
        self.folder = None;
    }

    /// Sends the frames in `items` and then a request, which is about `item_count` items. Any
    /// failure kills the helper.
    pub fn request<R: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        items: Chunks,
        item_count: usize,
        timeouts: Timeouts,
    ) -> Result<Reply<R>, HelperFailure> {
        let count_before = self.counter.read();
        let reply = frames::send(&self.socket, items, frames::CONTROL, request).and_then(|sent| {
            self.receive_reply(count_before, item_count, sent + MAX_GROWTH, timeouts)
        });
        match reply {
            Ok((value, items)) => {
                Ok(Reply { value, items, counter_steps: self.steps_since(count_before) })
            }
            Err(error) => Err(self.kill_and_explain(&error, count_before)),
        }
    }

    fn steps_since(&self, count: u64) -> u64 {
        self.counter.read().wrapping_sub(count)
    }

    /// Waits for the reply and its items. The timeout applies to each call of a hook, so it starts
    /// again whenever the counter moves on towards the last of the calls that were asked for.
    fn receive_reply<R: DeserializeOwned>(
        &mut self,
        count_before: u64,
        max_items: usize,
        room: usize,
        timeouts: Timeouts,
    ) -> io::Result<(R, Vec<Bytes>)> {
        let max_steps = 2 * max_items.max(1) as u64;
        let mut collector = ReplyCollector::new(max_items, room);
        let mut last_steps = 0;
        let mut last_progress = Instant::now();
        loop {
            match self.reader.next(&self.socket)? {
                Some(frame) => {
                    let log = |level, line: &str| self.logger.log(level, line);
                    if let Some(reply) = collector.add(frame, log)? {
                        return Ok(reply);
                    }
                }
                None => {
                    let steps = self.steps_since(count_before).min(max_steps);
                    if steps > last_steps {
                        last_steps = steps;
                        last_progress = Instant::now();
                    } else if let Some(problem) =
                        timeouts.describe_exceeded(last_progress, last_steps % 2 == 1)
                    {
                        return Err(io::Error::new(ErrorKind::TimedOut, problem));
                    }
                }
            }
        }
    }

    /// Waits for the process to end by itself, so that the exit's last functions can run and its
    /// buffers are written out. Returns whether it did end.
    pub fn wait_for_end(&mut self, timeouts: Timeouts) -> bool {
        // No reply is due. The wait ends when the socket closes or the time runs out.
        let result = self.receive_reply::<()>(self.counter.read(), 0, 0, timeouts);
        result.is_err_and(|error| error.kind() == ErrorKind::UnexpectedEof)
    }

    /// Kills the helper and its group, and returns how it ended. A helper that had already died
    /// keeps the outcome that it died with.
    fn kill(&mut self) -> (Outcome, Printed) {
        let group = self.group.take();
        if let Some(group) = &group {
            group.kill();
            let _ = self.child.kill();
        }
        let end = self.child.wait().map_or(End::Killed, helper::end_of);
        if let Some(group) = group {
            group.reap();
        }
        let supervised = self.folder.as_ref().and_then(|folder| Outcome::read(folder.path()));
        (supervised.unwrap_or(Outcome::Ended(end)), self.output.finish())
    }

    fn kill_and_explain(&mut self, error: &io::Error, count_before: u64) -> HelperFailure {
        let (outcome, printed) = self.kill();
        let is_out_of_memory = match outcome {
            Outcome::TooMuchMemory => true,
            Outcome::Ended(End::Exited(_) | End::Crashed(_)) => printed.mentions_no_memory,
            _ => false,
        };
        let problem = match (outcome, error.kind()) {
            _ if is_out_of_memory => out_of_memory(self.max_memory),
            (Outcome::NotStarted(why), _) => format!("could not be started ({why})"),
            (Outcome::TooManyProcesses, _) => {
                format!(
                    "started more than the {MAX_PROCESSES} processes or {MAX_THREADS} threads \
                     that a sandbox allows"
                )
            }
            (_, ErrorKind::InvalidData) => format!("{GARBLED_REPLY} ({error})"),
            (Outcome::Ended(End::Exited(code)), _) => format!("called exit({code})"),
            (Outcome::Ended(End::Crashed(signal)), _) => format!("crashed with {signal}"),
            (_, ErrorKind::TimedOut) => error.to_string(),
            (_, ErrorKind::WouldBlock) => "hung".into(),
            _ => "was killed (possibly because memory ran out), or closed its own connection to \
                the agent,"
                .into(),
        };
        // The counter moves twice for each call, so an odd difference means that a call was
        // running.
        let steps = self.steps_since(count_before);
        let call_index = (steps % 2 == 1).then_some(steps as usize / 2);
        HelperFailure { problem, call_index, is_out_of_memory, printed: printed.first_lines }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Returns the problem of an exit that needed more memory than it could get.
pub fn out_of_memory(limit: Option<usize>) -> String {
    match limit {
        Some(limit) => format!("ran out of memory (`memory` in `isolate` allows {})", size(limit)),
        None => "ran out of memory".into(),
    }
}
