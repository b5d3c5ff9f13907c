//! The commands that a client sends to its agent, on the local socket or over a client channel.
//!
//! A client may send commands without waiting. `Content` and `Stage` have no reply. A `Get` is
//! answered by a `GetDone` whenever it has messages, and every other command by one reply, in
//! order. Messages are frames of their own, ahead of the frame that acts on them, so that no frame
//! grows with their number.
//!
//! After `Closing`, no unanswered command has changed anything. If the connection ends in any other
//! way, their outcome is unknown.

use super::admin::AdminRequest;
use super::{Chunks, FRAME_ALLOWANCE, RawFrame, read_json, write_json};
use crate::message::fields::{self, Malformed, Record, WriteFields};
use crate::message::text::size;
use crate::message::{
    Address, Content, DedupeKey, Filter, Lane, MAX_BODY, Name, Reason, Refusal, Selector, Topic,
    TopicPattern,
};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub use super::reply::{Delivery, Reply, Stored};

pub const VERSION: u32 = 4;
pub const MAX_FRAME: usize = MAX_BODY + FRAME_ALLOWANCE;
/// The most messages in one get or browse, and in one put of a stream.
pub const MAX_BATCH: usize = 4000;
/// No message is added to a get, a browse or one put of a stream once it has reached this size.
pub const BATCH_BYTES: usize = 4 << 20;
/// The most messages in a transaction or an atomic put.
pub const MAX_PUT: usize = 100_000;
/// No message is added to a transaction or an atomic put once it has reached this size.
const PUT_BYTES: usize = MAX_BODY;
/// The most readers that one connection may have open.
pub const MAX_READERS: usize = 1024;
/// The most leases that one connection may hold. This bounds what a client that never acknowledges
/// can make the agent remember.
pub const MAX_LEASES: usize = 1 << 16;

const HELLO: u8 = 32;
const CONTENT: u8 = 33;
const PUT: u8 = 34;
const GET: u8 = 35;
const COMMIT: u8 = 36;
const BROWSE: u8 = 37;
const ADMIN: u8 = 38;
const RELEASE: u8 = 39;
const STAGE: u8 = 40;
const OPEN: u8 = 41;
const CLOSE: u8 = 42;
const MAKE_TEMPORARY: u8 = 43;
const DELETE_TEMPORARY: u8 = 44;
const CLAIM: u8 = 45;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Hello(ClientHello),
    /// A message for the next `Put` or `Stage`.
    Content(NewMessage),
    /// Stores the messages that have been sent as `Content`.
    Put(Box<PutOptions>),
    /// Works like `Put`, but holds the messages until the next `Commit`.
    Stage(Box<PutOptions>),
    /// Stores the staged messages and removes the messages with these lease numbers, all or
    /// nothing.
    Commit(Vec<u64>),
    /// Returns leased messages to their queues. Those that the program has not seen do not count as
    /// delivered.
    Release {
        leases: Vec<u64>,
        were_seen: bool,
    },
    /// Opens a reader, under a number that the client chooses. The reader must be closed even if
    /// this command is refused.
    Open(u32, Box<ReadFrom>),
    /// Leases messages until they are removed or released, or the connection ends.
    Get {
        reader: u32,
        max: usize,
        /// The first message is returned even if it is larger than this.
        max_bytes: usize,
        wait: Duration,
    },
    /// Gives the open reader with this number exclusive use of its queue. Other readers of the same
    /// connection may still use it.
    Claim(u32),
    Close(u32),
    Browse(Box<Browse>),
    MakeTemporary,
    DeleteTemporary(Name),
    /// An operator's request, or an inquiry.
    Admin(Box<AdminRequest>),
}

/// The first command on a connection.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientHello {
    pub version: u32,
    pub application: String,
    pub user: Option<String>,
    pub password: Option<Password>,
}

/// A password, which `Debug` hides.
#[derive(Clone, PartialEq)]
pub struct Password(pub String);

