//! What a client and its agent say to each other on the local socket.
//!
//! A client may send commands without waiting. Replies to commands of one kind come
//! in order. Messages are frames of their own, ahead of the frame that acts on them,
//! so that no frame grows with their number.
//!
//! `Refused` ends the connection, after every earlier put is answered. So does a client
//! that closes its half: the last reply is then `Done`. If the connection ends in any
//! other way, the outcome of unanswered commands is unknown.

use super::admin::{Answer, Order};
use super::{Chunks, FRAME_ALLOWANCE, RawFrame, read_json, write_json};
use crate::message::fields::{self, Malformed, Record, WriteFields};
use crate::message::{Address, Content, Envelope, Lane, MAX_BODY, Message, Refusal};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const VERSION: u32 = 2;
pub const MAX_FRAME: usize = MAX_BODY + FRAME_ALLOWANCE;
/// The most messages in one get or browse, and in one put of a stream.
pub const MAX_BATCH: usize = 4000;
/// No message is added to such a batch once it has reached this size.
pub const BATCH_BYTES: usize = 4 << 20;
/// The same two limits for any put, which an atomic one may use up.
pub const MAX_PUT: usize = 100_000;
pub const PUT_BYTES: usize = MAX_BODY;
pub const MAX_DEDUPE_KEY: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Hello {
        version: u32,
        application: String,
    },
    /// A message for the next `Put`.
    Content(Fresh),
    Put(PutOptions),
    /// Leases messages until they are acknowledged or released, or the connection ends.
    Get {
        queue: Address,
        max: usize,
        wait: Duration,
    },
    Acknowledge(Vec<u64>),
    /// Gives back every lease.
    Release,
    Browse {
        queue: Address,
        max: usize,
        cursor: Cursor,
        only_in_doubt: bool,
    },
    Order(Order),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fresh {
    pub content: Content,
    /// It is not stored if one with this key has been, for the same destination.
    pub dedupe_key: Option<String>,
}

