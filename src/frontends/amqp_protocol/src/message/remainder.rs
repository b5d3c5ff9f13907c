//! What a message that came by AMQP keeps of its first form. `docs/protocol.md` has the format.

use bytes::Bytes;
use xmitq_core::message::BodyKind;
use xmitq_core::message::fields::{self, Malformed, Record, WriteFields};

/// A section that it did not have is empty. A partner may have written any of this, so it is checked
/// before it is sent.
#[derive(Default)]
pub struct Remainder<'a> {
    pub annotations: &'a [u8],
    pub properties: &'a [u8],
    /// Also empty if it is just what would be written for the message's properties.
    pub application: &'a [u8],
    pub footer: &'a [u8],
    /// For each section of the body: its start, and how many bytes of the message's body follow that.
    pub body: Vec<(&'a [u8], usize)>,
    /// These three are as the agent understood them, and show whether an exit has changed them.
    pub reply_to: &'a [u8],
    pub body_kind: BodyKind,
    pub charset: &'a [u8],
}

impl<'a> Remainder<'a> {
    pub fn encode(&self) -> Bytes {
        let parts = [
            self.annotations,
            self.properties,
            self.application,
            self.footer,
            self.reply_to,
            self.charset,
        ];
        let mut out = Vec::with_capacity(32 + parts.iter().map(|part| part.len()).sum::<usize>());
        (1..)
            .zip(parts)
            .filter(|(_, part)| !part.is_empty())
            .for_each(|(tag, part)| out.field(tag, part));
        out.nonzero(7, self.body_kind.0);
        for (start, len) in &self.body {
            out.field(8, start);
            out.number(9, *len as u64);
        }
        out.into()
    }

    pub fn decode(encoded: &'a Bytes) -> Result<Self, Malformed> {
        let record = Record::new(fields::read(encoded))?;
        let [annotations, properties, application, footer, reply_to, charset] =
            [1, 2, 3, 4, 5, 6].map(|tag| record.get(tag).map_or(&[][..], |field| field.data));
        let body =
            record.all(8).zip(record.all(9)).map(|(start, len)| Ok((start.data, len.number()?)));
        let (body, body_kind) = (body.collect::<Result<_, _>>()?, BodyKind(record.number(7)?));
        Ok(Self {
            annotations,
            properties,
            application,
            footer,
            body,
            reply_to,
            body_kind,
            charset,
        })
    }
}
