//! Writing contents to a file so that the disk works while the rest are still being written.

use bytes::Bytes;
use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::thread;

/// With fewer bytes, a second sync costs more than it saves.
const OVERLAP_FROM: usize = 1 << 20;

/// Returns the CRC-32 of each. With `sync`, they are on disk by then.
pub fn write(file: &File, contents: &[Bytes], sync: bool) -> io::Result<Vec<u32>> {
    let is_long = contents.iter().map(Bytes::len).sum::<usize>() >= OVERLAP_FROM;
    let crcs = match contents.split_at(contents.len() / 3) {
        (first @ [_, ..], rest) if sync && is_long => {
            [write_all(file, first)?, write_during_a_sync(file, rest)?].concat()
        }
        _ => write_all(file, contents)?,
    };
    if sync { file.sync_data().map(|()| crcs) } else { Ok(crcs) }
}

/// It is this thread that syncs: on a busy machine a new one may not run until this one waits.
fn write_during_a_sync(file: &File, contents: &[Bytes]) -> io::Result<Vec<u32>> {
    thread::scope(|scope| {
        let writer = thread::Builder::new().spawn_scoped(scope, || write_all(file, contents))?;
        file.sync_data()?;
        writer.join().unwrap_or_else(|_| Err(io::Error::other("a write panicked")))
    })
}

fn write_all(mut file: &File, contents: &[Bytes]) -> io::Result<Vec<u32>> {
    let filled = contents.iter().filter(|content| !content.is_empty());
    let mut slices = &mut filled.map(|content| IoSlice::new(content)).collect::<Vec<_>>()[..];
    while !slices.is_empty() {
        match file.write_vectored(slices) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut slices, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(contents.iter().map(|content| crc32fast::hash(content)).collect())
}
