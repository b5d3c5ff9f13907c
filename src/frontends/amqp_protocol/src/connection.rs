//! One client, from its open to its close.
//!
//! Its driver gives it bytes with [`Connection::receive`] and the queue manager's answers with
//! [`Connection::complete`], then calls [`Connection::advance`], and passes on its requests and its output.

use super::attach::Attaching;
use super::completion::{Completed, Completion, CompletionSink};
use super::error::{Error, Result, describe, fault, from_put};
use super::frame::{self, Frame, Layer, MAX_FRAME, Output};
use super::host::Host;
use super::node::{Node, TOPIC_PREFIX};
use super::orders::Orders;
use super::parcel::Scales;
use super::session::{Link, LinkId, MAX_SESSIONS, Session};
use super::terminus;
use super::transaction::Transactions;
use bytes::BytesMut;
use fe2o3_amqp_types::definitions::{AmqpError, Fields};
use fe2o3_amqp_types::performatives::{Close, Detach, Disposition, End, Open, Performative};
use serde_amqp::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use xmitq_core::message::Name;
use xmitq_manager::{Now, Request, Seen};

const SOLE: &str = "sole-connection-for-container";
const CAPABILITIES: [&str; 4] = [SOLE, "ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS"];
/// A client is not read while it leaves this much unread. Messages alone never take so much.
const MAX_OUTPUT: usize = 4 << 20;

/// What the agent says of itself in its open.
pub struct Offer {
    pub manager: Name,
    pub idle_timeout: Duration,
}

/// A frame whose reply waits for the queue manager. No other is read meanwhile, so no channel or
/// handle changes hands while a request about it is out.
pub enum Pending {
    Attach(Box<Attaching>),
    /// With no reply if the agent has detached first.
    Detach(u16, Option<Detach>),
    End(u16),
    Close(Option<Error>),
}

pub struct Connection {
    pub(super) host: Box<dyn Host>,
    /// What JMS calls the client id.
    pub(super) container: String,
    /// For subscriptions that leave out its own publications: its name, and that of all with its client id.
    pub(super) names: [String; 2],
    pub(super) is_qpid_jms: bool,
    pub(super) now: Now,
    pub(super) out: Output,
    /// Like outcomes of successive deliveries, which share a frame.
    pub(super) answers: Option<(u16, Disposition)>,
    pub(super) orders: Orders,
    pub(super) pending: Option<Pending>,
    pub(super) sessions: BTreeMap<u16, Session>,
    pub(super) links: BTreeMap<LinkId, Link>,
    /// By the numbers that the queue manager knows them by.
    pub(super) readers: BTreeMap<u32, LinkId>,
    pub(super) last_reader: u32,
    /// Outlets that may have work.
    pub(super) stirred: BTreeSet<LinkId>,
    /// Those that wait for the client to settle some messages.
    pub(super) starved: BTreeSet<LinkId>,
    /// Those that have found nothing and cannot wait for more, and when they look again.
    pub(super) resting: (BTreeSet<LinkId>, Option<Instant>),
    pub(super) scales: Scales,
    /// A reload came while a link was being attached.
    pub(super) is_check_due: bool,
    pub(super) temporaries: Vec<Node>,
    pub(super) transactions: Transactions,
    /// Bytes of messages that have come in part.
    pub(super) partial_bytes: usize,
    /// Why it has ended, if not in good order.
    trouble: Option<String>,
    is_over: bool,
}

pub fn wants_to_be_sole(open: &Open) -> bool {
    terminus::has(&open.desired_capabilities, SOLE)
}

fn own_open(offer: &Offer, more: Option<(&str, Value)>) -> Performative {
    let properties = [
        ("product", "xmitq"),
        ("version", env!("CARGO_PKG_VERSION")),
        ("topic-prefix", TOPIC_PREFIX),
    ];
    let properties = properties.into_iter().map(|(key, text)| (key, text.into())).chain(more);
    Performative::Open(Open {
        container_id: offer.manager.to_string(),
        hostname: None,
        max_frame_size: (MAX_FRAME as u32).into(),
        channel_max: (MAX_SESSIONS - 1).into(),
        // AMQP asks for half of the real limit.
        idle_time_out: u32::try_from(offer.idle_timeout.as_millis() / 2).ok(),
        outgoing_locales: None,
        incoming_locales: None,
        offered_capabilities: Some(Vec::from(CAPABILITIES.map(Into::into)).into()),
        desired_capabilities: None,
        properties: Some(Fields::from_iter(properties.map(|(key, value)| (key.into(), value)))),
    })
}

