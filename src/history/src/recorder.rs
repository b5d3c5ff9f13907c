//! Gathering the events of one commit.

use crate::format::{Entry, NewHeader, NewRun};
use crate::id::{self, IdDigest};
use std::collections::HashMap;
use xmitq_core::message::{Content, Envelope, Lane, Name, Reason};
use xmitq_core::wire::trace::EventKind;
use xmitq_store::Span;

/// Runs and records end at about this size, which bounds how much is read or deleted at a time.
pub const RECORD_LEN: usize = 32 << 10;

/// The words that say why a message was moved or dropped, where no refusal does.
pub mod reason {
    pub const PUBLISHED: &str = "published";
    pub const REPLAYED: &str = "replayed";
    pub const REDIRECTED: &str = "redirected";
    pub const REROUTED: &str = "rerouted";
    pub const NO_SUBSCRIBER: &str = "no_subscriber";
    pub const ALREADY_PUBLISHED: &str = "already_published";
    pub const RETAINED: &str = "retained";
    pub const RETENTION_ENDED: &str = "retention_ended";
    pub const QUEUE_DELETED: &str = "queue_deleted";
    pub const IN_DOUBT: &str = "in_doubt";
    pub const CONFIRMED_LATE: &str = "confirmed_late";
    pub const UNCONFIRMED: &str = "unconfirmed";
}

/// A queue, and the lane of it that a message is in.
pub type Place<'a> = (&'a Name, Lane);

/// Where a message that enters a queue has come from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    kind: EventKind,
    from: u64,
    user: Option<&'a str>,
    channel: Option<&'a Name>,
    partner: Option<&'a Name>,
    reason: Option<&'static str>,
}

impl<'a> Source<'a> {
    /// The agent has made the message itself.
    pub const AGENT: Self = Self {
        kind: EventKind::Put,
        from: 0,
        user: None,
        channel: None,
        partner: None,
        reason: None,
    };

    pub fn put(user: Option<&'a str>) -> Self {
        Self { user, ..Self::AGENT }
    }

    /// `n` is the message's number in the partner's store.
    pub fn arrival(channel: &'a Name, partner: &'a Name, n: u64) -> Self {
        let kind = EventKind::Arrived;
        Self { kind, from: n, channel: Some(channel), partner: Some(partner), ..Self::AGENT }
    }

    /// The message with this `n` leaves its queue in the same commit.
    pub fn moved(n: u64) -> Self {
        Self { kind: EventKind::Moved, from: n, ..Self::AGENT }
    }

    pub fn by(self, user: Option<&'a str>) -> Self {
        Self { user, ..self }
    }

    /// Adds a word from [`reason`], unless there is one already.
    pub fn because(self, reason: &'static str) -> Self {
        Self { reason: self.reason.or(Some(reason)), ..self }
    }
}

/// Why a message has left a queue, other than for another queue of this agent.
#[derive(Clone, Copy)]
pub enum Fate<'a> {
    Sent {
        channel: &'a Name,
        partner: &'a Name,
        reason: Option<&'static str>,
    },
    Got {
        user: &'a str,
    },
    Expired,
    /// The message has become a dead letter that cannot be followed, since its id is unreadable.
    Damaged,
    Discarded {
        user: Option<&'a str>,
        reason: Option<&'static str>,
    },
}

/// Times are in milliseconds since 1970. A message without an id is not recorded.
#[derive(Default)]
pub struct Recorder {
    is_enabled: bool,
    /// These are stored first, so that a search meets each message before its departure.
    arrivals: Runs,
    departures: Runs,
}

impl Recorder {
    pub fn set_enabled(&mut self, is_enabled: bool) {
        self.is_enabled = is_enabled;
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.runs.is_empty() && self.departures.runs.is_empty()
    }

    /// Records that a message has entered a queue, under the number `n`.
    pub fn entered(
        &mut self,
        time: u64,
        source: Source,
        (place, n): (Place, u64),
        envelope: &Envelope,
        content: &Content,
    ) {
        let dead = envelope.dead_letter.as_deref();
        let header = NewHeader {
            place: Some(place),
            channel: source.channel.or(dead.and_then(|dead| dead.channel.as_ref())),
            destination: envelope.destination.as_ref(),
            // The detail is left out, since an exit or a consumer may have quoted the body in it.
            failure: dead.map(|dead| dead.why.reason.as_str()),
            ..source.header(time)
        };
        self.push_arrival(&header, n, source.from, content);
    }

    /// Records that a message has been accepted, and then put on no queue. `why` is the reason of a
    /// refusal, or a word from [`reason`].
    pub fn dropped(&mut self, time: u64, source: Source, content: &Content, why: &str) {
        let header = NewHeader { failure: Some(why), ..source.header(time) };
        self.push_arrival(&header, 0, source.from, content);
    }

