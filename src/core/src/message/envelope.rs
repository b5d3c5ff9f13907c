//! Defines and encodes the part of a message that changes from hop to hop.

use super::fields::{self, Length, Malformed, Unknown, WriteFields};
use super::{Address, Name, Reason, Refusal};
use bytes::Bytes;

/// The size of the largest envelope that a partner may send.
pub const MAX_ENVELOPE: usize = 64 << 10;
/// The most entries in a list of agents. This equals the highest allowed `max_hops`.
const MAX_AGENTS: usize = 64;

mod tag {
    pub const DESTINATION: u64 = 1;
    pub const HOPS: u64 = 2;
    pub const DELIVERIES: u64 = 3;
    pub const EXPIRY: u64 = 4;
    pub const DELIVERY_TIME: u64 = 5;
    pub const RECEIVED_FROM: u64 = 6;
    pub const DEAD_REASON: u64 = 7;
    pub const DEAD_DETAIL: u64 = 8;
    pub const DEAD_CHANNEL: u64 = 9;
    pub const DEAD_EXIT: u64 = 10;
    pub const DEAD_WAS_ARRIVING: u64 = 11;
    pub const DEAD_USER: u64 = 12;
    pub const DEAD_TIME: u64 = 13;
    pub const REPORTS_BARRED: u64 = 14;
    pub const RETENTION: u64 = 15;
    pub const PUBLISHED_AT: u64 = 16;
    pub const NEEDS_AUTHOR_PERMISSION: u64 = 17;
    pub const ANY_MEMBER: u64 = 18;
    pub const UNCOUNTED_DELIVERY: u64 = 19;
    pub const STAMP: u64 = 20;
    pub const RECEIVED_AS: u64 = 21;
    pub const FORWARDED_FOR: u64 = 22;
}

/// What agents record about a message's journey.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    /// Where the message is going, or where a dead letter was going. It is `None` once the message
    /// has arrived.
    pub destination: Option<Address>,
    /// The number of channels that the message has crossed.
    pub hops: u32,
    /// The number of earlier gets from this queue that were not acknowledged.
    pub deliveries: u32,
    /// One of `deliveries` only marks the message as redelivered, and does not count towards
    /// `max_deliveries`.
    pub has_uncounted_delivery: bool,
    /// When the message expires, in milliseconds since 1970.
    pub expiry: Option<u64>,
    /// No consumer gets the message before this time, in milliseconds since 1970. Channels do not
    /// wait for it.
    pub delivery_time: Option<u64>,
    /// The authenticated partner at the last hop.
    pub received_from: Option<Name>,
    /// The partners at the hops before that, oldest first. Each name is only the word of the agent
    /// that follows it.
    pub forwarded_for: Vec<Name>,
    /// The user whose permissions the message had on the last channel. Only an agent with a broker
    /// records this.
    pub received_as: Option<String>,
    /// A partner on the way had no permission for the reply queue, so reports must not go there.
    pub reports_barred: bool,
    pub dead_letter: Option<Box<DeadLetter>>,
    pub retention: Retention,
    /// For a publication on its way to another agent, the agents that have published it, so that
    /// none does so twice.
    pub published_at: Vec<Name>,
    /// Identifies a publication that has left its first agent, whichever route it takes.
    pub stamp: Option<Stamp>,
    /// Whether the put needs the permissions of the user in the message's context. A message exit
    /// sets this to override the channel's `put_authority` at its own end. A partner cannot set it.
    pub needs_author_permission: Option<bool>,
    /// The cluster chose the destination, and may choose again while the message waits here.
    pub is_for_any_member: bool,
    pub unknown: Unknown,
}

/// Identifies a publication. Successive publications share a group, so that a receiver remembers
/// many in one record. The token is partly random, so that a partner cannot claim the stamp of a
/// publication still to come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub group: [u8; 16],
    pub token: [u8; 4],
}

impl Stamp {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let (group, token) = bytes.split_first_chunk()?;
        Some(Self { group: *group, token: token.try_into().ok()? })
    }
}

/// How a publication relates to the retained publication of its topic.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Retention {
    #[default]
    None,
    /// Wherever it is published, it becomes its topic's retained publication.
    Asked = 1,
    /// It is, or is a copy of, a retained publication.
    Retained = 2,
}