impl From<Content> for Fresh {
    fn from(content: Content) -> Self {
        Self { content, dedupe_key: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PutOptions {
    /// Each message goes to all of them, or to none.
    pub to: Vec<Address>,
    /// Fail if the put before this did, so that a stream has no gaps.
    pub follows: bool,
    /// Store all of the messages, or none.
    pub atomic: bool,
    pub expiry: Option<Duration>,
    pub context: ContextChoice,
}

/// Where a message's context comes from. The agent fills in what this leaves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ContextChoice {
    #[default]
    Default,
    None,
    /// From the content that the client sends.
    Set(ContextPart),
    /// From a message that the same user holds, on any connection.
    Pass {
        part: ContextPart,
        lease: u64,
        id: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ContextPart {
    Identity,
    All,
}

/// For each lane, the last `n` that a browser has seen.
pub type Cursor = Box<[u64; Lane::COUNT]>;

#[derive(Clone, Debug)]
pub enum Reply {
    Stored(Stored),
    /// A message of the get or browse that the next `Done` ends.
    Delivery(Box<Delivery>),
    /// The command succeeded, for this many messages.
    Done(u64),
    /// Or released.
    Acknowledged(u64),
    Answer(Box<Answer>),
    Refused(Refusal),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// So many more messages are stored. One put may be answered in several parts.
    pub count: u64,
    /// Of those, how many already were, by their dedupe keys.
    pub repeated: u64,
    /// Of those, how many had another body then.
    pub differing: u64,
    /// Why the next is not.
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// Names the lease, and moves a browser's cursor.
    pub n: u64,
    pub lane: Lane,
    /// None unless it is on a transmission queue.
    pub in_doubt: Option<bool>,
    pub message: Message,
}

impl Command {
    pub fn encode(&self, chunks: &mut Chunks) {
        match self {
            Self::Hello { version, application } => chunks.frame(32, |out| {
                out.number(1, *version);
                out.field(2, application);
            }),
            Self::Content(Fresh { content, dedupe_key }) => {
                let write = |out: &mut Vec<u8>| out.optional(2, dedupe_key.as_ref());
                chunks.frame_ending_in(33, write, 1, content.encoded())
            }
            Self::Put(options) => chunks.frame(34, |out| write_json(options, out)),
            Self::Get { queue, max, wait } => chunks.frame(35, |out| {
                queue.write(1, out);
                out.number(2, *max as u64);
                out.nonzero(3, u64::try_from(wait.as_millis()).unwrap_or(u64::MAX));
            }),
            Self::Acknowledge(leases) => {
                chunks.frame(36, |out| leases.iter().for_each(|&n| out.number(1, n)))
            }
            Self::Browse { queue, max, cursor, only_in_doubt } => chunks.frame(37, |out| {
                queue.write(1, out);
                out.number(2, *max as u64);
                cursor.iter().for_each(|&n| out.number(3, n));
                out.nonzero(4, *only_in_doubt);
            }),
            Self::Order(order) => chunks.frame(38, |out| write_json(order, out)),
            Self::Release => chunks.frame(39, |_| {}),
        }
    }

    pub fn decode(raw: &RawFrame) -> Result<Self, Malformed> {
        let frame = Record::new(fields::read(&raw.fields))?;
        let queue = || frame.need(1, "queue")?.text();
        let numbers = |tag| frame.all(tag).map(|n| n.number()).collect::<Result<Vec<u64>, _>>();
        Ok(match raw.kind {
            32 => Self::Hello {
                version: frame.number(1)?,
                application: frame.text(2)?.unwrap_or_default(),
            },
            33 => Self::Content(Fresh {
                content: Content::decode(frame.need(1, "content")?.bytes())?,
                dedupe_key: frame.text(2)?,
            }),
            34 => Self::Put(read_json(&frame)?),
            35 => Self::Get {
                queue: queue()?,
                max: frame.number(2)?,
                wait: Duration::from_millis(frame.number(3)?),
            },
            36 => Self::Acknowledge(numbers(1)?),
            37 => Self::Browse {
                queue: queue()?,
                max: frame.number(2)?,
                cursor: numbers(3)?.try_into().map_err(|_| Malformed::Invalid(3))?,
                only_in_doubt: frame.flag(4)?,
            },
            38 => Self::Order(read_json(&frame)?),
            39 => Self::Release,
            kind => return Err(Malformed::UnknownKind(kind)),
        })
    }
}

impl Reply {
    pub fn encode(&self, chunks: &mut Chunks) {
        match self {
            Self::Stored(Stored { count, repeated, differing, refusal }) => {
                chunks.frame(64, |out| {
                    refusal.iter().for_each(|refusal| write_refusal(refusal, out));
                    out.number(3, *count);
                    out.nonzero(4, *repeated);
                    out.nonzero(5, *differing);
                })
            }
            Self::Delivery(delivery) => {
                let write = |out: &mut Vec<u8>| {
                    out.number(1, delivery.n);
                    out.number(2, delivery.lane);
                    out.optional_number(3, delivery.in_doubt);
                    delivery.message.envelope.write_field(4, out);
                };
                chunks.frame_ending_in(65, write, 5, delivery.message.content.encoded());
            }
            Self::Done(count) => chunks.frame(66, |out| out.number(1, *count)),
            Self::Acknowledged(count) => chunks.frame(67, |out| out.number(1, *count)),
            Self::Answer(answer) => chunks.frame(68, |out| write_json(answer, out)),
            Self::Refused(refusal) => chunks.frame(69, |out| write_refusal(refusal, out)),
        }
    }

    pub fn decode(raw: &RawFrame) -> Result<Self, Malformed> {
        let frame = Record::new(fields::read(&raw.fields))?;
        Ok(match raw.kind {
            64 => Self::Stored(Stored {
                count: frame.number(3)?,
                repeated: frame.number(4)?,
                differing: frame.number(5)?,
                refusal: read_refusal(&frame)?,
            }),
            65 => Self::Delivery(Box::new(Delivery {
                n: frame.number(1)?,
                lane: frame.need(2, "lane")?.number()?,
                in_doubt: frame.get(3).map(|field| field.flag()).transpose()?,
                message: Message {
                    envelope: Envelope::decode(&frame.need(4, "envelope")?.bytes())?,
                    content: Content::decode(frame.need(5, "content")?.bytes())?,
                },
            })),
            66 => Self::Done(frame.number(1)?),
            67 => Self::Acknowledged(frame.number(1)?),
            68 => Self::Answer(read_json(&frame)?),
            69 => Self::Refused(read_refusal(&frame)?.ok_or(Malformed::Missing("reason"))?),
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
