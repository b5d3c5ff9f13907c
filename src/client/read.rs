//! Getting and browsing, a batch at a time.

use super::{Client, ClientError};
use crate::message::Address;
use crate::wire::command::{Command, Cursor, Delivery, MAX_BATCH, Reply};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

#[derive(Clone)]
pub struct Wanted {
    pub queue: Address,
    pub count: u64,
}

impl Wanted {
    fn batch(&self) -> usize {
        self.count.min(MAX_BATCH as u64) as usize
    }
}

/// Asking for a batch acknowledges the one before, in the same round trip. Messages
/// that are not acknowledged return to their places when this is dropped.
pub struct Reader {
    client: Client,
    wanted: Wanted,
    wait: Duration,
    /// The most that it holds at once.
    pub batch: usize,
    held: Vec<u64>,
    unconfirmed: u64,
    gate: Arc<Mutex<Gate>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Gate {
    /// Something may yet need acknowledging, so the connection must stay open.
    Busy,
    Waiting,
    Interrupted,
}

/// Returns what it was. Nothing undoes an interruption.
fn pass(gate: &Mutex<Gate>, to: Gate) -> Gate {
    let mut gate = gate.lock().unwrap_or_else(PoisonError::into_inner);
    if *gate == Gate::Interrupted { *gate } else { std::mem::replace(&mut gate, to) }
}

pub struct Browser {
    client: Client,
    wanted: Wanted,
    cursor: Cursor,
    only_in_doubt: bool,
}

impl Client {
    /// Waits up to `wait` whenever the queue is empty.
    pub fn into_reader(self, wanted: Wanted, wait: Duration) -> Reader {
        Reader {
            client: self,
            wanted,
            wait,
            batch: MAX_BATCH,
            held: Vec::new(),
            unconfirmed: 0,
            gate: Arc::new(Mutex::new(Gate::Busy)),
        }
    }

    pub fn into_browser(self, wanted: Wanted, only_in_doubt: bool) -> Browser {
        Browser { client: self, wanted, cursor: Cursor::default(), only_in_doubt }
    }

    fn deliveries(&mut self, wanted: &mut Wanted) -> Result<Vec<Delivery>, ClientError> {
        let mut batch = Vec::new();
        loop {
            match self.replies.next()? {
                Reply::Delivery(delivery) => batch.push(*delivery),
                Reply::Done(_) => break,
                _ => return Err(ClientError::Garbled),
            }
        }
        wanted.count = wanted.count.saturating_sub(batch.len() as u64);
        Ok(batch)
    }
}

impl Reader {
    /// Removes the last batch for good. An empty batch is the end.
    pub fn next(&mut self) -> Result<Vec<Delivery>, ClientError> {
        let Self { client, wanted, wait, batch, held, unconfirmed, gate } = self;
        if pass(gate, Gate::Busy) == Gate::Interrupted {
            wanted.count = 0;
        }
        *unconfirmed = held.len() as u64;
        if !held.is_empty() {
            client.commands.push(&Command::Acknowledge(std::mem::take(held)));
        }
        if wanted.count > 0 {
            client.commands.push(&Command::Get {
                queue: wanted.queue.clone(),
                max: wanted.batch().min(*batch),
                wait: *wait,
            });
        }
        client.commands.flush();
        if *unconfirmed > 0 {
            let Reply::Acknowledged(_) = client.replies.next()? else {
                return Err(ClientError::Garbled);
            };
            *unconfirmed = 0;
        }
        if wanted.count == 0 || pass(gate, Gate::Waiting) == Gate::Interrupted {
            return Ok(Vec::new());
        }
        let batch = client.deliveries(wanted)?;
        if pass(gate, Gate::Busy) == Gate::Interrupted {
            return Ok(Vec::new());
        }
        held.extend(batch.iter().map(|delivery| delivery.n));
        Ok(batch)
    }

    /// Gives the last batch back, and returns once it is in its place again.
    pub fn release(mut self) -> Result<(), ClientError> {
        self.client.ask(Command::Release).map(drop)
    }

    /// Gives a way to end the reading from any thread. A batch that has been handed out
    /// is still acknowledged, and no other is handed out.
    pub fn interrupter(&self) -> impl FnOnce() + Send + 'static + use<> {
        let (gate, close) = (self.gate.clone(), self.client.commands.closer());
        move || {
            if pass(&gate, Gate::Interrupted) == Gate::Waiting {
                close();
            }
        }
    }

    pub fn was_interrupted(&self) -> bool {
        pass(&self.gate, Gate::Busy) == Gate::Interrupted
    }

    /// After an error: how many of the messages that were handed out may come again.
    pub fn unconfirmed(&self) -> u64 {
        self.unconfirmed
    }
}

impl Browser {
    /// An empty batch is the end.
    pub fn next(&mut self) -> Result<Vec<Delivery>, ClientError> {
        let Self { client, wanted, cursor, only_in_doubt } = self;
        if wanted.count == 0 {
            return Ok(Vec::new());
        }
        let (queue, max) = (wanted.queue.clone(), wanted.batch());
        client.commands.push(&Command::Browse {
            queue,
            max,
            cursor: cursor.clone(),
            only_in_doubt: *only_in_doubt,
        });
        client.commands.flush();
        let batch = client.deliveries(wanted)?;
        batch.iter().for_each(|delivery| cursor[delivery.lane.index()] = delivery.n);
        Ok(batch)
    }
}
