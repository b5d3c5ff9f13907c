//! Hands messages to a pipe, so that only those that its reader has taken are removed.
//!
//! A reader such as `head` reads everything in the pipe, and drops what it does not need. The pipe
//! therefore holds one message at a time. Only a reader that has proved fast gets several at once.
//! Those count as taken when it comes back for more, and are delivered again if it leaves first.

use crate::blocking::Progress;
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};
use xmitq_platform::output::{has_reader, unread, wait_until_read};

/// This many messages go one at a time, however fast the reader is.
const WARM_UP_MESSAGES: usize = 1000;
const MAX_MESSAGES_PER_WRITE: usize = 64;
const MAX_BYTES_PER_WRITE: usize = 32 << 10;
/// If a reader needs longer than this for a message, waiting for each one costs little.
const SLOW_READ: Duration = Duration::from_millis(1);

/// After an interruption, the reader has this long to take what is in the pipe.
const GRACE: Duration = Duration::from_secs(1);

pub struct Pipe {
    file: File,
    /// How many messages the reader has read in all.
    read: usize,
    /// How many messages the next write may hold.
    messages_per_write: usize,
}

impl Pipe {
    pub fn new(file: File) -> Self {
        Self { file, read: 0, messages_per_write: 1 }
    }

    /// Writes the batch. `progress` says how far the reader got, even after a failure or an
    /// interruption.
    pub fn hand_over<T>(
        &mut self,
        batch: &[T],
        format: impl Fn(&T, &mut Vec<u8>) -> io::Result<()>,
        is_interrupted: impl Fn() -> bool,
        progress: &mut Progress,
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        while progress.seen < batch.len() {
            let is_stopping = is_interrupted();
            if is_stopping && progress.taken == progress.seen {
                break;
            }
            // The last message goes by itself, so that none is left in question at the end.
            let rest = &batch[progress.seen..];
            let max_count =
                if is_stopping { 1 } else { self.messages_per_write.min(rest.len() - 1).max(1) };
            let mut count = 0;
            buffer.clear();
            while count < max_count && buffer.len() < MAX_BYTES_PER_WRITE {
                format(&rest[count], &mut buffer)?;
                count += 1;
            }
            let started = Instant::now();
            let mut written = 0;
            let should_give_up = |waited| waited > GRACE && is_interrupted();
            let handed = self.write(&buffer, &mut written);
            if let Err(error) = handed.and_then(|()| wait_until_read(&self.file, should_give_up)) {
                let has_begun = written > unread(&self.file).unwrap_or(0);
                if has_begun {
                    progress.taken = progress.seen;
                }
                // A reader that is still there may yet read what is in the pipe.
                if has_begun || error.kind() == io::ErrorKind::Interrupted {
                    progress.seen += count;
                }
                return Err(error);
            }
            progress.taken = progress.seen + usize::from(count == 1);
            progress.seen += count;
            self.read += count;
            let is_fast =
                self.read >= WARM_UP_MESSAGES && started.elapsed() < SLOW_READ * count as u32;
            self.messages_per_write =
                if is_fast { MAX_MESSAGES_PER_WRITE.min(2 * self.messages_per_write) } else { 1 };
        }
        Ok(())
    }

    /// Unlike `write_all`, this tells how much was `written` before a failure.
    fn write(&mut self, bytes: &[u8], written: &mut usize) -> io::Result<()> {
        if bytes.is_empty() && !has_reader(&self.file)? {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        while *written < bytes.len() {
            match self.file.write(&bytes[*written..]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(more) => *written += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