/// Only a connection that is open can be closed with a reason.
pub fn refuse_open(offer: &Offer, error: Error, out: &mut Output) {
    out.send(0, own_open(offer, Some(("amqp:connection-establishment-failed", true.into()))));
    out.send(0, Performative::Close(Close { error: Some(error) }));
}

impl Connection {
    pub fn new(
        host: Box<dyn Host>,
        offer: &Offer,
        open: Open,
        sink: CompletionSink,
        now: Now,
    ) -> Self {
        let mut out = Output::new(open.max_frame_size.0 as usize);
        out.send(0, own_open(offer, None));
        Self {
            host,
            names: [uuid::Uuid::new_v4().to_string(), format!("client {}", open.container_id)],
            is_qpid_jms: open
                .properties
                .is_some_and(|all| all.get("product") == Some(&"QpidJMS".into())),
            container: open.container_id,
            now,
            out,
            answers: None,
            orders: Orders::new(sink),
            pending: None,
            sessions: BTreeMap::new(),
            links: BTreeMap::new(),
            readers: BTreeMap::new(),
            last_reader: 0,
            stirred: BTreeSet::new(),
            starved: BTreeSet::new(),
            resting: Default::default(),
            scales: Scales::default(),
            is_check_due: false,
            temporaries: Vec::new(),
            transactions: Transactions::default(),
            partial_bytes: 0,
            trouble: None,
            is_over: false,
        }
    }

    /// Whether it would take another frame.
    pub fn wants_input(&self) -> bool {
        !self.is_over && !self.is_busy() && self.out.pending().len() < MAX_OUTPUT
    }

    /// Whether it is the agent that keeps the client waiting.
    pub fn is_busy(&self) -> bool {
        self.pending.is_some() || !self.orders.has_room()
    }

