//! A message as IBM's message and retry exits see it: MQXQH, an MQMDE if it is in a group, and the body.

use super::descriptor::{self, Form};
use super::*;
use xmitq_core::message::{Content, Headers, Message, Oversized};
use zerocopy::IntoBytes;

const EXTENSION: &str = "MQHMDE";
const LEN: usize = MQXQH_LENGTH_1 as usize;
/// The most that stands before the body.
pub const MAX_LEN: usize = LEN + size_of::<MQMDE>();

/// Why an exit's output makes no message.
#[derive(Debug)]
pub enum Unfit {
    /// Reads on from "the exit has".
    Broken(String),
    Oversized(Oversized),
}

/// What an exit has been given, to compare its output with.
pub struct Shown {
    pub header: Vec<u8>,
    headers: Headers,
    transmission: MQXQH,
    descriptor: MQMD,
}

impl Shown {
    pub fn new(Message { envelope, content }: &Message, ids: &mut Ids, now: u64) -> Self {
        let (headers, to) = (content.headers(), envelope.destination.as_ref());
        let descriptor = descriptor::describe(envelope, &headers, ids, now);
        let transmission = MQXQH {
            StrucId: Text::of("XQH"),
            Version: 1,
            RemoteQName: Text::of_any(to.map(|to| &to.queue)),
            RemoteQMgrName: Text::of_any(to.and_then(|to| to.manager.as_ref())),
        };
        let (mut first, extension) = (MQMD { Version: 1, ..descriptor }, extension(&descriptor));
        extension.iter().for_each(|_| first.set_form(Form::native(EXTENSION)));
        let mut header = [transmission.as_bytes(), first.as_bytes()].concat();
        header.truncate(LEN);
        header.extend(extension.iter().flat_map(IntoBytes::as_bytes));
        Self { header, headers, transmission, descriptor }
    }

    /// What `output` makes of the message that was shown. None if it is the same.
    pub fn read(
        mut self,
        mut message: Message,
        output: &[u8],
        ids: &Ids,
        now: u64,
    ) -> Result<Option<Message>, Unfit> {
        if output.strip_prefix(&self.header[..]) == Some(message.content.body()) {
            return Ok(None);
        }
        let (transmission, is, body) = split(output)?;
        let (was, lane) = (&self.descriptor, self.headers.lane());
        let wrong = |why| Unfit::Broken(format!("left an MQMD in which {why}"));
        descriptor::apply(was, &is, &mut self.headers, ids).map_err(wrong)?;
        if self.headers.lane() != lane {
            return Err(Unfit::Broken("changed Priority or Persistence, which no exit may".into()));
        }
        if was.Expiry != is.Expiry {
            message.envelope.expiry = descriptor::lifetime(&is).map_err(wrong)?.map(|ms| now + ms);
        }
        if transmission != self.transmission {
            let to = descriptor::address(&transmission.RemoteQName, &transmission.RemoteQMgrName);
            let wrong = || Unfit::Broken("left no valid RemoteQName or RemoteQMgrName".into());
            message.envelope.destination = Some(to.flatten().ok_or_else(wrong)?);
        }
        message.content = Content::new(&self.headers, body).map_err(Unfit::Oversized)?;
        Ok(Some(message))
    }
}

/// A body that claims to begin with one gets one too, so that it is never taken for ours.
fn extension(md: &MQMD) -> Option<MQMDE> {
    (md.MsgFlags != 0 || md.MsgSeqNumber != 1 || md.Format.get() == EXTENSION).then(|| MQMDE {
        StrucId: Text::of("MDE"),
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

fn split(output: &[u8]) -> Result<(MQXQH, MQMD, &[u8]), Unfit> {
    let whole = output.split_at_checked(LEN).filter(|(header, _)| header.starts_with(b"XQH "));
    let (header, mut body) = whole.ok_or(Unfit::Broken("left no MQXQH before the body".into()))?;
    let mut md = MQMD::from_prefix(&header[size_of::<MQXQH>()..]);
    md.clear_extension();
    if md.Format.get() == EXTENSION {
        let extension = body.split_off(..size_of::<MQMDE>()).filter(|it| it.starts_with(b"MDE "));
        let lacking = || Unfit::Broken("left the Format MQHMDE, and no MQMDE".into());
        let it = MQMDE::from_prefix(extension.ok_or_else(lacking)?);
        md.set_form(Form { encoding: it.Encoding, ccsid: it.CodedCharSetId, format: it.Format });
        (md.GroupId, md.MsgSeqNumber) = (it.GroupId, it.MsgSeqNumber);
        (md.Offset, md.MsgFlags) = (it.Offset, it.MsgFlags);
    }
    Ok((MQXQH::from_prefix(header), md, body))
}
