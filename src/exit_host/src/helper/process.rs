//! Starting a helper, waiting for its replies, and finding out how it failed.

use super::patience::Patience;
use super::talk::{self, Listener, Order};
use crate::loading::{About, LoadError, private_copy};
use crate::voice::Voice;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use xmitq_core::message::text::clipped;
use xmitq_core::wire::{Chunks, RawFrame};
use xmitq_platform::files::FileExt;
use xmitq_platform::helper::{self, Group, Socket};
use xmitq_platform::{End, library};

/// How often a wait looks at the counter, at the least.
const TICK: Duration = Duration::from_millis(200);
/// For the last of what a dead helper printed. Only a process that it left behind takes this long.
const LAST_WORDS: Duration = Duration::from_millis(500);
const MAX_LINE: u64 = 1000;

/// Dropping it kills the process, and any that it has started.
pub struct Helper {
    voice: Voice,
    child: Child,
    /// None once it has been killed.
    group: Option<Group>,
    socket: Socket,
    listener: Listener,
    counter: File,
    pub(super) timeout: Duration,
    /// Closed once all that it printed is in the log.
    printing: mpsc::Receiver<()>,
    /// That of the library's copy, where it cannot go sooner.
    folder: Option<tempfile::TempDir>,
}

/// How a helper failed. It is dead by now.
pub struct Death {
    /// Such as "crashed with SIGSEGV".
    pub what: String,
    /// Which of this order's calls it was in, if any.
    pub call: Option<usize>,
}

impl Helper {
    pub fn start(
        name: &str,
        library: &[u8],
        shown: &str,
        timeout: Duration,
    ) -> Result<(Self, Option<About>), LoadError> {
        let (folder, copy) = private_copy(library)?;
        let mut helper = Self::spawn(name, &copy, timeout)
            .map_err(|error| LoadError::NoHelper(error.to_string()))?;
        let order = Order::Load { shown: shown.into() };
        let loaded = helper.ask(&order, Chunks::default(), 0, Patience::capped(timeout, None));
        helper.folder = (!library::CAN_BE_DELETED_IN_USE).then_some(folder);
        let (about, _): (Result<_, _>, _) = loaded.map_err(|death| LoadError::Died(death.what))?;
        Ok((helper, about?))
    }

    fn spawn(name: &str, copy: &Path, timeout: Duration) -> io::Result<Self> {
        let mut counter = File::create_new(copy.with_file_name(talk::COUNTER))?;
        counter.write_all(&0u64.to_ne_bytes())?;
        let ((socket, theirs), (printed, output)) = (helper::socket_pair()?, io::pipe()?);
        socket.set_read_timeout(Some(TICK.min(timeout / 4)))?;
        socket.set_write_timeout(Some(Patience::capped(timeout, None).between_calls()))?;
        let printing = log_prints(name, printed)?;
        let mut command = helper::this_program()?;
        command
            .args(["exit-helper", "--", name])
            .arg(copy)
            .stdout(output.try_clone()?)
            .stderr(output);
        let (child, group) = helper::spawn(command, theirs)?;
        let (voice, listener) = (Voice::logging(name), Listener::new());
        Ok(Self {
            voice,
            child,
            group: Some(group),
            socket,
            listener,
            counter,
            timeout,
            printing,
            folder: None,
        })
    }

    /// Returns the reply, and the items that came with it, which may be up to `max_items`.
    pub(super) fn ask<R: DeserializeOwned>(
        &mut self,
        order: &impl serde::Serialize,
        items: Chunks,
        max_items: usize,
        patience: Patience,
    ) -> Result<(R, Vec<Bytes>), Death> {
        let before = self.count();
        let said = talk::say(&self.socket, items, talk::WORDS, order);
        said.and_then(|()| self.hear(before, max_items, patience)).map_err(|error| {
            let what = self.autopsy(&error);
            let steps = self.count().wrapping_sub(before);
            Death { what, call: (steps % 2 == 1).then_some(steps as usize / 2) }
        })
    }

    /// The timeout is for each call, however many a batch has.
    fn hear<R: DeserializeOwned>(
        &mut self,
        mut count: u64,
        max_items: usize,
        patience: Patience,
    ) -> io::Result<(R, Vec<Bytes>)> {
        let (mut items, mut since) = (Vec::new(), Instant::now());
        let garbled = |_| io::Error::from(io::ErrorKind::InvalidData);
        loop {
            match self.listener.next(&self.socket)? {
                Some(RawFrame { kind: talk::WORDS, fields }) => {
                    return Ok((serde_json::from_slice(&fields).map_err(garbled)?, items));
                }
                // A copy, so that one item does not keep alive all that was read with it.
                Some(RawFrame { kind: talk::ITEM, fields }) if items.len() < max_items => {
                    items.push(Bytes::copy_from_slice(&fields));
                }
                Some(RawFrame { kind: talk::LOG, fields }) => {
                    let (level, text): (_, String) =
                        serde_json::from_slice(&fields).map_err(garbled)?;
                    self.voice.say(level, &clipped(&text));
                }
                Some(_) => return Err(io::ErrorKind::InvalidData.into()),
                None => match self.count() {
                    now if now != count => (count, since) = (now, Instant::now()),
                    _ => {
                        if let Some(what) = patience.exceeded(since, count % 2 == 1) {
                            return Err(io::Error::new(io::ErrorKind::TimedOut, what));
                        }
                    }
                },
            }
        }
    }

    /// Lets it run what the library has registered for its exit, such as writing buffers out.
    pub(super) fn await_exit(&mut self, patience: Patience) {
        let _ = self.hear::<()>(self.count(), 0, patience);
    }

    fn count(&self) -> u64 {
        let mut bytes = [0; 8];
        self.counter.read_exact_at(&mut bytes, 0).map_or(0, |()| u64::from_ne_bytes(bytes))
    }

    /// One that had already died keeps the status that it died with.
    fn kill(&mut self) -> Option<ExitStatus> {
        if let Some(group) = self.group.take() {
            group.kill();
            let _ = self.child.kill();
        }
        let status = self.child.wait().ok();
        let _ = self.printing.recv_timeout(LAST_WORDS);
        status
    }

    fn autopsy(&mut self, error: &io::Error) -> String {
        match (self.kill().map(helper::end_of), error.kind()) {
            (Some(End::Exited(code)), _) => format!("called exit({code})"),
            (Some(End::Crashed(how)), _) => format!("crashed with {how}"),
            (_, io::ErrorKind::TimedOut) => error.to_string(),
            (_, io::ErrorKind::WouldBlock) => "hung".into(),
            (_, io::ErrorKind::InvalidData) => GARBLED.into(),
            _ => "was killed, perhaps for lack of memory, or closed its helper's socket".into(),
        }
    }
}

pub(super) const GARBLED: &str = "damaged its helper's reply";

impl Drop for Helper {
    fn drop(&mut self) {
        self.kill();
    }
}

fn log_prints(name: &str, printed: PipeReader) -> io::Result<mpsc::Receiver<()>> {
    let (name, span, (open, closed)) = (name.to_owned(), tracing::Span::current(), mpsc::channel());
    std::thread::Builder::new().name("exit output".into()).spawn(move || {
        let (_open, _span, mut printed) = (open, span.entered(), BufReader::new(printed));
        let (voice, mut line) = (Voice::printing(&name), Vec::new());
        while let Ok(1..) = printed.by_ref().take(MAX_LINE).read_until(b'\n', &mut line) {
            voice.say(xmitq_exit::abi::INFO, String::from_utf8_lossy(&line).trim_end());
            line.clear();
        }
    })?;
    Ok(closed)
}
