//! A TCP relay that behaves like a bad link. It works with and without TLS.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// The last field of a hello, which says that the agent can take messages in parts.
const HAS_PARTS: [u8; 3] = [19, 1, 1];

/// How the line behaves, and what it has carried. A test may change this at any time.
#[derive(Default)]
pub struct LineState {
    /// The bytes per second in each direction.
    pub rate: Option<usize>,
    /// Each connection is cut once it has carried this many bytes in one direction.
    pub cut_after: Option<usize>,
    /// Each agent takes the other for one of version 0.1. This needs `tls = false`.
    pub hides_parts: bool,
    pub connections: usize,
    /// The bytes in both directions, over all connections.
    pub bytes: usize,
}

pub struct Line {
    pub port: u16,
    state: Arc<Mutex<LineState>>,
}

impl Line {
    /// Starts a line to this loopback port.
    pub fn to(target: u16, state: LineState) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let line =
            Self { port: listener.local_addr().unwrap().port(), state: Arc::new(state.into()) };
        let state = line.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                state.lock().unwrap().connections += 1;
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let state = state.clone();
                    std::thread::spawn(move || relay(from, to, &state));
                }
            }
        });
        line
    }

    pub fn state(&self) -> MutexGuard<'_, LineState> {
        self.state.lock().unwrap()
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, state: &Mutex<LineState>) {
    to.set_nodelay(true).ok();
    let mut buffer = [0; 4096];
    let mut carried = 0;
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        let piece = &mut buffer[..len];
        let mut state = state.lock().unwrap();
        if state.hides_parts && carried == 0 {
            let hello_len = 8 + u32::from_be_bytes(piece[4..8].try_into().unwrap()) as usize;
            assert!(piece[..hello_len].ends_with(&HAS_PARTS));
            piece[hello_len - 1] = 0;
        }
        carried += len;
        if state.cut_after.is_some_and(|limit| carried > limit) {
            from.shutdown(Shutdown::Both).ok();
            break;
        }
        state.bytes += len;
        let seconds = state.rate.map_or(0.0, |rate| len as f64 / rate as f64);
        drop(state);
        std::thread::sleep(Duration::from_secs_f64(seconds));
        if to.write_all(piece).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Write).ok();
}
