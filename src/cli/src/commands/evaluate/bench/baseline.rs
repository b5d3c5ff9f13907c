//! Measures a bare disk sync and a bare round trip on this machine, with no agent involved.

use super::report::percentile;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};
use xmitq_platform::files::FileExt;

const BLOCK: usize = 4096;

/// How many times a probe is tried, and how long the machine is idle before each.
#[derive(Clone, Copy)]
pub struct Probe {
    pub tries: u64,
    pub rest: Duration,
}

impl Probe {
    fn median(self, mut step: impl FnMut(u64) -> io::Result<()>) -> io::Result<Duration> {
        let mut times = Vec::new();
        for number in 0..self.tries {
            std::thread::sleep(self.rest);
            let started = Instant::now();
            step(number)?;
            times.push(started.elapsed());
        }
        Ok(percentile(&times, 50))
    }

    /// Times the cheapest kind of sync, which rewrites one block that the file already has.
    pub fn sync(self, dir: &Path) -> io::Result<Duration> {
        let mut file = tempfile::tempfile_in(dir)?;
        for _ in 0..self.tries {
            file.write_all(&[0; BLOCK])?;
        }
        file.sync_all()?;
        self.median(|number| {
            file.write_all_at(&[1; BLOCK], number * BLOCK as u64).and_then(|()| file.sync_data())
        })
    }

    /// Times one byte's round trip between two threads over TCP.
    pub fn round_trip(self) -> io::Result<Duration> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut near = TcpStream::connect(listener.local_addr()?)?;
        let (far, _) = listener.accept()?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        std::thread::Builder::new().spawn(move || io::copy(&mut &far, &mut &far))?;
        self.median(|_| near.write_all(&[0]).and_then(|()| near.read_exact(&mut [0])))
    }
}
