//! Puts. In a stream of them, one thread sends without waiting while another counts the answers,
//! so a slow source hears of a refusal at once, and a fast one shares its syncs.

use super::{Client, Error, Result};
use std::sync::{Arc, Mutex, PoisonError};
use tokio::sync::mpsc;
use xmitq_client::link::Pending;
use xmitq_core::wire::command::{
    BATCH_BYTES, Command, Gathered, MAX_BATCH, NewMessage, PutOptions, Reply, Stored,
};

/// Each put with the number of its messages, or why one was not sent.
type Sent = Result<(Pending, u64)>;
/// None once the stream has been cut short.
type Outlet = Mutex<Option<mpsc::UnboundedSender<Sent>>>;

/// Dropping it ends the stream. That sends what is left, unless the put is atomic: then nothing is
/// stored without [`Putter::flush`].
pub struct Putter {
    client: Client,
    options: PutOptions,
    batch: Vec<Command>,
    size: Gathered,
    has_sent: bool,
    outlet: Arc<Outlet>,
}

pub struct Receipts {
    sent: mpsc::UnboundedReceiver<Sent>,
    client: Client,
}

/// What is stored is always the first messages of the stream, with no gap.
#[derive(Debug)]
pub struct PutError {
    pub stored: u64,
    /// How many after those may or may not be stored.
    pub unknown: u64,
    pub cause: Error,
}

async fn stored(pending: Pending) -> Result<Stored> {
    if let Reply::Stored(stored) = pending.await?.0 { Ok(stored) } else { Err(Error::garbled()) }
}

impl Client {
    /// Returns once the message is stored.
    pub fn put(&self, options: PutOptions, message: impl Into<NewMessage>) -> Result<Stored> {
        let commands = [Command::Content(message.into()), Command::Put(options.into())];
        let mut stored = self.with(async |client| stored(client.link.ask(commands)).await)?;
        stored.refusal.take().map_or(Ok(stored), |why| Err(Error::refused(why)))
    }

    pub fn into_putter(self, options: PutOptions) -> (Putter, Receipts) {
        let (options, (outlet, sent)) =
            (PutOptions { follows: true, ..options }, mpsc::unbounded_channel());
        let (outlet, (batch, size, has_sent)) = (Arc::new(Some(outlet).into()), Default::default());
        (
            Putter { client: self.clone(), options, batch, size, has_sent, outlet },
            Receipts { sent, client: self },
        )
    }
}

impl Putter {
    /// False once the agent takes no more. The receipts say why.
    pub fn put(&mut self, message: NewMessage) -> bool {
        if let Err(refusal) = self.size.add(&message) {
            let _ =
                (self.options.atomic || self.flush()) && self.send(|| Err(Error::refused(refusal)));
            self.closer()();
            return false;
        }
        self.batch.push(Command::Content(message));
        self.options.atomic
            || (self.size.messages < MAX_BATCH && self.size.bytes < BATCH_BYTES)
            || self.flush()
    }

    /// Sends what has gathered. Even with nothing, the agent checks the queue's name.
    pub fn flush(&mut self) -> bool {
        let (mut batch, size) = (std::mem::take(&mut self.batch), std::mem::take(&mut self.size));
        batch.push(Command::Put(self.options.clone().into()));
        self.has_sent = true;
        let (link, room) = self
            .client
            .with(async |client| (client.link.clone(), client.link.room(size.bytes).await));
        self.send(|| Ok((link.ask_within(room, batch), size.messages as u64)))
    }

    /// Under the lock, so that nothing is sent that the receipts do not hear of.
    fn send(&self, send: impl FnOnce() -> Sent) -> bool {
        let outlet = self.outlet.lock().unwrap_or_else(PoisonError::into_inner);
        outlet.as_ref().is_some_and(|outlet| !outlet.is_closed() && outlet.send(send()).is_ok())
    }

    /// Gives a way to cut the stream short from any thread. The receipts stay exact.
    pub fn closer(&self) -> impl Fn() + Send + 'static + use<> {
        let outlet = self.outlet.clone();
        move || drop(outlet.lock().unwrap_or_else(PoisonError::into_inner).take())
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
    /// Waits for the end of the stream, and returns the totals.
    pub fn count(self, mut progress: impl FnMut(u64)) -> std::result::Result<Stored, PutError> {
        let (Self { mut sent, client }, mut total) = (self, Stored::default());
        client.with(async |client| {
            let (cause, mut unknown) = loop {
                let next = tokio::select! {
                    biased;
                    next = sent.recv() => next,
                    why = client.link.ended() => Some(Err(why)),
                };
                let Some(next) = next else { return Ok(total) };
                match answer(next).await {
                    Ok(stored) => total.add(stored),
                    Err(failure) => break failure,
                }
                progress(total.count);
                if let Some(refusal) = total.refusal.take() {
                    break (Error::refused(refusal), 0);
                }
            };
            sent.close();
            while let Some(next) =
                sent.recv().await.filter(|_| unknown > 0 || matches!(cause, Error::Unknown(_)))
            {
                unknown += answer(next).await.err().map_or(0, |(_, unknown)| unknown);
            }
            Err(PutError { stored: total.count, unknown, cause })
        })
    }
}

/// A failure comes with how many messages may have been stored all the same.
async fn answer(sent: Sent) -> std::result::Result<Stored, (Error, u64)> {
    let (pending, messages) = sent.map_err(|error| (error, 0))?;
    stored(pending).await.map_err(|error| {
        let unknown = if matches!(error, Error::Unknown(_)) { messages } else { 0 };
        (error, unknown)
    })
}
