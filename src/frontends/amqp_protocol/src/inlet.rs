//! Links on which the client sends: from its transfers to puts.

use super::completion::Completed;
use super::connection::Connection;
use super::error::{Result, fault, from_put, from_refusal, undecodable};
use super::message::Draft;
use super::node::Node;
use super::session::{Answer, End, LinkId, no_link};
use super::transaction::cut_short;
use bytes::Bytes;
use fe2o3_amqp_types::definitions::{AmqpError, LinkError};
use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::Transfer;
use fe2o3_amqp_types::transaction::TransactionId;
use xmitq_core::message::text::size;
use xmitq_core::message::{DedupeKey, MAX_BODY, MAX_HEADERS, Reason, Refusal, Value};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, Stored, TakenFrom};
use xmitq_manager::{Checked, ClientRequest};
use xmitq_session::{PutError, Stamper};

pub const MAX_MESSAGE: usize = MAX_BODY + MAX_HEADERS;
/// What a connection may have gathered, in messages that have come in part and in transactions.
pub const MAX_GATHERED: usize = 256 << 20;
/// About what a message takes besides its content until it is stored.
pub const OVERHEAD: usize = 600;
const CREDIT: u32 = 1000;

#[derive(Clone, PartialEq)]
pub enum Intake {
    To(Node),
    /// Each message names its own address.
    Relay,
    Coordinator,
}

pub struct Inlet {
    pub intake: Intake,
    pub count: u32,
    pub credit: u32,
    arriving: Option<Arriving>,
}

/// A message of which some frames have come.
struct Arriving {
    answer: Answer,
    format: u32,
    payload: Vec<u8>,
}

impl Inlet {
    pub fn new(intake: Intake, count: u32) -> Self {
        Self { intake, count, credit: CREDIT, arriving: None }
    }

    pub fn partial_bytes(&self) -> usize {
        self.arriving.as_ref().map_or(0, |it| it.payload.len())
    }

    /// The transaction of the message that has come in part.
    pub fn arriving_in(&self) -> Option<&TransactionId> {
        self.arriving.as_ref()?.answer.transaction.as_ref()
    }

    /// What the earlier frames of this transfer's message have brought, with what it says itself.
    fn arrive(&mut self, link: LinkId, transfer: &mut Transfer) -> Result<Arriving> {
        let mut arriving = match (self.arriving.take(), transfer.delivery_id) {
            (Some(earlier), _) => earlier,
            (None, None) => {
                return Err(fault(
                    AmqpError::InvalidField,
                    "the first transfer of a message has no delivery-id",
                ));
            }
            (None, delivery) => {
                (self.count, self.credit) =
                    (self.count.wrapping_add(1), self.credit.saturating_sub(1));
                let (answer, format) = (
                    Answer { link, delivery, transaction: None },
                    transfer.message_format.unwrap_or(0),
                );
                Arriving { answer, format, payload: Vec::new() }
            }
        };
        arriving.answer.delivery.take_if(|_| transfer.settled == Some(true));
        if let Some(DeliveryState::TransactionalState(state)) = transfer.state.take() {
            arriving.answer.transaction = Some(state.txn_id);
        }
        Ok(arriving)
    }
}

impl Connection {
    pub(super) fn transfer(
        &mut self,
        channel: u16,
        mut transfer: Transfer,
        payload: Bytes,
    ) -> Result {
        let (id, session) = (LinkId { channel, handle: transfer.handle.0 }, self.session(channel)?);
        session.next_incoming = session.next_incoming.wrapping_add(1);
        let inlet = match &mut self.links.get_mut(&id).ok_or_else(|| no_link(id))?.end {
            End::In(inlet) => inlet,
            End::Out(_) => {
                return Err(fault(
                    AmqpError::IllegalState,
                    "a link that receives has sent a transfer",
                ));
            }
            End::Detached => {
                if let Some(DeliveryState::TransactionalState(state)) = &transfer.state {
                    self.transactions.doom(Some(&state.txn_id), &cut_short());
                }
                return Ok(());
            }
        };
        let mut arriving = inlet.arrive(id, &mut transfer)?;
        self.partial_bytes -= arriving.payload.len();
        let (len, intake) = (arriving.payload.len() + payload.len(), inlet.intake.clone());
        let needs_credit = inlet.credit <= CREDIT / 2;
        if needs_credit {
            inlet.credit = CREDIT;
        }
        if transfer.aborted {
        } else if len > MAX_MESSAGE || (transfer.more && self.partial_bytes + len > MAX_GATHERED) {
            let why = format!(
                "a message may have {}, and those that a connection has sent in part {}",
                size(MAX_BODY),
                size(MAX_GATHERED)
            );
            let error = fault(LinkError::MessageSizeExceeded, why);
            self.transactions.doom(arriving.answer.transaction.as_ref(), &error);
            self.fail_link(id, error);
        } else if transfer.more {
            arriving.payload.extend_from_slice(&payload);
            (inlet.arriving, self.partial_bytes) = (Some(arriving), self.partial_bytes + len);
        } else {
            self.take(intake, arriving, payload);
        }
        if needs_credit {
            self.send_flow(channel, Some(id.handle));
        }
        Ok(())
    }

