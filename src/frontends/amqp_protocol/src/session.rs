//! Sessions, their windows, and the links and deliveries on them.

use super::connection::Connection;
use super::error::{Error, Result, fault};
use super::inlet::Inlet;
use super::node::Node;
use super::outlet::Outlet;
use super::unsettled::Unsettled;
use fe2o3_amqp_types::definitions::{AmqpError, Role, SessionError};
use fe2o3_amqp_types::messaging::{Accepted, DeliveryState, Outcome, Rejected};
use fe2o3_amqp_types::performatives::{Begin, Disposition, Flow, Performative};
use fe2o3_amqp_types::transaction::{TransactionId, TransactionalState};

/// Of one connection.
pub const MAX_SESSIONS: u16 = 1024;
pub const MAX_LINKS: usize = 4096;
/// In frames. It is the socket that holds back a client which is too fast.
const WINDOW: u32 = i32::MAX as u32;

/// The agent uses the client's numbers for its own ends too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId {
    pub channel: u16,
    pub handle: u32,
}

pub struct Link {
    pub end: End,
    /// The temporary node that was made for it, and ends with it.
    pub made: Option<Node>,
}

pub enum End {
    In(Inlet),
    Out(Box<Outlet>),
    /// By the agent. The client may go on using it until it hears of that, and settle what it holds.
    Detached,
}

#[derive(Default)]
pub struct Session {
    pub next_incoming: u32,
    pub next_outgoing: u32,
    /// Frames that the client has room for.
    pub window: u32,
    pub next_delivery: u32,
    pub unsettled: Unsettled,
    pub has_coordinated: bool,
}

/// Where the outcome of a message from the client goes.
#[derive(Clone)]
pub struct Answer {
    pub link: LinkId,
    /// None if the client has settled it, and expects none.
    pub delivery: Option<u32>,
    pub transaction: Option<TransactionId>,
}

/// What is left of an allowance that the client has given when it had seen `seen` of the `sent`.
pub fn left(allowance: u32, seen: Option<u32>, sent: u32) -> u32 {
    allowance.saturating_sub(sent.wrapping_sub(seen.unwrap_or(0)))
}

pub fn settlement(role: Role, first: u32, last: u32, state: DeliveryState) -> Disposition {
    let last = Some(last).filter(|&last| last != first);
    Disposition { role, first, last, settled: true, state: Some(state), batchable: false }
}

pub fn no_session(channel: u16) -> Error {
    fault(AmqpError::IllegalState, format!("no session has begun on channel {channel}"))
}

pub fn no_link(id: LinkId) -> Error {
    fault(SessionError::UnattachedHandle, format!("no link is attached with handle {}", id.handle))
}

impl Connection {
    pub(super) fn begin(&mut self, channel: u16, begin: &Begin) -> Result {
        if channel >= MAX_SESSIONS {
            return Err(fault(
                AmqpError::ResourceLimitExceeded,
                format!("a connection may have {MAX_SESSIONS} sessions"),
            ));
        }
        if self.sessions.contains_key(&channel) || begin.remote_channel.is_some() {
            return Err(fault(
                AmqpError::IllegalState,
                format!("channel {channel} cannot begin a session now"),
            ));
        }
        let (next_incoming, window) = (begin.next_outgoing_id, begin.incoming_window);
        self.sessions.insert(channel, Session { next_incoming, window, ..Session::default() });
        let reply = Begin {
            remote_channel: Some(channel),
            next_outgoing_id: 0,
            incoming_window: WINDOW,
            outgoing_window: WINDOW,
            handle_max: (MAX_LINKS as u32 - 1).into(),
            offered_capabilities: None,
            desired_capabilities: None,
            properties: None,
        };
        self.send(channel, Performative::Begin(reply));
        Ok(())
    }

    pub(super) fn session(&mut self, channel: u16) -> Result<&mut Session> {
        self.sessions.get_mut(&channel).ok_or_else(|| no_session(channel))
    }

    pub(super) fn flow(&mut self, channel: u16, flow: &Flow) -> Result {
        let session = self.session(channel)?;
        session.window = left(flow.incoming_window, flow.next_incoming_id, session.next_outgoing);
        let handle = flow.handle.as_ref().map(|handle| handle.0);
        if let Some(id) = handle.map(|handle| LinkId { channel, handle }) {
            match self.links.get(&id).ok_or_else(|| no_link(id))?.end {
                End::Out(_) => self.credit(id, flow),
                End::In(_) => {}
                End::Detached => return Ok(()),
            }
        }
        if flow.echo {
            self.send_flow(channel, handle);
        }
        Ok(())
    }

    pub(super) fn send_flow(&mut self, channel: u16, handle: Option<u32>) {
        let Some(session) = self.sessions.get(&channel) else { return };
        let link = handle.and_then(|handle| self.links.get(&LinkId { channel, handle }));
        let (counts, drain) = match link.map(|link| &link.end) {
            Some(End::In(inlet)) => (Some((inlet.count, inlet.credit)), false),
            Some(End::Out(outlet)) => (Some((outlet.count, outlet.credit)), outlet.is_draining),
            _ => (None, false),
        };
        let flow = Flow {
            next_incoming_id: Some(session.next_incoming),
            incoming_window: WINDOW,
            next_outgoing_id: session.next_outgoing,
            outgoing_window: WINDOW,
            handle: counts.and(handle).map(Into::into),
            delivery_count: counts.map(|(count, _)| count),
            link_credit: counts.map(|(_, credit)| credit),
            available: None,
            drain,
            echo: false,
            properties: None,
        };
        self.send(channel, Performative::Flow(flow));
    }

    pub(super) fn accept(&mut self, answer: Answer) {
        self.answer(answer, Ok(Outcome::Accepted(Accepted {})));
    }

    /// A client that expects no outcome loses its link instead, so that no refusal goes unseen.
    pub(super) fn answer(
        &mut self,
        Answer { link, delivery, transaction }: Answer,
        outcome: Result<Outcome>,
    ) {
        let (id, outcome) =
            match (delivery, outcome.inspect_err(|error| self.host.log_rejected_message(error))) {
                (Some(id), Ok(outcome)) => (id, outcome),
                (Some(id), Err(error)) => (id, Outcome::Rejected(Rejected { error: Some(error) })),
                (None, Ok(_)) => return,
                (None, Err(error)) => return self.fail_link(link, error),
            };
        let state = match transaction {
            Some(txn_id) => DeliveryState::TransactionalState(TransactionalState {
                txn_id,
                outcome: Some(outcome),
            }),
            None => outcome.into(),
        };
        match &mut self.answers {
            Some((channel, run))
                if *channel == link.channel
                    && run.last.unwrap_or(run.first).checked_add(1) == Some(id)
                    && run.state.as_ref() == Some(&state) =>
            {
                run.last = Some(id)
            }
            _ => {
                self.flush_answers();
                self.answers = Some((link.channel, settlement(Role::Receiver, id, id, state)));
            }
        }
    }

    pub(super) fn flush_answers(&mut self) {
        if let Some((channel, run)) = self.answers.take() {
            self.out.send(channel, Performative::Disposition(run));
        }
    }

    pub(super) fn send(&mut self, channel: u16, performative: Performative) {
        self.flush_answers();
        self.out.send(channel, performative);
    }
}
