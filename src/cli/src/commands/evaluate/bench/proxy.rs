//! A TCP proxy that stands in for a link that is long, slow or often cut.

use crate::commands::evaluate::testbed::AgentPair;
use crate::failure::{Outcome, cannot};
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// A slow link carries the bytes in packets of this size.
const PACKET_SIZE: usize = 1448;

/// What the link does to each direction of each connection. The default is a perfect link.
#[derive(Clone, Copy, Default)]
pub struct Impairments {
    pub round_trip: Duration,
    /// The bytes per second. Bytes that come faster wait in a buffer with no limit, which is the
    /// worst case for an urgent message.
    pub rate: Option<u64>,
    /// A connection is cut once it has carried this many bytes in one direction.
    pub cut_after: Option<u64>,
}

/// What the link has carried, over all of its connections.
#[derive(Clone, Copy)]
pub struct Usage {
    pub bytes_to_paris: u64,
    pub bytes_to_london: u64,
    /// The number of reads in both directions. On a quiet link, each is one packet.
    pub reads: u64,
}

pub struct Proxy {
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    impairments: Impairments,
    connections: AtomicU64,
    /// The bytes that have been delivered to PARIS, and to LONDON.
    bytes: [AtomicU64; 2],
    reads: AtomicU64,
    is_rate_lifted: AtomicBool,
    is_closed: AtomicBool,
}

impl Proxy {
    /// Makes LONDON, which must not be running yet, connect to PARIS through a new proxy.
    pub fn insert(pair: &AgentPair, impairments: Impairments) -> Outcome<Self> {
        let proxy = Self::start(pair.address, impairments).map_err(cannot("start a proxy"))?;
        let quoted = |address: SocketAddr| format!("\"{address}\"");
        pair.london
            .edit_config(|text| text.replace(&quoted(pair.address), &quoted(proxy.address)))?;
        Ok(proxy)
    }

    fn start(target: SocketAddr, impairments: Impairments) -> io::Result<Self> {
        // The target does not listen yet, so the system could give the proxy its port.
        let _held = TcpListener::bind(target);
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let state = Arc::new(State { impairments, ..State::default() });
        let shared = state.clone();
        thread::Builder::new().spawn(move || {
            let connections = listener.incoming().flatten();
            for client in connections.take_while(|_| !shared.is_closed.load(Ordering::Relaxed)) {
                shared.connections.fetch_add(1, Ordering::Relaxed);
                // After a failure, the client finds its connection closed and reports that.
                let _ = TcpStream::connect(target).and_then(|server| {
                    forward(client.try_clone()?, server.try_clone()?, &shared, 0)?;
                    forward(server, client, &shared, 1)
                });
            }
        })?;
        Ok(Self { address, state })
    }

    pub fn connections(&self) -> u64 {
        self.state.connections.load(Ordering::Relaxed)
    }

    pub fn usage(&self) -> Usage {
        let [bytes_to_paris, bytes_to_london] =
            self.state.bytes.each_ref().map(|bytes| bytes.load(Ordering::Relaxed));
        Usage { bytes_to_paris, bytes_to_london, reads: self.state.reads.load(Ordering::Relaxed) }
    }

    /// Lets the link run at full speed from now on.
    pub fn lift_rate(&self) {
        self.state.is_rate_lifted.store(true, Ordering::Relaxed);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::Relaxed);
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

/// Forwards one direction. The channel's window limits how much can wait here.
fn forward(
    mut from: TcpStream,
    to: TcpStream,
    state: &Arc<State>,
    direction: usize,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (delayed, waiting) = mpsc::channel();
    let reader_state = state.clone();
    thread::Builder::new().spawn(move || {
        let delay = reader_state.impairments.round_trip / 2;
        let mut buffer = vec![0; 256 << 10];
        while let Ok(len @ 1..) = from.read(&mut buffer)
            && delayed.send((Instant::now() + delay, buffer[..len].to_vec())).is_ok()
        {
            reader_state.reads.fetch_add(1, Ordering::Relaxed);
        }
    })?;
    let mut writer =
        Writer { to, state: state.clone(), direction, carried: 0, busy_until: Instant::now() };
    thread::Builder::new().spawn(move || {
        let _ = waiting
            .iter()
            .try_for_each(|(due, bytes): (Instant, Vec<u8>)| writer.write(due, &bytes));
        writer.to.shutdown(Shutdown::Write)
    })?;
    Ok(())
}

struct Writer {
    to: TcpStream,
    state: Arc<State>,
    direction: usize,
    /// The bytes that this direction of this connection has carried.
    carried: u64,
    /// When the last packet has finished crossing.
    busy_until: Instant,
}

impl Writer {
    fn write(&mut self, due: Instant, bytes: &[u8]) -> io::Result<()> {
        let Impairments { rate, cut_after, .. } = self.state.impairments;
        let rate = rate.filter(|_| !self.state.is_rate_lifted.load(Ordering::Relaxed));
        for packet in bytes.chunks(if rate.is_some() { PACKET_SIZE } else { bytes.len() }) {
            let seconds = rate.map_or(0.0, |rate| packet.len() as f64 / rate as f64);
            self.busy_until = self.busy_until.max(due) + Duration::from_secs_f64(seconds);
            thread::sleep(self.busy_until.saturating_duration_since(Instant::now()));

            let left = cut_after.map_or(u64::MAX, |limit| limit - self.carried);
            let len = left.min(packet.len() as u64);
            self.to.write_all(&packet[..len as usize])?;
            self.carried += len;
            self.state.bytes[self.direction].fetch_add(len, Ordering::Relaxed);
            if len == left {
                self.to.shutdown(Shutdown::Both)?;
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
        }
        Ok(())
    }
}
