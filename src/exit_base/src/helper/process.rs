//! Starts a helper process, waits for its replies, and finds out how it failed.

use super::counter::{self, CounterReader};
use super::protocol::{self, LoadRequest, SocketReader};
use super::timeouts::Timeouts;
use crate::description::Description;
use crate::error::LoadError;
use crate::library::private_copy;
use crate::logger::ExitLogger;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, Read};
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use xmitq_core::message::text::clipped;
use xmitq_core::wire::{Chunks, RawFrame};
use xmitq_platform::helper::{self, Group, Socket};
use xmitq_platform::{End, library};

/// The longest time between two looks at the counter, while the agent waits for a reply.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long the agent waits for the last output of a dead helper. It takes this long only if the
/// helper has left a process behind.
const OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);
/// A longer line of output is logged in pieces.
const MAX_LINE: u64 = 1000;

/// The problem that is reported for a reply that makes no sense.
pub const DAMAGED_REPLY: &str = "corrupted the reply from its helper process";

/// A running helper process. Dropping it kills the process, and any process that it has started.
pub struct Helper {
    logger: ExitLogger,
    child: Child,
    /// It is `None` once the helper has been killed.
    group: Option<Group>,
    socket: Socket,
    reader: SocketReader,
    counter: CounterReader,
    pub(super) timeout: Duration,
    /// This channel is closed once all of the helper's output is in the log.
    output_logged: mpsc::Receiver<()>,
    /// The folder with the copy of the library, on a system that cannot delete a file in use.
    folder: Option<tempfile::TempDir>,
}

/// How a helper failed. The process is dead by now.
pub struct HelperFailure {
    /// The rest of a sentence about the exit, such as "crashed with SIGSEGV".
    pub problem: String,
    /// The index, within the request, of the hook call that was running, if any was.
    pub call_index: Option<usize>,
}

impl Helper {
    /// Starts a helper and has it load a library. Errors refer to the library as `label`. Also
    /// returns the library's description, if it has xmitq's own interface.
    pub fn start(
        name: &str,
        bytes: &[u8],
        label: &str,
        timeout: Duration,
    ) -> Result<(Self, Option<Description>), LoadError> {
        let (folder, copy) = private_copy(bytes)?;
        let mut helper = Self::spawn(name, &copy, timeout)
            .map_err(|error| LoadError::NoHelper(error.to_string()))?;
        let request = LoadRequest { label: label.into() };
        let reply = helper.request(&request, Chunks::default(), 0, Timeouts::capped(timeout, None));
        helper.folder = (!library::CAN_BE_DELETED_IN_USE).then_some(folder);
        let (description, _): (Result<_, LoadError>, _) =
            reply.map_err(|failure| LoadError::Died(failure.problem))?;
        Ok((helper, description?))
    }

    fn spawn(name: &str, copy: &Path, timeout: Duration) -> io::Result<Self> {
        let counter = CounterReader::create(&counter::path_beside(copy))?;
        let (socket, helpers_socket) = helper::socket_pair()?;
        let (output_reader, output_writer) = io::pipe()?;
        socket.set_read_timeout(Some(POLL_INTERVAL.min(timeout / 4)))?;
        socket.set_write_timeout(Some(Timeouts::capped(timeout, None).between_calls()))?;
        let output_logged = log_output(name, output_reader)?;
        let mut command = helper::this_program()?;
        command.args(["exit-helper", "--", name]).arg(copy);
        command.stdout(output_writer.try_clone()?).stderr(output_writer);
        let (child, group) = helper::spawn(command, helpers_socket)?;
        Ok(Self {
            logger: ExitLogger::new(name),
            child,
            group: Some(group),
            socket,
            reader: SocketReader::new(),
            counter,
            timeout,
            output_logged,
            folder: None,
        })
    }

