//! Local transactions. One is gathered here, and is one commit of the store.

use super::completion::Completed;
use super::connection::Connection;
use super::error::{Error, Result, fault, from_put, from_refusal, undecodable};
use super::frame;
use super::inlet::{MAX_GATHERED, OVERHEAD};
use super::message::Sections;
use super::outcomes::Fate;
use super::session::{Answer, End, Link, LinkId, settlement};
use super::unsettled::Sent;
use bytes::Bytes;
use fe2o3_amqp_types::definitions::{AmqpError, Role};
use fe2o3_amqp_types::messaging::{Accepted, DeliveryState, Modified, Outcome, Rejected, Released};
use fe2o3_amqp_types::transaction::{
    Declare, Declared, Discharge, TransactionError, TransactionId,
};
use std::collections::BTreeMap;
use xmitq_core::message::Refusal;
use xmitq_core::message::text::size;
use xmitq_core::wire::command::{Gathered, NewMessage, PutOptions};
use xmitq_manager::{ClientRequest, Seen};

const MAX_OPEN: usize = 1024;

#[derive(Default)]
pub struct Transactions {
    open: BTreeMap<TransactionId, Transaction>,
    declared: u64,
    bytes: usize,
}

struct Transaction {
    coordinator: LinkId,
    puts: Vec<(PutOptions, Vec<NewMessage>)>,
    size: Gathered,
    outcomes: Vec<Enlisted>,
    /// Why it cannot commit. A client need not wait for its sends, so it may not know that one was refused.
    doom: Option<Error>,
}

struct Enlisted {
    channel: u16,
    sent: Sent,
    fate: Fate,
}

/// A commit that the store has yet to answer.
pub struct Discharging {
    answer: Answer,
    outcomes: Vec<Enlisted>,
}

fn unknown() -> Error {
    fault(TransactionError::UnknownId, "this connection has no such transaction")
}

pub fn cut_short() -> Error {
    fault(
        AmqpError::IllegalState,
        "one of its messages has not come whole, or came after its link had ended",
    )
}

impl Transaction {
    fn weight(&self) -> usize {
        self.size.bytes + self.size.messages * OVERHEAD
    }
}

impl Transactions {
    /// For a transaction that is missing a part.
    pub fn doom(&mut self, id: Option<&TransactionId>, error: &Error) {
        if let Some(transaction) = id.and_then(|id| self.open.get_mut(id)) {
            transaction.doom.get_or_insert_with(|| error.clone());
        }
    }

    fn take(&mut self, id: &TransactionId) -> Result<Transaction> {
        self.open.remove(id).ok_or_else(unknown).inspect(|it| self.bytes -= it.weight())
    }
}

impl Connection {
    pub(super) fn coordinate(&mut self, answer: &Answer, payload: &Bytes) -> Result {
        let sections = Sections::split(payload).map_err(|why| undecodable("message", why))?;
        let command = payload.slice_ref(sections.command().unwrap_or_default());
        let answer = Answer { transaction: None, ..answer.clone() };
        match (frame::decode::<Discharge>(&command), frame::decode::<Declare>(&command)) {
            (Ok((discharge, _)), _) => self.discharge(answer, &discharge),
            (_, Ok((Declare { global_id: None }, _))) => self.declare(answer),
            (_, Ok(_)) => Err(fault(
                AmqpError::NotImplemented,
                "only local transactions are supported, and no XA",
            )),
            _ => {
                Err(fault(AmqpError::DecodeError, "a coordinator takes only declare and discharge"))
            }
        }
    }

    fn declare(&mut self, answer: Answer) -> Result {
        let all = &mut self.transactions;
        if all.open.len() >= MAX_OPEN {
            return Err(fault(
                AmqpError::ResourceLimitExceeded,
                format!("a connection may have {MAX_OPEN} open transactions"),
            ));
        }
        all.declared += 1;
        self.sessions.entry(answer.link.channel).and_modify(|it| it.has_coordinated = true);
        let (txn_id, (puts, size, outcomes, doom)) =
            (TransactionId::from(all.declared.to_be_bytes()), Default::default());
        all.open.insert(
            txn_id.clone(),
            Transaction { coordinator: answer.link, puts, size, outcomes, doom },
        );
        self.answer(answer, Ok(Outcome::Declared(Declared { txn_id })));
        Ok(())
    }

    pub(super) fn stage(
        &mut self,
        answer: &Answer,
        options: PutOptions,
        fresh: NewMessage,
    ) -> Result {
        let all = &mut self.transactions;
        let transaction =
            answer.transaction.as_ref().and_then(|id| all.open.get_mut(id)).ok_or_else(unknown)?;
        let weight = fresh.content.encoded().len() + OVERHEAD;
        if all.bytes + weight > MAX_GATHERED {
            let why = format!(
                "the open transactions of a connection may hold {}; commit sooner",
                size(MAX_GATHERED)
            );
            return Err(fault(AmqpError::ResourceLimitExceeded, why));
        }
        transaction.size.add(&fresh).map_err(from_refusal)?;
        all.bytes += weight;
        match transaction.puts.last_mut().filter(|(last, _)| *last == options) {
            Some((_, messages)) => messages.push(fresh),
            None => transaction.puts.push((options, vec![fresh])),
        }
        self.accept(answer.clone());
        Ok(())
    }