impl std::fmt::Debug for Password {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// A message that is about to be put.
#[derive(Clone, Debug, PartialEq)]
pub struct NewMessage {
    pub content: Content,
    /// The message is not stored if it repeats an earlier message with the same key and
    /// destination.
    pub dedupe: Option<Box<Dedupe>>,
}

/// What is needed to recognise a repeated put.
#[derive(Clone, Debug, PartialEq)]
pub struct Dedupe {
    pub key: DedupeKey,
    /// The user whose key this is. The agent fills it in, and a client cannot set it. It is `None`
    /// for root and the agent's own user, who share their keys.
    pub owner: Option<String>,
    pub taken_from: Option<TakenFrom>,
}

/// Evidence that a consumer is putting a message back, when its connection does not hold the
/// message.
#[derive(Clone, Debug, PartialEq)]
pub enum TakenFrom {
    /// The put is made by the command of `get --exec`, which is working on this message.
    Lease { n: u64, id: String },
    /// The put is a copy of the message with this `n`, which carried the same key.
    Delivery(u64),
    /// An HTTP client has named the lease that has this session.
    Session(u64),
    /// An HTTP client has named no lease, and its user's leases have these sessions.
    PerhapsSessions(Vec<u64>),
}

impl Dedupe {
    pub fn new(key: DedupeKey) -> Box<Self> {
        Box::new(Self { key, owner: None, taken_from: None })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.field(2, self.key.as_str());
        if let Some(TakenFrom::Lease { n, id }) = &self.taken_from {
            out.number(3, *n);
            out.field(4, id);
        }
    }

    fn read(frame: &Record) -> Result<Option<Box<Self>>, Malformed> {
        let lease = frame.optional_number(3)?.zip(frame.text(4)?);
        let taken_from = lease.map(|(n, id)| TakenFrom::Lease { n, id });
        Ok(frame.text(2)?.map(|key| Box::new(Self { key, owner: None, taken_from })))
    }
}

impl From<Content> for NewMessage {
    fn from(content: Content) -> Self {
        Self { content, dedupe: None }
    }
}

/// Counts what a client has sent for one transaction or atomic put.
#[derive(Default)]
pub struct PutSize {
    pub messages: usize,
    pub bytes: usize,
}

impl Delivery {
    pub fn size_in_memory(&self) -> usize {
        size_of::<Self>() + self.message.content.encoded().len()
    }
}

impl PutSize {
    /// Counts one more message, or refuses it if a limit has been reached.
    pub fn add(&mut self, NewMessage { content, .. }: &NewMessage) -> Result<(), Refusal> {
        if self.messages >= MAX_PUT || self.bytes >= PUT_BYTES {
            return Err(Reason::TooBig.because(format!(
                "a transaction or an atomic put can have at most {MAX_PUT} messages and {}; split \
                 the messages into smaller batches",
                size(PUT_BYTES)
            )));
        }
        self.messages += 1;
        self.bytes += content.encoded().len();
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PutOptions {
    /// Each message goes to all of these addresses, or to none.
    pub to: Vec<Address>,
    /// A publication has this in place of `to`.
    pub topic: Option<Topic>,
    pub retain: bool,
    /// The put fails if the one before it did, so that a stream has no gaps.
    pub follows: bool,
    /// Either all of the messages are stored, or none is.
    pub atomic: bool,
    pub expiry: Option<Duration>,
    /// No consumer gets the messages until this time has passed.
    pub delay: Option<Duration>,
    pub context: ContextChoice,
    /// The user who makes the put, for the history. A message's context may name another.
    #[serde(skip)]
    pub user: Option<String>,
    /// The names by which the publisher is known, for subscriptions that ignore their own
    /// publications.
    #[serde(skip)]
    pub publisher: Vec<String>,
    /// In a commit, a message that its queue refuses becomes a dead letter, and the commit still
    /// succeeds.
    #[serde(skip)]
    pub dead_letter_if_refused: bool,
}

/// Where a message's context comes from. The agent fills in the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ContextChoice {
    #[default]
    Default,
    None,
    /// It is taken from the content that the client sends.
    Set(ContextPart),
    /// The messages have been exported. They keep their whole context, and the topic and the
    /// address that they were first sent to.
    Import,
    /// It is taken from a message that the same user has leased, on any connection.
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

/// What a reader reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ReadFrom {
    Queue { address: Address, filter: Filter },
    Topic(Subscribe),
}

impl From<Address> for ReadFrom {
    fn from(address: Address) -> Self {
        Self::Queue { address, filter: Filter::default() }
    }
}

/// A request to create or resume a subscription.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscribe {
    pub topic: TopicPattern,
    pub selector: Option<Selector>,
    /// Only a durable or shared subscription has a name.
    pub name: Option<String>,
    pub durable: bool,
    pub shared: bool,
    /// If the subscription is created now, it does not begin with the retained publications.
    pub new_only: bool,
    /// Publications go to this queue, and not to the subscription's consumer.
    #[serde(default)]
    pub queue: Option<Address>,
    /// The user may do only what `[[access]]` lists, which is checked for each delivery to `queue`.
    #[serde(skip)]
    pub is_restricted: bool,
    /// The subscription gets nothing from the publisher of this name.
    #[serde(skip)]
    pub ignores: Option<String>,
    /// The subscription replaces an existing one that has the same name and kind but different
    /// settings, if the old subscription has no consumer.
    #[serde(skip)]
    pub replaces: bool,
    /// A durable subscription without this lasts until it is removed.
    #[serde(skip)]
    pub expiry: Option<SubscriptionExpiry>,
}

/// When a durable subscription ends by itself, if nobody reads it again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SubscriptionExpiry {
    /// The timeout starts when the last consumer's connection ends, and not when that consumer
    /// closes.
    pub waits_for_connection: bool,
    pub timeout: Duration,
}

