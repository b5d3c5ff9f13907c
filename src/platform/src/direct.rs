//! Reading and writing large runs of bytes without the system's cache.
//!
//! To give a large backlog or file new pages in the cache takes more processor time than all the
//! rest of a transfer, and pushes out what other programs have cached. Such reads and writes must
//! begin and end at the edges of blocks, both in the file and in memory.

use crate::files::FileExt;
use bytes::Bytes;
use std::fs::File;
use std::io;

pub const BLOCK: usize = 4096;
/// Fewer bytes than this go through the cache, so that they need not wait for the disk.
pub const MIN_LEN: usize = 512 << 10;
const MAX_WRITE_LEN: usize = 4 << 20;

/// Writes the contents end to end at `offset`, which is the start of a block, and fills their last
/// block with zeros.
pub fn write(file: &File, mut offset: u64, contents: &[Bytes]) -> io::Result<()> {
    let mut buffer = Vec::<u8>::with_capacity(BLOCK + MAX_WRITE_LEN);
    let start = buffer.as_ptr().align_offset(BLOCK);
    buffer.resize(start, 0);
    for content in contents {
        let mut rest = &content[..];
        while !rest.is_empty() {
            let room = start + MAX_WRITE_LEN - buffer.len();
            let (part, later) = rest.split_at(rest.len().min(room));
            buffer.extend_from_slice(part);
            rest = later;
            if part.len() == room {
                file.write_all_at(&buffer[start..], offset)?;
                offset += MAX_WRITE_LEN as u64;
                buffer.truncate(start);
            }
        }
    }
    buffer.resize(start + (buffer.len() - start).next_multiple_of(BLOCK), 0);
    file.write_all_at(&buffer[start..], offset)
}

/// Reads exactly `len` bytes, in a file that has the whole of their last block.
pub fn read(file: &File, offset: u64, len: usize) -> io::Result<Bytes> {
    let skipped = (offset % BLOCK as u64) as usize;
    let whole_len = (skipped + len).next_multiple_of(BLOCK);
    let mut buffer = vec![0; BLOCK + whole_len];
    let start = buffer.as_ptr().align_offset(BLOCK);
    file.read_exact_at(&mut buffer[start..][..whole_len], offset - skipped as u64)?;
    Ok(Bytes::from(buffer).slice(start + skipped..start + skipped + len))
}
