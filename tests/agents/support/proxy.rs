//! A TCP proxy that records what passes through it, and can be made to go wrong.
//!
//! The client is the agent that connects to the proxy, and the server is the agent behind it.

use super::raw;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

/// What the proxy is to do wrong, and what it has seen. A test may change this at any time.
#[derive(Default)]
pub struct Faults {
    /// Everything that the server sends is lost.
    pub lose_replies: bool,
    /// The proxy never reads from the server again, and leaves the connection open.
    pub stall_replies: bool,
    /// The server's confirmations are lost, and nothing else. This needs `tls = false`.
    pub lose_confirmations: bool,
    /// Each connection is cut once it has carried this many messages. This needs `tls = false`.
    pub cut_after: Option<usize>,
    /// How many messages each finished connection has carried while `cut_after` was set.
    pub messages_per_connection: Vec<usize>,
    /// The server is not told that the client has gone.
    pub hide_close: bool,
    /// One bit is flipped in the byte at this offset of `sent_by_clients`.
    pub flip_at: Option<usize>,
    /// This many data segments from clients pass, and the next one is tampered with. This needs
    /// `tls = false`.
    pub tamper: Option<(usize, Tamper)>,
    /// Everything that clients have sent, over all connections.
    pub sent_by_clients: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tamper {
    Flip,
    Replay,
    Drop,
    /// The segment is also sent back to the client.
    Reflect,
}

impl Faults {
    /// Counts a data segment. Returns what to do to it, if it is the one to be tampered with.
    fn tamper_with(&mut self, piece: &[u8]) -> Option<Tamper> {
        let (left, _) = self.tamper.as_mut().filter(|_| piece.starts_with(b"XMQD"))?;
        match left.checked_sub(1) {
            Some(fewer) => *left = fewer,
            None => return self.tamper.take().map(|(_, tamper)| tamper),
        }
        None
    }
}

pub struct Proxy {
    pub port: u16,
    faults: Arc<Mutex<Faults>>,
}

impl Proxy {
    /// Starts a proxy for this loopback port.
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), faults: Arc::default() };
        let faults = proxy.faults.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to, is_from_client) in
                    [(&client, &server, true), (&server, &client, false)]
                {
                    let from = from.try_clone().unwrap();
                    let to = to.try_clone().unwrap();
                    let faults = faults.clone();
                    std::thread::spawn(move || relay(from, to, is_from_client, &faults));
                }
            }
        });
        proxy
    }

    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }
}

/// Reads one whole segment if the connection has no TLS, and otherwise whatever has arrived.
fn next_piece(from: &mut TcpStream, by_segment: bool) -> Option<Vec<u8>> {
    if !by_segment {
        let mut buffer = [0; 16384];
        return from.read(&mut buffer).ok().filter(|&len| len > 0).map(|len| buffer[..len].into());
    }
    let mut piece = vec![0; 8];
    from.read_exact(&mut piece).ok()?;
    piece.resize(8 + u32::from_be_bytes(piece[4..].try_into().unwrap()) as usize, 0);
    from.read_exact(&mut piece[8..]).ok().map(|()| piece)
}

/// Copies one direction of one connection, and applies the faults.
fn relay(mut from: TcpStream, mut to: TcpStream, is_from_client: bool, faults: &Mutex<Faults>) {
    let mut first = [0];
    let by_segment = from.peek(&mut first).is_ok() && first == *b"X";
    to.set_nodelay(true).ok();
    let mut messages = 0;
    while let Some(mut piece) = next_piece(&mut from, by_segment) {
        let mut faults = faults.lock().unwrap();
        let mut tamper = None;
        if is_from_client {
            let flip = faults.flip_at.and_then(|at| at.checked_sub(faults.sent_by_clients.len()));
            if let Some(byte) = flip.and_then(|at| piece.get_mut(at)) {
                *byte ^= 1;
            }
            faults.sent_by_clients.extend_from_slice(&piece);
            tamper = faults.tamper_with(&piece);
        } else if faults.stall_replies {
            // Leaking the socket keeps the connection open.
            std::mem::forget(from);
            return;
        } else if faults.lose_replies {
            continue;
        } else if faults.lose_confirmations && piece.starts_with(b"XMQD") {
            let kept: Vec<_> =
                raw::frames(&piece).filter(|frame| frame[0] != raw::CONFIRM).collect();
            piece = raw::data(&kept.concat());
        }
        let cut_after = faults.cut_after.filter(|_| is_from_client && piece.starts_with(b"XMQD"));
        drop(faults);
        match tamper {
            Some(Tamper::Flip) => piece[20] ^= 1,
            Some(Tamper::Replay) => piece = piece.repeat(2),
            Some(Tamper::Drop) => continue,
            Some(Tamper::Reflect) => {
                from.write_all(&piece).ok();
            }
            None => {}
        }
        to.write_all(&piece).ok();
        if let Some(max_messages) = cut_after {
            messages += raw::frames(&piece).filter(|frame| frame[0] == raw::MESSAGE).count();
            if messages >= max_messages {
                from.shutdown(Shutdown::Both).ok();
                break;
            }
        }
    }
    if messages > 0 {
        faults.lock().unwrap().messages_per_connection.push(messages);
    }
    if !(is_from_client && faults.lock().unwrap().hide_close) {
        to.shutdown(Shutdown::Write).ok();
    }
}