impl From<TopicPattern> for Subscribe {
    fn from(topic: TopicPattern) -> Self {
        Self {
            topic,
            selector: None,
            name: None,
            durable: false,
            shared: false,
            new_only: false,
            queue: None,
            ignores: None,
            replaces: false,
            is_restricted: false,
            expiry: None,
        }
    }
}

/// A request for one page of messages. A page may be empty even though more follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Browse {
    pub queue: Address,
    pub filter: Filter,
    pub max: usize,
    pub cursor: Cursor,
    #[serde(rename = "among")]
    pub scope: BrowseScope,
}

/// Which messages a browse looks at.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum BrowseScope {
    All,
    InDoubt,
    /// Only those that a get could return: neither leased nor delayed, and none while gets are
    /// inhibited.
    Free,
}

impl Browse {
    pub fn new(queue: Address, filter: Filter) -> Self {
        Self { queue, filter, max: MAX_BATCH, cursor: Cursor::default(), scope: BrowseScope::All }
    }
}

/// For each lane, the `n` of the last position that a browser has passed. The index is
/// [`Lane::index`].
pub type Cursor = Box<[u64; Lane::COUNT]>;

impl Command {
    /// Whether the command has effects that remain after the connection has ended.
    pub fn may_outlast_connection(&self) -> bool {
        match self {
            Self::Put(_) | Self::Commit(_) => true,
            Self::Open(_, from) => {
                matches!(**from, ReadFrom::Topic(Subscribe { durable: true, .. }))
            }
            Self::Admin(request) => !request.is_read_only(),
            _ => false,
        }
    }

