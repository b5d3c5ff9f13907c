//! Defines and encodes the frames that the two ends of a channel exchange.

use super::{
    Begin, Chunks, CloseKind, CloseReason, MAX_SEGMENT, Partial, Probe, ProbeReply, RawFrame,
    TrafficLimits, read_json, write_json,
};
use crate::message::fields::{self, Malformed, Record, WriteFields};
use crate::message::text::clipped;
use crate::message::{
    Content, EnvelopeCodec, Lane, MAX_ENVELOPE, Message, Position, Priority, QueueId, RunId,
    StoreId,
};
use bytes::Bytes;
use std::time::Duration;

const HELLO: u8 = 1;
const TOKEN: u8 = 2;
const ACCEPT: u8 = 3;
const RESYNC: u8 = 4;
const MARKS: u8 = 5;
const MESSAGE: u8 = 6;
const CONFIRM: u8 = 7;
const HEARTBEAT: u8 = 8;
const PAUSE: u8 = 9;
const RESUME: u8 = 10;
const FINISH: u8 = 11;
const CLOSE: u8 = 12;
const RETURN: u8 = 13;
const PROBE: u8 = 14;
const TRACE: u8 = 15;
const WINDOW: u8 = 16;
const BEGIN: u8 = 17;
const PART: u8 = 18;
const PARTIALS: u8 = 19;
const FORGET: u8 = 20;
const PING: u8 = 21;
const PONG: u8 = 22;
const REWIND: u8 = 23;
const REWOUND: u8 = 24;
const LIMITS: u8 = 25;
/// A later version may send frames of this kind or higher without negotiating them. A receiver
/// skips those that it does not know.
const FIRST_OPTIONAL: u8 = 128;
const CLOCK: u8 = 129;

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    /// An encoded [`super::Hello`]. The binding covers these exact bytes.
    Hello(Bytes),
    /// One turn of the security exchange.
    Token(Bytes),
    /// A turn of the security exchange in which this end says that it is satisfied.
    Accept,
    /// The sending end asks for the marks with which it resolves the messages in doubt.
    Resync(ResyncRequest),
    /// The receiving end's response to `Resync`.
    Marks(Marks),
    Message(Transfer),
    /// The receiving end has finished and synced each of these lanes, up to the position with the
    /// given `n`.
    Confirm(Vec<(Lane, u64)>),
    /// `progress` rises whenever part of a message arrives.
    Heartbeat {
        progress: u64,
    },
    /// The receiving end cannot accept more messages for now, for this reason.
    Pause(String),
    Resume,
    /// No more messages are to be sent, and those in flight are to be confirmed or returned.
    Finish(String),
    /// The receiving end is about to close, and has stored nothing that it has not confirmed.
    Return,
    Close(CloseReason),
    /// Either end may send a probe. The `Trace` with the same id is the response.
    Probe(u64, Box<Probe>),
    Trace(u64, ProbeReply),
    /// The receiving end says how much of the agreed window to use from now on.
    Window(Window),
    Clock(ClockReading),

    // The remaining frames may be sent only if both hellos have `has_parts`.
    /// Begins a message whose body follows in parts. Each priority may have one such message under
    /// way.
    Begin(Box<Begin>),
    /// The next bytes of the body that is under way at this priority.
    Part(Priority, Bytes),
    /// The receiving end has kept the start of these messages.
    Partials(Vec<Partial>),
    /// The sending end no longer has these messages, so their partials are of no use.
    Forget(Vec<(Lane, u64)>),
    /// The sending end asks for a `Pong` as soon as this has arrived. It also passes on the round
    /// trip that it has measured so far.
    Ping(Option<Duration>),
    Pong,
    /// The receiving end has dropped every unconfirmed message, except those of each of these lanes
    /// up to the given `n`. It ignores further messages until `Rewound`.
    Rewind(Vec<(Lane, u64)>),
    /// The sending end has seen `Rewind`, and will send the dropped messages again.
    Rewound,
    /// Either end says what its `max_rate` and `schedule` allow from now on.
    Limits(TrafficLimits),
}

/// One step of comparing the two hosts' clocks. All its times are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClockReading {
    /// The wall clock of the end that sends this.
    pub wall: u64,
    /// The age of that end's connection, which no change of the wall clock affects.
    pub age: u64,
    /// The `age` of the reading that this one answers.
    pub echo: Option<u64>,
    pub wants_answer: bool,
}

