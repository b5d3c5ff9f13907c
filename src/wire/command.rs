//! What a client and its agent say to each other on the local socket.
//!
//! A client may send commands without waiting. Replies to commands of one kind come
//! in order. Messages are frames of their own, ahead of the frame that acts on them,
//! so that no frame grows with their number.
//!
//! `Refused` ends the connection, after every earlier put is answered. So does a client
//! that closes its half: the last reply is then `Done`. If the connection ends in any
//! other way, the outcome of unanswered commands is unknown.

use super::status::{Reloaded, Status};
use super::{Chunks, FRAME_ALLOWANCE, RawFrame};
use crate::message::fields::{self, Malformed, Record, WriteFields};
use crate::message::{Address, Content, Envelope, Lane, MAX_BODY, Message, Name, Refusal};
use std::time::Duration;

pub const VERSION: u32 = 1;
pub const MAX_FRAME: usize = MAX_BODY + FRAME_ALLOWANCE;
/// The most messages in one put, get or browse.
pub const MAX_BATCH: usize = 4000;
/// No message is added to a batch that has reached this size.
pub const BATCH_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Hello {
        version: u32,
        application: String,
    },
    /// A message for the next `Put`.
    Content(Content),
    /// `follows` makes it fail if the put before it did, so that a stream has no gaps.
    Put {
        to: Address,
        follows: bool,
    },
    /// Leases messages until they are acknowledged or the connection ends.
    Get {
        queue: Address,
        max: usize,
        wait: Duration,
    },
    Acknowledge(Vec<u64>),
    Browse {
        queue: Address,
        max: usize,
        cursor: Cursor,
        only_in_doubt: bool,
    },
    Status,
    Channel {
        name: Name,
        action: ChannelAction,
    },
    Reload {
        dry_run: bool,
    },
}

/// For each lane, the last `n` that a browser has seen.
pub type Cursor = Box<[u64; Lane::COUNT]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelAction {
    Start,
    Stop,
    Resolve(Resolution),
}

/// What to do with messages in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Resend,
    Discard,
}

const ACTIONS: [(&str, ChannelAction); 4] = [
    ("start", ChannelAction::Start),
    ("stop", ChannelAction::Stop),
    ("resend", ChannelAction::Resolve(Resolution::Resend)),
    ("discard", ChannelAction::Resolve(Resolution::Discard)),
];

#[derive(Clone, Debug)]
pub enum Reply {
    /// The first `count` messages of a put are stored. The refusal is for the next one.
    Stored {
        count: u64,
        refusal: Option<Refusal>,
    },
    /// A message of the get or browse that the next `Done` ends.
    Delivery(Box<Delivery>),
    /// The command succeeded, for this many messages.
    Done(u64),
    Acknowledged(u64),
    Status(Status),
    Refused(Refusal),
    Reloaded(Reloaded),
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
            Self::Content(content) => chunks.frame_ending_in(33, |_| {}, 1, content.encoded()),
            Self::Put { to, follows } => chunks.frame(34, |out| {
                to.write(1, out);
                out.nonzero(2, *follows);
            }),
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
            Self::Status => chunks.frame(38, |_| {}),
            Self::Channel { name, action } => chunks.frame(39, |out| {
                out.field(1, name);
                out.optional(
                    2,
                    ACTIONS.iter().find(|(_, known)| known == action).map(|(word, _)| word),
                );
            }),
            Self::Reload { dry_run } => chunks.frame(40, |out| out.nonzero(1, *dry_run)),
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
            33 => Self::Content(Content::decode(frame.need(1, "content")?.bytes())?),
            34 => Self::Put { to: queue()?, follows: frame.flag(2)? },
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
            38 => Self::Status,
            39 => {
                let word = frame.need(2, "action")?;
                let action = ACTIONS.iter().find(|(known, _)| known.as_bytes() == word.data);
                Self::Channel {
                    name: frame.need(1, "channel")?.text()?,
                    action: action.ok_or(word.invalid())?.1,
                }
            }
            40 => Self::Reload { dry_run: frame.flag(1)? },
            kind => return Err(Malformed::UnknownKind(kind)),
        })
    }
}

impl Reply {
    pub fn encode(&self, chunks: &mut Chunks) {
        match self {
            Self::Stored { count, refusal } => chunks.frame(64, |out| {
                refusal.iter().for_each(|refusal| write_refusal(refusal, out));
                out.number(3, *count);
            }),
            Self::Delivery(delivery) => {
                let write = |out: &mut Vec<u8>| {
                    out.number(1, delivery.n);
                    out.number(2, delivery.lane);
                    out.optional_number(3, delivery.in_doubt);
                    out.field(4, delivery.message.envelope.encode());
                };
                chunks.frame_ending_in(65, write, 5, delivery.message.content.encoded());
            }
            Self::Done(count) => chunks.frame(66, |out| out.number(1, *count)),
            Self::Acknowledged(count) => chunks.frame(67, |out| out.number(1, *count)),
            Self::Status(status) => {
                chunks.frame(68, |out| out.optional(1, serde_json::to_vec(status).ok()))
            }
            Self::Refused(refusal) => chunks.frame(69, |out| write_refusal(refusal, out)),
            Self::Reloaded(report) => {
                chunks.frame(70, |out| out.optional(1, serde_json::to_vec(report).ok()))
            }
        }
    }

    pub fn decode(raw: &RawFrame) -> Result<Self, Malformed> {
        let frame = Record::new(fields::read(&raw.fields))?;
        Ok(match raw.kind {
            64 => Self::Stored { count: frame.number(3)?, refusal: read_refusal(&frame)? },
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
            68 => Self::Status(read_json(&frame)?),
            70 => Self::Reloaded(read_json(&frame)?),
            69 => Self::Refused(read_refusal(&frame)?.ok_or(Malformed::Missing("reason"))?),
            kind => return Err(Malformed::UnknownKind(kind)),
        })
    }
}

fn read_json<T: serde::de::DeserializeOwned>(frame: &Record) -> Result<T, Malformed> {
    let json = frame.need(1, "report")?;
    serde_json::from_slice(json.data).map_err(|_| json.invalid())
}

fn write_refusal(refusal: &Refusal, out: &mut Vec<u8>) {
    out.field(1, refusal.reason.as_str());
    out.field(2, &refusal.detail);
}

fn read_refusal(frame: &Record) -> Result<Option<Refusal>, Malformed> {
    let detail = frame.text(2)?.unwrap_or_default();
    Ok(frame.text(1)?.map(|reason| Refusal { reason, detail }))
}
