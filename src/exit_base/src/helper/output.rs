//! Logs what a helper prints, and remembers what may explain its death.

use crate::logger::ExitLogger;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::sync::mpsc;
use std::time::Duration;

/// How long the agent waits for the last output of a dead helper. It takes this long only if the
/// helper has left a process behind.
const TIMEOUT: Duration = Duration::from_millis(500);
/// A longer line of output is logged in pieces.
const MAX_LINE: u64 = 1000;
const REMEMBERED_LINES: usize = 3;
/// What runtimes print before they give up for lack of memory.
const SIGNS_OF_NO_MEMORY: [&str; 9] = [
    "Memory allocation still failed",
    "JavaScript heap out of memory",
    "JavaScript out of memory",
    "process out of memory",
    "process OOM",
    "java.lang.OutOfMemoryError",
    "insufficient memory for the Java",
    "std::bad_alloc",
    "memory allocation of",
];
/// Only a stack trace follows such a sign. After more lines than this, the helper has lived on.
const MAX_LINES_AFTER_SIGN: usize = 100;

/// What a helper has printed.
#[derive(Default)]
pub struct Printed {
    pub first_lines: Vec<String>,
    pub mentions_no_memory: bool,
}

/// A thread that logs a helper's output.
pub struct OutputLog(mpsc::Receiver<Printed>);

impl OutputLog {
    pub fn start(name: &str, output: PipeReader) -> io::Result<Self> {
        let logger = ExitLogger::for_printed_output(name);
        let span = tracing::Span::current();
        let (sender, receiver) = mpsc::channel();
        let run = move || sender.send(span.in_scope(|| log_lines(logger, output)));
        std::thread::Builder::new().name("exit output".into()).spawn(run)?;
        Ok(Self(receiver))
    }

    /// Waits until all the output of a dead helper is in the log.
    pub fn finish(&self) -> Printed {
        self.0.recv_timeout(TIMEOUT).unwrap_or_default()
    }
}

fn log_lines(logger: ExitLogger, output: PipeReader) -> Printed {
    let mut printed = Printed::default();
    let mut output = BufReader::new(output);
    let mut lines_after_sign = usize::MAX;
    let mut bytes = Vec::new();
    while let Ok(1..) = output.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes) {
        let line = String::from_utf8_lossy(&bytes);
        logger.log(xmitq_exit::abi::INFO, line.trim_end());
        let has_sign = SIGNS_OF_NO_MEMORY.iter().any(|sign| line.contains(sign));
        lines_after_sign = if has_sign { 0 } else { lines_after_sign.saturating_add(1) };
        printed.mentions_no_memory = lines_after_sign <= MAX_LINES_AFTER_SIGN;
        if printed.first_lines.len() < REMEMBERED_LINES && !line.trim().is_empty() {
            printed.first_lines.push(line.trim().into());
        }
        bytes.clear();
    }
    printed
}