/// An amount in flight, or a limit on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub messages: usize,
    pub bytes: usize,
}

impl Window {
    /// Whether another message may follow those in flight. Its own size does not count, so even the
    /// largest message can be sent.
    pub fn admits(self, in_flight: Self) -> bool {
        in_flight.messages < self.messages && in_flight.bytes < self.bytes
    }

    /// Returns the lower of each limit.
    pub fn min(self, other: Self) -> Self {
        Self { messages: self.messages.min(other.messages), bytes: self.bytes.min(other.bytes) }
    }
}

/// The marks that the sending end needs. The request lists them, because a receiver keeps every
/// mark forever and should not send them all.
#[derive(Clone, Debug, PartialEq)]
pub struct ResyncRequest {
    pub store: StoreId,
    pub queue: QueueId,
    pub lanes: Vec<(Priority, RunId)>,
    /// The run with which the sender's store was opened. It tells two copies of a store apart.
    pub opening: Option<RunId>,
    /// The store that last received from this queue, and how many messages it has confirmed.
    pub settled: Option<(StoreId, u64)>,
}

/// The marks that a [`ResyncRequest`] asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Marks {
    pub store: StoreId,
    pub marks: Vec<Mark>,
    /// The run with which the receiver's store was opened.
    pub opening: Option<RunId>,
    /// How many persistent messages of the sender's queue this store has confirmed.
    pub settled: Option<u64>,
}

/// The highest position of one run that the receiver has finished in a persistent lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub priority: Priority,
    pub position: Position,
}

/// A message on a channel, with its position in the sender's store.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub position: Position,
    /// A transfer moves through many stages, and a message is several hundred bytes to copy.
    pub message: Box<Message>,
}

impl Transfer {
    pub fn lane(&self) -> Lane {
        self.message.content.lane()
    }

    /// Returns how many bytes of the window the message takes. Both ends must count this alike.
    pub fn size(&self) -> usize {
        self.message.envelope.encoded_len() + self.message.content.encoded().len()
    }
}

