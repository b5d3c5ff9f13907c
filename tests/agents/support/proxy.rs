//! A link that can be watched and made to go wrong.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Default)]
pub struct Faults {
    /// What the answering end sends is lost.
    pub lose_replies: bool,
    /// The answering end is not told that the caller has gone.
    pub hide_close: bool,
    /// Flips a bit in this byte of what callers send, counted over all connections.
    pub flip_at: Option<usize>,
    /// What callers have sent.
    pub seen: Vec<u8>,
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

fn carry(mut from: TcpStream, mut to: TcpStream, forward: bool, faults: &Mutex<Faults>) {
    let mut buffer = [0; 16384];
    to.set_nodelay(true).ok();
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        let (piece, mut faults) = (&mut buffer[..len], faults.lock().unwrap());
        if forward {
            let flip = faults.flip_at.and_then(|at| at.checked_sub(faults.seen.len()));
            flip.and_then(|at| piece.get_mut(at)).into_iter().for_each(|byte| *byte ^= 1);
            faults.seen.extend_from_slice(piece);
        } else if faults.lose_replies {
            continue;
        }
        drop(faults);
        to.write_all(piece).ok();
    }
    if !(forward && faults.lock().unwrap().hide_close) {
        to.shutdown(Shutdown::Write).ok();
    }
}
