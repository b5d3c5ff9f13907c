//! The records of a cluster: what each member has said, and where each message group goes.

use super::{MEMBERS, PINS, load_all, remove, set};
use xmitq_core::message::Name;
use xmitq_core::message::fields::WriteFields;
use xmitq_core::wire::notice::Advert;
use xmitq_store::{Change, Result, Store};

pub struct StoredMember {
    pub cluster: Name,
    pub advert: Advert,
    /// Messages may still wait for a queue that the member has taken out of the cluster.
    pub has_withdrawn_queue: bool,
}

pub fn save_member(cluster: &Name, advert: &Advert, has_withdrawn_queue: bool) -> Change {
    set(MEMBERS, &advert.member, |out| {
        out.field(1, cluster);
        out.nested(2, |out| advert.write(out));
        out.nonzero(3, has_withdrawn_queue);
    })
}

pub fn forget_member(member: &Name) -> Change {
    remove(MEMBERS, member)
}

pub fn load_members(store: &mut dyn Store) -> Result<Vec<StoredMember>> {
    load_all(store, MEMBERS, |record| {
        let advert = Advert::read(record.required(2, "advertisement")?)?;
        Ok(StoredMember {
            cluster: record.required(1, "cluster")?.text()?,
            advert,
            has_withdrawn_queue: record.flag(3)?,
        })
    })
}

/// A hash of a clustered queue's name and a group's id.
pub type Group = [u8; 16];

/// Pins a message group to one member.
pub struct Pin {
    pub member: Name,
    /// About when the group last had a message, in milliseconds since 1970.
    pub last_used: u64,
}

impl Pin {
    pub fn load_all(store: &mut dyn Store) -> Result<Vec<(Group, Self)>> {
        load_all(store, PINS, |record| {
            let pin = Self {
                member: record.required(2, "member")?.text()?,
                last_used: record.number(3)?,
            };
            Ok((record.required(1, "group")?.array()?, pin))
        })
    }

    pub fn save(&self, group: Group) -> Change {
        set(PINS, group, |out| {
            out.field(1, group);
            out.field(2, &self.member);
            out.number(3, self.last_used);
        })
    }

    pub fn forget(group: Group) -> Change {
        remove(PINS, group)
    }
}
