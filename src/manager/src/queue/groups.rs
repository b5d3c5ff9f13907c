//! Keeping each message group of one queue to one reader.
//!
//! A reader that takes a message claims its group, for the messages that its filter takes. The claim
//! ends once the reader holds none of them, and has left or has finished the last of the group.

use super::ReaderId;
use crate::request::SessionId;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use xmitq_core::message::{Content, Filter, Lane, Message};
use xmitq_store::Span;

/// A reader with more claims gives up the groups that it has not seen for longest.
const MAX_CLAIMS: usize = 10_000;

/// The group that a message belongs to, and whether the message is the group's last.
#[derive(Clone, Copy)]
pub struct GroupMembership {
    /// A hash of the group's id. Two groups with one hash would merely share a reader.
    group: u64,
    is_last: bool,
}

impl GroupMembership {
    pub fn from_content(content: &Content) -> Option<Self> {
        if !content.has_group() {
            return None;
        }
        let headers = content.headers();
        let mut hasher = DefaultHasher::new();
        hasher.write(headers.group?.to_string().as_bytes());
        Some(Self { group: hasher.finish(), is_last: headers.last_in_group })
    }
}

/// A reader that wants a message of a group.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub reader: ReaderId,
    pub session: SessionId,
    pub filter: &'a Arc<Filter>,
}

#[derive(Default)]
pub struct Groups {
    /// The claims on each group, oldest first.
    claims: BTreeMap<u64, Vec<Claim>>,
    by_reader: BTreeMap<ReaderId, BTreeSet<u64>>,
    /// These spans hold messages that were withheld from other readers by claims that have now
    /// ended.
    freed: Vec<(Lane, Span)>,
}

struct Claim {
    reader: ReaderId,
    session: SessionId,
    filter: Arc<Filter>,
    /// How many messages of the group the reader holds.
    held_count: usize,
    /// The claim ends as soon as the reader holds none.
    is_ending: bool,
    /// The `n` of the last message that the reader took from the group.
    last_n: u64,
    /// For each lane, this span covers the messages that the claim has withheld from other readers.
    withheld: BTreeMap<Lane, Span>,
}

impl Groups {
    /// The reader whose claim covers the message.
    pub fn owner(&self, membership: GroupMembership, message: &Message) -> Option<ReaderId> {
        let claims = self.claims.get(&membership.group)?;
        claims.iter().find(|claim| claim.filter.matches(message)).map(|claim| claim.reader)
    }

    /// Returns the other reader that the message is kept for, if there is one. A program needs a
    /// reader for each get by an id, so such a reader and the program's others never block each other.
    pub fn withhold(
        &mut self,
        membership: GroupMembership,
        claimant: Claimant,
        message: &Message,
        span: Span,
    ) -> Option<ReaderId> {
        let claims = self.claims.get_mut(&membership.group)?;
        let claim = claims.iter_mut().find(|claim| claim.filter.matches(message))?;
        let is_own = claim.reader == claimant.reader
            || (claim.session == claimant.session
                && (claimant.filter.selects_by_id() || claim.filter.selects_by_id()));
        if is_own {
            return None;
        }
        let withheld = claim.withheld.entry(message.content.lane()).or_insert(span);
        *withheld = withheld.joined(span);
        Some(claim.reader)
    }

    /// Notes that the reader has taken the message at `n`, which makes or renews its claim.
    pub fn take(&mut self, membership: GroupMembership, claimant: Claimant, n: u64) {
        if let Some(claim) = self.claim_mut(membership.group, claimant.reader) {
            claim.held_count += 1;
            claim.is_ending = false;
            claim.last_n = n;
            return;
        }
        self.claims.entry(membership.group).or_default().push(Claim {
            reader: claimant.reader,
            session: claimant.session,
            filter: claimant.filter.clone(),
            held_count: 1,
            is_ending: false,
            last_n: n,
            withheld: BTreeMap::new(),
        });
        self.by_reader.entry(claimant.reader).or_default().insert(membership.group);
    }

    /// Notes that the reader no longer holds a message that it has taken.
    pub fn settle(&mut self, membership: GroupMembership, reader: ReaderId, is_finished: bool) {
        let claim = self
            .claim_mut(membership.group, reader)
            .expect("a claim lasts while its reader holds a message");
        claim.held_count -= 1;
        claim.is_ending |= membership.is_last && is_finished;
        self.remove_ended(membership.group);
    }

    pub fn leave(&mut self, reader: ReaderId) {
        for group in self.by_reader.remove(&reader).unwrap_or_default() {
            self.end(group, reader);
        }
    }

    /// If the reader has too many claims, ends idle ones until half are left.
    pub fn drop_excess_claims(&mut self, reader: ReaderId) {
        let Some(groups) = self.by_reader.get(&reader).filter(|groups| groups.len() > MAX_CLAIMS)
        else {
            return;
        };
        let last_use_if_idle = |&group: &u64| {
            let claim = self.claims.get(&group)?.iter().find(|claim| claim.reader == reader)?;
            (claim.held_count == 0).then_some((claim.last_n, group))
        };
        let excess = groups.len() - MAX_CLAIMS / 2;
        let idle_by_age: BTreeSet<_> = groups.iter().filter_map(last_use_if_idle).collect();
        for (_, group) in idle_by_age.into_iter().take(excess) {
            self.end(group, reader);
        }
    }

    pub fn take_freed(&mut self) -> Vec<(Lane, Span)> {
        std::mem::take(&mut self.freed)
    }

    fn claim_mut(&mut self, group: u64, reader: ReaderId) -> Option<&mut Claim> {
        self.claims.get_mut(&group)?.iter_mut().find(|claim| claim.reader == reader)
    }

    /// Ends the reader's claim as soon as it holds no message of the group.
    fn end(&mut self, group: u64, reader: ReaderId) {
        let claim = self.claim_mut(group, reader).expect("`by_reader` lists only live claims");
        claim.is_ending = true;
        self.remove_ended(group);
    }

    fn remove_ended(&mut self, group: u64) {
        let claims = self.claims.get_mut(&group).expect("the caller has just found a claim");
        for ended in claims.extract_if(.., |claim| claim.is_ending && claim.held_count == 0) {
            self.freed.extend(ended.withheld);
            // The reader may have left already.
            if let Some(groups) = self.by_reader.get_mut(&ended.reader) {
                groups.remove(&group);
            }
        }
        if claims.is_empty() {
            self.claims.remove(&group);
        }
    }
}
