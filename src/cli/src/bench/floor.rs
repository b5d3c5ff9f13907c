//! What a sync and a round trip take on this machine with no agent in the way.

use super::report::percentile;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};
use xmitq_platform::files::FileExt;

const BLOCK: usize = 4096;

/// How many times a probe is tried, and how long the machine rests before each.
#[derive(Clone, Copy)]
pub struct Pace {
    pub tries: u64,
    pub rest: Duration,
}

impl Pace {
    fn median(self, mut step: impl FnMut(u64) -> io::Result<()>) -> io::Result<Duration> {
        let timed = |number| {
            std::thread::sleep(self.rest);
            let started = Instant::now();
            step(number).map(|()| started.elapsed())
        };
        Ok(percentile(&(0..self.tries).map(timed).collect::<io::Result<Vec<_>>>()?, 50))
    }

    /// The cheapest kind: of one block that the file already has.
    pub fn sync(self, dir: &Path) -> io::Result<Duration> {
        let mut file = tempfile::tempfile_in(dir)?;
        (0..self.tries).try_for_each(|_| file.write_all(&[0; BLOCK]))?;
        file.sync_all()?;
        self.median(|number| {
            file.write_all_at(&[1; BLOCK], number * BLOCK as u64).and_then(|()| file.sync_data())
        })
    }

    /// Of one byte, between two threads over TCP.
    pub fn round_trip(self) -> io::Result<Duration> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut near = TcpStream::connect(listener.local_addr()?)?;
        let (far, _) = listener.accept()?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        std::thread::Builder::new().spawn(move || io::copy(&mut &far, &mut &far))?;
        self.median(|_| near.write_all(&[0]).and_then(|()| near.read_exact(&mut [0])))
    }
}
