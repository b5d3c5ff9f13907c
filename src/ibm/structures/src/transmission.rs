//! Presents a message as IBM's message and retry exits expect it, and reads their output back.
//!
//! Such an exit gets an MQXQH, then an MQMDE if the message is in a group, and then the body.

use crate::constants::*;
use crate::descriptor::{self, DataFormat};
use crate::structures::{MQMD, MQMDE, MQXQH, Structure};
use crate::{Ids, Text};
use xmitq_core::message::{Content, Headers, Message, Oversized};
use zerocopy::IntoBytes;

const MQMDE_FORMAT: &str = "MQHMDE";
const MQXQH_LEN: usize = MQXQH_LENGTH_1 as usize;
/// The most bytes of headers that come before the body.
pub const MAX_HEADER_LEN: usize = MQXQH_LEN + size_of::<MQMDE>();

/// Why an exit's output is not a valid message.
#[derive(Debug)]
pub enum BadOutput {
    /// The text says what the exit did, without a subject: "returned an invalid MQMD".
    Broken(String),
    Oversized(Oversized),
}

/// The headers that an exit was given, kept so that its output can be compared with them.
pub struct PresentedHeaders {
    /// The bytes that the exit gets before the body: the MQXQH, and any MQMDE.
    pub header: Vec<u8>,
    headers: Headers,
    transmission: MQXQH,
    descriptor: MQMD,
}

impl PresentedHeaders {
    pub fn new(Message { envelope, content }: &Message, ids: &mut Ids, now: u64) -> Self {
        let headers = content.headers();
        let to = envelope.destination.as_ref();
        let descriptor = descriptor::describe(envelope, &headers, ids, now);
        let transmission = MQXQH {
            StrucId: Text::new("XQH"),
            Version: 1,
            RemoteQName: Text::from_option(to.map(|to| &to.queue)),
            RemoteQMgrName: Text::from_option(to.and_then(|to| to.manager.as_ref())),
        };
        let mut embedded_md = MQMD { Version: 1, ..descriptor };
        let extension = extension(&descriptor);
        if extension.is_some() {
            embedded_md.set_data_format(DataFormat::native(MQMDE_FORMAT));
        }
        let mut header = [transmission.as_bytes(), embedded_md.as_bytes()].concat();
        header.truncate(MQXQH_LEN);
        if let Some(extension) = extension {
            header.extend(extension.as_bytes());
        }
        Self { header, headers, transmission, descriptor }
    }

    /// Applies the exit's `output` to the original message. Returns `None` if nothing changed.
    pub fn apply_output(
        mut self,
        mut message: Message,
        output: &[u8],
        ids: &Ids,
        now: u64,
    ) -> Result<Option<Message>, BadOutput> {
        if output.strip_prefix(&self.header[..]) == Some(message.content.body()) {
            return Ok(None);
        }
        let (transmission, after, body) = split(output)?;
        let before = &self.descriptor;
        let lane = self.headers.lane();
        let invalid = |why| BadOutput::Broken(format!("returned an invalid MQMD: {why}"));
        descriptor::apply(before, &after, &mut self.headers, ids).map_err(invalid)?;
        if self.headers.lane() != lane {
            return Err(BadOutput::Broken(
                "changed Priority or Persistence, which exits must not change".into(),
            ));
        }
        if before.Expiry != after.Expiry {
            message.envelope.expiry =
                descriptor::lifetime_ms(&after).map_err(invalid)?.map(|ms| now + ms);
        }
        if transmission != self.transmission {
            let to = descriptor::address(&transmission.RemoteQName, &transmission.RemoteQMgrName);
            let invalid = || {
                BadOutput::Broken(
                    "returned an MQXQH whose RemoteQName or RemoteQMgrName is not valid".into(),
                )
            };
            message.envelope.destination = Some(to.flatten().ok_or_else(invalid)?);
        }
        message.content = Content::new(&self.headers, body).map_err(BadOutput::Oversized)?;
        Ok(Some(message))
    }
}

/// Returns the MQMDE, if the message needs one. A body whose Format is MQHMDE gets one too, so that
/// its own first bytes are never mistaken for the extension.
fn extension(md: &MQMD) -> Option<MQMDE> {
    (md.MsgFlags != 0 || md.MsgSeqNumber != 1 || md.Format.get() == MQMDE_FORMAT).then(|| MQMDE {
        StrucId: Text::new("MDE"),
        Version: 2,
        StrucLength: size_of::<MQMDE>() as i32,
        Encoding: md.Encoding,
        CodedCharSetId: md.CodedCharSetId,
        Format: md.Format,
        Flags: 0,
        GroupId: md.GroupId,
        MsgSeqNumber: md.MsgSeqNumber,
        Offset: md.Offset,
        MsgFlags: md.MsgFlags,
        OriginalLength: md.OriginalLength,
    })
}

fn split(output: &[u8]) -> Result<(MQXQH, MQMD, &[u8]), BadOutput> {
    let whole =
        output.split_at_checked(MQXQH_LEN).filter(|(header, _)| header.starts_with(b"XQH "));
    let (header, mut body) = whole
        .ok_or(BadOutput::Broken("returned a message that does not begin with an MQXQH".into()))?;
    let mut md = MQMD::from_prefix(&header[size_of::<MQXQH>()..]);
    md.clear_extension();
    if md.Format.get() == MQMDE_FORMAT {
        let extension =
            body.split_off(..size_of::<MQMDE>()).filter(|bytes| bytes.starts_with(b"MDE "));
        let missing = || {
            BadOutput::Broken(
                "returned a message with the Format MQHMDE, but without an MQMDE".into(),
            )
        };
        let mde = MQMDE::from_prefix(extension.ok_or_else(missing)?);
        md.set_data_format(DataFormat {
            encoding: mde.Encoding,
            ccsid: mde.CodedCharSetId,
            format: mde.Format,
        });
        md.GroupId = mde.GroupId;
        md.MsgSeqNumber = mde.MsgSeqNumber;
        md.Offset = mde.Offset;
        md.MsgFlags = mde.MsgFlags;
    }
    Ok((MQXQH::from_prefix(header), md, body))
}
