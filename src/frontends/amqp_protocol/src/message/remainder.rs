//! What a message that came by AMQP keeps of its original form. `docs/internals/protocol.md` has
//! the format.

use super::sections::{Section, SectionKind};
use bytes::Bytes;
use xmitq_core::message::BodyKind;
use xmitq_core::message::fields::{self, Malformed, Record, WriteFields};

mod tag {
    pub const ANNOTATIONS: u64 = 1;
    pub const PROPERTIES: u64 = 2;
    pub const APPLICATION_PROPERTIES: u64 = 3;
    pub const FOOTER: u64 = 4;
    pub const REPLY_TO: u64 = 5;
    pub const CHARSET: u64 = 6;
    pub const BODY_KIND: u64 = 7;
    pub const BODY_PREFIX: u64 = 8;
    pub const BODY_LENGTH: u64 = 9;
}

/// A section that the message did not have is empty here. A partner may have written any of this,
/// so it is checked before it is sent.
#[derive(Default)]
pub struct Remainder<'a> {
    pub annotations: &'a [u8],
    pub properties: &'a [u8],
    /// This is also empty if encoding the message's properties gives the same bytes.
    pub application_properties: &'a [u8],
    pub footer: &'a [u8],
    /// For each body section, this has its prefix, and the number of bytes of the stored body that
    /// follow the prefix.
    pub body_sections: Vec<(&'a [u8], usize)>,
    /// `reply_to`, `body_kind` and `charset` are the headers as they were when the message arrived.
    /// They show whether an exit has changed the headers since.
    pub reply_to: &'a [u8],
    pub body_kind: BodyKind,
    pub charset: &'a [u8],
}

impl<'a> Remainder<'a> {
    /// Returns one of the sections that are kept whole, if it is there and is well formed.
    pub fn section(&self, kind: SectionKind) -> Option<Section<'a>> {
        let bytes = match kind {
            SectionKind::MessageAnnotations => self.annotations,
            SectionKind::Properties => self.properties,
            SectionKind::ApplicationProperties => self.application_properties,
            SectionKind::Footer => self.footer,
            _ => return None,
        };
        Section::only(kind, bytes)
    }

    pub fn encode(&self) -> Bytes {
        let parts = [
            (tag::ANNOTATIONS, self.annotations),
            (tag::PROPERTIES, self.properties),
            (tag::APPLICATION_PROPERTIES, self.application_properties),
            (tag::FOOTER, self.footer),
            (tag::REPLY_TO, self.reply_to),
            (tag::CHARSET, self.charset),
        ];
        let parts_len: usize = parts.iter().map(|(_, part)| part.len()).sum();
        let mut out = Vec::with_capacity(32 + parts_len);
        for (tag, part) in parts {
            if !part.is_empty() {
                out.field(tag, part);
            }
        }
        out.nonzero(tag::BODY_KIND, self.body_kind.0);
        for (prefix, len) in &self.body_sections {
            out.field(tag::BODY_PREFIX, prefix);
            out.number(tag::BODY_LENGTH, *len as u64);
        }
        out.into()
    }

    pub fn decode(encoded: &'a Bytes) -> Result<Self, Malformed> {
        let record = Record::new(fields::read(encoded))?;
        let part = |tag| record.get(tag).map_or(&[][..], |field| field.data);
        let mut body_sections = Vec::new();
        for (prefix, len) in record.all(tag::BODY_PREFIX).zip(record.all(tag::BODY_LENGTH)) {
            body_sections.push((prefix.data, len.number()?));
        }
        Ok(Self {
            annotations: part(tag::ANNOTATIONS),
            properties: part(tag::PROPERTIES),
            application_properties: part(tag::APPLICATION_PROPERTIES),
            footer: part(tag::FOOTER),
            body_sections,
            reply_to: part(tag::REPLY_TO),
            body_kind: BodyKind(record.number(tag::BODY_KIND)?),
            charset: part(tag::CHARSET),
        })
    }
}
