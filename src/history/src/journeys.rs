//! Arranging what a search has found into the path of each copy through this agent, and deciding
//! how much of a path a user or a partner may see.

use crate::format::{Header, stored_n};
use crate::recorder::reason;
use crate::search::{Search, Stay};
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::{Lane, Name, Reason};
use xmitq_core::wire::trace::{Crossing, EventKind, MessageState, TraceEvent, Whereabouts};

/// One channel, with the agent at its other end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub channel: Name,
    pub partner: Name,
}

/// The part of one copy's journey that lies on this agent.
#[derive(Clone, Debug)]
pub struct Visit {
    pub id: Option<String>,
    /// For a file, how many of its messages this visit stands for.
    pub file_parts: Option<u64>,
    pub start: Start,
    pub events: Vec<TraceEvent>,
    pub end: End,
}

#[derive(Clone, Debug)]
pub enum Start {
    Put,
    Arrived(Link, Crossing),
    Unknown(Whereabouts),
}

#[derive(Clone, Debug)]
pub enum End {
    /// The history does not say that the message has left this queue.
    Queued(Queued),
    Sent(Link, Crossing),
    /// The message is still on its transmission queue, but the partner may have it too.
    InDoubt(Link, Crossing, Whereabouts),
    Final(Whereabouts),
}

#[derive(Clone, Debug)]
pub struct Queued {
    pub queue: Name,
    pub lane: Lane,
    pub n: u64,
    /// When the message entered the queue, in milliseconds since 1970.
    pub since: u64,
    pub is_dead_letter: bool,
    /// Whoever asks may not learn the queue's name.
    pub is_name_hidden: bool,
}

/// The stays of one copy, each of which was moved to the next. It is never empty.
type Path<'a> = Vec<&'a Stay>;

/// Everything that a search has found on one agent.
pub struct Paths<'a> {
    agent: &'a Name,
    paths: Vec<Path<'a>>,
}

impl<'a> Paths<'a> {
    pub fn new(agent: &'a Name, search: &'a Search) -> Self {
        let mut by_n = BTreeMap::new();
        let mut previous = Vec::new();
        let stays = search.stays();
        for (index, stay) in stays.iter().enumerate() {
            let is_moved = stay.entry_kind() == Some(EventKind::Moved);
            previous.push(by_n.get(&stay.from).copied().filter(|_| is_moved));
            by_n.insert(stay.n, index);
        }
        let continued: BTreeSet<usize> = previous.iter().flatten().copied().collect();
        let path_to = |last| {
            let indexes = std::iter::successors(Some(last), |&index| previous[index]);
            let mut path: Path = indexes.map(|index| &stays[index]).collect();
            path.reverse();
            path
        };
        let ends = (0..stays.len()).filter(|index| !continued.contains(index));
        Self { agent, paths: ends.map(path_to).collect() }
    }

    /// Returns what a user of this agent may see. `may_see` is asked about each queue, and with
    /// `None` about a message that reached no queue.
    pub fn for_user(&self, may_see: impl Fn(Option<&Name>) -> bool) -> Vec<Visit> {
        let hidden = || {
            let detail = format!("on a queue of {} that you may not browse", self.agent);
            MessageState::NotPermitted.at(self.agent, detail)
        };
        let is_visible = |stay: &&Stay| may_see(stay.queue());
        let mut visits = Vec::new();
        for path in &self.paths {
            let visible: Path = path.iter().copied().filter(is_visible).collect();
            if visible.is_empty() {
                continue;
            }
            let mut visit = self.visit(&visible);
            if !path.first().is_some_and(is_visible) {
                visit.start = Start::Unknown(hidden());
            }
            if !path.last().is_some_and(is_visible) {
                visit.end = End::Final(hidden());
            }
            visits.push(visit);
        }
        sum_up_files(visits)
    }

