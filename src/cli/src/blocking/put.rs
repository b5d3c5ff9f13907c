//! Puts single messages and streams of messages.
//!
//! In a stream, one thread sends without waiting while another counts the replies. A slow source
//! thus learns of a refusal immediately, and a fast one shares disk syncs between its messages.

use super::{Client, Error, Result};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::sync::mpsc;
use xmitq_client::link::Pending;
use xmitq_core::wire::command::{
    BATCH_BYTES, Command, MAX_BATCH, NewMessage, PutOptions, PutSize, Reply, Stored,
};

/// A put that awaits its reply, with its number of messages, or the reason why it was not sent.
type Sent = Result<(Pending, u64)>;
/// Passes each put to the [`Receipts`]. It holds `None` once the stream has been closed.
type SentQueue = Mutex<Option<mpsc::UnboundedSender<Sent>>>;

/// The sending half of a stream. Dropping it sends what is left and ends the stream. An atomic put,
/// however, stores nothing without [`Putter::flush`].
pub struct Putter {
    client: Client,
    options: PutOptions,
    batch: Vec<Command>,
    size: PutSize,
    has_sent: bool,
    sent_queue: Arc<SentQueue>,
}

/// The half of a stream that counts the replies.
pub struct Receipts {
    sent: mpsc::UnboundedReceiver<Sent>,
    client: Client,
}

/// A stream has failed. The stored messages are always its first ones, with no gap.
#[derive(Debug)]
pub struct PutError {
    pub stored: u64,
    /// How many of the following messages may or may not be stored.
    pub unknown: u64,
    pub cause: Error,
}

async fn await_stored(pending: Pending) -> Result<Stored> {
    if let Reply::Stored(stored) = pending.await?.0 {
        Ok(stored)
    } else {
        Err(Error::unexpected_reply())
    }
}

impl Client {
    /// Returns once the message is stored.
    pub fn put(&self, options: PutOptions, message: impl Into<NewMessage>) -> Result<Stored> {
        let commands = [Command::Content(message.into()), Command::Put(options.into())];
        let mut stored =
            self.block_on(async |client| await_stored(client.link.ask(commands)).await)?;
        stored.refusal.take().map_or(Ok(stored), |why| Err(Error::refused(why)))
    }

    pub fn into_putter(self, options: PutOptions) -> (Putter, Receipts) {
        let (sent_queue, sent) = mpsc::unbounded_channel();
        let putter = Putter {
            client: self.clone(),
            options: PutOptions { follows: true, ..options },
            batch: Vec::new(),
            size: PutSize::default(),
            has_sent: false,
            sent_queue: Arc::new(Mutex::new(Some(sent_queue))),
        };
        (putter, Receipts { sent, client: self })
    }
}

impl Putter {
    /// Returns false once the agent accepts no more. The receipts say why.
    pub fn put(&mut self, message: NewMessage) -> bool {
        if let Err(refusal) = self.size.add(&message) {
            if self.options.atomic || self.flush() {
                self.send(|| Err(Error::refused(refusal)));
            }
            self.closer()();
            return false;
        }
        self.batch.push(Command::Content(message));
        let has_room = self.size.messages < MAX_BATCH && self.size.bytes < BATCH_BYTES;
        if self.options.atomic || has_room { true } else { self.flush() }
    }

    /// Sets the expiry and the delay of the messages that follow. Returns what [`Putter::put`]
    /// does.
    pub fn set_times(&mut self, expiry: Option<Duration>, delay: Option<Duration>) -> bool {
        let is_same = (expiry, delay) == (self.options.expiry, self.options.delay);
        let is_open = is_same || self.batch.is_empty() || self.flush();
        self.options.expiry = expiry;
        self.options.delay = delay;
        is_open
    }

    /// Sends the batch. Even an empty batch makes the agent check the queue's name.
    pub fn flush(&mut self) -> bool {
        let mut batch = std::mem::take(&mut self.batch);
        let size = std::mem::take(&mut self.size);
        batch.push(Command::Put(self.options.clone().into()));
        self.has_sent = true;
        let (link, room) = self
            .client
            .block_on(async |client| (client.link.clone(), client.link.reserve(size.bytes).await));
        self.send(|| Ok((link.ask_with_permit(room, batch), size.messages as u64)))
    }

    /// Sends while holding the lock, so that the receipts know of everything that is sent.
    fn send(&self, send: impl FnOnce() -> Sent) -> bool {
        let sent_queue = self.sent_queue.lock().unwrap_or_else(PoisonError::into_inner);
        sent_queue
            .as_ref()
            .is_some_and(|sent_queue| !sent_queue.is_closed() && sent_queue.send(send()).is_ok())
    }

    /// Returns a function that closes the stream from any thread. The receipts stay exact.
    pub fn closer(&self) -> impl Fn() + Send + 'static + use<> {
        let sent_queue = self.sent_queue.clone();
        move || *sent_queue.lock().unwrap_or_else(PoisonError::into_inner) = None
    }
}

impl Drop for Putter {
    fn drop(&mut self) {
        if !self.options.atomic && (!self.batch.is_empty() || !self.has_sent) {
            self.flush();
        }
        self.closer()();
    }
}

impl Receipts {
    /// Waits for the end of the stream, and returns the totals. `progress` is called with the
    /// outcome of each batch.
    pub fn count(self, mut progress: impl FnMut(&Stored)) -> std::result::Result<Stored, PutError> {
        let Self { mut sent, client } = self;
        let mut total = Stored::default();
        client.block_on(async |client| {
            let (cause, mut unknown) = loop {
                let next = tokio::select! {
                    biased;
                    next = sent.recv() => next,
                    why = client.link.ended() => Some(Err(why)),
                };
                let Some(next) = next else { return Ok(total) };
                match await_reply(next).await {
                    Ok(stored) => {
                        progress(&stored);
                        total.add(stored);
                        // A stream may have any number of repeats, so only one id is kept.
                        total.first_ids.truncate(1);
                    }
                    Err(failure) => break failure,
                }
                if let Some(refusal) = total.refusal.take() {
                    break (Error::refused(refusal), 0);
                }
            };
            sent.close();
            // After a refusal nothing more is stored. After a lost reply, the outcome of later puts
            // may be unknown too.
            while let Some(next) = sent.recv().await
                && (unknown > 0 || matches!(cause, Error::Unknown(_)))
            {
                if let Err((_, messages)) = await_reply(next).await {
                    unknown += messages;
                }
            }
            Err(PutError { stored: total.count, unknown, cause })
        })
    }
}

/// Awaits the reply to one put. A failure comes with the number of messages that may have been
/// stored anyway.
async fn await_reply(sent: Sent) -> std::result::Result<Stored, (Error, u64)> {
    let (pending, messages) = sent.map_err(|error| (error, 0))?;
    await_stored(pending).await.map_err(|error| {
        let unknown = if matches!(error, Error::Unknown(_)) { messages } else { 0 };
        (error, unknown)
    })
}
