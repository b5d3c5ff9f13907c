//! A row of the table `pack`: neighbouring entries that differ only in their contents.
//!
//! A row for each entry would cost a channel more than all else that it does for a small message.

use super::db_error;
use super::*;
use rusqlite::{Row, params};
use xmitq_core::message::{MAX_BODY, MAX_HEADERS};

/// Keeps a row well within its page, and cheap to write again when one entry leaves it.
const MAX_ENTRIES: u64 = 128;
const PART: usize = 8;

/// The rows of the lane ?1 that have entries in a span. Its parameters are [`span_params`].
macro_rules! in_span {
    () => {
        " WHERE lane = ?1 AND last > ?2 AND last <= ?4 AND last - length(parts) / 8 < ?3"
    };
}
pub(super) use in_span;

pub fn span_params(lane: i64, Span { after, through }: Span) -> [i64; 4] {
    [lane, int(after), int(through), int(through.saturating_add(MAX_ENTRIES - 1))]
}

#[derive(Clone)]
pub struct Pack {
    pub lane: i64,
    /// The `n` before its first.
    after: u64,
    pub labels: Labels,
    pub envelope: Bytes,
    envelope_crc: u32,
    /// The contents lie end to end in this file. With none there is one entry, and `at` is its row.
    pub file: Option<i64>,
    at: u64,
    parts: Vec<[u8; PART]>,
}

/// Where one content is.
#[derive(Clone, Copy)]
pub struct Stored {
    pub file: Option<i64>,
    pub at: u64,
    pub size: usize,
    pub crc: u32,
}

impl Stored {
    pub fn end(self) -> u64 {
        self.at + self.size as u64
    }

    pub fn adjoins(self, next: Self) -> bool {
        self.file.is_some() && self.file == next.file && self.end() == next.at
    }

    fn part(self) -> [u8; PART] {
        ((self.size as u64) << 32 | u64::from(self.crc)).to_be_bytes()
    }
}

impl Pack {
    pub fn new((lane, n): (i64, u64), labels: Labels, envelope: &Bytes, content: Stored) -> Self {
        let (envelope_crc, envelope) = (crc32fast::hash(envelope), envelope.clone());
        let (Stored { file, at, .. }, parts) = (content, vec![content.part()]);
        Self { lane, after: n - 1, labels, envelope, envelope_crc, file, at, parts }
    }

    /// Takes in an entry whose content adjoins that of the last, unless it differs in more.
    pub fn extend(
        &mut self,
        place: (i64, u64),
        labels: Labels,
        envelope: &Bytes,
        content: Stored,
    ) -> bool {
        let fits = self.len() < MAX_ENTRIES
            && (place, labels) == ((self.lane, self.span().through + 1), self.labels)
            && *envelope == self.envelope;
        self.parts.extend(fits.then(|| content.part()));
        fits
    }

    /// From `SELECT *`.
    pub fn read(row: &Row) -> rusqlite::Result<Self> {
        let unsigned = |value: i64| value.max(0) as u64;
        let parts = row.get::<_, Vec<u8>>(6)?.as_chunks().0.to_vec();
        Ok(Self {
            lane: row.get(0)?,
            after: unsigned(row.get(1)?).saturating_sub(parts.len() as u64),
            labels: Labels {
                arrived: unsigned(row.get(2)?),
                expiry: row.get::<_, Option<i64>>(3)?.map(unsigned),
                tag: row.get(9)?,
            },
            file: row.get(4)?,
            at: unsigned(row.get(5)?),
            envelope_crc: row.get(7)?,
            envelope: row.get::<_, Vec<u8>>(8)?.into(),
            parts,
        })
    }

    /// One with no entries has no row.
    pub fn insert(&self, db: &Connection) -> Result<()> {
        if !self.parts.is_empty() {
            db.prepare_cached("INSERT INTO pack VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
                .map_err(db_error)?
                .execute(params![
                    self.lane,
                    int(self.span().through),
                    int(self.labels.arrived),
                    self.labels.expiry.map(int),
                    self.file,
                    int(self.at),
                    self.parts.as_flattened(),
                    self.envelope_crc,
                    &self.envelope[..],
                    self.labels.tag,
                ])
                .map_err(db_error)?;
        }
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.parts.len() as u64
    }

    pub fn span(&self) -> Span {
        Span { after: self.after, through: self.after + self.len() }
    }

    /// Each with its `n`.
    pub fn entries(&self) -> impl Iterator<Item = (u64, Stored)> {
        let mut at = self.at;
        (self.after + 1..).zip(&self.parts).map(move |(n, part)| {
            let part = u64::from_be_bytes(*part);
            // A damaged size must not decide how much memory is taken.
            let size = ((part >> 32) as usize).min(MAX_BODY + MAX_HEADERS);
            let stored = Stored { file: self.file, at, size, crc: part as u32 };
            at = stored.end();
            (n, stored)
        })
    }

    /// Those of its entries that are in the span, which may be none.
    pub fn within(&self, span: Span) -> Self {
        let index = |n: u64| n.saturating_sub(self.after).min(self.len()) as usize;
        let (from, to) = (index(span.after), index(span.through.max(span.after)));
        let at = self.entries().nth(from).map_or(self.at, |(_, first)| first.at);
        let (parts, envelope) = (self.parts[from..to].to_vec(), self.envelope.clone());
        Self { after: self.after + from as u64, at, parts, envelope, ..*self }
    }

    pub fn is_envelope_intact(&self) -> bool {
        self.envelope_crc == crc32fast::hash(&self.envelope)
    }

    pub fn with_envelope(self, envelope: &Bytes) -> Self {
        Self { envelope_crc: crc32fast::hash(envelope), envelope: envelope.clone(), ..self }
    }

    /// For a pack of one entry, whose content has moved to this row.
    pub fn in_row(self, id: u64) -> Self {
        Self { file: None, at: id, ..self }
    }
}
