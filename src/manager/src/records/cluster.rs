//! The records of a cluster: what each member has said, and where each message group goes.

use super::*;
use xmitq_core::wire::notice::Advert;

pub fn advert(cluster: &Name, advert: &Advert, has_withdrawn: bool) -> Change {
    set(MEMBERS, &advert.member, |out| {
        out.field(1, cluster);
        out.nested(2, |out| advert.write(out));
        out.nonzero(3, has_withdrawn);
    })
}

pub fn forget_member(member: &Name) -> Change {
    remove(MEMBERS, member)
}

/// Each with the name of its cluster, and whether messages may wait for a queue that it has withdrawn.
pub fn load_adverts(store: &mut dyn Store) -> Result<Vec<(Name, Advert, bool)>> {
    load_all(store, MEMBERS, |record| {
        let advert = Advert::read(record.need(2, "advertisement")?)?;
        Ok((record.need(1, "cluster")?.text()?, advert, record.flag(3)?))
    })
}

/// A hash of a clustered queue's name and a group's id.
pub type Group = [u8; 16];

pub struct Pin {
    pub member: Name,
    /// About when the group last had a message, in milliseconds since 1970.
    pub used: u64,
}

impl Pin {
    pub fn load_all(store: &mut dyn Store) -> Result<Vec<(Group, Self)>> {
        load_all(store, PINS, |record| {
            let pin = Self { member: record.need(2, "member")?.text()?, used: record.number(3)? };
            Ok((record.need(1, "group")?.array()?, pin))
        })
    }

    pub fn save(&self, group: Group) -> Change {
        set(PINS, group, |out| {
            out.field(1, group);
            out.field(2, &self.member);
            out.number(3, self.used);
        })
    }

    pub fn forget(group: Group) -> Change {
        remove(PINS, group)
    }
}