    /// Returns what became of a message that came from a partner, as that partner may see it.
    pub fn after(&self, link: &Link, crossing: &Crossing) -> Option<Visit> {
        let is_match = |path: &&Path| {
            let first = path[0];
            let entered =
                first.entered.as_deref().filter(|header| header.kind == EventKind::Arrived);
            first.from == stored_n(crossing.n) && first.crossed(entered, link, crossing)
        };
        let copies: Vec<&Path> = self.paths.iter().filter(is_match).collect();
        let &path = copies.last()?;
        // The partner chose neither where an operator sends a message, nor who gets a copy.
        let first_with = |reason| path.iter().position(|stay| stay.entry_reason() == Some(reason));
        let ends = [
            first_with(reason::PUBLISHED).map(|index| (index + 1, "published it")),
            (copies.len() > 1).then_some((1, "made several copies of it")),
            first_with(reason::REDIRECTED)
                .map(|index| (index + 1, "moved it to a queue that an operator chose")),
        ];
        let end = ends.into_iter().flatten().min_by_key(|&(shown, _)| shown);
        let mut visit = self.visit(&path[..end.map_or(path.len(), |(shown, _)| shown)]);
        if let Some((shown, what_happened)) = end {
            let earlier =
                path[..shown - 1].iter().map(|stay| self.events(stay).len()).sum::<usize>();
            visit.events.truncate(earlier + 1);
            visit.events[earlier].queue = None;
            let agent = self.agent;
            let detail = format!(
                "{agent} {what_happened}, and does not tell partners more; run the trace on {agent}"
            );
            visit.end = End::Final(MessageState::NotPermitted.at(agent, detail));
        }
        Some(self.censored(visit, false))
    }

    /// Returns how a message that went to a partner came to be sent, as that partner may see it.
    /// The link sends from `transmission_queue`.
    pub fn before(
        &self,
        link: &Link,
        transmission_queue: &Name,
        crossing: &Crossing,
    ) -> Option<Visit> {
        let is_match = |path: &&Path| {
            let last = path[path.len() - 1];
            // Until the partner's confirmation has been stored, the message has not left.
            let is_unconfirmed = last.left.is_none()
                && last.queue() == Some(transmission_queue)
                && last.id.as_ref() == Some(&crossing.id);
            last.n == crossing.n
                && (is_unconfirmed || last.crossed(last.left.as_deref(), link, crossing))
        };
        Some(self.censored(self.visit(self.paths.iter().rfind(is_match)?), true))
    }

    /// Removes what a partner may not learn.
    fn censored(&self, mut visit: Visit, hides_queues: bool) -> Visit {
        for event in &mut visit.events {
            event.user = None;
            event.destination = None;
            event.queue.take_if(|_| hides_queues);
        }
        match (&mut visit.end, visit.events.last()) {
            (End::Queued(queued), _) => queued.is_name_hidden = hides_queues,
            (End::Final(end), Some(last)) if !end.state.is_unknown() => *end = outcome(last),
            _ => {}
        }
        visit
    }

    fn visit(&self, path: &[&Stay]) -> Visit {
        let (first, last) = (path[0], path[path.len() - 1]);
        let events: Vec<_> = path.iter().flat_map(|stay| self.events(stay)).collect();
        let start = match &first.entered {
            Some(header) if header.kind == EventKind::Put => Start::Put,
            Some(header) if header.kind == EventKind::Arrived => self
                .crossing(first, header, first.from)
                .map_or_else(Start::Unknown, |(link, crossing)| Start::Arrived(link, crossing)),
            _ => Start::Unknown(MessageState::TooOld.at(
                self.agent,
                format!("the history of {} does not go back to the earlier steps", self.agent),
            )),
        };
        let end = match (&last.entered, &last.left) {
            (_, Some(header)) if header.kind == EventKind::Sent => self
                .crossing(last, header, last.n)
                .map_or_else(End::Final, |(link, crossing)| End::Sent(link, crossing)),
            (Some(header), None) if let Some((queue, lane)) = header.place.clone() => {
                End::Queued(Queued {
                    queue,
                    lane,
                    n: last.n,
                    since: header.time,
                    is_dead_letter: header.failure.is_some(),
                    is_name_hidden: false,
                })
            }
            _ => End::Final(outcome(events.last().expect("each stay has an event"))),
        };
        let file_parts = first.is_file_part.then_some(1);
        Visit { id: first.id.clone(), file_parts, start, events, end }
    }

