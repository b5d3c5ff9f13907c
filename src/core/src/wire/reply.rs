//! The replies that an agent sends to its client. [`super::command`] has the rules.

use super::admin::AdminResponse;
use super::command::Cursor;
use super::{Chunks, RawFrame, read_json, write_json};
use crate::message::fields::{self, Malformed, Record, WriteFields};
use crate::message::{Content, Envelope, Id, Lane, Message, Name, Refusal};

const STORED: u8 = 64;
const DELIVERY: u8 = 65;
const DONE: u8 = 66;
const GOT: u8 = 67;
const ADMIN: u8 = 68;
const CLOSING: u8 = 69;
const REFUSED: u8 = 70;
const BROWSED: u8 = 71;
const CREATED: u8 = 72;

#[derive(Clone, Debug)]
pub enum Reply {
    Stored(Stored),
    /// A message of the next `GetDone` or `BrowseDone`.
    Delivery(Box<Delivery>),
    /// Ends a get of the reader with this number, and says why if it failed.
    GetDone(u32, Option<Refusal>),
    /// Ends a page, with the cursor for the next page if there is one.
    BrowseDone(Option<Cursor>),
    /// The command succeeded for this many messages.
    Done(u64),
    /// A temporary queue of this name has been created.
    TemporaryCreated(Name),
    Admin(Box<AdminResponse>),
    /// The command has changed nothing.
    Refused(Refusal),
    /// The agent is closing the connection, and sends nothing more.
    Closing(Refusal),
}

/// The outcome of a put.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// How many of the put's messages are stored, counting from the first.
    pub count: u64,
    /// How many of those had been stored before, as their dedupe keys show.
    pub repeated: u64,
    /// For each of those repeats, its index in the put and the id under which it was first stored,
    /// if the agent knows that.
    pub first_ids: Vec<(u64, Option<Id>)>,
    /// How many publications no subscription matched.
    pub unmatched: u64,
    /// Why the next message was not stored.
    pub refusal: Option<Refusal>,
}

impl Stored {
    /// For a put of one message that was a repeat, returns the id under which it was first stored.
    pub fn first_id(&self) -> Option<&Id> {
        self.first_ids.first()?.1.as_ref()
    }

    /// Adds the outcome of a later put. The first refusal is the one that is kept.
    pub fn add(&mut self, later: Self) {
        let first_ids = later.first_ids.into_iter().map(|(index, id)| (self.count + index, id));
        self.first_ids.extend(first_ids);
        self.count += later.count;
        self.repeated += later.repeated;
        self.unmatched += later.unmatched;
        self.refusal = self.refusal.take().or(later.refusal);
    }
}

/// A message that a get or a browse returns.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// The `n` of the message's position. It names the lease, and moves a browser's cursor.
    pub n: u64,
    pub lane: Lane,
    /// This is `None` unless the message is on a transmission queue.
    pub in_doubt: Option<bool>,
    pub message: Message,
}

impl Reply {
    pub fn encode(&self, chunks: &mut Chunks) {
        match self {
            Self::Stored(stored) => chunks.frame(STORED, |out| {
                if let Some(refusal) = &stored.refusal {
                    write_refusal(refusal, out);
                }
                out.number(3, stored.count);
                out.nonzero(4, stored.repeated);
                out.nonzero(6, stored.unmatched);
                for (index, id) in &stored.first_ids {
                    out.nested(8, |repeat| {
                        repeat.nonzero(1, *index);
                        if let Some(id) = id {
                            id.write(2, repeat);
                        }
                    });
                }
            }),
            Self::Delivery(delivery) => {
                let write = |out: &mut Vec<u8>| {
                    out.number(1, delivery.n);
                    out.number(2, delivery.lane);
                    out.optional_number(3, delivery.in_doubt);
                    delivery.message.envelope.write_field(4, out);
                };
                chunks.frame_ending_in(DELIVERY, write, 5, delivery.message.content.encoded());
            }
            Self::GetDone(reader, refusal) => chunks.frame(GOT, |out| {
                if let Some(refusal) = refusal {
                    write_refusal(refusal, out);
                }
                out.number(3, *reader);
            }),
            Self::BrowseDone(cursor) => chunks.frame(BROWSED, |out| write_json(cursor, out)),
            Self::Done(count) => chunks.frame(DONE, |out| out.number(1, *count)),
            Self::TemporaryCreated(name) => chunks.frame(CREATED, |out| out.field(1, name)),
            Self::Admin(response) => chunks.frame(ADMIN, |out| write_json(response, out)),
            Self::Refused(refusal) => chunks.frame(REFUSED, |out| write_refusal(refusal, out)),
            Self::Closing(refusal) => chunks.frame(CLOSING, |out| write_refusal(refusal, out)),
        }
    }

    pub fn decode(raw: &RawFrame) -> Result<Self, Malformed> {
        let frame = Record::new(fields::read(&raw.fields))?;
        let refusal = || read_refusal(&frame)?.ok_or(Malformed::Missing("reason"));
        Ok(match raw.kind {
            STORED => Self::Stored(Stored {
                count: frame.number(3)?,
                repeated: frame.number(4)?,
                first_ids: frame.list(8, |repeat| {
                    Ok((repeat.number(1)?, repeat.get(2).map(Id::read).transpose()?))
                })?,
                unmatched: frame.number(6)?,
                refusal: read_refusal(&frame)?,
            }),
            DELIVERY => Self::Delivery(Box::new(Delivery {
                n: frame.number(1)?,
                lane: frame.required(2, "lane")?.number()?,
                in_doubt: frame.get(3).map(|field| field.flag()).transpose()?,
                message: Message {
                    envelope: Envelope::decode(&frame.required(4, "envelope")?.bytes())?,
                    content: Content::decode(frame.required(5, "content")?.bytes())?,
                },
            })),
            GOT => Self::GetDone(frame.number(3)?, read_refusal(&frame)?),
            BROWSED => Self::BrowseDone(read_json(&frame)?),
            DONE => Self::Done(frame.number(1)?),
            CREATED => Self::TemporaryCreated(frame.required(1, "queue")?.text()?),
            ADMIN => Self::Admin(read_json(&frame)?),
            REFUSED => Self::Refused(refusal()?),
            CLOSING => Self::Closing(refusal()?),
            kind => return Err(Malformed::UnknownKind(kind)),
        })
    }
}

fn write_refusal(refusal: &Refusal, out: &mut Vec<u8>) {
    out.field(1, refusal.reason.as_str());
    out.field(2, &refusal.detail);
}

fn read_refusal(frame: &Record) -> Result<Option<Refusal>, Malformed> {
    let detail = frame.text(2)?.unwrap_or_default();
    Ok(frame.text(1)?.map(|reason| Refusal { reason, detail }))
}
