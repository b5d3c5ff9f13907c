//! The messages between a file's sender and its receiver. `docs/internals/files.md` gives the
//! numbers of the fields.
//!
//! Everything is in the body, so that the exit `encrypt` also hides a file's name.

use crate::disk::{Sha256, Version};
use crate::name::FileName;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;
use xmitq_core::message::fields::{self, Malformed, Record, WriteFields};
use xmitq_core::message::report::{self, Excerpt, Kind};
use xmitq_core::message::text::clipped;
use xmitq_core::message::{
    Address, Content, Context, FILE_PART_TYPE, Headers, Id, Name, Priority, Reason, Refusal, Value,
};
use xmitq_core::wire::command::{NewMessage, PutOptions};
use xmitq_platform::wall_clock;

const RECEIPT_TYPE: &str = "xmitq.file.receipt";
/// A sender's messages expire after this long. A receiver remembers a file for longer, so even a
/// dead letter that is replayed cannot deliver it again.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// A receiver remembers a file for this long after its last message.
pub const RECEIVER_MEMORY: Duration = LIFETIME.saturating_mul(2);

mod tag {
    pub const KIND: u64 = 1;
    pub const TICKET: u64 = 2;
    pub const OFFSET: u64 = 3;
    pub const NAME: u64 = 4;
    pub const SIZE: u64 = 5;
    pub const MODIFIED: u64 = 6;
    pub const SHA256: u64 = 7;
    pub const CAUSE: u64 = 8;
    pub const DATA: u64 = 9;
}

mod kind {
    pub const CHUNK: u8 = 1;
    pub const QUERY: u8 = 2;
    pub const CANCEL: u8 = 3;
    pub const STORED: u8 = 4;
    pub const DELIVERED: u8 = 5;
    pub const LOST: u8 = 6;
    pub const FAILED: u8 = 7;
    pub const CANCELLED: u8 = 8;
}

/// Identifies a transfer to users. Ids rise with time, so they give the order of transfers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TransferId(pub u64);

impl TransferId {
    /// The random bits make it unlikely that two senders use the same id.
    pub fn next(self) -> Self {
        Self((wall_clock() << 20 | fastrand::u64(..1 << 20)).max(self.0 + 1))
    }

    /// Returns how long ago the transfer began.
    pub fn age(self) -> Duration {
        Duration::from_millis(wall_clock().saturating_sub(self.0 >> 20))
    }
}

impl fmt::Display for TransferId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for TransferId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text.trim(), 16).map(Self)
    }
}

/// Every message of a transfer has a ticket, and every receipt returns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket {
    pub transfer: TransferId,
    /// Which of the file's destinations this is.
    pub leg: u32,
    /// This rises each time that the file starts again from its first byte.
    pub attempt: u32,
    /// Only this destination is told the token, so nobody else can forge its receipts. It is the
    /// same for every attempt, so the receiver also recognises a file that it already has.
    #[serde(with = "hex")]
    pub token: [u8; 16],
}

impl Ticket {
    fn encode(&self) -> Vec<u8> {
        let Self { transfer, leg, attempt, token } = self;
        [&transfer.0.to_be_bytes()[..], &leg.to_be_bytes(), &attempt.to_be_bytes(), token].concat()
    }

    /// Returns the ticket, and the bytes after it.
    fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (transfer, bytes) = bytes.split_first_chunk()?;
        let (leg, bytes) = bytes.split_first_chunk()?;
        let (attempt, bytes) = bytes.split_first_chunk()?;
        let (token, rest) = bytes.split_first_chunk()?;
        let ticket = Self {
            transfer: TransferId(u64::from_be_bytes(*transfer)),
            leg: u32::from_be_bytes(*leg),
            attempt: u32::from_be_bytes(*attempt),
            token: *token,
        };
        Some((ticket, rest))
    }

    fn read(record: &Record) -> Result<Self, Malformed> {
        let field = record.required(tag::TICKET, "ticket")?;
        Ok(Self::decode(field.data).ok_or(field.invalid())?.0)
    }
}