/// Why and where a message became a dead letter.
#[derive(Clone, Debug, PartialEq)]
pub struct DeadLetter {
    pub why: Refusal,
    /// The channel that gave up on the message, if one did.
    pub channel: Option<Name>,
    /// The message was arriving on that channel, and not leaving.
    pub was_arriving: bool,
    /// That channel's message exits, if the message has not passed them.
    pub exits: Vec<String>,
    /// That channel's user.
    pub user: Option<String>,
    /// When the message became a dead letter, in milliseconds since 1970.
    pub time: Option<u64>,
}

impl From<Refusal> for DeadLetter {
    fn from(why: Refusal) -> Self {
        Self { why, channel: None, was_arriving: false, exits: Vec::new(), user: None, time: None }
    }
}

impl Envelope {
    /// Returns when the message is to be removed. A dead letter never expires, because it waits for
    /// an operator.
    pub fn expires_at(&self) -> Option<u64> {
        self.expiry.filter(|_| self.dead_letter.is_none())
    }

    pub fn has_expired(&self, now: u64) -> bool {
        self.expires_at().is_some_and(|time| time <= now)
    }

    /// Returns the delivery time, if that is still to come. A dead letter is never delayed.
    pub fn delayed_until(&self, now: u64) -> Option<u64> {
        self.delivery_time.filter(|&time| time > now && self.dead_letter.is_none())
    }

    /// Returns what `forwarded_for` becomes when the message crosses one more channel.
    pub fn partners_so_far(&self) -> Vec<Name> {
        let excess = (self.forwarded_for.len() + 1).saturating_sub(MAX_AGENTS);
        match &self.received_from {
            Some(last) => self.forwarded_for.iter().skip(excess).chain([last]).cloned().collect(),
            None => Vec::new(),
        }
    }

    /// Records that a consumer may have seen the message, through no fault of the message.
    pub fn mark_redelivered(&mut self) {
        if self.deliveries == 0 {
            self.deliveries = 1;
            self.has_uncounted_delivery = true;
        }
    }

    /// Returns the deliveries that count towards `max_deliveries`.
    pub fn failed_deliveries(&self) -> u32 {
        self.deliveries.saturating_sub(self.has_uncounted_delivery.into())
    }