    pub fn encode(&self, chunks: &mut Chunks) {
        let write_leases = |leases: &[u64], out: &mut Vec<u8>| {
            for &lease in leases {
                out.number(1, lease);
            }
        };
        match self {
            Self::Hello(hello) => chunks.frame(HELLO, |out| {
                out.number(1, hello.version);
                out.field(2, &hello.application);
                out.optional(3, hello.user.as_ref());
                out.optional(4, hello.password.as_ref().map(|password| &password.0));
            }),
            Self::Content(NewMessage { content, dedupe }) => {
                let write = |out: &mut Vec<u8>| {
                    if let Some(dedupe) = dedupe {
                        dedupe.write(out);
                    }
                };
                chunks.frame_ending_in(CONTENT, write, 1, content.encoded())
            }
            Self::Put(options) => chunks.frame(PUT, |out| write_json(options, out)),
            Self::Stage(options) => chunks.frame(STAGE, |out| write_json(options, out)),
            Self::Commit(leases) => chunks.frame(COMMIT, |out| write_leases(leases, out)),
            Self::Release { leases, were_seen } => chunks.frame(RELEASE, |out| {
                write_leases(leases, out);
                out.nonzero(2, *were_seen);
            }),
            Self::Open(reader, from) => chunks.frame(OPEN, |out| {
                write_json(from, out);
                out.number(2, *reader);
            }),
            Self::Get { reader, max, max_bytes, wait } => chunks.frame(GET, |out| {
                out.number(1, *reader);
                out.number(2, *max as u64);
                out.nonzero(3, u64::try_from(wait.as_millis()).unwrap_or(u64::MAX));
                out.number(4, *max_bytes as u64);
            }),
            Self::Claim(reader) => chunks.frame(CLAIM, |out| out.number(1, *reader)),
            Self::Close(reader) => chunks.frame(CLOSE, |out| out.number(1, *reader)),
            Self::Browse(browse) => chunks.frame(BROWSE, |out| write_json(browse, out)),
            Self::MakeTemporary => chunks.frame(MAKE_TEMPORARY, |_| {}),
            Self::DeleteTemporary(name) => chunks.frame(DELETE_TEMPORARY, |out| out.field(1, name)),
            Self::Admin(request) => chunks.frame(ADMIN, |out| write_json(request, out)),
        }
    }

    pub fn decode(raw: &RawFrame) -> Result<Self, Malformed> {
        if raw.kind != CONTENT && raw.fields.len() > FRAME_ALLOWANCE {
            return Err(Malformed::TooLong("command"));
        }
        let frame = Record::new(fields::read(&raw.fields))?;
        let leases = || frame.all(1).map(|n| n.number()).collect::<Result<Vec<u64>, _>>();
        Ok(match raw.kind {
            HELLO => Self::Hello(ClientHello {
                version: frame.number(1)?,
                application: frame.text(2)?.unwrap_or_default(),
                user: frame.text(3)?,
                password: frame.text(4)?.map(Password),
            }),
            CONTENT => Self::Content(NewMessage {
                content: Content::decode(frame.required(1, "content")?.bytes())?,
                dedupe: Dedupe::read(&frame)?,
            }),
            PUT => Self::Put(read_json(&frame)?),
            STAGE => Self::Stage(read_json(&frame)?),
            COMMIT => Self::Commit(leases()?),
            RELEASE => Self::Release { leases: leases()?, were_seen: frame.flag(2)? },
            OPEN => Self::Open(frame.number(2)?, read_json(&frame)?),
            GET => Self::Get {
                reader: frame.number(1)?,
                max: frame.number(2)?,
                max_bytes: frame.optional_number(4)?.unwrap_or(BATCH_BYTES),
                wait: Duration::from_millis(frame.number(3)?),
            },
            CLAIM => Self::Claim(frame.number(1)?),
            CLOSE => Self::Close(frame.number(1)?),
            BROWSE => Self::Browse(read_json(&frame)?),
            MAKE_TEMPORARY => Self::MakeTemporary,
            DELETE_TEMPORARY => Self::DeleteTemporary(frame.required(1, "queue")?.text()?),
            ADMIN => Self::Admin(read_json(&frame)?),
            kind => return Err(Malformed::UnknownKind(kind)),
        })
    }
}