    /// Whether it has sent its close.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    pub fn partial_bytes(&self) -> usize {
        self.partial_bytes
    }

    /// Of the messages that have yet to be encoded for the client.
    pub fn waiting_bytes(&self) -> usize {
        self.scales.waiting()
    }

    pub fn output(&mut self) -> &mut Output {
        &mut self.out
    }

    pub fn next_request(&mut self) -> Option<Request> {
        self.orders.next_request(self.now.instant, self.pending.is_some())
    }

    /// When [`Connection::advance`] is needed, if nothing comes first.
    pub fn deadline(&self) -> Option<Instant> {
        self.resting.1.into_iter().chain(self.orders.deadline()).min()
    }

    /// Takes from the buffer as many frames as it can act on now.
    pub fn receive(&mut self, buffer: &mut BytesMut, now: Now) {
        self.now = now;
        while self.wants_input() {
            let outcome = match frame::read(buffer, Layer::Amqp, MAX_FRAME) {
                Ok(Some(frame)) => self.obey(frame),
                Ok(None) => return,
                Err(error) => Err(error),
            };
            outcome.unwrap_or_else(|error| self.close(error));
            self.reply_if_ready();
        }
    }

    fn obey(&mut self, Frame { channel, body }: Frame) -> Result {
        if body.is_empty() {
            return Ok(());
        }
        let (performative, payload) = frame::decode(&body)?;
        match performative {
            Performative::Open(_) => {
                Err(fault(AmqpError::IllegalState, "the connection is open already"))
            }
            Performative::Begin(begin) => self.begin(channel, &begin),
            Performative::Attach(attach) => self.attach(channel, attach),
            Performative::Flow(flow) => self.flow(channel, &flow),
            Performative::Transfer(transfer) => self.transfer(channel, transfer, payload),
            Performative::Disposition(disposition) => self.dispose(channel, disposition),
            Performative::Detach(detach) => self.detach(channel, &detach),
            Performative::End(end) => self.end(channel, end.error.is_some()),
            Performative::Close(Close { error }) => {
                self.trouble = error.as_ref().map(|error| format!("it said: {}", describe(error)));
                self.end_links(.., Seen::from(error.is_some()));
                self.pending = Some(Pending::Close(None));
                Ok(())
            }
        }
    }

    /// Closes once every request is answered, so that the client learns what has been stored.
    pub fn close(&mut self, error: Error) {
        self.close_with(error, Seen::Yes);
    }

    /// The same, for a cause that is none of the client's, nor of the messages that it holds.
    pub fn dismiss(&mut self, error: Error) {
        self.close_with(error, Seen::Perhaps);
    }

    fn close_with(&mut self, error: Error, seen: Seen) {
        if !self.is_over && !matches!(self.pending, Some(Pending::Close(_))) {
            self.trouble = Some(describe(&error));
            self.end_links(.., seen);
            self.pending = Some(Pending::Close(Some(error)));
            self.reply_if_ready();
        }
    }

    /// For when no more answers will come.
    pub fn abort(&mut self, error: Error) {
        self.orders = Orders::new(self.orders.sink.clone());
        self.trouble = Some(describe(&error));
        self.pending = Some(Pending::Close(Some(error)));
        self.reply_if_ready();
    }

    /// Takes the result of a request. The driver passes these in the order in which the sink got them.
    pub fn complete(&mut self, Completion(completed): Completion, now: Now) {
        self.now = now;
        let dispositions = if matches!(completed, Completed::Got(..)) {
            Some(Vec::new())
        } else {
            self.orders.answered()
        };
        if let Some(dispositions) = dispositions {
            self.resume(completed, dispositions);
        }
        self.reply_if_ready();
    }

    fn resume(&mut self, completed: Completed, dispositions: Vec<(u16, Disposition)>) {
        if matches!(
            completed,
            Completed::Settled(_) | Completed::Discharged(..) | Completed::Removed(..)
        ) {
            self.stirred.append(&mut self.starved);
        }
        match completed {
            Completed::Got(reader, got) => self.got(reader, got),
            Completed::Ignored | Completed::Unsubscribed(Ok(_)) | Completed::Opened(_, Ok(())) => {}
            Completed::Attach(progress) => self.go_on_attaching(progress),
            Completed::Unsubscribed(Err(refusal)) => self.refuse_detach(refusal),
            Completed::Put(answer, Ok(())) => self.accept(answer),
            Completed::Put(answer, Err(refusal)) => self.answer(answer, Err(from_put(refusal))),
            Completed::Discharged(discharging, result) => {
                self.committed(*discharging, result.err())
            }
            Completed::Page(link, Ok(page)) => self.browsed(link, page),
            Completed::Removed(link, parcels, Ok(_)) => self.removed(link, parcels),
            Completed::Opened(link, Err(refusal))
            | Completed::Page(link, Err(refusal))
            | Completed::Removed(link, _, Err(refusal)) => self.refuse_link(link, refusal),
            Completed::Settled(Ok(_)) => {
                for (channel, frame) in dispositions {
                    self.send(channel, Performative::Disposition(frame));
                }
            }
            Completed::Settled(Err(refusal)) => {
                self.close(fault(AmqpError::InternalError, refusal.to_string()))
            }
        }
    }

    fn reply_if_ready(&mut self) {
        let is_ready =
            |pending: &mut Pending| !matches!(pending, Pending::Attach(_)) && self.orders.is_idle();
        match self.pending.take_if(is_ready) {
            Some(Pending::Detach(channel, Some(detach))) => {
                self.send(channel, Performative::Detach(detach))
            }
            Some(Pending::End(channel)) => {
                self.sessions.remove(&channel);
                self.send(channel, Performative::End(End { error: None }))
            }
            Some(Pending::Close(error)) if !self.is_over => {
                self.send(0, Performative::Close(Close { error }));
                self.is_over = true;
            }
            _ => {}
        }
    }

    /// Sends what may be sent, and asks for more.
    pub fn advance(&mut self, now: Now) {
        self.now = now;
        self.flush_answers();
        if self.is_check_due && self.pending.is_none() {
            self.check_links();
        }
        if self.resting.1.take_if(|due| *due <= now.instant).is_some() {
            self.stirred.append(&mut self.resting.0);
        }
        if self.pending.is_none() && !self.is_over {
            std::mem::take(&mut self.stirred).into_iter().for_each(|link| self.serve(link));
        }
        if self.out.has_failed {
            self.close(fault(
                AmqpError::FrameSizeTooSmall,
                "a reply does not fit the client's max-frame-size; raise that",
            ));
        }
    }
}
