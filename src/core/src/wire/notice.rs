//! Encodes what the members of a cluster tell each other, in the bodies of ordinary messages.

use crate::config::{Endpoint, MAX_ADDRESSES, MAX_CLUSTER_QUEUES, MAX_WEIGHT};
use crate::message::Name;
use crate::message::fields::{self, Fields, Malformed, Unknown, WriteFields};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The size of the largest advertisement. No more advertisements are added to a notice once the
/// notice has this size.
const MAX_ADVERT: usize = 96 << 10;

/// The body of one message between members.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub cluster: Name,
    /// The sender asks for everything that the repository knows.
    pub asks: bool,
    pub adverts: Vec<Advert>,
}

/// An advertisement, which is everything that a member says about itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Advert {
    pub member: Name,
    /// This rises each time that the member joins. It is zero for a repository that has sent
    /// nothing yet.
    pub joined: u64,
    pub version: u64,
    pub state: MemberState,
    pub address: Vec<Endpoint>,
    /// The repositories that the member trusts.
    pub repositories: BTreeSet<Name>,
    pub queues: BTreeMap<Name, Offer>,
    pub unknown: Unknown,
}

/// The terms on which a member offers a queue to the cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    pub weight: u32,
    pub put_inhibited: bool,
}

/// The state of a cluster member. Other members avoid choosing a `suspended` member. A `draining`
/// member is suspended, and also passes the messages on its cluster queues to other members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum MemberState {
    Active = 0,
    Suspended = 1,
    /// The member is suspended, and hands the messages that it holds to the others.
    Draining = 2,
    Removed = 3,
}

impl std::fmt::Display for MemberState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(["active", "suspended", "draining", "removed"][*self as usize])
    }
}

impl Advert {
    /// Returns an advertisement that any real one from the member outranks.
    pub fn blank(member: Name, address: Vec<Endpoint>) -> Self {
        Self {
            member,
            joined: 0,
            version: 0,
            state: MemberState::Active,
            address,
            repositories: BTreeSet::new(),
            queues: BTreeMap::new(),
            unknown: Unknown::default(),
        }
    }

    /// Returns `(joined, is_removed, version)`. Of two advertisements for one member, the one with
    /// the higher rank wins. A removal outranks everything that the member says until it joins
    /// again.
    pub fn rank(&self) -> (u64, bool, u64) {
        (self.joined, self.state == MemberState::Removed, self.version)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.field(1, &self.member);
        out.nonzero(2, self.joined);
        out.nonzero(3, self.version);
        out.nonzero(4, self.state as u8);
        for address in &self.address {
            out.field(5, address.to_string());
        }
        for repository in &self.repositories {
            out.field(6, repository);
        }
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
        // `Name::notices()` is only a placeholder until the member's name has been read.
        let mut advert = Self::blank(Name::notices(), Vec::new());
        let mut member = None;
        for field in field.nested() {
            let field = field?;
            match field.tag {
                1 => member = Some(field.text()?),
                2 => advert.joined = field.number()?,
                3 => advert.version = field.number()?,
                4 => advert.state = member_state(field.number()?),
                5 => advert.address.push(field.text()?),
                6 => {
                    advert.repositories.insert(field.text()?);
                }
                7 => {
                    let (queue, offer) = read_offer(field.nested())?;
                    advert.queues.insert(queue, offer);
                }
                _ => advert.unknown.keep(&field),
            }
        }
        advert.member = member.ok_or(Malformed::Missing("member"))?;
        if advert.address.is_empty() {
            return Err(Malformed::Missing("address"));
        }
        if advert.address.len() > MAX_ADDRESSES {
            return Err(Malformed::TooMany("addresses", MAX_ADDRESSES));
        }
        if advert.queues.len() > MAX_CLUSTER_QUEUES {
            return Err(Malformed::TooMany("queues", MAX_CLUSTER_QUEUES));
        }
        Ok(advert)
    }
}

/// Treats a state from a later version as suspended, so that the member is avoided but not
/// forgotten.
fn member_state(number: u64) -> MemberState {
    match number {
        0 => MemberState::Active,
        2 => MemberState::Draining,
        3 => MemberState::Removed,
        _ => MemberState::Suspended,
    }
}

fn read_offer(fields: Fields) -> Result<(Name, Offer), Malformed> {
    let queue = fields::Record::new(fields)?;
    let name: Name = queue.required(1, "queue")?.text()?;
    let weight: u32 = queue.number(2)?;
    if name.dynamic_kind().is_some() || !(1..=MAX_WEIGHT).contains(&weight.into()) {
        return Err(Malformed::Invalid(7));
    }
    Ok((name, Offer { weight, put_inhibited: queue.flag(3)? }))
}

impl Notice {
    /// Packs the advertisements into as many message bodies as they need. Only the first carries
    /// the request for everything.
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
        let body = Bytes::copy_from_slice(body);
        let mut cluster = None;
        let mut asks = false;
        let mut adverts = Vec::new();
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
