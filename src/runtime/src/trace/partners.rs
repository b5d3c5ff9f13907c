//! Asking partners what happened to messages before they arrived, or after they were sent.

use crate::Agent;
use crate::channels::route;
use futures_util::future::{BoxFuture, join_all};
use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_core::message::text::{clipped, printable};
use xmitq_core::wire::status::ChannelState;
use xmitq_core::wire::trace::{
    Crossing, MAX_CROSSINGS, MAX_EVENTS, MessageState, PartnerQuery, Stretch, Whereabouts,
};
use xmitq_core::wire::{Probe, ProbeReply};
use xmitq_history::journeys::{End, Link, Start, Visit};

/// No message crosses more channels than the highest `max_hops`.
const MAX_HOPS: u32 = 64;
/// No name, address or reason in an event is longer than this.
const MAX_WORD_LEN: usize = 128;

#[derive(Clone, Copy)]
pub enum Direction {
    Backwards,
    Forwards,
}

/// Returns what lies beyond each visit in one direction. All partners are asked at the same time.
pub fn follow<'a>(
    agent: &'a Arc<Agent>,
    visits: &'a [Visit],
    direction: Direction,
    hops: u32,
) -> BoxFuture<'a, Vec<Stretch>> {
    let mut stretches = Vec::new();
    let mut by_link = BTreeMap::<&Link, Vec<(usize, &Crossing)>>::new();
    for (index, visit) in visits.iter().enumerate() {
        let (crossing, known) = match (direction, &visit.start, &visit.end) {
            (Direction::Backwards, Start::Arrived(link, crossing), _)
            | (Direction::Forwards, _, End::Sent(link, crossing)) => (Some((link, crossing)), None),
            (Direction::Forwards, _, End::InDoubt(link, crossing, here)) => {
                (Some((link, crossing)), Some(here))
            }
            (Direction::Backwards, Start::Unknown(known), _)
            | (Direction::Forwards, _, End::Final(known)) => (None, Some(known)),
            (Direction::Backwards, Start::Put, _) | (Direction::Forwards, _, End::Queued(_)) => {
                (None, None)
            }
        };
        stretches.push(Stretch { events: Vec::new(), beyond: known.cloned() });
        if let Some((link, crossing)) = crossing {
            by_link.entry(link).or_default().push((index, crossing));
        }
    }
    let asking = by_link.into_iter().map(move |(link, crossings)| async move {
        let (indexes, crossings): (Vec<_>, Vec<_>) = crossings.into_iter().unzip();
        indexes.into_iter().zip(ask_all(agent, link, &crossings, hops).await)
    });
    let asking = join_all(asking);
    Box::pin(async move {
        for (index, answer) in asking.await.into_iter().flatten() {
            // A message in doubt is still here, unless the partner knows that it has arrived.
            match stretches[index].beyond.as_mut().filter(|_| answer.events.is_empty()) {
                None => stretches[index] = answer,
                Some(here) => {
                    if let Some(why) = answer.beyond
                        && why.state == MessageState::Unreachable
                    {
                        here.detail += &format!("; {}", why.detail);
                    }
                }
            }
        }
        stretches
    })
}

/// Returns one stretch for each crossing.
async fn ask_all(
    agent: &Arc<Agent>,
    link: &Link,
    crossings: &[&Crossing],
    hops: u32,
) -> Vec<Stretch> {
    let mut stretches = Vec::new();
    for part in crossings.chunks(MAX_CROSSINGS) {
        let query = PartnerQuery { crossings: part.iter().copied().cloned().collect(), hops };
        match ask(agent, link, query).await {
            Ok(answers) => stretches.extend(answers.into_iter().map(cleaned)),
            Err(why) => {
                stretches.resize(crossings.len(), why.into());
                break;
            }
        }
    }
    stretches
}

async fn ask(
    agent: &Arc<Agent>,
    Link { channel: name, partner }: &Link,
    query: PartnerQuery,
) -> Result<Vec<Stretch>, Whereabouts> {
    let unreachable = |why: String| {
        let detail = format!("{} cannot ask {partner} over channel {name}: {why}", agent.name);
        MessageState::Unreachable.at(partner, detail)
    };
    if query.hops >= MAX_HOPS {
        return Err(unreachable(format!("the trace has already passed {MAX_HOPS} agents")));
    }
    let snapshot = agent.snapshot();
    let channel = snapshot.channels_named(name).find(|channel| channel.def().partner == *partner);
    let Some(channel) = channel else {
        return Err(unreachable("the channel has no connection with that partner now".into()));
    };
    let state = channel.status.row().state;
    if state == ChannelState::Stopped {
        return Err(unreachable("the channel is stopped".into()));
    }
    let expected = query.crossings.len();
    let probe = Probe { history: Some(query), ..Probe::default() };
    let dials = state != ChannelState::Running && channel.def().dials();
    match route::send_probe(agent, channel, probe, dials).await.map_err(unreachable)? {
        ProbeReply::History { stretches } if stretches.len() == expected => Ok(stretches),
        ProbeReply::History { .. } => {
            Err(unreachable("its answer does not fit the question".into()))
        }
        ProbeReply::Route(_) => Err(MessageState::NoHistory
            .at(partner, format!("{partner} runs a version of xmitq that keeps no history"))),
    }
}

/// Bounds what a partner has said, and makes it safe to show and to pass on.
fn cleaned(mut stretch: Stretch) -> Stretch {
    let clean = |word: &mut String| {
        *word = printable(&word[..word.floor_char_boundary(MAX_WORD_LEN)]).into_owned();
    };
    stretch.events.truncate(MAX_EVENTS);
    for event in &mut stretch.events {
        // No agent tells a partner these, so a user that is shown is always one of this agent's.
        event.user = None;
        event.destination = None;
        let words = [&mut event.queue, &mut event.channel, &mut event.reason, &mut event.partner];
        words.into_iter().flatten().chain([&mut event.manager]).for_each(clean);
    }
    if let Some(beyond) = &mut stretch.beyond {
        clean(&mut beyond.manager);
        beyond.detail = clipped(&printable(&beyond.detail));
    }
    stretch
}
