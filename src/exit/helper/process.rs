//! Starting a helper, waiting for its replies, and finding out how it failed.

use super::patience::Patience;
use super::talk::{self, Listener, Order};
use crate::exit::loading::{About, LoadError, private_copy};
use crate::exit::voice::Voice;
use crate::message::text::clipped;
use crate::wire::{Chunks, RawFrame};
use bytes::Bytes;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How often a wait looks at the counter, at the least.
const TICK: Duration = Duration::from_millis(200);
/// For the last of what a dead helper printed. Only a process that it left behind takes this long.
const LAST_WORDS: Duration = Duration::from_millis(500);
const MAX_LINE: u64 = 1000;

/// Dropping it kills the process, and any that it has started.
pub struct Helper {
    voice: Voice,
    child: Child,
    ended: bool,
    socket: UnixStream,
    listener: Listener,
    counter: File,
    pub(super) timeout: Duration,
    /// Closed once all that it printed is in the log.
    printing: mpsc::Receiver<()>,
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
    ) -> Result<(Self, About), LoadError> {
        let (_folder, copy) = private_copy(library)?;
        let mut helper = Self::spawn(name, &copy, timeout)
            .map_err(|error| LoadError::NoHelper(error.to_string()))?;
        let order = Order::Load { shown: shown.into() };
        let loaded = helper.ask(&order, Chunks::default(), 0, Patience::capped(timeout, None));
        let (about, _): (Result<_, _>, _) = loaded.map_err(|death| LoadError::Died(death.what))?;
        Ok((helper, about?))
    }

    fn spawn(name: &str, copy: &Path, timeout: Duration) -> io::Result<Self> {
        let mut counter = File::create_new(copy.with_file_name(talk::COUNTER))?;
        counter.write_all(&0u64.to_ne_bytes())?;
        let ((socket, theirs), (printed, output)) = (UnixStream::pair()?, io::pipe()?);
        socket.set_read_timeout(Some(TICK.min(timeout / 4)))?;
        socket.set_write_timeout(Some(Patience::capped(timeout, None).between_calls()))?;
        let printing = log_prints(name, printed)?;
        // On Linux this is the running program, even after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let child = Command::new(program)
            .arg0("xmitq")
            .args(["exit-helper", "--", name])
            .arg(copy)
            .stdin(OwnedFd::from(theirs))
            .stdout(output.try_clone()?)
            .stderr(output)
            // A group of its own can be killed whole, and does not hear the terminal's Ctrl-C.
            .process_group(0)
            .spawn()?;
        let (voice, listener) = (Voice::logging(name), Listener::new());
        Ok(Self { voice, child, ended: false, socket, listener, counter, timeout, printing })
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
        // Before the wait, since the number may be another's after it.
        if !std::mem::replace(&mut self.ended, true) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
        }
        let status = self.child.wait().ok();
        let _ = self.printing.recv_timeout(LAST_WORDS);
        status
    }

    fn autopsy(&mut self, error: &io::Error) -> String {
        let status = self.kill();
        let signal = status.and_then(|status| status.signal());
        match (status.and_then(|status| status.code()), signal, error.kind()) {
            (Some(code), ..) => format!("called exit({code})"),
            (_, Some(signal), _) if signal != Signal::KILL.as_raw() => {
                format!("crashed with {}", signal_name(signal))
            }
            (.., io::ErrorKind::TimedOut) => error.to_string(),
            (.., io::ErrorKind::WouldBlock) => "hung".into(),
            (.., io::ErrorKind::InvalidData) => GARBLED.into(),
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

fn signal_name(raw: i32) -> String {
    let names = [
        (Signal::SEGV, "SIGSEGV, a segmentation fault,"),
        (Signal::ABORT, "SIGABRT, an abort,"),
        (Signal::BUS, "SIGBUS"),
        (Signal::FPE, "SIGFPE"),
        (Signal::ILL, "SIGILL"),
        (Signal::TRAP, "SIGTRAP"),
        (Signal::TERM, "SIGTERM"),
    ];
    let known = names.iter().find(|(signal, _)| signal.as_raw() == raw);
    known.map_or(format!("signal {raw}"), |(_, name)| (*name).into())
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