impl Frame {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Hello(_) => "hello",
            Self::Token(_) => "token",
            Self::Accept => "accept",
            Self::Resync(_) => "resync",
            Self::Marks(_) => "marks",
            Self::Message(_) => "message",
            Self::Confirm(_) => "confirm",
            Self::Heartbeat { .. } => "heartbeat",
            Self::Pause(_) => "pause",
            Self::Resume => "resume",
            Self::Finish(_) => "finish",
            Self::Return => "return",
            Self::Close(_) => "close",
            Self::Probe(..) => "probe",
            Self::Trace(..) => "trace",
            Self::Window(_) => "window",
            Self::Clock(_) => "clock",
            Self::Begin(_) => "begin",
            Self::Part(..) => "part",
            Self::Partials(_) => "partials",
            Self::Forget(_) => "forget",
            Self::Ping(_) => "ping",
            Self::Pong => "pong",
            Self::Rewind(_) => "rewind",
            Self::Rewound => "rewound",
            Self::Limits(_) => "limits",
        }
    }

    /// Whether the frame carries a message or a part of one.
    pub fn has_message_data(&self) -> bool {
        matches!(self, Self::Message(_) | Self::Begin(_) | Self::Part(..))
    }

    /// Returns how many bytes of a message's content the frame carries.
    pub fn message_data_len(&self) -> usize {
        match self {
            Self::Message(transfer) => transfer.message.content.encoded().len(),
            Self::Begin(begin) => begin.headers.len(),
            Self::Part(_, data) => data.len(),
            _ => 0,
        }
    }

    /// Whether the frame may be sent only if both hellos have `has_parts`.
    pub fn needs_parts(&self) -> bool {
        matches!(
            self,
            Self::Begin(_)
                | Self::Part(..)
                | Self::Partials(_)
                | Self::Forget(_)
                | Self::Ping(_)
                | Self::Pong
                | Self::Rewind(_)
                | Self::Rewound
                | Self::Limits(_)
        )
    }

    pub fn encode(&self, chunks: &mut Chunks) {
        match self {
            Self::Hello(hello) => chunks.frame(HELLO, |out| out.extend_from_slice(hello)),
            Self::Token(token) => chunks.frame(TOKEN, |out| out.field(1, token)),
            Self::Accept => chunks.frame(ACCEPT, |_| {}),
            Self::Resync(request) => chunks.frame(RESYNC, |out| write_resync_request(request, out)),
            Self::Marks(marks) => chunks.frame(MARKS, |out| write_marks(marks, out)),
            Self::Message(transfer) => {
                let Transfer { position, message } = transfer;
                let write = |out: &mut Vec<u8>| {
                    out.field(1, position.run.0);
                    out.number(2, position.n);
                    message.envelope.write_field(3, out);
                };
                chunks.frame_ending_in(MESSAGE, write, 4, message.content.encoded());
            }
            Self::Confirm(lanes) => chunks.frame(CONFIRM, |out| write_lanes(lanes, out)),
            Self::Heartbeat { progress } => chunks.frame(HEARTBEAT, |out| out.number(1, *progress)),
            Self::Pause(text) => chunks.frame(PAUSE, |out| out.field(1, clipped(text))),
            Self::Resume => chunks.frame(RESUME, |_| {}),
            Self::Finish(text) => chunks.frame(FINISH, |out| out.field(1, clipped(text))),
            Self::Return => chunks.frame(RETURN, |_| {}),
            Self::Close(reason) => chunks.frame(CLOSE, |out| {
                out.field(1, clipped(&reason.text));
                out.number(2, reason.kind.code());
            }),
            Self::Probe(id, probe) => chunks.frame(PROBE, |out| {
                write_json(probe, out);
                out.number(2, *id);
            }),
            Self::Trace(id, reply) => chunks.frame(TRACE, |out| {
                write_json(reply, out);
                out.number(2, *id);
            }),
            Self::Window(window) => chunks.frame(WINDOW, |out| {
                out.number(1, window.bytes as u64);
                out.number(2, window.messages as u64);
            }),
            Self::Clock(reading) => chunks.frame(CLOCK, |out| {
                out.number(1, reading.wall);
                out.number(2, reading.age);
                out.optional_number(3, reading.echo);
                out.nonzero(4, reading.wants_answer);
            }),
            Self::Begin(begin) => chunks.frame(BEGIN, |out| begin.write(out)),
            Self::Part(priority, data) => {
                chunks.frame_ending_in(PART, |out| out.number(1, *priority), 2, data);
            }
            Self::Partials(partials) => chunks.frame(PARTIALS, |out| {
                for partial in partials {
                    out.nested(1, |nested| partial.write(nested));
                }
            }),
            Self::Forget(lanes) => chunks.frame(FORGET, |out| write_lanes(lanes, out)),
            Self::Ping(round_trip) => chunks.frame(PING, |out| {
                out.optional_number(1, round_trip.map(|time| time.as_micros() as u64));
            }),
            Self::Pong => chunks.frame(PONG, |_| {}),
            Self::Rewind(lanes) => chunks.frame(REWIND, |out| write_lanes(lanes, out)),
            Self::Rewound => chunks.frame(REWOUND, |_| {}),
            Self::Limits(limits) => chunks.frame(LIMITS, |out| limits.write(out)),
        }
    }

    /// Returns `None` for an optional frame of a later version.
    pub fn decode(raw: &RawFrame, codec: &mut EnvelopeCodec) -> Result<Option<Self>, Malformed> {
        if raw.kind >= FIRST_OPTIONAL && raw.kind != CLOCK {
            return Ok(None);
        }
        let frame = Record::new(fields::read(&raw.fields))?;
        let text = || frame.text::<String>(1).map(|text| clipped(&text.unwrap_or_default()));

        Ok(Some(match raw.kind {
            HELLO => Self::Hello(raw.fields.clone()),
            TOKEN => Self::Token(frame.required(1, "token")?.bytes()),
            ACCEPT => Self::Accept,
            RESYNC => Self::Resync(ResyncRequest {
                store: StoreId(frame.required(1, "store id")?.array()?),
                queue: QueueId(frame.required(2, "queue id")?.array()?),
                lanes: frame.list(3, read_lane_and_run)?,
                opening: frame.optional_array(4)?.map(RunId),
                settled: frame.optional_array(5)?.map(StoreId).zip(frame.optional_number(6)?),
            }),
            MARKS => Self::Marks(Marks {
                store: StoreId(frame.required(1, "store id")?.array()?),
                marks: frame.list(2, read_mark)?,
                opening: frame.optional_array(3)?.map(RunId),
                settled: frame.optional_number(4)?,
            }),
            MESSAGE => Self::Message(read_transfer(&frame, raw.fields.len(), codec)?),
            CONFIRM => Self::Confirm(read_lanes(&frame)?),
            HEARTBEAT => Self::Heartbeat { progress: frame.number(1)? },
            PAUSE => Self::Pause(text()?),
            RESUME => Self::Resume,
            FINISH => Self::Finish(text()?),
            RETURN => Self::Return,
            CLOSE => Self::Close(CloseKind::from_code(frame.number(2)?).because(text()?)),
            PROBE => Self::Probe(frame.number(2)?, read_json(&frame)?),
            TRACE => Self::Trace(frame.number(2)?, read_json(&frame)?),
            WINDOW => Self::Window(Window { bytes: frame.number(1)?, messages: frame.number(2)? }),
            CLOCK => Self::Clock(ClockReading {
                wall: frame.number(1)?,
                age: frame.number(2)?,
                echo: frame.optional_number(3)?,
                wants_answer: frame.flag(4)?,
            }),
            BEGIN => Self::Begin(Box::new(Begin::read(&frame, codec)?)),
            PART => Self::Part(
                frame.required(1, "priority")?.number()?,
                frame.required(2, "data")?.bytes(),
            ),
            PARTIALS => Self::Partials(Partial::read_all(&frame)?),
            FORGET => Self::Forget(read_lanes(&frame)?),
            PING => Self::Ping(frame.optional_number(1)?.map(Duration::from_micros)),
            PONG => Self::Pong,
            REWIND => Self::Rewind(read_lanes(&frame)?),
            REWOUND => Self::Rewound,
            LIMITS => Self::Limits(TrafficLimits::read(&frame)?),
            kind => return Err(Malformed::UnknownKind(kind)),
        }))
    }
}

