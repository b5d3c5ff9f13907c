//! Keeping a message group on one member.
//!
//! A group's first host is drawn from a hash, so that members who see the same hosts agree. A pin
//! then keeps the group there when hosts come, fail or withdraw.

use crate::base::Base;
use crate::records::cluster::{Group, Pin};
use ring::digest::{SHA256, digest};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::{Content, Name};

/// All pins are in memory. Beyond this many, the least recently used pin is dropped.
const MAX_PINS: usize = 100_000;
/// Without a limit, a group that never ends would keep its member from draining forever.
const LIFETIME_MS: u64 = 24 * 3_600_000;
/// A pin that is in use is written again no more often than this.
const REFRESH_MS: u64 = 3_600_000;

#[derive(Default)]
pub struct Pins {
    by_group: BTreeMap<Group, Pin>,
    /// This holds each pin's `last_used` time and its group, so the oldest pin is first.
    by_last_use: BTreeSet<(u64, Group)>,
}

fn hash<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *digest(&SHA256, bytes).as_ref().first_chunk().expect("no caller wants more than the digest")
}

/// Returns the message's group, and whether the message is the last of it.
pub fn group_of(queue: &Name, content: &Content) -> Option<(Group, bool)> {
    if !content.has_group() {
        return None;
    }
    let headers = content.headers();
    let mut encoded = Vec::new();
    encoded.field(1, queue);
    headers.group?.write(2, &mut encoded);
    Some((hash(&encoded), headers.last_in_group))
}

/// The host with the lowest score gets the group. This is weighted rendezvous hashing, so a host
/// that comes or goes moves only its own share of the groups.
pub fn score(group: Group, member: &Name, weight: u32) -> f64 {
    let draw = u32::from_be_bytes(hash(&[&group, member.as_ref()].concat()));
    let uniform = (f64::from(draw) + 0.5) / (f64::from(u32::MAX) + 1.0);
    -uniform.ln() / f64::from(weight)
}

impl Pins {
    pub fn member_for(&self, group: Group) -> Option<&Name> {
        self.by_group.get(&group).map(|pin| &pin.member)
    }

    /// Adds or replaces a pin, in memory only.
    pub fn insert(&mut self, group: Group, pin: Pin) {
        self.remove(group);
        self.by_last_use.insert((pin.last_used, group));
        self.by_group.insert(group, pin);
    }

    /// Pins the message's group to the member, or unpins it after its last message. The change goes
    /// into the same commit as the message.
    pub fn pin(&mut self, base: &mut Base, queue: &Name, member: Name, content: &Content) {
        let Some((group, is_last)) = group_of(queue, content) else { return };
        if is_last {
            if self.remove(group) {
                base.stage.push(Pin::forget(group));
            }
            return;
        }
        let now = base.stage.wall();
        let is_current =
            |pin: &Pin| pin.member == member && now.abs_diff(pin.last_used) < REFRESH_MS;
        if !self.by_group.get(&group).is_some_and(is_current) {
            let pin = Pin { member, last_used: now };
            base.stage.push(pin.save(group));
            self.insert(group, pin);
            self.forget_old(base);
        }
    }

    pub fn forget_old(&mut self, base: &mut Base) {
        let cutoff = base.clock.ago(Duration::from_millis(LIFETIME_MS + REFRESH_MS));
        while let Some(&(last_used, group)) = self.by_last_use.first()
            && (last_used < cutoff || self.by_last_use.len() > MAX_PINS)
        {
            self.remove(group);
            base.stage.push(Pin::forget(group));
        }
    }

    /// Returns whether the group had a pin.
    fn remove(&mut self, group: Group) -> bool {
        self.by_group
            .remove(&group)
            .is_some_and(|pin| self.by_last_use.remove(&(pin.last_used, group)))
    }
}
