//! One file that is arriving: writing its chunks, and checking it once it is whole.

use super::inbox::Inbox;
use super::records::{Key, Partial};
use crate::disk::Hasher;
use crate::protocol::Chunk;
use bytes::Bytes;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::time::Instant;
use xmitq_core::rate_meter::RateMeter;
use xmitq_core::wire::files::{FileState, FileTransfer};
use xmitq_platform::files::FileExt;
use xmitq_platform::{direct, folders, wall_clock};

pub struct Incoming {
    pub record: Partial,
    /// The rename may have happened, in an earlier turn or before a restart.
    pub may_be_placed: bool,
    /// The record counts these chunks already. They are written together, before it is committed.
    unwritten: Vec<Bytes>,
    /// After a restart this lags behind the file, and catches up a little in each turn.
    hasher: Hasher,
    rate: RateMeter,
}

impl Incoming {
    pub fn new(record: Partial) -> Self {
        Self {
            may_be_placed: record.is_placing,
            record,
            unwritten: Vec::new(),
            hasher: Hasher::default(),
            rate: RateMeter::default(),
        }
    }

    pub fn is_behind(&self) -> bool {
        !self.record.is_placing && self.hasher.len < self.record.received
    }

    pub fn row(&self, now: Instant) -> FileTransfer {
        match self.rate.rate(now) {
            0.0 => self.record.row(FileState::Waiting, None),
            rate => self.record.row(FileState::Running, None).at_rate(rate),
        }
    }

    /// The chunk must begin where the previous one ended.
    pub fn accept(&mut self, chunk: Chunk) -> io::Result<()> {
        let record = &mut self.record;
        let len = chunk.data.len() as u64;
        let left = record.version.size - record.received;
        if len > left || chunk.sha256.is_some() != (len == left) {
            return Err(io::Error::other("its parts do not add up to its size"));
        }
        record.received += len;
        record.sha256 = chunk.sha256;
        record.touched = wall_clock();
        self.rate.add(len, Instant::now());
        self.unwritten.push(chunk.data);
        Ok(())
    }

    /// Writes the accepted chunks, and hashes what it can. `budget` is how many more bytes this
    /// turn may read back.
    pub fn write_and_hash(&mut self, inbox: &Inbox, budget: &mut u64) -> io::Result<()> {
        let key = Key::of(&self.record.ticket);
        let chunks = std::mem::take(&mut self.unwritten);
        if !chunks.is_empty() {
            let offset = self.record.received - chunks.iter().map(Bytes::len).sum::<usize>() as u64;
            inbox.check_room(self.record.version.size - offset)?;
            let file = inbox.reopen(&key)?;
            // Writing beyond the end would hide that another program has cut the file short.
            if file.metadata()?.len() < offset {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            if !write_directly(&file, offset, &chunks)? {
                write_through_cache(&inbox.reopen(&key)?, offset, &chunks)?;
            }
            if self.hasher.len == offset {
                chunks.iter().for_each(|chunk| self.hasher.update(chunk));
            }
        }
        if self.is_behind() {
            let len = (self.record.received - self.hasher.len).min(*budget);
            *budget -= len;
            self.hasher.read_to(&inbox.reopen(&key)?, self.hasher.len + len)?;
        }
        Ok(())
    }

    /// Checks a file that is whole and hashed, and records the intent to give it its name.
    pub fn prepare_to_place(&mut self, inbox: &Inbox) -> io::Result<()> {
        let record = &mut self.record;
        if Some(self.hasher.finish()) != record.sha256 {
            return Err(io::Error::other(
                "its SHA-256 differs from the sender's; either the file changed while it was \
                 read, or an exit or a program altered it",
            ));
        }
        let file = inbox.reopen(&Key::of(&record.ticket))?;
        if file.metadata()?.len() != record.version.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        file.set_modified(record.version.modified_time())?;
        record.is_placing = true;
        record.root_id = inbox.id;
        Ok(())
    }
}

/// Writes a long run of whole blocks without the system's cache, and returns whether it did.
fn write_directly(file: &File, offset: u64, chunks: &[Bytes]) -> io::Result<bool> {
    let len: usize = chunks.iter().map(Bytes::len).sum();
    let is_aligned =
        offset.is_multiple_of(direct::BLOCK as u64) && len.is_multiple_of(direct::BLOCK);
    if len < direct::MIN_LEN || !is_aligned || !folders::bypass_cache(file) {
        return Ok(false);
    }
    match direct::write(file, offset, chunks) {
        // A file system whose blocks are larger than ours refuses the write as invalid.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(false),
        written => written.map(|()| true),
    }
}

fn write_through_cache(file: &File, mut offset: u64, chunks: &[Bytes]) -> io::Result<()> {
    for chunk in chunks {
        file.write_all_at(chunk, offset)?;
        offset += chunk.len() as u64;
    }
    Ok(())
}
