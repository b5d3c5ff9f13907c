//! A TCP proxy that delays all bytes by a fixed time, as a long link does.

use crate::commands::evaluate::testbed::AgentPair;
use crate::failure::{Outcome, cannot};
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
    /// Makes LONDON, which must not be running yet, connect to PARIS through a new proxy.
    pub fn insert(pair: &AgentPair, rtt: Duration) -> Outcome<Self> {
        let proxy = Self::start(pair.address, rtt / 2).map_err(cannot("start a proxy"))?;
        let quoted = |address: SocketAddr| format!("\"{address}\"");
        pair.london
            .edit_config(|text| text.replace(&quoted(pair.address), &quoted(proxy.address)))?;
        Ok(proxy)
    }

    fn start(target: SocketAddr, delay: Duration) -> io::Result<Self> {
        // The target does not listen yet, so the system could give the proxy its port.
        let _held = TcpListener::bind(target);
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let state = Arc::<State>::default();
        let shared = state.clone();
        thread::Builder::new().spawn(move || {
            let connections = listener.incoming().flatten();
            for client in connections.take_while(|_| !shared.is_closed.load(Ordering::Relaxed)) {
                shared.connections.fetch_add(1, Ordering::Relaxed);
                // After a failure, the client finds its connection closed and reports that.
                let _ = TcpStream::connect(target).and_then(|server| {
                    forward(client.try_clone()?, server.try_clone()?, delay)?;
                    forward(server, client, delay)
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

/// Forwards one direction. The channel's window limits how much can wait here.
fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (delayed, waiting) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(len @ 1..) = from.read(&mut buffer)
            && delayed.send((Instant::now() + delay, buffer[..len].to_vec())).is_ok()
        {}
    })?;
    let write = move || {
        let _ = waiting.iter().try_for_each(|(due, bytes): (Instant, Vec<u8>)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Write)
    };
    thread::Builder::new().spawn(write)?;
    Ok(())
}
