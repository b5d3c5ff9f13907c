//! A TCP proxy that holds all bytes for a set time, as a long line does.

use crate::Outcome;
use crate::failure::cannot;
use crate::lab::Pair;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Proxy {
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    connections: AtomicU64,
    is_closed: AtomicBool,
}

impl Proxy {
    /// Has LONDON, which must not run yet, call PARIS through a new proxy.
    pub fn before(pair: &Pair, rtt: Duration) -> Outcome<Self> {
        let proxy = Self::start(pair.address, rtt / 2).map_err(cannot("start a proxy"))?;
        let quoted = |address: SocketAddr| format!("\"{address}\"");
        pair.london.edit(|text| text.replace(&quoted(pair.address), &quoted(proxy.address)))?;
        Ok(proxy)
    }

    fn start(target: SocketAddr, delay: Duration) -> io::Result<Self> {
        // The target does not listen yet, so the system could give the proxy its port.
        let _held = TcpListener::bind(target);
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, state) = (listener.local_addr()?, Arc::<State>::default());
        let shared = state.clone();
        thread::Builder::new().spawn(move || {
            let calls = listener.incoming().flatten();
            for caller in calls.take_while(|_| !shared.is_closed.load(Ordering::Relaxed)) {
                shared.connections.fetch_add(1, Ordering::Relaxed);
                // The caller finds its connection closed, and says so.
                let _ = TcpStream::connect(target).and_then(|called| {
                    carry(caller.try_clone()?, called.try_clone()?, delay)?;
                    carry(called, caller, delay)
                });
            }
        })?;
        Ok(Self { address, state })
    }

    pub fn connections(&self) -> u64 {
        self.state.connections.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::Relaxed);
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

/// The channel's window bounds what waits here.
fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (line, waiting) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(len @ 1..) = from.read(&mut buffer)
            && line.send((Instant::now() + delay, buffer[..len].to_vec())).is_ok()
        {}
    })?;
    let write = move || {
        let _ = waiting.iter().try_for_each(|(due, bytes): (Instant, Vec<u8>)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Write)
    };
    thread::Builder::new().spawn(write).map(drop)
}