    fn push_arrival(&mut self, header: &NewHeader, n: u64, from: u64, content: &Content) {
        if self.is_enabled {
            let correlation = content.encoded_correlation_id().map(IdDigest::of_bytes);
            let correlation_digest = correlation.map(IdDigest::to_bytes);
            id::with_stored_id(content, |id| {
                self.arrivals.with_header(header).push(Entry { n, from, id, correlation_digest });
            });
        }
    }

    /// Records that these messages have left a queue. Each has its `n`. It has its id too, so that
    /// it is found even if it entered the queue before the history begins.
    pub fn left(
        &mut self,
        time: u64,
        place: Place,
        messages: impl IntoIterator<Item = (u64, Option<IdDigest>)>,
        fate: Fate,
    ) {
        if self.is_enabled {
            let header = fate.header(time, place);
            // Finding a run costs more than adding to it, so one is kept until it is full.
            let mut open: Option<&mut NewRun> = None;
            for (n, id) in messages {
                let Some(id) = id.map(IdDigest::as_stored_id) else { continue };
                let run = match open.filter(|run| run.len() < RECORD_LEN) {
                    Some(run) => run,
                    None => self.departures.with_header(&header),
                };
                run.push(Entry { n, id: &id, ..Entry::default() });
                open = Some(run);
            }
        }
    }

    /// Records that every message in a span has left, for messages that have not been read.
    pub fn all_left(&mut self, time: u64, place: Place, span: Span, fate: Fate) {
        if self.is_enabled {
            let entry = Entry { from: span.after, n: span.through, ..Entry::default() };
            self.departures.with_header(&fate.header(time, place)).push(entry);
        }
    }

    /// Returns the events so far as records, and forgets them.
    pub(crate) fn take_records(&mut self) -> Vec<Vec<u8>> {
        let mut records: Vec<Vec<u8>> = Vec::new();
        for run in self.arrivals.take().iter().chain(&self.departures.take()) {
            match records.last_mut().filter(|record| record.len() < RECORD_LEN) {
                Some(record) => run.write(record),
                None => run.write(records.push_mut(Vec::with_capacity(run.len() + 8))),
            }
        }
        records
    }
}

impl<'a> Source<'a> {
    fn header(self, time: u64) -> NewHeader<'a> {
        let Self { kind, user, channel, partner, reason, .. } = self;
        NewHeader {
            time,
            kind,
            place: None,
            user,
            channel,
            partner,
            reason,
            destination: None,
            failure: None,
        }
    }
}

impl<'a> Fate<'a> {
    fn header(self, time: u64, place: Place<'a>) -> NewHeader<'a> {
        let base = NewHeader { place: Some(place), ..Source::AGENT.header(time) };
        match self {
            Self::Sent { channel, partner, reason } => NewHeader {
                kind: EventKind::Sent,
                channel: Some(channel),
                partner: Some(partner),
                reason,
                ..base
            },
            Self::Got { user } => NewHeader { kind: EventKind::Got, user: Some(user), ..base },
            Self::Expired => NewHeader { kind: EventKind::Expired, ..base },
            Self::Damaged => {
                let reason = Some(Reason::Damaged.as_str());
                NewHeader { kind: EventKind::DeadLetter, reason, ..base }
            }
            Self::Discarded { user, reason } => {
                NewHeader { kind: EventKind::Discarded, user, reason, ..base }
            }
        }
    }
}

/// Keeps one run open for each header, since a list or a topic alternates between its queues.
#[derive(Default)]
struct Runs {
    runs: Vec<NewRun>,
    open_by_header: HashMap<Vec<u8>, usize>,
    last_used: usize,
    /// This is kept only to save an allocation for each event.
    encoded_header: Vec<u8>,
}

impl Runs {
    fn with_header(&mut self, header: &NewHeader) -> &mut NewRun {
        let encoded = &mut self.encoded_header;
        encoded.clear();
        header.write(encoded);
        let fits = |index: &usize| {
            self.runs
                .get(*index)
                .is_some_and(|run| run.header == *encoded && run.len() < RECORD_LEN)
        };
        let open = Some(self.last_used)
            .filter(fits)
            .or_else(|| self.open_by_header.get(encoded).copied().filter(fits));
        self.last_used = open.unwrap_or_else(|| {
            self.open_by_header.insert(encoded.clone(), self.runs.len());
            self.runs.push(NewRun::new(encoded.clone()));
            self.runs.len() - 1
        });
        &mut self.runs[self.last_used]
    }

    fn take(&mut self) -> Vec<NewRun> {
        self.open_by_header = HashMap::new();
        std::mem::take(&mut self.runs)
    }
}
