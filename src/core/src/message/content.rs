//! Holds the part of a message that each hop forwards byte for byte.

use super::fields::{self, Field, Malformed, WriteFields};
use super::headers::tag;
use super::{Encoding, Headers, Lane, Reason, Refusal, text};
use bytes::Bytes;
use std::ops::Range;

pub const MAX_BODY: usize = 100 << 20;
/// The limit for all of the content but the body, including the properties.
pub const MAX_HEADERS: usize = 256 << 10;
pub const MAX_PROPERTIES: usize = 1000;
/// The `type` of the messages that the sender of a file puts.
pub const FILE_PART_TYPE: &str = "xmitq.file";

/// The tag of the body, which is the last field.
const BODY: u64 = 1;

/// The encoded headers and body. It also keeps the few headers that a queue needs, so that they can
/// be read without decoding.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    encoded: Bytes,
    body: Range<usize>,
    lane: Lane,
    report: u32,
    correlation: Option<u32>,
    has_group: bool,
    is_file_part: bool,
    encoding: Option<Encoding>,
}

/// Returns the hash by which a correlation id is indexed. Stores keep it, so it may never change.
pub fn correlation_tag(id: &str) -> u32 {
    crc32fast::hash(id.as_bytes())
}

/// The limit that a message exceeds.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Oversized {
    #[error(
        "the message body is {0} bytes, but the limit for any message is {max}",
        max = text::size(MAX_BODY)
    )]
    Body(usize),
    #[error(
        "the message's headers and properties total {0} bytes, but the limit is {max}",
        max = text::size(MAX_HEADERS)
    )]
    Headers(usize),
    #[error("the message has {0} properties, but the limit is {MAX_PROPERTIES}")]
    Properties(usize),
}

impl From<Oversized> for Refusal {
    fn from(oversized: Oversized) -> Self {
        Reason::TooBig.because(oversized.to_string())
    }
}

impl Content {
    pub fn new(headers: &Headers, body: &[u8]) -> Result<Self, Oversized> {
        if body.len() > MAX_BODY {
            return Err(Oversized::Body(body.len()));
        }
        if headers.properties.len() > MAX_PROPERTIES {
            return Err(Oversized::Properties(headers.properties.len()));
        }
        let mut out = Vec::with_capacity(body.len() + 160);
        headers.write(&mut out);
        out.open_field(BODY, body.len());
        let start = out.len();
        if start > MAX_HEADERS {
            return Err(Oversized::Headers(start));
        }
        out.reserve_exact(body.len());
        out.extend_from_slice(body);
        let body = start..out.len();
        Ok(Self::from_parts(out.into(), body, headers))
    }

    pub fn decode(encoded: Bytes) -> Result<Self, Malformed> {
        let (headers, body) = parse(&encoded, Headers::check)?;
        let start = body.as_ptr().addr() - encoded.as_ptr().addr();
        let body = start..start + body.len();
        Ok(Self::from_parts(encoded, body, &headers))
    }

    fn from_parts(encoded: Bytes, body: Range<usize>, headers: &Headers) -> Self {
        let correlation =
            headers.correlation_id.as_ref().map(|id| correlation_tag(&id.to_string()));
        Self {
            encoded,
            body,
            lane: headers.lane(),
            report: headers.report,
            correlation,
            has_group: headers.group.is_some(),
            is_file_part: headers.message_type.as_deref() == Some(FILE_PART_TYPE),
            encoding: Encoding::from_headers(headers),
        }
    }

    pub fn encoded(&self) -> &Bytes {
        &self.encoded
    }

    pub fn into_encoded(self) -> Bytes {
        self.encoded
    }

    /// Decodes the headers again on each call. They are not kept, because most messages pass
    /// unread.
    pub fn headers(&self) -> Headers {
        // Parsing can fail, because `new` accepts a `Value::Other` that claims a known type and has
        // invalid data for it. A program that uses the client library can make such a value, so
        // this must not panic.
        parse(&self.encoded, Headers::read).map(|(headers, _)| headers).unwrap_or_default()
    }

    pub fn body(&self) -> &[u8] {
        &self.encoded[self.body.clone()]
    }

    /// Returns the encoded content as two pieces, which are what comes before the body, and the
    /// body. Nothing is copied.
    pub fn split(&self) -> (Bytes, Bytes) {
        (self.encoded.slice(..self.body.start), self.encoded.slice(self.body.clone()))
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// Returns the report options.
    pub fn report(&self) -> u32 {
        self.report
    }

    pub fn correlation_tag(&self) -> Option<u32> {
        self.correlation
    }

    /// Returns the id as its type byte and its data, without decoding the other headers.
    pub fn encoded_id(&self) -> Option<&[u8]> {
        self.header_field(tag::ID)
    }

    /// Returns the correlation id in the same way as [`Content::encoded_id`].
    pub fn encoded_correlation_id(&self) -> Option<&[u8]> {
        self.correlation.and_then(|_| self.header_field(tag::CORRELATION_ID))
    }

    fn header_field(&self, tag: u64) -> Option<&[u8]> {
        Some(fields::read(&self.encoded).flatten().find(|field| field.tag == tag)?.data)
    }

    pub fn has_group(&self) -> bool {
        self.has_group
    }

    /// Whether the sender of a file has put this message.
    pub fn is_file_part(&self) -> bool {
        self.is_file_part
    }

    /// Returns what an exit has done to the body, if no exit has undone it yet.
    pub fn encoding(&self) -> Option<Encoding> {
        self.encoding
    }
}

/// Passes each header field to `read`, and returns the headers and the body. The body comes last,
/// so the limit for headers is enforced before any of them takes memory.
fn parse(
    encoded: &Bytes,
    read: impl Fn(&mut Headers, &Field) -> Result<(), Malformed>,
) -> Result<(Headers, &[u8]), Malformed> {
    let mut headers = Headers::default();
    let mut fields = fields::read(encoded);
    while let Some(field) = fields.next().transpose()? {
        let start = field.data.as_ptr().addr() - encoded.as_ptr().addr();
        let is_body = field.tag == BODY;
        let headers_len = if is_body { start } else { start + field.data.len() };
        if headers_len > MAX_HEADERS {
            return Err(Malformed::TooLong("header part"));
        }
        if !is_body {
            read(&mut headers, &field)?;
            if headers.properties.len() > MAX_PROPERTIES {
                return Err(Malformed::TooMany("properties", MAX_PROPERTIES));
            }
        } else if field.data.len() > MAX_BODY {
            return Err(Malformed::TooLong("body"));
        } else if fields.next().is_some() {
            return Err(field.invalid());
        } else {
            return Ok((headers, field.data));
        }
    }
    Err(Malformed::Missing("body"))
}
