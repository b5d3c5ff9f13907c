//! The stored form of events.
//!
//! The log is a series of *runs*. A run has one [`Header`], and an [`Entry`] for each message to
//! which that header applies. Everything that is read here may be damaged, and is then skipped.

use bytes::Bytes;
use xmitq_core::message::fields::{self, Field, Malformed, Record, WriteFields};
use xmitq_core::message::{Address, Lane, Name};
use xmitq_core::wire::trace::EventKind;

mod tag {
    // A run is a header, followed by entries.
    pub const HEADER: u64 = 1;
    pub const ENTRIES: u64 = 2;

    pub const TIME: u64 = 1;
    pub const KIND: u64 = 2;
    pub const QUEUE: u64 = 3;
    pub const LANE: u64 = 4;
    pub const USER: u64 = 5;
    pub const CHANNEL: u64 = 6;
    pub const PARTNER: u64 = 7;
    pub const REASON: u64 = 8;
    pub const DESTINATION: u64 = 9;
    pub const FAILURE: u64 = 10;
}

/// A kind is stored as its index here.
const KINDS: [EventKind; 8] = [
    EventKind::Put,
    EventKind::Arrived,
    EventKind::Moved,
    EventKind::Sent,
    EventKind::Got,
    EventKind::Expired,
    EventKind::Discarded,
    EventKind::DeadLetter,
];

/// Names of users and reasons may come from outside, and are cut to this length.
const MAX_TEXT_LEN: usize = 128;

/// Numbers are stored as differences in 63 bits, which is as many as a varint holds.
const N_MASK: u64 = u64::MAX >> 1;

/// What the messages of a run have in common, as it is written.
pub struct NewHeader<'a> {
    pub time: u64,
    pub kind: EventKind,
    pub place: Option<(&'a Name, Lane)>,
    pub user: Option<&'a str>,
    pub channel: Option<&'a Name>,
    pub partner: Option<&'a Name>,
    pub reason: Option<&'a str>,
    pub destination: Option<&'a Address>,
    pub failure: Option<&'a str>,
}

impl NewHeader<'_> {
    pub fn write(&self, out: &mut Vec<u8>) {
        fn cut(text: Option<&str>) -> Option<&str> {
            text.map(|text| &text[..text.floor_char_boundary(MAX_TEXT_LEN)])
        }
        let kind = KINDS.iter().position(|kind| *kind == self.kind);
        out.number(tag::TIME, self.time);
        out.nonzero(tag::KIND, kind.expect("every kind is listed") as u64);
        if let Some((queue, lane)) = self.place {
            out.field(tag::QUEUE, queue);
            out.number(tag::LANE, lane);
        }
        out.optional(tag::USER, cut(self.user));
        out.optional(tag::CHANNEL, self.channel);
        out.optional(tag::PARTNER, self.partner);
        out.optional(tag::REASON, self.reason);
        if let Some(address) = self.destination {
            address.write(tag::DESTINATION, out);
        }
        out.optional(tag::FAILURE, cut(self.failure));
    }
}

/// What the messages of a run have in common, as it is read.
#[derive(Debug)]
pub struct Header {
    /// This is in milliseconds since 1970.
    pub time: u64,
    pub kind: EventKind,
    /// The queue that the messages entered or left. It is `None` for messages that were dropped
    /// before they reached one.
    pub place: Option<(Name, Lane)>,
    pub user: Option<String>,
    pub channel: Option<Name>,
    pub partner: Option<Name>,
    pub reason: Option<String>,
    pub destination: Option<String>,
    /// Why the messages became dead letters, or were dropped.
    pub failure: Option<String>,
}

impl Header {
    fn read(field: &Field) -> Result<Self, Malformed> {
        let header = Record::new(field.nested())?;
        Ok(Self {
            time: header.number(tag::TIME)?,
            kind: *KINDS.get(header.number::<usize>(tag::KIND)?).ok_or(field.invalid())?,
            place: header.text(tag::QUEUE)?.zip(header.optional_number(tag::LANE)?),
            user: header.text(tag::USER)?,
            channel: header.text(tag::CHANNEL)?,
            partner: header.text(tag::PARTNER)?,
            reason: header.text(tag::REASON)?,
            destination: header.text(tag::DESTINATION)?,
            failure: header.text(tag::FAILURE)?,
        })
    }

    /// Whether the messages have left a queue. Otherwise they have entered one, or were dropped.
    pub fn is_departure(&self) -> bool {
        !matches!(self.kind, EventKind::Put | EventKind::Arrived | EventKind::Moved)
    }
}

/// One message of a run, or with an empty `id` every message after `from` up to and including `n`.
#[derive(Clone, Copy, Default)]
pub struct Entry<'a> {
    pub n: u64,
    /// The message's `n` at the partner that sent it, or on the queue that it was moved from.
    pub from: u64,
    pub id: &'a [u8],
    pub correlation_digest: Option<[u8; 8]>,
}

/// Returns a partner's `n` as an [`Entry`] gives it back.
pub fn stored_n(n: u64) -> u64 {
    n & N_MASK
}

/// A run that is being written.
#[derive(Default)]
pub struct NewRun {
    pub header: Vec<u8>,
    entries: Vec<u8>,
    last_n: u64,
    last_from: u64,
}

impl NewRun {
    pub fn new(header: Vec<u8>) -> Self {
        Self { header, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.header.len() + self.entries.len()
    }

    pub fn push(&mut self, Entry { n, from, id, correlation_digest }: Entry) {
        let out = &mut self.entries;
        out.varint(n.wrapping_sub(std::mem::replace(&mut self.last_n, n)) & N_MASK);
        out.varint(from.wrapping_sub(std::mem::replace(&mut self.last_from, from)) & N_MASK);
        out.varint((id.len() as u64) << 1 | u64::from(correlation_digest.is_some()));
        out.extend_from_slice(id);
        if let Some(digest) = correlation_digest {
            out.extend_from_slice(&digest);
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.field(tag::HEADER, &self.header);
        out.field(tag::ENTRIES, &self.entries);
    }
}

/// A run in a record. Its header is decoded only on request, since few runs are of interest.
pub struct Run<'a> {
    header: Field<'a>,
    entries: &'a [u8],
}

pub fn runs(record: &Bytes) -> impl Iterator<Item = Run<'_>> {
    let mut fields = fields::read(record).map_while(Result::ok);
    std::iter::from_fn(move || {
        let header = fields.find(|field| field.tag == tag::HEADER)?;
        let entries = fields.next().filter(|field| field.tag == tag::ENTRIES)?;
        Some(Run { header, entries: entries.data })
    })
}

impl<'a> Run<'a> {
    pub fn header(&self) -> Option<Header> {
        Header::read(&self.header).ok()
    }

    pub fn time(&self) -> Option<u64> {
        self.header.nested().next()?.ok()?.number().ok()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let mut rest = self.entries;
        let mut last = Entry::default();
        std::iter::from_fn(move || {
            let n = last.n.wrapping_add(fields::take_varint(&mut rest)?) & N_MASK;
            let from = last.from.wrapping_add(fields::take_varint(&mut rest)?) & N_MASK;
            let len_and_flag = fields::take_varint(&mut rest)?;
            let id = rest.split_off(..usize::try_from(len_and_flag >> 1).ok()?)?;
            let correlation_digest = match len_and_flag & 1 {
                0 => None,
                _ => rest.split_off(..8)?.try_into().ok(),
            };
            last = Entry { n, from, id, correlation_digest };
            Some(last)
        })
    }
}
