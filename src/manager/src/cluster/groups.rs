//! Keeping a message group on one member.
//!
//! A group's first host is drawn from a hash, so that members who see the same hosts agree. A pin
//! then holds it there when hosts come, fail or withdraw.

use super::choice::Host;
use super::*;
use crate::records::cluster::{Group, Pin};
use ring::digest::{SHA256, digest};
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::{Address, Content};

/// They are in memory. Beyond this, the one that has rested longest goes.
const MAX_PINS: usize = 100_000;
/// Milliseconds. A group that never ends would otherwise keep its member from draining for ever.
const LAPSE: u64 = 24 * 3_600_000;
/// A pin is written again no more often.
const REFRESH: u64 = 3_600_000;

#[derive(Default)]
pub struct Pins {
    by_group: BTreeMap<Group, Pin>,
    by_use: BTreeSet<(u64, Group)>,
}

fn hash<const N: usize>(bytes: &[u8]) -> [u8; N] {
    digest(&SHA256, bytes).as_ref().first_chunk().copied().unwrap_or([0; N])
}

/// Also says whether the message is the last of its group.
pub fn of(queue: &Name, content: &Content) -> Option<(Group, bool)> {
    let (headers, mut form) = (content.has_group().then(|| content.headers())?, Vec::new());
    form.field(1, queue);
    headers.group?.write(2, &mut form);
    Some((hash(&form), headers.last_in_group))
}

/// Weighted rendezvous hashing: a host that comes or goes moves only its own share of the groups.
pub fn draw(group: Group, hosts: &[Host], among: &[usize]) -> Option<usize> {
    let score = |index: usize| {
        let lot = u32::from_be_bytes(hash(&[&group, hosts[index].member.as_ref()].concat()));
        let evenly = (f64::from(lot) + 0.5) / (f64::from(u32::MAX) + 1.0);
        (-evenly.ln() / f64::from(hosts[index].weight), index)
    };
    among
        .iter()
        .map(|&index| score(index))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, index)| index)
}

impl Pins {
    pub fn host(&self, group: Group, hosts: &[Host]) -> Option<usize> {
        let pin = self.by_group.get(&group)?;
        hosts.iter().position(|host| host.member == pin.member)
    }

    fn insert(&mut self, group: Group, pin: Pin) {
        self.remove(group);
        self.by_use.insert((pin.used, group));
        self.by_group.insert(group, pin);
    }

    fn remove(&mut self, group: Group) -> bool {
        self.by_group.remove(&group).is_some_and(|pin| self.by_use.remove(&(pin.used, group)))
    }
}

impl Manager {
    /// Those of a cluster that this agent has left are forgotten.
    pub(super) fn load_pins(&mut self, store: &mut dyn Store) -> Result<()> {
        for (group, pin) in Pin::load_all(store)? {
            match self.cluster.members.contains_key(&pin.member) {
                true => self.cluster.pins.insert(group, pin),
                false => self.stage.push(Pin::forget(group)),
            }
        }
        Ok(())
    }

    /// In the commit of the message.
    pub(super) fn pin(&mut self, Address { queue, manager }: Address, content: &Content) {
        let (Some((group, is_last)), Some(member)) = (of(&queue, content), manager) else { return };
        let (pins, now) = (&mut self.cluster.pins, self.stage.wall());
        let is_fresh = |pin: &Pin| pin.member == member && now.abs_diff(pin.used) < REFRESH;
        if is_last && pins.remove(group) {
            self.stage.push(Pin::forget(group));
        } else if !is_last && !pins.by_group.get(&group).is_some_and(is_fresh) {
            let pin = Pin { member, used: now };
            self.stage.push(pin.save(group));
            pins.insert(group, pin);
            self.forget_old_pins();
        }
    }

    pub(super) fn forget_old_pins(&mut self) {
        let (pins, cutoff) =
            (&mut self.cluster.pins, self.clock.ago(Duration::from_millis(LAPSE + REFRESH)));
        while let Some(&(used, group)) = pins.by_use.first()
            && (used < cutoff || pins.by_use.len() > MAX_PINS)
        {
            pins.remove(group);
            self.stage.push(Pin::forget(group));
        }
    }
}