/// What a sender tells a receiver.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Chunk(Chunk),
    /// Asks for a receipt, after this many bytes have been sent.
    Query {
        sent: u64,
    },
    Cancel,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    pub offset: u64,
    pub data: Bytes,
    /// Only the first chunk has this.
    pub start: Option<(FileName, Version)>,
    /// Only the last chunk has this.
    pub sha256: Option<Sha256>,
}

/// What a receiver tells a sender.
#[derive(Clone, Debug, PartialEq)]
pub enum Receipt {
    /// This many bytes are safely on the disk.
    Stored(u64),
    Delivered(Sha256),
    /// The receiver lacks some of what was sent, so the file must start again.
    Lost,
    Failed(String),
    Cancelled,
}

/// What can arrive on the queue for receipts.
pub enum Response {
    Receipt(Receipt),
    /// An agent on the way has given up on a message with a body of `len` bytes.
    Undeliverable {
        why: Refusal,
        len: usize,
    },
}

/// A request, as its receiver has decoded it.
pub struct Arrival {
    pub ticket: Ticket,
    /// The agent that gets the receipts. This is only the sender's own word.
    pub reply_to: Name,
    pub request: Request,
}

#[derive(Debug, thiserror::Error)]
pub enum NotARequest {
    #[error("it is not a part of a file; send files with `xmitq file send`, or from a [[folder]]")]
    OtherType,
    #[error("it claims to be a part of a file, but cannot be decoded: {0}")]
    Malformed(#[from] Malformed),
}

/// Who puts the messages.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub agent: &'a Name,
    pub user: &'a str,
}

pub type Put = (PutOptions, Vec<NewMessage>);

impl Request {
    /// Returns the put that sends this request to `to`.
    pub fn put(&self, ticket: Ticket, to: &Address, author: Author) -> Put {
        let mut body = Vec::new();
        body.field(tag::TICKET, ticket.encode());
        let mut headers = headers(FILE_PART_TYPE, to, author);
        headers.reply_to = Some(Address::new(Name::file_receipts(), author.agent.clone()));
        match self {
            Self::Chunk(chunk) => chunk.write(&mut body),
            Self::Query { sent } => {
                body.number(tag::KIND, kind::QUERY);
                body.number(tag::OFFSET, *sent);
            }
            Self::Cancel => body.number(tag::KIND, kind::CANCEL),
        }
        // Ordinary messages go first. A cancellation goes with them, to overtake the file's chunks.
        if *self != Self::Cancel {
            headers.priority = Priority::LOWEST;
        }
        // A query that is refused says nothing about its file, which may well have arrived.
        if matches!(self, Self::Chunk(_)) {
            headers.report |= Kind::Exception.option(Excerpt::None);
        }
        // A report returns only the id, so the id holds all that the sender needs to understand it.
        let len = (body.len() as u32).to_be_bytes();
        let unique = fastrand::u64(..).to_be_bytes();
        headers.id = Some(Id::Bytes([&ticket.encode()[..], &len, &unique].concat().into()));
        new_put(to, &headers, &body, Some(LIFETIME))
    }
}

impl Chunk {
    fn write(&self, out: &mut Vec<u8>) {
        out.number(tag::KIND, kind::CHUNK);
        out.number(tag::OFFSET, self.offset);
        if let Some((name, version)) = &self.start {
            out.field(tag::NAME, name.as_bytes());
            out.number(tag::SIZE, version.size);
            out.number(tag::MODIFIED, version.modified.cast_unsigned());
        }
        out.optional(tag::SHA256, self.sha256.map(|hash| hash.0));
        out.field(tag::DATA, &self.data);
    }

    fn read(record: &Record) -> Result<Self, Malformed> {
        let offset = record.number(tag::OFFSET)?;
        let mut start = None;
        if offset == 0 {
            let name = FileName::from_bytes(record.required(tag::NAME, "name")?.data);
            let modified = record.number::<u64>(tag::MODIFIED)?.cast_signed();
            start = Some((name, Version { size: record.number(tag::SIZE)?, modified }));
        }
        let sha256 = record.get(tag::SHA256).map(|field| field.array().map(Sha256)).transpose()?;
        Ok(Self { offset, data: record.required(tag::DATA, "data")?.bytes(), start, sha256 })
    }
}

