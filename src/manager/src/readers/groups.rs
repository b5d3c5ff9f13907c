//! Keeping each group of one queue to one reader.
//!
//! A reader that takes a message claims its group, for the messages that its filter takes. The claim
//! ends once the reader holds none of them, and has left or has finished the last of the group.

use super::ReaderId;
use super::gaps::hull;
use crate::SessionId;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use xmitq_core::message::{Content, Filter, Lane, Message};
use xmitq_store::Span;

/// A reader with more gives up those that it has not seen for longest.
const MAX_CLAIMS: usize = 10_000;

/// Where a message stands in its group. Two groups with one hash would merely share a reader.
#[derive(Clone, Copy)]
pub struct Member {
    group: u64,
    is_last: bool,
}

impl Member {
    pub fn of(content: &Content) -> Option<Self> {
        let (headers, mut hasher) =
            (content.has_group().then(|| content.headers())?, DefaultHasher::new());
        hasher.write(headers.group?.to_string().as_bytes());
        Some(Self { group: hasher.finish(), is_last: headers.last_in_group })
    }
}

#[derive(Default)]
pub struct Groups {
    /// Those of each group, the oldest first.
    claims: BTreeMap<u64, Vec<Claim>>,
    by_reader: BTreeMap<ReaderId, BTreeSet<u64>>,
    /// Where other readers were kept from messages by claims that have ended.
    freed: Vec<(Lane, Span)>,
}

struct Claim {
    reader: ReaderId,
    session: SessionId,
    filter: Arc<Filter>,
    held: usize,
    is_ending: bool,
    last_n: u64,
    withheld: BTreeMap<Lane, Span>,
}

impl Groups {
    pub fn owner(&self, member: Member, message: &Message) -> Option<ReaderId> {
        self.claims
            .get(&member.group)?
            .iter()
            .find(|it| it.filter.takes(message))
            .map(|it| it.reader)
    }

    /// The other reader that the message is kept for, if there is one. A program needs a reader for
    /// each get by an id, so those do not keep its own readers out, and are not kept out by them.
    pub fn withhold(
        &mut self,
        member: Member,
        (from, session, filter): (ReaderId, SessionId, &Filter),
        message: &Message,
        span: Span,
    ) -> Option<ReaderId> {
        let mut claims = self.claims.get_mut(&member.group)?.iter_mut();
        let is_own = |claim: &Claim| {
            claim.reader == from
                || (claim.session == session
                    && (filter.goes_by_ids() || claim.filter.goes_by_ids()))
        };
        let claim = claims.find(|claim| claim.filter.takes(message)).filter(|it| !is_own(it))?;
        let withheld = claim.withheld.entry(message.content.lane()).or_insert(span);
        *withheld = hull(*withheld, span);
        Some(claim.reader)
    }

    pub fn take(
        &mut self,
        Member { group, .. }: Member,
        (reader, session, filter): (ReaderId, SessionId, &Arc<Filter>),
        n: u64,
    ) {
        if let Some(claim) = self.claim(group, reader) {
            (claim.held, claim.is_ending, claim.last_n) = (claim.held + 1, false, n);
            return;
        }
        let (filter, withheld) = (filter.clone(), BTreeMap::new());
        let claim =
            Claim { reader, session, filter, held: 1, is_ending: false, last_n: n, withheld };
        self.claims.entry(group).or_default().push(claim);
        self.by_reader.entry(reader).or_default().insert(group);
    }

    /// The reader no longer holds the message.
    pub fn settle(&mut self, member: Member, reader: ReaderId, is_finished: bool) {
        if let Some(claim) = self.claim(member.group, reader) {
            claim.held = claim.held.saturating_sub(1);
            self.end_if(member.is_last && is_finished, member.group, reader);
        }
    }

    pub fn leave(&mut self, reader: ReaderId) {
        for group in self.by_reader.remove(&reader).unwrap_or_default() {
            self.end_if(true, group, reader);
        }
    }

    pub fn limit(&mut self, reader: ReaderId) {
        let Some(groups) = self.by_reader.get(&reader).filter(|all| all.len() > MAX_CLAIMS) else {
            return;
        };
        let idle = |&group: &u64| {
            let claim = self.claims.get(&group)?.iter().find(|claim| claim.reader == reader)?;
            (claim.held == 0).then_some((claim.last_n, group))
        };
        let (excess, idle) = (groups.len() - MAX_CLAIMS / 2, groups.iter().filter_map(idle));
        for (_, group) in idle.collect::<BTreeSet<_>>().into_iter().take(excess) {
            self.end_if(true, group, reader);
        }
    }

    pub fn take_freed(&mut self) -> Vec<(Lane, Span)> {
        std::mem::take(&mut self.freed)
    }

    fn claim(&mut self, group: u64, reader: ReaderId) -> Option<&mut Claim> {
        self.claims.get_mut(&group)?.iter_mut().find(|claim| claim.reader == reader)
    }

    fn end_if(&mut self, ends: bool, group: u64, reader: ReaderId) {
        let Some(claims) = self.claims.get_mut(&group) else { return };
        let is_over = |claim: &mut Claim| {
            claim.is_ending |= ends && claim.reader == reader;
            claim.is_ending && claim.held == 0
        };
        for ended in claims.extract_if(.., is_over) {
            self.freed.extend(ended.withheld);
            self.by_reader.get_mut(&ended.reader).map(|groups| groups.remove(&group));
        }
        if claims.is_empty() {
            self.claims.remove(&group);
        }
    }
}