    /// Converts the expiry and the delivery time to a clock that is `ahead_millis` ahead of this
    /// one.
    pub fn shift_times(&mut self, ahead_millis: i64) {
        for time in [&mut self.expiry, &mut self.delivery_time].into_iter().flatten() {
            *time = time.saturating_add_signed(ahead_millis);
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(48);
        self.write(&mut out);
        out
    }

    pub(crate) fn encoded_len(&self) -> usize {
        let mut length = Length(0);
        self.write(&mut length);
        length.0
    }

    pub(crate) fn write_field(&self, tag: u64, out: &mut Vec<u8>) {
        out.open_field(tag, self.encoded_len());
        self.write(out);
    }

    fn write(&self, out: &mut impl WriteFields) {
        if let Some(address) = &self.destination {
            address.write(tag::DESTINATION, out);
        }
        out.nonzero(tag::HOPS, self.hops);
        out.nonzero(tag::DELIVERIES, self.deliveries);
        out.optional_number(tag::EXPIRY, self.expiry);
        out.optional_number(tag::DELIVERY_TIME, self.delivery_time);
        out.optional(tag::RECEIVED_FROM, self.received_from.as_ref());
        if let Some(dead) = &self.dead_letter {
            out.field(tag::DEAD_REASON, dead.why.reason.as_str());
            out.field(tag::DEAD_DETAIL, &dead.why.detail);
            out.optional(tag::DEAD_CHANNEL, dead.channel.as_ref());
            for exit in &dead.exits {
                out.field(tag::DEAD_EXIT, exit);
            }
            out.nonzero(tag::DEAD_WAS_ARRIVING, dead.was_arriving);
            out.optional(tag::DEAD_USER, dead.user.as_ref());
            out.optional_number(tag::DEAD_TIME, dead.time);
        }
        out.nonzero(tag::REPORTS_BARRED, self.reports_barred);
        out.nonzero(tag::RETENTION, self.retention as u8);
        for manager in &self.published_at {
            out.field(tag::PUBLISHED_AT, manager);
        }
        out.optional_number(tag::NEEDS_AUTHOR_PERMISSION, self.needs_author_permission);
        out.nonzero(tag::ANY_MEMBER, self.is_for_any_member);
        out.nonzero(tag::UNCOUNTED_DELIVERY, self.has_uncounted_delivery);
        out.optional(tag::STAMP, self.stamp.map(|stamp| [&stamp.group[..], &stamp.token].concat()));
        out.optional(tag::RECEIVED_AS, self.received_as.as_ref());
        for partner in &self.forwarded_for {
            out.field(tag::FORWARDED_FOR, partner);
        }
        self.unknown.write(out);
    }

    pub fn decode(encoded: &Bytes) -> Result<Self, Malformed> {
        let mut envelope = Self::default();
        for field in fields::read(encoded) {
            let field = field?;
            match field.tag {
                tag::DESTINATION => envelope.destination = Some(field.text()?),
                tag::HOPS => envelope.hops = field.number()?,
                tag::DELIVERIES => envelope.deliveries = field.number()?,
                tag::EXPIRY => envelope.expiry = Some(field.number()?),
                tag::DELIVERY_TIME => envelope.delivery_time = Some(field.number()?),
                tag::RECEIVED_FROM => envelope.received_from = Some(field.text()?),
                tag::RECEIVED_AS => envelope.received_as = Some(field.text()?),
                tag::DEAD_REASON => envelope.dead_letter_mut().why.reason = field.text()?,
                tag::DEAD_DETAIL => envelope.dead_letter_mut().why.detail = field.text()?,
                tag::DEAD_CHANNEL => envelope.dead_letter_mut().channel = Some(field.text()?),
                tag::DEAD_EXIT => envelope.dead_letter_mut().exits.push(field.text()?),
                tag::DEAD_WAS_ARRIVING => envelope.dead_letter_mut().was_arriving = field.flag()?,
                tag::DEAD_USER => envelope.dead_letter_mut().user = Some(field.text()?),
                tag::DEAD_TIME => envelope.dead_letter_mut().time = Some(field.number()?),
                tag::REPORTS_BARRED => envelope.reports_barred = field.flag()?,
                tag::RETENTION => {
                    let known = [Retention::None, Retention::Asked, Retention::Retained];
                    envelope.retention =
                        *known.get(field.number::<usize>()?).ok_or(field.invalid())?
                }
                tag::PUBLISHED_AT if envelope.published_at.len() == MAX_AGENTS => {
                    return Err(Malformed::TooMany(
                        "agents that have published the message",
                        MAX_AGENTS,
                    ));
                }
                tag::PUBLISHED_AT => envelope.published_at.push(field.text()?),
                tag::FORWARDED_FOR if envelope.forwarded_for.len() == MAX_AGENTS => {
                    return Err(Malformed::TooMany("earlier hops", MAX_AGENTS));
                }
                tag::FORWARDED_FOR => envelope.forwarded_for.push(field.text()?),
                tag::NEEDS_AUTHOR_PERMISSION => {
                    envelope.needs_author_permission = Some(field.flag()?)
                }
                tag::ANY_MEMBER => envelope.is_for_any_member = field.flag()?,
                tag::UNCOUNTED_DELIVERY => envelope.has_uncounted_delivery = field.flag()?,
                tag::STAMP => {
                    envelope.stamp = Some(Stamp::decode(field.data).ok_or(field.invalid())?)
                }
                _ => envelope.unknown.keep(&field),
            }
        }
        Ok(envelope)
    }

    /// Returns the record of the dead letter, starting one if this is the first of its fields.
    fn dead_letter_mut(&mut self) -> &mut DeadLetter {
        self.dead_letter.get_or_insert_with(|| Box::new(Reason::Damaged.because("").into()))
    }
}

/// Encodes or decodes a series of envelopes. Most are the same as the one before, and then cost
/// only a comparison.
#[derive(Default)]
pub struct EnvelopeCodec {
    last: Envelope,
    encoded: Bytes,
}

impl EnvelopeCodec {
    pub fn encode(&mut self, envelope: &Envelope) -> Bytes {
        if *envelope != self.last {
            *self = Self { last: envelope.clone(), encoded: envelope.encode().into() };
        }
        self.encoded.clone()
    }

    pub fn decode(&mut self, encoded: &[u8]) -> Result<Envelope, Malformed> {
        if *encoded != self.encoded {
            let encoded = Bytes::copy_from_slice(encoded);
            *self = Self { last: Envelope::decode(&encoded)?, encoded };
        }
        Ok(self.last.clone())
    }
}