impl Arrival {
    pub fn decode(content: &Content) -> Result<Self, NotARequest> {
        if !content.is_file_part() {
            return Err(NotARequest::OtherType);
        }
        let reply_to = content.headers().reply_to.and_then(|address| address.manager);
        let (_, body) = content.split();
        let record = Record::new(fields::read(&body))?;
        let request = match record.number(tag::KIND)? {
            kind::CHUNK => Request::Chunk(Chunk::read(&record)?),
            kind::QUERY => Request::Query { sent: record.number(tag::OFFSET)? },
            kind::CANCEL => Request::Cancel,
            other => return Err(Malformed::UnknownKind(other).into()),
        };
        let reply_to = reply_to.ok_or(Malformed::Missing("reply address"))?;
        Ok(Self { ticket: Ticket::read(&record)?, reply_to, request })
    }
}

impl Receipt {
    /// Returns the put that sends this receipt to the agent `to`.
    pub fn put(&self, ticket: Ticket, to: &Name, author: Author) -> Put {
        let mut body = Vec::new();
        body.field(tag::TICKET, ticket.encode());
        match self {
            Self::Stored(len) => {
                body.number(tag::KIND, kind::STORED);
                body.number(tag::OFFSET, *len);
            }
            Self::Delivered(hash) => {
                body.number(tag::KIND, kind::DELIVERED);
                body.field(tag::SHA256, hash.0);
            }
            Self::Lost => body.number(tag::KIND, kind::LOST),
            Self::Failed(cause) => {
                body.number(tag::KIND, kind::FAILED);
                body.field(tag::CAUSE, clipped(cause));
            }
            Self::Cancelled => body.number(tag::KIND, kind::CANCELLED),
        }
        let to = Address::new(Name::file_receipts(), to.clone());
        new_put(&to, &headers(RECEIPT_TYPE, &to, author), &body, None)
    }

    fn read(record: &Record) -> Result<Self, Malformed> {
        Ok(match record.number(tag::KIND)? {
            kind::STORED => Self::Stored(record.number(tag::OFFSET)?),
            kind::DELIVERED => {
                Self::Delivered(Sha256(record.required(tag::SHA256, "hash")?.array()?))
            }
            kind::LOST => Self::Lost,
            kind::FAILED => {
                Self::Failed(clipped(&record.text::<String>(tag::CAUSE)?.unwrap_or_default()))
            }
            kind::CANCELLED => Self::Cancelled,
            other => return Err(Malformed::UnknownKind(other)),
        })
    }
}

impl Response {
    pub fn decode(content: &Content) -> Option<(Ticket, Self)> {
        let headers = content.headers();
        if headers.message_type.as_deref() != Some(RECEIPT_TYPE) {
            return Self::from_report(&headers);
        }
        let (_, body) = content.split();
        let record = Record::new(fields::read(&body)).ok()?;
        Some((Ticket::read(&record).ok()?, Self::Receipt(Receipt::read(&record).ok()?)))
    }

    fn from_report(headers: &Headers) -> Option<(Ticket, Self)> {
        let Some(Id::Bytes(id)) = &headers.correlation_id else { return None };
        let (ticket, rest) = Ticket::decode(id)?;
        let len = u32::from_be_bytes(*rest.first_chunk()?) as usize;
        let text = |name| match headers.property(name)? {
            Value::String(text) => Some(clipped(text)),
            _ => None,
        };
        let Ok(reason) = text("reason")?.parse::<Reason>();
        let detail = format!("{} could not deliver it: {}", text("manager")?, text("detail")?);
        Some((ticket, Self::Undeliverable { why: reason.because(detail), len }))
    }
}

/// An undeliverable message is dropped, and does not become a dead letter, since the sender still
/// has the file and will ask again.
fn headers(message_type: &str, to: &Address, author: Author) -> Headers {
    Headers {
        id: Some(Id::Uuid(uuid::Uuid::new_v4())),
        persistent: true,
        message_type: Some(message_type.into()),
        addressed_to: Some(to.clone()),
        report: report::DISCARD,
        context: Context {
            user: Some(author.user.into()),
            application_type: Some("manager".into()),
            application: Some(author.agent.to_string()),
            put_time: Some(wall_clock()),
            ..Context::default()
        },
        ..Headers::default()
    }
}

