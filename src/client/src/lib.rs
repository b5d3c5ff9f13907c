//! The client library. The commands use its link and its inbox, a batch at a time.

mod browser;
pub mod connect;
mod consumer;
mod delivery;
mod error;
pub mod inbox;
pub mod link;
mod message;
mod receipt;
mod settings;
mod source;
mod temporary;
mod transaction;

pub use browser::Browser;
pub use consumer::Consumer;
pub use delivery::{Delivery, Received};
pub use error::Error;
pub use message::{Destination, Message};
pub use receipt::Receipt;
pub use settings::Settings;
pub use source::{Source, Subscription};
pub use temporary::TemporaryQueue;
pub use transaction::Transaction;

use error::{Result, parse};
use inbox::Inbox;
use link::Link;
use message::Prepared;
use std::time::Duration;
use xmitq_core::message::{Filter, Id, Name};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::{Browse, Command, Gathered, ReadFrom, Reply};

/// A connection to an agent. Clones share it, and any number of tasks may use it at once.
///
/// It needs a Tokio runtime with I/O and timers, which must keep running for the sake of the
/// heartbeats. It never connects again by itself, since what it held would no longer be its own.
#[derive(Clone)]
pub struct Client {
    #[doc(hidden)]
    pub link: Link,
}

impl Client {
    /// Returns once the agent has accepted the user.
    pub async fn connect(settings: &Settings) -> Result<Self> {
        connect::connect(settings).await.map(|link| Self { link })
    }

    /// Puts to a queue or publishes to a topic. Returns the message's id once it is on disk.
    pub async fn put(&self, to: impl Into<Destination>, message: &Message) -> Result<Id> {
        self.send(to, message).await?.await
    }

    /// As [`Client::put`] with a topic.
    pub async fn publish(&self, topic: &str, message: &Message) -> Result<Id> {
        self.put(Destination::topic(topic), message).await
    }

    /// As [`Client::put`], but returns as soon as the message is on its way, so that many share a sync.
    ///
    /// They are stored in the order of the calls, and each succeeds or fails by itself. It waits only
    /// while 16 MiB are unanswered.
    pub async fn send(&self, to: impl Into<Destination>, message: &Message) -> Result<Receipt<Id>> {
        let (Prepared { id, fresh, options }, mut size) =
            (message.prepare(to.into())?, Gathered::default());
        size.add(&fresh).map_err(|refusal| Error::Invalid(refusal.detail))?;
        let room = self.link.room(size.bytes).await;
        Ok(Receipt::for_put(
            self.link.ask_within(room, [Command::Content(fresh), Command::Put(options.into())]),
            id,
        ))
    }

    /// One message, or None if there is none within `wait`. For many, a [`Consumer`] is faster.
    pub async fn get(&self, from: impl Into<Source>, wait: Duration) -> Result<Option<Delivery>> {
        self.consumer(from).await?.get(wait).await
    }

    /// Begins to read a queue.
    pub async fn consumer(&self, from: impl Into<Source>) -> Result<Consumer> {
        let (address, filter) = from.into().parse()?;
        Inbox::open(&self.link, ReadFrom::Queue { address, filter }).await.map(Consumer::new)
    }

    /// Begins to look through a queue.
    pub fn browse(&self, from: impl Into<Source>) -> Result<Browser> {
        from.into()
            .parse()
            .map(|(queue, filter)| Browser::new(&self.link, Browse::new(queue, filter)))
    }

    /// Begins one, which is this connection's alone until its commit.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(&self.link)
    }

    /// Makes one, to name as `reply_to`.
    pub async fn temporary_queue(&self) -> Result<TemporaryQueue> {
        TemporaryQueue::make(&self.link).await
    }

    /// Puts the message with a new temporary queue as its `reply_to`, and returns the first reply.
    /// None if there is none within `wait`. Any error after the put is [`Error::Unknown`].
    pub async fn request(
        &self,
        to: impl Into<Destination>,
        message: &Message,
        wait: Duration,
    ) -> Result<Option<Received>> {
        let (to, replies, mut request) =
            (to.into(), self.temporary_queue().await?, message.clone());
        request.reply_to = Some((&replies).into());
        self.put(to, &request).await?;
        let unheard =
            |why| Error::Unknown(format!("the request was put, and its reply is lost: {why}"));
        let Some(reply) = self.get(&replies, wait).await.map_err(unheard)? else { return Ok(None) };
        let received = Received::clone(&reply);
        // It goes with its queue in any case.
        drop(reply.acknowledge());
        Ok(Some(received))
    }

    /// Returns once the subscription is in force. A durable or shared one is made if it is not there.
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<Consumer> {
        Inbox::open(&self.link, ReadFrom::Topic(subscription.into().parse()?))
            .await
            .map(Consumer::new)
    }

    /// Removes a durable subscription that has no consumer. Returns how many messages went with it.
    pub async fn unsubscribe(&self, name: &str) -> Result<u64> {
        self.count(AdminRequest::Unsubscribe { name: name.into(), force: false }).await
    }

    /// Looks through the retained publications of the topics that match.
    pub fn retained(&self, pattern: &str) -> Result<Browser> {
        let filter = Filter { topic: Some(parse("pattern", pattern)?), ..Filter::default() };
        Ok(Browser::new(&self.link, Browse::new(Name::retained().into(), filter)))
    }

    /// Deletes the retained publications of the topics that match, and returns how many.
    pub async fn delete_retained(&self, pattern: &str) -> Result<u64> {
        self.count(AdminRequest::DeleteRetained(parse("pattern", pattern)?)).await
    }

    /// Ends the connection for all its clones and consumers. Returns once what has been sent is
    /// answered, and the agent has taken back what is held.
    pub async fn close(self) {
        self.link.close();
        self.link.ended().await;
    }

    #[doc(hidden)]
    pub async fn order(&self, order: AdminRequest) -> Result<AdminResponse> {
        match self.link.ask([Command::Order(order.into())]).await?.0 {
            Reply::Answer(answer) => Ok(*answer),
            _ => Err(Error::garbled()),
        }
    }

    #[doc(hidden)]
    pub async fn count(&self, order: AdminRequest) -> Result<u64> {
        if let AdminResponse::Counted(count) = self.order(order).await? {
            Ok(count)
        } else {
            Err(Error::garbled())
        }
    }
}