    fn crossing(
        &self,
        stay: &Stay,
        header: &Header,
        n: u64,
    ) -> Result<(Link, Crossing), Whereabouts> {
        match (header.link(), stay.id.clone()) {
            (Some(link), Some(id)) => Ok((link, Crossing { id, n, time: header.time })),
            _ => Err(MessageState::NoRecord.at(
                self.agent,
                "the message's id is too long to be recorded; trace it by its id to follow it to \
                 other agents",
            )),
        }
    }

    fn events(&self, stay: &Stay) -> Vec<TraceEvent> {
        let mut events = Vec::new();
        if let Some(header) = &stay.entered {
            let event = self.event(header);
            match &header.failure {
                None => events.push(event),
                Some(failure) => {
                    let kind = match header.place {
                        Some(_) => EventKind::DeadLetter,
                        None if failure == Reason::Expired.as_str() => EventKind::Expired,
                        None => EventKind::Discarded,
                    };
                    let mut failed = TraceEvent { event: kind, partner: None, ..event.clone() };
                    failed.reason = (kind != EventKind::Expired).then(|| failure.clone());
                    if header.kind != EventKind::Moved {
                        failed.user = None;
                        events.push(TraceEvent { queue: None, ..event });
                    }
                    events.push(failed);
                }
            }
        }
        events.extend(stay.left.as_deref().map(|header| self.event(header)));
        events
    }

    fn event(&self, header: &Header) -> TraceEvent {
        TraceEvent {
            manager: self.agent.to_string(),
            time: header.time,
            event: header.kind,
            queue: header.place.as_ref().map(|(queue, _)| queue.to_string()),
            channel: header.channel.as_ref().map(Name::to_string),
            user: header.user.clone().filter(|user| !user.is_empty()),
            reason: header.reason.clone(),
            partner: header.partner.as_ref().map(Name::to_string),
            destination: header.destination.clone(),
        }
    }
}

/// Describes how a message ended, from its last event.
fn outcome(last: &TraceEvent) -> Whereabouts {
    let (state, verb) = match last.event {
        EventKind::Got => (MessageState::Delivered, "delivered to a consumer"),
        EventKind::Expired => (MessageState::Expired, "expired"),
        EventKind::DeadLetter => {
            (MessageState::DeadLetter, "set aside as damaged, without its id,")
        }
        _ => (MessageState::Discarded, "discarded"),
    };
    let queue = last.queue.as_ref().map(|queue| format!(" of queue {queue}"));
    let queue = queue.filter(|_| state == MessageState::Delivered).unwrap_or_default();
    state.at(&last.manager, format!("{verb}{queue} on {}", last.manager))
}

/// A file may be thousands of messages. Of those that have gone the same way, this keeps the
/// latest.
fn sum_up_files(visits: Vec<Visit>) -> Vec<Visit> {
    let mut kept: Vec<Visit> = Vec::new();
    let mut index_by_route = BTreeMap::new();
    for visit in visits {
        if visit.file_parts.is_none() {
            kept.push(visit);
            continue;
        }
        let step =
            |event: &TraceEvent| (event.event, event.queue.clone(), event.destination.clone());
        let route: Vec<_> = visit.events.iter().map(step).collect();
        let index = *index_by_route.entry(route).or_insert(kept.len());
        match kept.get_mut(index) {
            Some(same) => *same = Visit { file_parts: same.file_parts.map(|n| n + 1), ..visit },
            None => kept.push(visit),
        }
    }
    kept
}

impl Header {
    fn link(&self) -> Option<Link> {
        Some(Link { channel: self.channel.clone()?, partner: self.partner.clone()? })
    }
}

impl Stay {
    fn entry_kind(&self) -> Option<EventKind> {
        Some(self.entered.as_ref()?.kind)
    }

    fn entry_reason(&self) -> Option<&str> {
        self.entered.as_ref()?.reason.as_deref()
    }

    fn queue(&self) -> Option<&Name> {
        let (queue, _) = self.entered.as_ref().or(self.left.as_ref())?.place.as_ref()?;
        Some(queue)
    }

    /// Whether this is the message of the crossing, and `header` says that it was on this link.
    fn crossed(&self, header: Option<&Header>, link: &Link, crossing: &Crossing) -> bool {
        self.id.as_ref() == Some(&crossing.id)
            && header.and_then(Header::link).as_ref() == Some(link)
    }
}
