//! The client's handle on a connection, from which every operation starts.

use crate::browser::Browser;
use crate::connect;
use crate::consumer::Consumer;
use crate::delivery::{Delivery, Received};
use crate::destination::Destination;
use crate::error::{Error, Result, parse};
use crate::inbox::Inbox;
use crate::link::Link;
use crate::message::{Message, PreparedPut};
use crate::receipt::Receipt;
use crate::settings::Settings;
use crate::source::{Source, Subscription};
use crate::temporary::TemporaryQueue;
use crate::transaction::Transaction;
use std::time::Duration;
use xmitq_core::message::{Filter, Id, Name};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::{Browse, Command, PutSize, ReadFrom, Reply};

/// A connection to an agent. Clones share it, and any number of tasks may use it at once.
///
/// It needs a Tokio runtime with I/O and timers, and the runtime must keep running so that
/// heartbeats are sent. It never reconnects by itself, because the messages that it held may have
/// gone to other consumers by then.
#[derive(Clone, Debug)]
pub struct Client {
    #[doc(hidden)]
    pub link: Link,
}

impl Client {
    /// Connects, and returns once the agent has accepted the user.
    pub async fn connect(settings: &Settings) -> Result<Self> {
        let link = connect::connect(settings).await?;
        Ok(Self { link })
    }

    /// Puts to a queue or publishes to a topic. Returns the message's id once it is on disk.
    pub async fn put(&self, to: impl Into<Destination>, message: &Message) -> Result<Id> {
        let receipt = self.send(to, message).await?;
        receipt.await
    }

    /// Does what [`Client::put`] does, with a topic as the destination.
    pub async fn publish(&self, topic: &str, message: &Message) -> Result<Id> {
        self.put(Destination::topic(topic), message).await
    }

    /// Starts a put, and returns as soon as the message is on its way. Many puts can then share one
    /// disk sync.
    ///
    /// Messages are stored in the order of the calls, and each succeeds or fails by itself. A call
    /// waits only while 16 MiB of earlier messages have no reply yet.
    pub async fn send(&self, to: impl Into<Destination>, message: &Message) -> Result<Receipt<Id>> {
        let PreparedPut { id, message, options } = message.prepare(to.into())?;
        let mut size = PutSize::default();
        size.add(&message).map_err(|refusal| Error::Invalid(refusal.detail))?;
        let permit = self.link.reserve(size.bytes).await;
        let commands = [Command::Content(message), Command::Put(options.into())];
        Ok(Receipt::for_put(self.link.ask_with_permit(permit, commands), id))
    }

    /// Gets one message, or `None` if none arrives within `wait`. A [`Consumer`] is faster for
    /// many.
    pub async fn get(&self, from: impl Into<Source>, wait: Duration) -> Result<Option<Delivery>> {
        self.consumer(from).await?.get(wait).await
    }

    /// Opens a consumer on a queue.
    pub async fn consumer(&self, from: impl Into<Source>) -> Result<Consumer> {
        let (address, filter) = from.into().parse()?;
        let inbox = Inbox::open(&self.link, ReadFrom::Queue { address, filter }).await?;
        Ok(Consumer::new(inbox))
    }

    /// Opens a browser, which reads a queue's messages without removing them.
    pub fn browse(&self, from: impl Into<Source>) -> Result<Browser> {
        let (address, filter) = from.into().parse()?;
        Ok(Browser::new(&self.link, Browse::new(address, filter)))
    }

    /// Begins a transaction. The agent sees nothing of it before the commit.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(&self.link)
    }

    /// Creates a temporary queue, for use as a message's `reply_to`.
    pub async fn temporary_queue(&self) -> Result<TemporaryQueue> {
        TemporaryQueue::create(&self.link).await
    }

    /// Puts the message with a new temporary queue as its `reply_to`, and returns the first reply.
    ///
    /// Returns `None` if no reply arrives within `wait`. Any error after the put is
    /// [`Error::Unknown`]. A [`Report`](crate::Report) that the message asks for goes to the same
    /// queue, and so may be returned in place of the reply.
    pub async fn request(
        &self,
        to: impl Into<Destination>,
        message: &Message,
        wait: Duration,
    ) -> Result<Option<Received>> {
        let to = to.into();
        let replies = self.temporary_queue().await?;
        let mut request = message.clone();
        request.reply_to = Some((&replies).into());
        self.put(to, &request).await?;
        let reply_lost = |why| {
            Error::Unknown(format!(
                "the request was put, but its reply could not be received: {why}"
            ))
        };
        let Some(reply) = self.get(&replies, wait).await.map_err(reply_lost)? else {
            return Ok(None);
        };
        let received = Received::clone(&reply);
        // The outcome does not matter, because the reply is deleted with its queue anyway.
        drop(reply.acknowledge());
        Ok(Some(received))
    }

    /// Subscribes, and returns once the subscription is in force. A durable or shared subscription
    /// is created if it does not exist.
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<Consumer> {
        let from = ReadFrom::Topic(subscription.into().parse()?);
        let inbox = Inbox::open(&self.link, from).await?;
        Ok(Consumer::new(inbox))
    }

    /// Removes a durable subscription that has no consumer. Returns how many messages it held.
    pub async fn unsubscribe(&self, name: &str) -> Result<u64> {
        self.request_message_count(AdminRequest::Unsubscribe { name: name.into(), force: false })
            .await
    }

    /// Browses the retained publications of the topics that match.
    pub fn retained(&self, pattern: &str) -> Result<Browser> {
        let filter = Filter { topic: Some(parse("topic pattern", pattern)?), ..Filter::default() };
        Ok(Browser::new(&self.link, Browse::new(Name::retained().into(), filter)))
    }

    /// Deletes the retained publications of the topics that match, and returns how many there were.
    pub async fn delete_retained(&self, pattern: &str) -> Result<u64> {
        self.request_message_count(AdminRequest::DeleteRetained(parse("topic pattern", pattern)?))
            .await
    }

    /// Ends the connection for all its clones and consumers. Returns once every command that was
    /// sent has its reply, and the agent has taken back the messages that were held.
    pub async fn close(self) {
        self.link.close();
        self.link.ended().await;
    }

    /// Sends an operator's request, and returns the agent's response.
    #[doc(hidden)]
    pub async fn admin_request(&self, request: AdminRequest) -> Result<AdminResponse> {
        match self.link.ask([Command::Admin(request.into())]).await? {
            (Reply::Admin(response), _) => Ok(*response),
            _ => Err(Error::unexpected_reply()),
        }
    }

    /// Sends a request whose response is a number of messages.
    async fn request_message_count(&self, request: AdminRequest) -> Result<u64> {
        match self.admin_request(request).await? {
            AdminResponse::Counted(count) => Ok(count),
            _ => Err(Error::unexpected_reply()),
        }
    }
}
