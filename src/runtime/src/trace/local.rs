//! Searching this agent's history, and finding the messages that are still on its queues.

use crate::Agent;
use std::time::Duration;
use tokio::sync::Mutex;
use xmitq_core::message::text::{duration, timestamp};
use xmitq_core::message::{DynamicQueueKind, Name, Reason};
use xmitq_core::wire::trace::{Crossing, MessageState, Whereabouts};
use xmitq_history::Search;
use xmitq_history::journeys::{End, Link, Paths, Queued, Visit};
use xmitq_manager::{Checked, OperatorRequest, Presence};
use xmitq_platform::wall_clock;

/// A message may move while it is looked for. The search catches up with it this many times.
const MAX_ROUNDS: usize = 4;

/// Only one search for users and one for partners runs at a time. That bounds the work that they
/// cause, and partners cannot keep an operator waiting.
#[derive(Default)]
pub struct SearchSlots {
    users: Mutex<()>,
    partners: Mutex<()>,
}

pub enum Asker {
    User,
    Partner,
}

pub struct LocalSearch<'a> {
    agent: &'a Agent,
    slot: &'a Mutex<()>,
    search: Search,
    /// The history has been read up to here.
    offset: u64,
}

impl<'a> LocalSearch<'a> {
    pub fn new(agent: &'a Agent, search: Search, asker: Asker) -> Self {
        let slot = match asker {
            Asker::User => &agent.search_slots.users,
            Asker::Partner => &agent.search_slots.partners,
        };
        Self { agent, slot, search, offset: 0 }
    }

    pub fn first_time(&self) -> Option<u64> {
        self.search.first_time()
    }

    pub fn has_overflowed(&self) -> bool {
        self.search.has_overflowed()
    }

    /// Returns the visits that `select` picks. None of them ends in [`End::Queued`].
    pub async fn visits(
        &mut self,
        mut select: impl FnMut(&Paths) -> Vec<Visit>,
    ) -> Checked<Vec<Visit>> {
        let _slot = self.slot.lock().await;
        let mut absent_before = Vec::new();
        for round in 1.. {
            self.read_to_end().await?;
            let mut visits = select(&Paths::new(&self.agent.name, &self.search));
            let messages: Vec<Queued> = visits.iter().filter_map(queued).cloned().collect();
            let request = |reply| OperatorRequest::Locate { messages: messages.clone(), reply };
            let presences = self.agent.store.ask(request).await?;
            let located = messages.iter().zip(&presences);
            let absent = located.filter(|(_, presence)| **presence == Presence::Absent);
            let absent: Vec<u64> = absent.map(|(message, _)| message.n).collect();
            // A message is only gone if the history still has not said why, after it was missed.
            if absent.is_empty() || absent == absent_before || round == MAX_ROUNDS {
                let queued_visits = visits.iter_mut().filter(|visit| queued(visit).is_some());
                for ((visit, message), presence) in queued_visits.zip(&messages).zip(presences) {
                    visit.end = self.end_of(visit, message, presence);
                }
                return Ok(visits);
            }
            absent_before = absent;
        }
        unreachable!("the last round returns")
    }

    /// The store's thread only reads the pages. They are searched on another thread.
    async fn read_to_end(&mut self) -> Checked {
        loop {
            let after = self.offset;
            let page =
                self.agent.store.ask(|reply| OperatorRequest::ReadHistory { after, reply }).await?;
            let is_last = page.is_last;
            self.offset = page.next;
            let mut search = std::mem::take(&mut self.search);
            let searching = tokio::task::spawn_blocking(move || {
                search.read(&page);
                search
            });
            let stopping = |_| Reason::StoreUnavailable.because("the agent is stopping");
            self.search = searching.await.map_err(stopping)?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn end_of(&self, visit: &Visit, message: &Queued, presence: Presence) -> End {
        let snapshot = self.agent.snapshot();
        let channel = snapshot.channel_reading(&message.queue);
        let mut here = describe(&self.agent.name, message, presence, channel.is_some());
        let Some(channel) = channel.filter(|_| presence != Presence::Absent) else {
            return End::Final(here);
        };
        let row = channel.status.row();
        if row.reason.is_some() {
            here.detail += &format!(
                "; its channel to {} is {}, and `xmitq status` on {} says why",
                row.partner, row.state, self.agent.name
            );
        }
        match (presence, visit.id.clone()) {
            (Presence::InDoubt, Some(id)) => {
                let link = Link {
                    channel: channel.key.name.clone(),
                    partner: channel.def().partner.clone(),
                };
                End::InDoubt(link, Crossing { id, n: message.n, time: message.since }, here)
            }
            _ => End::Final(here),
        }
    }
}

fn queued(visit: &Visit) -> Option<&Queued> {
    match &visit.end {
        End::Queued(queued) => Some(queued),
        _ => None,
    }
}

fn describe(agent: &Name, message: &Queued, presence: Presence, has_channel: bool) -> Whereabouts {
    let name = &message.queue;
    let queue = match name.dynamic_kind() {
        _ if message.is_name_hidden => format!("a queue on {agent}"),
        _ if has_channel => format!("transmission queue {name} on {agent}"),
        Some(DynamicQueueKind::Subscription) => format!("subscription queue {name} on {agent}"),
        Some(DynamicQueueKind::Retained) => format!("{agent} as its topic's retained publication"),
        _ => format!("queue {name} on {agent}"),
    };
    let age = duration(Duration::from_millis(wall_clock().saturating_sub(message.since)));
    let (state, detail) = match presence {
        Presence::Waiting if message.is_dead_letter => {
            (MessageState::DeadLetter, format!("a dead letter on {queue}, for {age} so far"))
        }
        Presence::Waiting => {
            (MessageState::Waiting, format!("waiting on {queue}, for {age} so far"))
        }
        Presence::Delayed { until } => (
            MessageState::Waiting,
            format!("waiting on {queue} for its delivery time, {}", timestamp(until)),
        ),
        Presence::Leased => (
            MessageState::Leased,
            format!("on {queue}; a consumer has it, and has not acknowledged it yet"),
        ),
        Presence::InDoubt => (
            MessageState::InDoubt,
            format!("in doubt on {queue}: it may have been sent, but is not confirmed"),
        ),
        Presence::Absent if !message.lane.persistent => (
            MessageState::Gone,
            format!(
                "no longer on {queue}; it was non-persistent, so a restart would have dropped it"
            ),
        ),
        Presence::Absent => (
            MessageState::Gone,
            format!(
                "no longer on {queue}; a restart deletes temporary queues and subscriptions, and \
                 the history records no other cause"
            ),
        ),
    };
    state.at(agent, detail)
}
