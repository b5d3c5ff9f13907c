//! Reports: the messages in which a queue manager tells a putter what became of its message.
//!
//! The option bits and the feedback numbers have IBM MQ's values, so that they need no mapping.

use super::{Content, Context, Headers, Id, Name, Oversized, Refusal, Value};

/// An undeliverable message is dropped, and does not become a dead letter.
pub const DISCARD: u32 = 0x800_0000;
/// A report has the original's id, and not a new one.
const PASS_ID: u32 = 0x80;
/// It has the original's correlation id as its own, and not the original's id.
const PASS_CORRELATION_ID: u32 = 0x40;
/// It has what is left of the original's lifetime, and its wish to be discarded.
const PASS_DISCARD_AND_EXPIRY: u32 = 0x4000;
/// The lifetime of such a report about a message that has none left, in milliseconds.
const GRACE: u64 = 60_000;
/// How much of the body [`Excerpt::Start`] is.
const START: usize = 100;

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
    /// Its word, the lowest of its three option bits, and its feedback.
    fn facts(self) -> (&'static str, u32, u32) {
        match self {
            Self::Arrival => ("arrival", 8, 259),
            Self::Delivery => ("delivery", 11, 260),
            Self::Expiry => ("expiry", 21, 258),
            Self::Exception => ("exception", 24, 0),
        }
    }

    /// The option bits that ask for it.
    pub fn option(self, excerpt: Excerpt) -> u32 {
        (excerpt as u32) << self.facts().1
    }

    /// None unless `options` ask for it.
    pub fn excerpt(self, options: u32) -> Option<Excerpt> {
        let is_asked = |&excerpt: &Excerpt| options & self.option(excerpt) == self.option(excerpt);
        [Excerpt::All, Excerpt::Start, Excerpt::None].into_iter().find(is_asked)
    }
}

pub fn is_wanted(options: u32) -> bool {
    [Kind::Arrival, Kind::Delivery, Kind::Expiry, Kind::Exception]
        .iter()
        .any(|kind| kind.excerpt(options).is_some())
}

/// What a report or a response takes from the message that it is about. `new` is for its id.
pub fn answer_to(about: &Headers, new: Id) -> Headers {
    let passes = |option| about.report & option != 0;
    Headers {
        id: about.id.clone().filter(|_| passes(PASS_ID)).or(Some(new)),
        correlation_id: if passes(PASS_CORRELATION_ID) { &about.correlation_id } else { &about.id }
            .clone(),
        priority: about.priority,
        persistent: about.persistent,
        report: if passes(PASS_DISCARD_AND_EXPIRY) { about.report & DISCARD } else { 0 },
        addressed_to: about.reply_to.clone(),
        ..Headers::default()
    }
}

/// When that ends, if the original has these options and this expiry.
pub fn expiry(options: u32, original: Option<u64>, now: u64) -> Option<u64> {
    let passed = original.filter(|_| options & PASS_DISCARD_AND_EXPIRY != 0);
    passed.map(|end| if end > now { end } else { now + GRACE })
}

/// What happened, and where.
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
    /// What it says is in properties, since a signature covers those and not the feedback.
    pub fn about(self, original: &Content, excerpt: Excerpt) -> Result<Content, Oversized> {
        let ((word, _, feedback), about) = (self.kind.facts(), original.headers());
        let said = [
            ("report", Some(word.into())),
            ("manager", Some(self.manager.to_string())),
            ("queue", Some(self.queue)),
            ("reason", self.why.map(|why| why.reason.to_string())),
            ("detail", self.why.map(|why| why.detail.clone())),
        ];
        let property = |(name, text): (&str, Option<_>)| Some((name.into(), Value::String(text?)));
        let answer = answer_to(&about, self.id);
        let mut headers = Headers {
            message_type: Some("report".into()),
            feedback,
            properties: said.into_iter().filter_map(property).collect(),
            context: about.context.with_origin(Context {
                application_type: Some("manager".into()),
                application: Some(self.manager.to_string()),
                put_time: Some(self.time),
                ..Context::default()
            }),
            ..answer
        };
        let body = original.body();
        let body = match excerpt {
            Excerpt::None => &[],
            Excerpt::Start => &body[..body.len().min(START)],
            Excerpt::All => body,
        };
        // A part of a text may end in the middle of a character.
        if body.len() == original.body().len() {
            (headers.body_kind, headers.charset) = (about.body_kind, about.charset);
            (headers.content_type, headers.format) = (about.content_type, about.format);
        }
        Content::new(&headers, body)
    }
}
