//! Turning a whole message from the client into a put.

use crate::completion::Completed;
use crate::connection::Connection;
use crate::delivery::IncomingDelivery;
use crate::error::{Result, decode_error, from_put_refusal, from_refusal};
use crate::message::DecodedMessage;
use crate::node::Node;
use crate::receiver::buffered_size;
use xmitq_core::message::{DedupeKey, Reason, Refusal, Value};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, Stored, TakenFrom};
use xmitq_manager::{Checked, ClientRequest};
use xmitq_session::{PutError, Stamper};

impl Connection {
    /// Requests the put, or adds it to its transaction. If the link has no `target`, the message
    /// must name its own.
    pub(crate) fn put(
        &mut self,
        delivery: &IncomingDelivery,
        target: Option<Node>,
        payload: &[u8],
    ) -> Result {
        let mut decoded =
            DecodedMessage::decode(payload).map_err(|why| decode_error("message", why))?;
        // Most clients leave `durable` unset by default, yet take `accepted` to mean that the
        // message is safe. So an unset `durable` is honoured only from Qpid JMS, where it means
        // NON_PERSISTENT, or from a client that asks for no outcome.
        decoded.headers.persistent |= delivery.unsettled_id.is_some() && !self.client.is_qpid_jms;
        let node = match target {
            Some(node) => node,
            None => relay_target(&decoded).map_err(from_refusal)?,
        };
        let (options, message) = self.stamp(decoded, node).map_err(from_put_refusal)?;
        self.host.count_message(&message.content);
        if let Some(transaction) = &delivery.transaction {
            // A client that waits for its send learns of a wrong address now, and not at the
            // commit.
            let queues = &self.host.config().queues;
            for address in &options.to {
                queues.resolve(address).map_err(from_refusal)?;
            }
            self.transactions.add_put(transaction, options, message)?;
            self.accept(delivery.clone());
            return Ok(());
        }
        let bytes = buffered_size(&message);
        let delivery = delivery.clone();
        let reply = self.requests.sink.reply(move |result: Checked<Stored>| {
            Completed::Put(delivery, result.and_then(|stored| stored.refusal.map_or(Ok(()), Err)))
        });
        let request = ClientRequest::Put { options, messages: vec![message], reply };
        self.requests.push_with_size(request, bytes);
        Ok(())
    }

    /// Applies the rules for every put, and encodes the message for the store.
    fn stamp(&self, mut decoded: DecodedMessage, node: Node) -> Checked<(PutOptions, NewMessage)> {
        let queues = &self.host.config().queues;
        node.check_reachable(queues)?;
        let destination = self.temporary_nodes.classify(&node);
        let mut options = PutOptions {
            expiry: decoded.time_to_live(self.now.wall)?,
            delay: decoded.delay(self.now.wall, self.client.is_qpid_jms)?,
            user: Some(self.host.principal().user().into()),
            ..node.into()
        };
        if options.topic.is_some() {
            options.publisher = self.client.publisher_names();
        }
        let principal = self.host.principal();
        let mut stamper = Stamper::new(principal, queues, &options, destination, self.now.wall)
            .map_err(|error| self.explain_put_error(error))?;
        // A message's `user-id` is passed on as it is, so it must be true.
        if let Some(claimed) = decoded.user_id()
            && let Err(refusal) = stamper.claim_user(&claimed)
        {
            self.host.log_refusal(&refusal);
            let why = format!(
                "the message has the user-id {claimed:.100}, which is not the authenticated user: \
                 {}",
                refusal.detail
            );
            return Err(refusal.reason.because(why));
        }
        let mut dedupe = self.read_dedupe_key(&decoded)?;
        stamper
            .stamp(&mut decoded.headers, dedupe.as_deref_mut())
            .map_err(|error| self.explain_put_error(error))?;
        Ok((options, NewMessage { content: decoded.into_content()?, dedupe }))
    }

    /// Converts a put's error to a refusal in AMQP's terms, and logs a `PutError::Refused`.
    fn explain_put_error(&self, error: PutError) -> Refusal {
        match error {
            PutError::ExpiresBeforeDelay => Reason::Expired.because(
                "the message would expire before its delivery delay ends; set a longer time to \
                 live",
            ),
            PutError::DedupeKeyOutlastsMessage => dedupe_key_refusal(
                "cannot be set on a non-durable message, because a restart could lose the message \
                 but keep its dedupe key; make the message durable, or remove the property",
            ),
            PutError::Refused(refusal) => {
                self.host.log_refusal(&refusal);
                refusal
            }
        }
    }

    fn read_dedupe_key(&self, decoded: &DecodedMessage) -> Checked<Option<Box<Dedupe>>> {
        let key = match decoded.headers.property(DedupeKey::PROPERTY) {
            None | Some(Value::Null) => return Ok(None),
            Some(Value::String(key)) => key,
            Some(_) => return Err(dedupe_key_refusal("must be a string")),
        };
        let key = key.parse().map_err(|why| dedupe_key_refusal(&format!("is not valid: {why}")))?;
        let mut dedupe = Dedupe::new(key);
        dedupe.taken_from =
            decoded.delivered_message_number(&self.host.config().name).map(TakenFrom::Delivery);
        Ok(Some(dedupe))
    }
}

fn relay_target(decoded: &DecodedMessage) -> Checked<Node> {
    decoded.to().unwrap_or_else(|| {
        Err(Reason::UnknownQueue.because(
            "the message has no destination; set an address in the link's target, or in the \
             message's `to` field",
        ))
    })
}

fn dedupe_key_refusal(why: &str) -> Refusal {
    Reason::BadRequest.because(format!("the property {} {why}", DedupeKey::PROPERTY))
}