    /// Sends a request with its packed items. Returns the reply, and up to `max_items` items that
    /// came with the reply. Any failure kills the helper.
    pub(super) fn request<R: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        items: Chunks,
        max_items: usize,
        timeouts: Timeouts,
    ) -> Result<(R, Vec<Bytes>), HelperFailure> {
        let count_before = self.counter.read();
        let reply = protocol::send(&self.socket, items, protocol::CONTROL, request)
            .and_then(|()| self.receive_reply(count_before, max_items, timeouts));
        reply.map_err(|error| {
            let problem = self.kill_and_explain(&error);
            // The counter moves twice for each call, so an odd difference means that a call was
            // running.
            let steps = self.counter.read().wrapping_sub(count_before);
            HelperFailure { problem, call_index: (steps % 2 == 1).then_some(steps as usize / 2) }
        })
    }

    /// Waits for the reply and its items. The timeout applies to each call of a hook, so it starts
    /// again whenever the counter moves.
    fn receive_reply<R: DeserializeOwned>(
        &mut self,
        mut last_count: u64,
        max_items: usize,
        timeouts: Timeouts,
    ) -> io::Result<(R, Vec<Bytes>)> {
        let mut items = Vec::new();
        let mut last_progress = Instant::now();
        loop {
            match self.reader.next(&self.socket)? {
                Some(RawFrame { kind: protocol::CONTROL, fields }) => {
                    return Ok((parse_json(&fields)?, items));
                }
                Some(RawFrame { kind: protocol::ITEM, fields }) if items.len() < max_items => {
                    // Without a copy, one item would keep alive all that was read with it.
                    items.push(Bytes::copy_from_slice(&fields));
                }
                Some(RawFrame { kind: protocol::LOG, fields }) => {
                    let (level, text): (u32, String) = parse_json(&fields)?;
                    self.logger.log(level, &clipped(&text));
                }
                Some(_) => return Err(ErrorKind::InvalidData.into()),
                None => {
                    let count = self.counter.read();
                    if count != last_count {
                        last_count = count;
                        last_progress = Instant::now();
                    } else if let Some(problem) =
                        timeouts.describe_exceeded(last_progress, count % 2 == 1)
                    {
                        return Err(io::Error::new(ErrorKind::TimedOut, problem));
                    }
                }
            }
        }
    }

    /// Waits for the process to end by itself, so that the library's `atexit` functions can run
    /// and its buffers are written out.
    pub(super) fn wait_for_end(&mut self, timeouts: Timeouts) {
        // No reply is due. The wait ends when the socket closes or the time runs out.
        let _ = self.receive_reply::<()>(self.counter.read(), 0, timeouts);
    }

    /// Kills the helper and its group, and returns its exit status. A helper that had already died
    /// keeps the status that it died with.
    fn kill(&mut self) -> Option<ExitStatus> {
        if let Some(group) = self.group.take() {
            group.kill();
            let _ = self.child.kill();
        }
        let status = self.child.wait().ok();
        let _ = self.output_logged.recv_timeout(OUTPUT_TIMEOUT);
        status
    }

    fn kill_and_explain(&mut self, error: &io::Error) -> String {
        match (self.kill().map(helper::end_of), error.kind()) {
            (Some(End::Exited(code)), _) => format!("called exit({code})"),
            (Some(End::Crashed(signal)), _) => format!("crashed with {signal}"),
            (_, ErrorKind::TimedOut) => error.to_string(),
            (_, ErrorKind::WouldBlock) => "hung".into(),
            (_, ErrorKind::InvalidData) => DAMAGED_REPLY.into(),
            _ => "was killed (possibly because memory ran out), or closed its own connection to \
                the agent,"
                .into(),
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.kill();
    }
}

fn parse_json<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    serde_json::from_slice(json).map_err(|_| ErrorKind::InvalidData.into())
}

/// Starts a thread that logs what the helper prints. The channel closes when that thread ends.
fn log_output(name: &str, output: PipeReader) -> io::Result<mpsc::Receiver<()>> {
    let name = name.to_owned();
    let span = tracing::Span::current();
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().name("exit output".into()).spawn(move || {
        // The sender is dropped last, after the logger has reported the lines that it suppressed.
        let _sender = sender;
        let _span = span.entered();
        let logger = ExitLogger::for_printed_output(&name);
        let mut output = BufReader::new(output);
        let mut line = Vec::new();
        while let Ok(1..) = output.by_ref().take(MAX_LINE).read_until(b'\n', &mut line) {
            logger.log(xmitq_exit::abi::INFO, String::from_utf8_lossy(&line).trim_end());
            line.clear();
        }
    })?;
    Ok(receiver)
}
