//! What the members of a cluster tell each other, in the bodies of ordinary messages.

use crate::config::{Endpoint, MAX_ADDRESSES, MAX_CLUSTER_QUEUES, MAX_WEIGHT};
use crate::message::Name;
use crate::message::fields::{self, Fields, Malformed, Unknown, WriteFields};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Of one advertisement. A notice is closed once it has this much.
pub const MAX_ADVERT: usize = 96 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub cluster: Name,
    /// Its sender wants all that the repository knows.
    pub asks: bool,
    pub adverts: Vec<Advert>,
}

/// All that a member says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Advert {
    pub member: Name,
    /// Rises each time that the member joins. Zero for a repository that has not been heard from.
    pub joined: u64,
    pub version: u64,
    pub standing: MemberState,
    pub address: Vec<Endpoint>,
    /// Those whose word it takes.
    pub repositories: BTreeSet<Name>,
    pub queues: BTreeMap<Name, Offer>,
    pub unknown: Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    pub weight: u32,
    pub put_inhibited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemberState {
    Active = 0,
    Suspended = 1,
    /// Suspended, and hands what it holds to the others.
    Draining = 2,
    Removed = 3,
}

impl std::fmt::Display for MemberState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(["active", "suspended", "draining", "removed"][*self as usize])
    }
}

impl Advert {
    pub fn blank(member: Name, address: Vec<Endpoint>) -> Self {
        let (joined, version, repositories, queues, unknown) = Default::default();
        let standing = MemberState::Active;
        Self { member, joined, version, standing, address, repositories, queues, unknown }
    }

    /// The higher holds. A removal outranks all that the member says until it joins again.
    pub fn rank(&self) -> (u64, bool, u64) {
        (self.joined, self.standing == MemberState::Removed, self.version)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.field(1, &self.member);
        out.nonzero(2, self.joined);
        out.nonzero(3, self.version);
        out.nonzero(4, self.standing as u8);
        self.address.iter().for_each(|address| out.field(5, address.to_string()));
        self.repositories.iter().for_each(|name| out.field(6, name));
        for (name, offer) in &self.queues {
            out.nested(7, |queue| {
                queue.field(1, name);
                queue.number(2, offer.weight);
                queue.nonzero(3, offer.put_inhibited);
            });
        }
        self.unknown.write(out);
    }

    pub fn read(field: &fields::Field) -> Result<Self, Malformed> {
        if field.data.len() > MAX_ADVERT {
            return Err(Malformed::TooLong("advertisement"));
        }
        let (mut advert, mut member) = (Self::blank(Name::notices(), Vec::new()), None);
        for field in field.nested() {
            let field = field?;
            match field.tag {
                1 => member = Some(field.text()?),
                2 => advert.joined = field.number()?,
                3 => advert.version = field.number()?,
                4 => advert.standing = standing(field.number()?),
                5 => advert.address.push(field.text()?),
                6 => drop(advert.repositories.insert(field.text()?)),
                7 => advert.queues.extend([offer(field.nested())?]),
                _ => advert.unknown.keep(&field),
            }
        }
        advert.member = member.ok_or(Malformed::Missing("member"))?;
        match (advert.address.len(), advert.queues.len()) {
            (0, _) => Err(Malformed::Missing("address")),
            (addresses, _) if addresses > MAX_ADDRESSES => {
                Err(Malformed::TooMany("addresses", MAX_ADDRESSES))
            }
            (_, queues) if queues > MAX_CLUSTER_QUEUES => {
                Err(Malformed::TooMany("queues", MAX_CLUSTER_QUEUES))
            }
            _ => Ok(advert),
        }
    }
}

/// One of a later version is avoided, and no more.
fn standing(number: u64) -> MemberState {
    match number {
        0 => MemberState::Active,
        2 => MemberState::Draining,
        3 => MemberState::Removed,
        _ => MemberState::Suspended,
    }
}

fn offer(fields: Fields) -> Result<(Name, Offer), Malformed> {
    let queue = fields::Record::new(fields)?;
    let (name, weight) = (queue.need(1, "queue")?.text::<Name>()?, queue.number::<u32>(2)?);
    if name.dynamic_kind().is_some() || !(1..=MAX_WEIGHT).contains(&weight.into()) {
        return Err(Malformed::Invalid(7));
    }
    Ok((name, Offer { weight, put_inhibited: queue.flag(3)? }))
}

impl Notice {
    /// The bodies of as many messages as it takes. Only the first asks.
    pub fn bodies<'a>(
        cluster: &Name,
        asks: bool,
        adverts: impl IntoIterator<Item = &'a Advert>,
    ) -> Vec<Vec<u8>> {
        let mut bodies: Vec<Vec<u8>> = Vec::new();
        for advert in adverts {
            let is_first = bodies.is_empty();
            let mut body = bodies.pop_if(|last| last.len() < MAX_ADVERT).unwrap_or_default();
            if body.is_empty() {
                body.field(1, cluster);
                body.nonzero(2, asks && is_first);
            }
            body.nested(3, |out| advert.write(out));
            bodies.push(body);
        }
        bodies
    }

    pub fn decode(body: &[u8]) -> Result<Self, Malformed> {
        if body.len() > 3 * MAX_ADVERT {
            return Err(Malformed::TooLong("notice"));
        }
        let (body, mut cluster, mut asks, mut adverts) =
            (Bytes::copy_from_slice(body), None, false, Vec::new());
        for field in fields::read(&body) {
            let field = field?;
            match field.tag {
                1 => cluster = Some(field.text()?),
                2 => asks = field.flag()?,
                3 => adverts.push(Advert::read(&field)?),
                _ => {}
            }
        }
        Ok(Self { cluster: cluster.ok_or(Malformed::Missing("cluster"))?, asks, adverts })
    }
}
