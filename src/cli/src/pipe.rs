//! Handing messages to a pipe, so that only what its reader has taken is removed.
//!
//! A reader such as `head` reads all that is in the pipe, and drops what it does not want. So the
//! pipe holds one message at a time. Only a reader that has proved fast is given several at once,
//! and those count as taken when it comes back for more. If it leaves first, they come again.

use super::blocking::Progress;
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};
use xmitq_platform::output::{has_reader, unread, wait_until_read};

/// So many messages go one at a time, however fast the reader is.
const SINGLY: usize = 1000;
const MAX_TOGETHER: usize = 64;
const MAX_TOGETHER_BYTES: usize = 32 << 10;
/// For a reader that takes longer than this over a message, waiting for each costs little.
const SLOW: Duration = Duration::from_millis(1);

/// After an interruption, the reader has this long to take what is in the pipe.
const GRACE: Duration = Duration::from_secs(1);

pub struct Pipe {
    file: File,
    /// How many messages the reader has read in all.
    read: usize,
    /// How many messages the next write may hold.
    together: usize,
}

impl Pipe {
    pub fn new(file: File) -> Self {
        Self { file, read: 0, together: 1 }
    }

    /// `progress` says how far the reader has got, also after a failure or an interruption.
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
            // The last message goes alone, so that none is left in question at the end.
            let rest = &batch[progress.seen..];
            let most = if is_stopping { 1 } else { self.together.min(rest.len() - 1).max(1) };
            let mut count = 0;
            buffer.clear();
            while count < most && buffer.len() < MAX_TOGETHER_BYTES {
                format(&rest[count], &mut buffer)?;
                count += 1;
            }
            let started = Instant::now();
            let mut written = 0;
            let gives_up = |waited| waited > GRACE && is_interrupted();
            let handed = self.write(&buffer, &mut written);
            if let Err(error) = handed.and_then(|()| wait_until_read(&self.file, gives_up)) {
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
            let is_fast = self.read >= SINGLY && started.elapsed() < SLOW * count as u32;
            self.together = if is_fast { MAX_TOGETHER.min(2 * self.together) } else { 1 };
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