    pub(super) fn enlist(
        &mut self,
        id: &TransactionId,
        channel: u16,
        held: Vec<Sent>,
        fate: &Fate,
    ) -> Result {
        let Some(transaction) = self.transactions.open.get_mut(id) else {
            self.release(&held, Seen::Yes);
            // A client may settle, with the state that it gave before, what the agent has settled since.
            return if held.is_empty() { Ok(()) } else { Err(unknown()) };
        };
        transaction.outcomes.extend(held.into_iter().map(|sent| Enlisted {
            channel,
            sent,
            fate: fate.clone(),
        }));
        Ok(())
    }

    fn discharge(&mut self, answer: Answer, Discharge { txn_id, fail }: &Discharge) -> Result {
        let is_sending =
            |link: &Link| matches!(&link.end, End::In(it) if it.arriving_in() == Some(txn_id));
        if self.partial_bytes > 0 && self.links.values().any(is_sending) {
            self.transactions.doom(Some(txn_id), &cut_short());
        }
        let transaction = self.transactions.take(txn_id)?;
        let (weight, Transaction { puts, outcomes, doom, .. }) =
            (transaction.weight(), transaction);
        if *fail == Some(true) || doom.is_some() {
            self.roll_back(outcomes);
            self.answer_later(
                answer,
                doom.filter(|_| *fail != Some(true)).map(|cause| self.rolled_back(cause)),
            );
            return Ok(());
        }
        let leaving = outcomes.iter().filter(|it| !matches!(it.fate, Fate::Back { .. }));
        let rejected = |it: &Enlisted| match &it.fate {
            Fate::DeadLetter(why) => Some((it.sent.lease, why.clone())),
            _ => None,
        };
        let (leases, rejected) = (
            leaving.map(|it| it.sent.lease).collect(),
            outcomes.iter().filter_map(rejected).collect(),
        );
        let discharging = Box::new(Discharging { answer, outcomes });
        let reply = self.orders.sink.reply(|result| Completed::Discharged(discharging, result));
        self.orders.post_heavy(ClientRequest::Commit { puts, leases, rejected, reply }, weight);
        Ok(())
    }

    pub(super) fn committed(
        &mut self,
        Discharging { answer, outcomes }: Discharging,
        refusal: Option<Refusal>,
    ) {
        if let Some(refusal) = refusal {
            self.roll_back(outcomes);
            return self.answer_later(answer, Some(self.rolled_back(from_put(refusal))));
        }
        for enlisted in outcomes {
            if matches!(enlisted.fate, Fate::Back { .. }) {
                self.carry_out(&enlisted.fate, &[enlisted.sent]);
            }
            self.settle_enlisted(&enlisted);
        }
        self.accept(answer);
    }

    /// Qpid JMS takes the condition that AMQP has for this to mean "in doubt", and any other to mean
    /// "rolled back".
    fn rolled_back(&self, cause: Error) -> Error {
        let why = format!(
            "the transaction has been rolled back: {}",
            cause.description.unwrap_or_default()
        );
        let condition =
            if self.is_qpid_jms { cause.condition } else { TransactionError::Rollback.into() };
        Error { condition, description: Some(why), ..cause }
    }

    /// Unless the client has.
    fn settle_enlisted(&mut self, &Enlisted { channel, sent, ref fate }: &Enlisted) {
        if !self.sessions.get_mut(&channel).is_some_and(|it| it.unsettled.discharge(sent)) {
            return;
        }
        let state = match *fate {
            Fate::Removed => DeliveryState::Accepted(Accepted {}),
            Fate::DeadLetter(_) => DeliveryState::Rejected(Rejected { error: None }),
            Fate::Back { counts: false, is_shunned: false } => DeliveryState::Released(Released {}),
            Fate::Back { counts, is_shunned } => DeliveryState::Modified(Modified {
                delivery_failed: Some(counts),
                undeliverable_here: Some(is_shunned),
                message_annotations: None,
            }),
        };
        self.send(
            channel,
            super::Performative::Disposition(settlement(Role::Sender, sent.id, sent.id, state)),
        );
    }

    /// What the client has settled goes back. The rest is the client's again.
    fn roll_back(&mut self, mut outcomes: Vec<Enlisted>) {
        outcomes.retain(|it| {
            !self
                .sessions
                .get_mut(&it.channel)
                .is_some_and(|session| session.unsettled.roll_back(it.sent))
        });
        self.orders.release(outcomes.iter().map(|it| it.sent.lease).collect(), Seen::Yes);
    }

    pub(super) fn roll_back_all(&mut self, coordinator: LinkId) {
        let all = &mut self.transactions;
        let ended: Vec<_> =
            all.open.extract_if(.., |_, it| it.coordinator == coordinator).collect();
        for (_, transaction) in ended {
            self.transactions.bytes -= transaction.weight();
            self.roll_back(transaction.outcomes);
        }
    }

    /// Once the messages of a rollback are on their queues again.
    fn answer_later(&mut self, answer: Answer, error: Option<Error>) {
        match (answer.delivery, error) {
            (Some(id), error) => {
                let state = match error {
                    Some(error) => DeliveryState::Rejected(Rejected { error: Some(error) }),
                    None => DeliveryState::Accepted(Accepted {}),
                };
                self.orders.then(answer.link.channel, settlement(Role::Receiver, id, id, state));
            }
            (None, error) => error.into_iter().for_each(|error| self.fail_link(answer.link, error)),
        }
    }
}