fn new_put(to: &Address, headers: &Headers, body: &[u8], expiry: Option<Duration>) -> Put {
    let content = Content::new(headers, body).expect("a chunk is far below the limits");
    let user = headers.context.user.clone();
    (
        PutOptions { to: vec![to.clone()], expiry, user, ..PutOptions::default() },
        vec![content.into()],
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICKET: Ticket = Ticket { transfer: TransferId(1), leg: 2, attempt: 3, token: [4; 16] };

    fn samples() -> (Vec<Request>, Vec<Receipt>) {
        let start = Some((FileName::from_bytes(b"a/\xff"), Version { size: 2, modified: -5 }));
        let sha256 = Sha256([6; 32]);
        let requests = vec![
            Request::Chunk(Chunk { offset: 0, data: "x".into(), start, sha256: None }),
            Request::Chunk(Chunk {
                offset: 1,
                data: "y".into(),
                start: None,
                sha256: Some(sha256),
            }),
            Request::Query { sent: 7 },
            Request::Cancel,
        ];
        let receipts = vec![
            Receipt::Stored(8),
            Receipt::Delivered(sha256),
            Receipt::Lost,
            Receipt::Failed("why".into()),
            Receipt::Cancelled,
        ];
        (requests, receipts)
    }

    fn encode_samples() -> (Vec<Content>, Vec<Content>) {
        let agent = Name::from_static("A");
        let author = Author { agent: &agent, user: "u" };
        let to = "FILES@B".parse().unwrap();
        let content = |(_, mut messages): Put| messages.remove(0).content;
        let (requests, receipts) = samples();
        (
            requests.iter().map(|request| content(request.put(TICKET, &to, author))).collect(),
            receipts.iter().map(|receipt| content(receipt.put(TICKET, &agent, author))).collect(),
        )
    }

    #[test]
    fn every_message_decodes_to_what_was_encoded() {
        let (requests, receipts) = samples();
        let (encoded_requests, encoded_receipts) = encode_samples();
        for (request, content) in requests.into_iter().zip(encoded_requests) {
            let arrival = Arrival::decode(&content).unwrap();
            assert_eq!((arrival.ticket, arrival.request), (TICKET, request));
        }
        for (receipt, content) in receipts.into_iter().zip(encoded_receipts) {
            let Some((TICKET, Response::Receipt(decoded))) = Response::decode(&content) else {
                panic!("{receipt:?}");
            };
            assert_eq!(decoded, receipt);
        }
    }

    #[test]
    fn no_body_makes_a_decoder_panic_or_leads_out_of_the_folder() {
        let (requests, receipts) = encode_samples();
        let bodies: Vec<_> =
            requests.iter().chain(&receipts).map(|it| it.body().to_vec()).collect();
        xmitq_testing::mutate(&bodies, |body| {
            let agent = Name::from_static("A");
            let to = Address::new(Name::file_receipts(), agent.clone());
            let content = |message_type| {
                let headers = headers(message_type, &to, Author { agent: &agent, user: "u" });
                Content::new(&Headers { reply_to: Some(to.clone()), ..headers }, body).unwrap()
            };
            Response::decode(&content(RECEIPT_TYPE));
            if let Ok(Arrival { request: Request::Chunk(chunk), .. }) =
                Arrival::decode(&content(FILE_PART_TYPE))
                && let Some((name, version)) = chunk.start
                && let Ok(location) = name.locate_for_receiver()
            {
                version.modified_time();
                let path = location.folder_in("".as_ref()).join(location.file);
                assert!(
                    path.components().all(|part| matches!(part, std::path::Component::Normal(_)))
                );
            }
        });
    }

    #[test]
    fn a_truncated_message_is_refused() {
        let (requests, receipts) = encode_samples();
        for content in requests.iter().chain(&receipts) {
            let cut = &content.body()[..content.body().len() - 1];
            let cut = Content::new(&content.headers(), cut).unwrap();
            assert!(Arrival::decode(&cut).is_err() && Response::decode(&cut).is_none());
        }
    }
}
