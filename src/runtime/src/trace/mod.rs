//! Finding out what has happened to a message, for `xmitq trace`.
//!
//! [`local`] looks in this agent's history. Where a message has crossed a channel, [`partners`]
//! asks the agent at the other end, which does the same.

mod local;
mod partners;

pub(crate) use local::SearchSlots;

use crate::Agent;
use local::{Asker, LocalSearch};
use partners::Direction;
use std::sync::Arc;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::Name;
use xmitq_core::message::text::timestamp;
use xmitq_core::wire::trace::{
    Crossing, Journey, MAX_CROSSINGS, MAX_EVENTS, MessageState, PartnerQuery, Stretch, Trace,
    TraceEvent, TraceQuery, Whereabouts,
};
use xmitq_history::Search;
use xmitq_history::journeys::{Link, Paths, Start, Visit};
use xmitq_manager::Checked;

/// Only the newest this many copies are followed.
const MAX_JOURNEYS: usize = 1000;

/// Answers a user of this agent. `may_see` says whether the user may see the messages of a queue,
/// or with `None` those that reached no queue.
pub async fn trace(
    agent: &Arc<Agent>,
    query: &TraceQuery,
    may_see: impl Fn(Option<&Name>) -> bool,
) -> Checked<Trace> {
    if agent.config().queues.history.is_none() {
        return Ok(Trace { journeys: Vec::new(), notes: vec![no_history(agent).detail] });
    }
    let search = match query {
        TraceQuery::Id(id) => Search::for_ids([id.as_str()]),
        TraceQuery::CorrelationId(id) => Search::for_correlation_id(id),
    };
    let mut search = LocalSearch::new(agent, search, Asker::User);
    let mut visits = search.visits(|paths| paths.for_user(&may_see)).await?;
    let mut notes = Vec::new();
    if search.has_overflowed() || visits.len() > MAX_JOURNEYS {
        visits.drain(..visits.len().saturating_sub(MAX_JOURNEYS));
        notes.push(format!("only the newest {} copies are shown", visits.len()));
    }
    if visits.is_empty() {
        notes.push(describe_reach(agent, search.first_time()));
    }
    let (earlier, later) = tokio::join!(
        partners::follow(agent, &visits, Direction::Backwards, 0),
        partners::follow(agent, &visits, Direction::Forwards, 0),
    );
    let mut journeys: Vec<Journey> = Vec::new();
    for ((visit, earlier), later) in visits.into_iter().zip(earlier).zip(later) {
        // A message that has come back to this agent has two visits, but only one journey.
        let has_passed = |journey: &Journey| {
            let mut passed =
                journey.events.iter().skip_while(|event| event.manager == agent.name.as_str());
            matches!(visit.start, Start::Arrived(..))
                && journey.events[0].manager == agent.name.as_str()
                && passed.any(|event| is_same_event(event, &visit.events[0]))
        };
        if !journeys.iter().any(has_passed) {
            journeys.push(join(agent, earlier, visit, later));
        }
    }
    Ok(Trace { journeys, notes })
}

fn is_same_event(a: &TraceEvent, b: &TraceEvent) -> bool {
    (&a.manager, a.time, a.event, &a.channel) == (&b.manager, b.time, b.event, &b.channel)
}

fn join(agent: &Agent, earlier: Stretch, visit: Visit, later: Stretch) -> Journey {
    let no_end = || MessageState::NoRecord.at(&agent.name, "a partner gave an incomplete answer");
    Journey {
        id: visit.id,
        file_parts: visit.file_parts,
        before: earlier.beyond,
        events: shortened([earlier.events, visit.events, later.events].concat()),
        now: later.beyond.unwrap_or_else(no_end),
    }
}

/// Keeps the first and the last events of a message that has been moved again and again.
fn shortened(mut events: Vec<TraceEvent>) -> Vec<TraceEvent> {
    if events.len() > MAX_EVENTS {
        events.drain(MAX_EVENTS / 2..events.len() - MAX_EVENTS / 2);
    }
    events
}

/// Answers the partner at the other end of `channel`, with one stretch for each crossing.
pub(crate) async fn answer_partner(
    agent: &Arc<Agent>,
    channel: &ChannelDef,
    PartnerQuery { mut crossings, hops }: PartnerQuery,
) -> Vec<Stretch> {
    crossings.truncate(MAX_CROSSINGS);
    let for_all = |answer: Whereabouts| vec![answer.into(); crossings.len()];
    if agent.config().queues.history.is_none() {
        return for_all(no_history(agent));
    }
    let link = Link { channel: channel.name.clone(), partner: channel.partner.clone() };
    let find = |paths: &Paths, crossing| match channel.transmission_queue() {
        Some(queue) => paths.before(&link, queue, crossing),
        None => paths.after(&link, crossing),
    };
    let search = Search::for_ids(crossings.iter().map(|crossing| crossing.id.as_str()));
    let mut search = LocalSearch::new(agent, search, Asker::Partner);
    let mut is_found = Vec::new();
    let visits = search.visits(|paths| {
        let visits: Vec<_> = crossings.iter().map(|crossing| find(paths, crossing)).collect();
        is_found = visits.iter().map(Option::is_some).collect();
        visits.into_iter().flatten().collect()
    });
    let Ok(visits) = visits.await else {
        let detail = format!("{} cannot read its history, because its store is closed", agent.name);
        return for_all(MessageState::Unreachable.at(&agent.name, detail));
    };
    let direction = if channel.sends() { Direction::Backwards } else { Direction::Forwards };
    let further = partners::follow(agent, &visits, direction, hops.saturating_add(1)).await;
    let mut stretches = visits.into_iter().zip(further).map(|(visit, further)| {
        let events = match direction {
            Direction::Backwards => [further.events, visit.events],
            Direction::Forwards => [visit.events, further.events],
        };
        Stretch { events: shortened(events.concat()), beyond: further.beyond }
    });
    let answer = |(crossing, is_found): (&Crossing, bool)| {
        let stretch = if is_found { stretches.next() } else { None };
        stretch.unwrap_or_else(|| not_found(agent, crossing, search.first_time()).into())
    };
    crossings.iter().zip(is_found).map(answer).collect()
}

fn no_history(agent: &Agent) -> Whereabouts {
    let detail = format!("{} keeps no history, because it has `history = false`", agent.name);
    MessageState::NoHistory.at(&agent.name, detail)
}

fn describe_reach(agent: &Agent, first_time: Option<u64>) -> String {
    match first_time {
        Some(time) => format!("the history of {} goes back to {}", agent.name, timestamp(time)),
        None => format!("the history of {} is empty", agent.name),
    }
}

fn not_found(agent: &Agent, crossing: &Crossing, first_time: Option<u64>) -> Whereabouts {
    let name = &agent.name;
    if first_time.is_none_or(|time| time > crossing.time) {
        let reach = describe_reach(agent, first_time);
        return MessageState::TooOld
            .at(name, format!("{reach}, so it does not cover this message"));
    }
    let detail = format!(
        "{name} has no record of this message, although its history goes back far enough; an exit \
         may have changed the message's id, or the store may have been restored"
    );
    MessageState::NoRecord.at(name, detail)
}
