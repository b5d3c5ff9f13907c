//! A link that can be watched and made to go wrong.

use super::raw;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Default)]
pub struct Faults {
    /// What the answering end sends is lost.
    pub lose_replies: bool,
    /// It is never read again, and the connection stays open.
    pub stall_replies: bool,
    /// Without TLS: of that, only the confirmations are.
    pub lose_confirmations: bool,
    /// Without TLS: cuts each connection once it has carried so many messages.
    pub cut_after: Option<usize>,
    /// How many each had carried when it ended, while that was set.
    pub carried: Vec<usize>,
    /// The answering end is not told that the caller has gone.
    pub hide_close: bool,
    /// Flips a bit in this byte of what callers send, counted over all connections.
    pub flip_at: Option<usize>,
    /// Without TLS: lets so many data segments from callers by, and does this to the next.
    pub tamper: Option<(usize, Tamper)>,
    /// What callers have sent.
    pub seen: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tamper {
    Flip,
    Replay,
    Drop,
    /// Sends it back to the caller as well.
    Reflect,
}

impl Faults {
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
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), faults: Arc::default() };
        let faults = proxy.faults.clone();
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let Ok(answerer) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to, forward) in [(&caller, &answerer, true), (&answerer, &caller, false)]
                {
                    let (from, to, faults) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), faults.clone());
                    std::thread::spawn(move || carry(from, to, forward, &faults));
                }
            }
        });
        proxy
    }

    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }
}

/// A whole segment on a connection that shows them, and whatever has come on any other.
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

fn carry(mut from: TcpStream, mut to: TcpStream, forward: bool, faults: &Mutex<Faults>) {
    let mut first = [0];
    let by_segment = from.peek(&mut first).is_ok() && first == *b"X";
    to.set_nodelay(true).ok();
    let mut messages = 0;
    while let Some(mut piece) = next_piece(&mut from, by_segment) {
        let (mut faults, mut tamper) = (faults.lock().unwrap(), None);
        if forward {
            let flip = faults.flip_at.and_then(|at| at.checked_sub(faults.seen.len()));
            flip.and_then(|at| piece.get_mut(at)).into_iter().for_each(|byte| *byte ^= 1);
            faults.seen.extend_from_slice(&piece);
            tamper = faults.tamper_with(&piece);
        } else if faults.stall_replies {
            return std::mem::forget(from);
        } else if faults.lose_replies {
            continue;
        } else if faults.lose_confirmations && piece.starts_with(b"XMQD") {
            let kept: Vec<_> =
                raw::frames(&piece).filter(|frame| frame[0] != raw::CONFIRM).collect();
            piece = raw::data(&kept.concat());
        }
        let cut_after = faults.cut_after.filter(|_| forward && piece.starts_with(b"XMQD"));
        drop(faults);
        match tamper {
            Some(Tamper::Flip) => piece[20] ^= 1,
            Some(Tamper::Replay) => piece = piece.repeat(2),
            Some(Tamper::Drop) => continue,
            Some(Tamper::Reflect) => drop(from.write_all(&piece)),
            None => {}
        }
        to.write_all(&piece).ok();
        if let Some(most) = cut_after {
            messages += raw::frames(&piece).filter(|frame| frame[0] == raw::MESSAGE).count();
            if messages >= most {
                from.shutdown(Shutdown::Both).ok();
                break;
            }
        }
    }
    faults.lock().unwrap().carried.extend(Some(messages).filter(|&count| count > 0));
    if !(forward && faults.lock().unwrap().hide_close) {
        to.shutdown(Shutdown::Write).ok();
    }
}
