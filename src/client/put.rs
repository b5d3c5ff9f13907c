//! Puts. In a stream of them, one thread sends without waiting while another counts the answers,
//! so a slow source hears of a refusal at once, and a fast one shares its syncs.

use super::socket::{Commands, Replies};
use super::{Client, ClientError};
use crate::message::{Address, Content};
use crate::wire::command::{BATCH_BYTES, Command, Fresh, MAX_BATCH, PutOptions, Reply, Stored};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Dropping it ends the stream. That sends what is left, unless the put is atomic: then nothing is
/// stored without [`Putter::flush`].
pub struct Putter {
    commands: Commands,
    options: PutOptions,
    batch: usize,
    batch_bytes: usize,
    sent: Arc<AtomicU64>,
}

pub struct Receipts {
    replies: Replies,
    sent: Arc<AtomicU64>,
}

/// What is stored is always the first messages of the stream, with no gap.
#[derive(Debug)]
pub struct PutError {
    pub stored: u64,
    /// How many after those may or may not be stored.
    pub unknown: u64,
    pub cause: ClientError,
}

impl Client {
    /// Returns once the message is stored.
    pub fn put(&mut self, to: &Address, content: Content) -> Result<(), ClientError> {
        self.commands.push(&Command::Content(content.into()));
        match self
            .ask(Command::Put(PutOptions { to: vec![to.clone()], ..PutOptions::default() }))?
        {
            Reply::Stored(Stored { refusal, .. }) => refusal.map_or(Ok(()), |why| Err(why.into())),
            _ => Err(ClientError::Garbled),
        }
    }

    pub fn into_putter(self, options: PutOptions) -> (Putter, Receipts) {
        let options = PutOptions { follows: true, ..options };
        let sent = Arc::<AtomicU64>::default();
        let putter = Putter {
            commands: self.commands,
            options,
            batch: 0,
            batch_bytes: 0,
            sent: sent.clone(),
        };
        (putter, Receipts { replies: self.replies, sent })
    }
}

impl Putter {
    /// False once the agent takes no more. The receipts say why.
    pub fn put(&mut self, message: Fresh) -> bool {
        self.batch += 1;
        self.batch_bytes += message.content.encoded().len();
        self.commands.push(&Command::Content(message));
        match self.batch < MAX_BATCH && self.batch_bytes < BATCH_BYTES {
            true => true,
            false if self.options.atomic => self.commands.flush(),
            false => self.flush(),
        }
    }

    /// Sends what has gathered. Even with nothing, the agent checks the queue's name.
    pub fn flush(&mut self) -> bool {
        self.sent.fetch_add(std::mem::take(&mut self.batch) as u64, Ordering::SeqCst);
        self.batch_bytes = 0;
        self.commands.push(&Command::Put(self.options.clone()));
        self.commands.flush()
    }

    /// Gives a way to cut the stream short from any thread. The receipts stay exact.
    pub fn closer(&self) -> impl Fn() + Send + 'static + use<> {
        self.commands.closer()
    }
}

impl Drop for Putter {
    fn drop(&mut self) {
        if !self.options.atomic && (self.batch > 0 || self.sent.load(Ordering::SeqCst) == 0) {
            self.flush();
        }
        self.closer()();
    }
}

impl Receipts {
    /// Waits for the end of the stream, and returns the totals.
    pub fn count(mut self, mut progress: impl FnMut(u64)) -> Result<Stored, PutError> {
        let mut total = Stored::default();
        let cause = loop {
            match self.replies.next() {
                Ok(Reply::Stored(Stored { count, repeated, differing, refusal })) => {
                    total.count += count;
                    total.repeated += repeated;
                    total.differing += differing;
                    progress(total.count);
                    if let Some(refusal) = refusal {
                        break refusal.into();
                    }
                }
                Ok(Reply::Done(_)) => return Ok(total),
                Ok(_) => break ClientError::Garbled,
                Err(cause) => break cause,
            }
        };
        let (stored, certain) = (total.count, matches!(cause, ClientError::Refused(_)));
        let unknown =
            if certain { 0 } else { self.sent.load(Ordering::SeqCst).saturating_sub(stored) };
        Err(PutError { stored, unknown, cause })
    }
}