    fn take(
        &mut self,
        intake: Intake,
        Arriving { answer, format, payload: mut earlier }: Arriving,
        mut payload: Bytes,
    ) {
        if !earlier.is_empty() {
            earlier.extend_from_slice(&payload);
            payload = earlier.into();
        }
        let taken = match intake {
            _ if format != 0 => Err(fault(
                AmqpError::NotImplemented,
                format!("message-format {format} is not supported; use 0"),
            )),
            Intake::Coordinator => self.coordinate(&answer, &payload),
            Intake::Relay => self.put(&answer, None, &payload),
            Intake::To(node) => self.put(&answer, Some(node), &payload),
        };
        if let Err(error) = taken {
            self.transactions.doom(answer.transaction.as_ref(), &error);
            self.answer(answer, Err(error));
        }
    }

    fn put(&mut self, answer: &Answer, to: Option<Node>, payload: &[u8]) -> Result {
        let mut draft = Draft::read(payload).map_err(|why| undecodable("message", why))?;
        // Most clients leave `durable` unset unless told, and take `accepted` to mean that the
        // message is safe. Only JMS's NON_PERSISTENT, or asking for no outcome, is a choice.
        draft.headers.persistent |= answer.delivery.is_some() && !self.is_qpid_jms;
        let nowhere = || {
            Err(Reason::UnknownQueue
                .because("neither the link nor the message's `to` names an address"))
        };
        let to = to.map(Ok).or_else(|| draft.to()).unwrap_or_else(nowhere).map_err(from_refusal)?;
        let (options, fresh) = self.stamp(draft, to).map_err(from_put)?;
        self.host.count(&fresh.content);
        if answer.transaction.is_some() {
            // A client that waits for its send learns of a wrong address now, and not at the commit.
            let queues = &self.host.config().queues;
            options
                .to
                .iter()
                .try_for_each(|to| queues.resolve(to).map(drop))
                .map_err(from_refusal)?;
            return self.stage(answer, options, fresh);
        }
        let bytes = fresh.content.encoded().len() + OVERHEAD;
        let answer = answer.clone();
        let reply = self.orders.sink.reply(move |result: Checked<Stored>| {
            Completed::Put(answer, result.and_then(|stored| stored.refusal.map_or(Ok(()), Err)))
        });
        self.orders.post_heavy(ClientRequest::Put { options, messages: vec![fresh], reply }, bytes);
        Ok(())
    }

    /// Applies the rules that hold for every put, and encodes the message for the store.
    fn stamp(&self, mut draft: Draft, to: Node) -> Checked<(PutOptions, NewMessage)> {
        let queues = &self.host.config().queues;
        to.check_reachable(queues)?;
        let destination = self.destination(&to);
        let mut options = PutOptions {
            expiry: draft.lifetime(self.now.wall)?,
            delay: draft.delay(self.now.wall, self.is_qpid_jms)?,
            ..to.into()
        };
        if options.topic.is_some() {
            options.publisher = self.names.to_vec();
        }
        let principal = self.host.principal();
        let mut stamper = Stamper::new(principal, queues, &options, destination, self.now.wall)
            .map_err(|error| self.explain(error))?;
        // A message's `user-id` is passed on as it is, so it must be true.
        if let Some(claimed) = draft.user() {
            stamper.claim_user(&claimed).map_err(|refusal| {
                self.host.log_refusal(&refusal);
                let detail = refusal.detail;
                refusal
                    .reason
                    .because(format!("the message has the user-id {claimed:.100}, but {detail}"))
            })?;
        }
        let mut dedupe = self.dedupe(&draft)?;
        stamper
            .stamp(&mut draft.headers, dedupe.as_deref_mut())
            .map_err(|error| self.explain(error))?;
        Ok((options, NewMessage { content: draft.finish()?, dedupe }))
    }

    /// Words a broken rule in AMQP's terms.
    fn explain(&self, error: PutError) -> Refusal {
        match error {
            PutError::ExpiresBeforeDelay => Reason::Expired
                .because("it would expire before its delay is over; give it a longer time to live"),
            PutError::DedupeKeyOutlastsMessage => {
                invalid_dedupe_key("would outlast this message; it must be durable")
            }
            PutError::Refused(refusal) => {
                self.host.log_refusal(&refusal);
                refusal
            }
        }
    }

    fn dedupe(&self, draft: &Draft) -> Checked<Option<Box<Dedupe>>> {
        let key = match draft.headers.property(DedupeKey::PROPERTY) {
            None | Some(Value::Null) => return Ok(None),
            Some(Value::String(key)) => key,
            Some(_) => return Err(invalid_dedupe_key("must be a string")),
        };
        let key = key.parse().map_err(|why| invalid_dedupe_key(&format!("is not valid: {why}")))?;
        let mut dedupe = Dedupe::new(key);
        dedupe.taken_from = draft.delivered_as(&self.host.config().name).map(TakenFrom::Delivery);
        Ok(Some(dedupe))
    }
}

fn invalid_dedupe_key(why: &str) -> Refusal {
    Reason::BadRequest.because(format!("{} {why}", DedupeKey::PROPERTY))
}
