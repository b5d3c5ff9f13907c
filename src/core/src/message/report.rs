//! Builds reports, the messages in which an agent tells a sender what became of its message.
//!
//! The option bits and the feedback numbers have IBM MQ's values, so that they need no mapping.

use super::{Content, Context, Headers, Id, Name, Oversized, Refusal};

/// An undeliverable message is dropped, and does not become a dead letter.
pub const DISCARD: u32 = 0x800_0000;
/// A report has the original's id, and not a new one.
const PASS_ID: u32 = 0x80;
/// A report's correlation id is the original's correlation id, and not the original's id.
const PASS_CORRELATION_ID: u32 = 0x40;
/// A report inherits what is left of the original's lifetime, and its [`DISCARD`] option.
const PASS_DISCARD_AND_EXPIRY: u32 = 0x4000;
/// The lifetime of a report that inherits the original's lifetime, if the original has already
/// expired.
const GRACE_MILLIS: u64 = 60_000;
/// How many bytes of the body [`Excerpt::Start`] carries.
const EXCERPT_LEN: usize = 100;

/// The event that a report tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Arrival,
    Delivery,
    Expiry,
    Exception,
}

/// How much of the original's body a report carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excerpt {
    None = 0b001,
    Start = 0b011,
    All = 0b111,
}

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Arrival => "arrival",
            Self::Delivery => "delivery",
            Self::Expiry => "expiry",
            Self::Exception => "exception",
        }
    }

    /// Returns the position of the lowest of this kind's three option bits.
    fn option_shift(self) -> u32 {
        match self {
            Self::Arrival => 8,
            Self::Delivery => 11,
            Self::Expiry => 21,
            Self::Exception => 24,
        }
    }

    fn feedback(self) -> u32 {
        match self {
            Self::Arrival => 259,
            Self::Delivery => 260,
            Self::Expiry => 258,
            Self::Exception => 0,
        }
    }

    /// Returns the option bits that ask for this kind of report.
    pub fn option(self, excerpt: Excerpt) -> u32 {
        (excerpt as u32) << self.option_shift()
    }

    /// Returns how much of the body the report carries, or `None` if `options` ask for no such
    /// report.
    pub fn excerpt(self, options: u32) -> Option<Excerpt> {
        let is_asked = |&excerpt: &Excerpt| options & self.option(excerpt) == self.option(excerpt);
        [Excerpt::All, Excerpt::Start, Excerpt::None].into_iter().find(is_asked)
    }
}

/// Whether `options` ask for any kind of report.
pub fn is_wanted(options: u32) -> bool {
    [Kind::Arrival, Kind::Delivery, Kind::Expiry, Kind::Exception]
        .iter()
        .any(|kind| kind.excerpt(options).is_some())
}

/// Returns the headers that a report or a reply takes from the message that it is about. It gets
/// `new_id` unless the original's id is to be passed on.
pub fn response_headers(original: &Headers, new_id: Id) -> Headers {
    let passes = |option| original.report & option != 0;
    let passed_id = if passes(PASS_ID) { original.id.clone() } else { None };
    let correlation_id =
        if passes(PASS_CORRELATION_ID) { &original.correlation_id } else { &original.id };
    Headers {
        id: Some(passed_id.unwrap_or(new_id)),
        correlation_id: correlation_id.clone(),
        priority: original.priority,
        persistent: original.persistent,
        report: if passes(PASS_DISCARD_AND_EXPIRY) { original.report & DISCARD } else { 0 },
        addressed_to: original.reply_to.clone(),
        ..Headers::default()
    }
}

/// Returns when a report or a reply expires, given the original's options and expiry.
pub fn expiry(options: u32, original: Option<u64>, now: u64) -> Option<u64> {
    let passed = original.filter(|_| options & PASS_DISCARD_AND_EXPIRY != 0);
    passed.map(|end| if end > now { end } else { now + GRACE_MILLIS })
}

/// What happened to a message, and where.
pub struct Report<'a> {
    pub kind: Kind,
    pub id: Id,
    pub manager: &'a Name,
    /// The queue that the original was on, or was bound for.
    pub queue: String,
    pub why: Option<&'a Refusal>,
    pub time: u64,
}

impl Report<'_> {
    /// Builds the report about `original`. The facts go in properties, because a message's
    /// signature covers its properties but not its `feedback` header.
    pub fn about(self, original: &Content, excerpt: Excerpt) -> Result<Content, Oversized> {
        let original_headers = original.headers();
        let mut properties = vec![
            ("report".into(), self.kind.as_str().into()),
            ("manager".into(), self.manager.as_str().into()),
            ("queue".into(), self.queue.into()),
        ];
        if let Some(why) = self.why {
            properties.push(("reason".into(), why.reason.as_str().into()));
            properties.push(("detail".into(), why.detail.as_str().into()));
        }
        let reply = response_headers(&original_headers, self.id);
        let mut headers = Headers {
            message_type: Some("report".into()),
            feedback: self.kind.feedback(),
            properties,
            context: original_headers.context.with_origin(Context {
                application_type: Some("manager".into()),
                application: Some(self.manager.to_string()),
                put_time: Some(self.time),
                ..Context::default()
            }),
            ..reply
        };
        let body = original.body();
        let body = match excerpt {
            Excerpt::None => &[],
            Excerpt::Start => &body[..body.len().min(EXCERPT_LEN)],
            Excerpt::All => body,
        };
        // Part of a text may end in the middle of a character, so only a whole body keeps its type.
        if body.len() == original.body().len() {
            headers.body_kind = original_headers.body_kind;
            headers.charset = original_headers.charset;
            headers.content_type = original_headers.content_type;
            headers.format = original_headers.format;
        }
        Content::new(&headers, body)
    }
}
