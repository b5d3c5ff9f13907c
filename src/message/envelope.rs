//! The part of a message that changes from hop to hop.

use super::fields::{self, Malformed, Unknown, WriteFields};
use super::{Address, Name, Refusal};
use bytes::Bytes;

/// The most that a partner may send as an envelope.
pub const MAX_ENVELOPE: usize = 64 << 10;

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
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    /// Where the message is going, or where a dead letter was going. None once it is there.
    pub destination: Option<Address>,
    /// Channels crossed.
    pub hops: u32,
    /// Earlier gets from this queue that were not acknowledged.
    pub deliveries: u32,
    /// Milliseconds since 1970.
    pub expiry: Option<u64>,
    /// Milliseconds since 1970.
    pub delivery_time: Option<u64>,
    /// The authenticated partner at the last hop.
    pub received_from: Option<Name>,
    pub dead_letter: Option<Box<DeadLetter>>,
    pub unknown: Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadLetter {
    pub why: Refusal,
    /// The channel that gave up on the message, if one did.
    pub channel: Option<Name>,
}

impl Envelope {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(48);
        self.destination.iter().for_each(|address| address.write(tag::DESTINATION, &mut out));
        out.nonzero(tag::HOPS, self.hops);
        out.nonzero(tag::DELIVERIES, self.deliveries);
        out.optional_number(tag::EXPIRY, self.expiry);
        out.optional_number(tag::DELIVERY_TIME, self.delivery_time);
        out.optional(tag::RECEIVED_FROM, self.received_from.as_ref());
        if let Some(dead) = &self.dead_letter {
            out.field(tag::DEAD_REASON, dead.why.reason.as_str());
            out.field(tag::DEAD_DETAIL, &dead.why.detail);
            out.optional(tag::DEAD_CHANNEL, dead.channel.as_ref());
        }
        self.unknown.write(&mut out);
        out
    }

    pub fn decode(encoded: &Bytes) -> Result<Self, Malformed> {
        let mut envelope = Self::default();
        let (mut reason, mut detail, mut channel) = (None, String::new(), None);
        for field in fields::read(encoded) {
            let field = field?;
            match field.tag {
                tag::DESTINATION => envelope.destination = Some(field.text()?),
                tag::HOPS => envelope.hops = field.number()?,
                tag::DELIVERIES => envelope.deliveries = field.number()?,
                tag::EXPIRY => envelope.expiry = Some(field.number()?),
                tag::DELIVERY_TIME => envelope.delivery_time = Some(field.number()?),
                tag::RECEIVED_FROM => envelope.received_from = Some(field.text()?),
                tag::DEAD_REASON => reason = Some(field.text()?),
                tag::DEAD_DETAIL => detail = field.text()?,
                tag::DEAD_CHANNEL => channel = Some(field.text()?),
                _ => envelope.unknown.keep(&field),
            }
        }
        envelope.dead_letter =
            reason.map(|reason| Box::new(DeadLetter { why: Refusal { reason, detail }, channel }));
        Ok(envelope)
    }
}
