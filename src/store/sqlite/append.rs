//! Writing contents to a file so that the disk works while the next are still being written.

use bytes::Bytes;
use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::sync::mpsc::sync_channel;
use std::thread;

/// The disk is set to work after each stretch of this many bytes.
const STRETCH: usize = 512 << 10;

/// Returns the CRC-32 of each. With `sync`, they are on disk by then.
pub fn write(file: &File, contents: &[Bytes], sync: bool) -> io::Result<Vec<u32>> {
    let is_long = contents.iter().map(Bytes::len).sum::<usize>() > 2 * STRETCH;
    let crcs = match sync && is_long {
        true => write_while_syncing(file, contents)?,
        false => write_in_stretches(file, contents, || {})?,
    };
    if sync { file.sync_data().map(|()| crcs) } else { Ok(crcs) }
}

/// The system reports a failed write to one sync alone, so the errors of these count too.
fn write_while_syncing(file: &File, contents: &[Bytes]) -> io::Result<Vec<u32>> {
    thread::scope(|scope| {
        let (nudge, nudges) = sync_channel(0);
        let syncer = thread::Builder::new()
            .spawn_scoped(scope, move || nudges.iter().try_for_each(|()| file.sync_data()))?;
        let crcs = write_in_stretches(file, contents, move || nudge.try_send(()).unwrap_or(()));
        syncer.join().unwrap_or_else(|_| Err(io::Error::other("a sync panicked"))).and(crcs)
    })
}

/// Calls `between` after each stretch but the last.
fn write_in_stretches(
    mut file: &File,
    contents: &[Bytes],
    between: impl Fn(),
) -> io::Result<Vec<u32>> {
    let (mut crcs, mut stretch, mut len) = (Vec::with_capacity(contents.len()), Vec::new(), 0);
    for content in contents {
        let mut crc = crc32fast::Hasher::new();
        for piece in content.chunks(STRETCH) {
            if len >= STRETCH {
                write_all(&mut file, &mut stretch)?;
                stretch.clear();
                len = 0;
                between();
            }
            crc.update(piece);
            stretch.push(IoSlice::new(piece));
            len += piece.len();
        }
        crcs.push(crc.finalize());
    }
    write_all(&mut file, &mut stretch).map(|()| crcs)
}

fn write_all(file: &mut impl Write, mut slices: &mut [IoSlice]) -> io::Result<()> {
    while !slices.is_empty() {
        match file.write_vectored(slices) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut slices, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
