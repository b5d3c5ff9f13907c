//! Getting and browsing, a batch at a time.

use super::{Client, Result};
use std::future::poll_fn;
use std::time::Duration;
use tokio::sync::watch;
use xmitq_client::inbox::Inbox;
use xmitq_core::wire::command::{Browse, Command, Delivery, MAX_BATCH, ReadFrom};

/// Asking for a batch acknowledges the one before, in the same round trip. Messages
/// that are not acknowledged return to their places when this is dropped.
pub struct Reader {
    inbox: Inbox,
    /// How many more are wanted.
    count: u64,
    wait: Duration,
    /// The most that it holds at once.
    pub batch: usize,
    held: Vec<u64>,
    unconfirmed: u64,
    interrupted: watch::Sender<bool>,
    client: Client,
}

/// How far whoever was handed a batch has got with it. Both count from its first message.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// These may be removed.
    pub taken: usize,
    /// Those of these that are not taken come again as redelivered.
    pub seen: usize,
}

pub struct Browser {
    browser: xmitq_client::Browser,
    count: u64,
    client: Client,
}

fn batch(count: u64) -> usize {
    count.min(MAX_BATCH as u64) as usize
}

impl Client {
    /// It gets up to `count`, and waits up to `wait` whenever there is none.
    pub fn into_reader(
        self,
        from: impl Into<ReadFrom>,
        count: u64,
        wait: Duration,
    ) -> Result<Reader> {
        let inbox = self.with(async |client| Inbox::open(&client.link, from.into()).await)?;
        let (held, unconfirmed, interrupted) = Default::default();
        Ok(Reader {
            inbox,
            count,
            wait,
            batch: MAX_BATCH,
            held,
            unconfirmed,
            interrupted,
            client: self,
        })
    }

    pub fn into_browser(self, browse: Browse, count: u64) -> Browser {
        Browser {
            browser: xmitq_client::Browser::new(&self.0.client.link, browse),
            count,
            client: self,
        }
    }
}

impl Reader {
    /// Removes the last batch for good. An empty batch is the end.
    pub fn next(&mut self) -> Result<Vec<Delivery>> {
        self.client.clone().with(async |_| self.advance().await)
    }

    async fn advance(&mut self) -> Result<Vec<Delivery>> {
        let held = std::mem::take(&mut self.held);
        self.unconfirmed = held.len() as u64;
        let removal = (!held.is_empty()).then(|| self.inbox.link.ask([Command::Commit(held)]));
        let goes_on = self.count > 0 && !self.was_interrupted();
        let asked = goes_on.then(|| self.inbox.ask(batch(self.count).min(self.batch), self.wait));
        if let Some(removal) = removal {
            removal.await?;
            self.unconfirmed = 0;
        }
        let Some(()) = asked.transpose()? else { return Ok(Vec::new()) };
        let mut interrupted = self.interrupted.subscribe();
        let batch = tokio::select! {
            biased;
            _ = interrupted.wait_for(|&is_so| is_so) => return Ok(Vec::new()),
            batch = poll_fn(|context| self.inbox.poll_batch(context)) => batch?,
        };
        self.count = self.count.saturating_sub(batch.len() as u64);
        self.held.extend(batch.iter().map(|delivery| delivery.n));
        Ok(batch)
    }

    /// Ends with a part of the last batch done. Returns once the rest is in its place again.
    pub fn finish_early(&mut self, progress: Progress) -> Result<()> {
        let mut taken = std::mem::take(&mut self.held);
        let unseen = taken.split_off(progress.seen);
        let seen = taken.split_off(progress.taken);
        self.unconfirmed = taken.len() as u64;
        self.client.with(async |client| {
            if !taken.is_empty() {
                client.link.ask([Command::Commit(taken)]).await?;
                self.unconfirmed = 0;
            }
            client.link.ask([Command::Release { leases: seen, were_seen: true }]).await?;
            client.link.ask([Command::Release { leases: unseen, were_seen: false }]).await.map(drop)
        })
    }

    /// Gives a way to end the reading from any thread. A batch that has been handed out
    /// is still acknowledged, and no other is handed out.
    pub fn interrupter(&self) -> impl FnOnce() + Send + 'static + use<> {
        let interrupted = self.interrupted.clone();
        move || _ = interrupted.send_replace(true)
    }

    pub fn wants_many(&self) -> bool {
        self.count > 1
    }

    pub fn was_interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }

    /// After an error: how many of the messages that were handed out may come again.
    pub fn unconfirmed(&self) -> u64 {
        self.unconfirmed
    }
}

impl Browser {
    /// An empty batch is the end.
    pub fn next(&mut self) -> Result<Vec<Delivery>> {
        let Self { browser, count: count @ 1.., client } = self else { return Ok(Vec::new()) };
        let page = client.with(async |_| browser.next_page(batch(*count)).await)?;
        *count = count.saturating_sub(page.len() as u64);
        Ok(page)
    }
}