fn write_resync_request(request: &ResyncRequest, out: &mut Vec<u8>) {
    out.field(1, request.store.0);
    out.field(2, request.queue.0);
    for (priority, run) in &request.lanes {
        out.nested(3, |lane| {
            lane.number(1, *priority);
            lane.field(2, run.0);
        });
    }
    out.optional(4, request.opening.map(|run| run.0));
    if let Some((store, settled)) = request.settled {
        out.field(5, store.0);
        out.number(6, settled);
    }
}

fn write_marks(Marks { store, marks, opening, settled }: &Marks, out: &mut Vec<u8>) {
    out.field(1, store.0);
    for Mark { priority, position } in marks {
        out.nested(2, |mark| {
            mark.number(1, *priority);
            mark.field(2, position.run.0);
            mark.number(3, position.n);
        });
    }
    out.optional(3, opening.map(|run| run.0));
    out.optional_number(4, *settled);
}

fn write_lanes(lanes: &[(Lane, u64)], out: &mut Vec<u8>) {
    for &(lane, n) in lanes {
        out.nested(1, |entry| {
            entry.number(1, lane);
            entry.number(2, n);
        });
    }
}

fn read_lanes(frame: &Record) -> Result<Vec<(Lane, u64)>, Malformed> {
    frame.list(1, |entry| Ok((entry.required(1, "lane")?.number()?, entry.number(2)?)))
}

fn read_lane_and_run(record: &Record) -> Result<(Priority, RunId), Malformed> {
    Ok((record.required(1, "priority")?.number()?, RunId(record.required(2, "run")?.array()?)))
}

fn read_mark(record: &Record) -> Result<Mark, Malformed> {
    let (priority, run) = read_lane_and_run(record)?;
    Ok(Mark { priority, position: Position { run, n: record.number(3)? } })
}

fn read_transfer(
    frame: &Record,
    frame_len: usize,
    codec: &mut EnvelopeCodec,
) -> Result<Transfer, Malformed> {
    let envelope = frame.required(3, "envelope")?;
    if envelope.data.len() > MAX_ENVELOPE {
        return Err(Malformed::TooLong("envelope"));
    }
    // A content that is not copied keeps its whole read buffer alive, and the window does not count
    // that memory. So the content is copied unless it is longer than a segment and makes up most of
    // its frame. Such a frame has a buffer of its own.
    let content = frame.required(4, "content")?;
    let fills_own_buffer =
        content.data.len() > MAX_SEGMENT && frame_len - content.data.len() <= MAX_SEGMENT;
    let content =
        if fills_own_buffer { content.bytes() } else { Bytes::copy_from_slice(content.data) };
    let message =
        Message { envelope: codec.decode(envelope.data)?, content: Content::decode(content)? };
    let position = Position { run: RunId(frame.required(1, "run")?.array()?), n: frame.number(2)? };
    Ok(Transfer { position, message: Box::new(message) })
}
