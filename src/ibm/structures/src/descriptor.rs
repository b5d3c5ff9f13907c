//! A message as an MQMD, and an MQMD's changes as changes to the message.
//!
//! An MQMD holds less than a message does. So only the fields that differ from what was shown are
//! taken back, and a long id or name survives whoever leaves its field alone.

use super::*;
use std::time::UNIX_EPOCH;
use xmitq_core::message::text::timestamp;
use xmitq_core::message::{Address, BodyKind, Charset, Context, Envelope, Headers, Value};

pub const UTF_8: i32 = 1208;
pub const STRING: &str = "MQSTR";

/// What only an MQMD has is kept in properties, under the names that IBM's JMS gives it.
const MESSAGE_TYPE: &str = "JMS_IBM_MsgType";
const ENCODING: &str = "JMS_IBM_Encoding";
const CHARACTER_SET: &str = "JMS_IBM_Character_Set";

const APPLICATION_TYPES: [(&str, i32); 6] = [
    ("unix", MQAT_UNIX),
    ("client", MQAT_UNIX),
    ("windows", MQAT_WINDOWS_NT),
    ("manager", MQAT_QMGR),
    ("broker", MQAT_BROKER),
    ("amqp", MQAT_AMQP),
];

/// A field that no message can have.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct BadField {
    pub reason: i32,
    pub problem: &'static str,
}

fn bad(reason: i32, problem: &'static str) -> BadField {
    BadField { reason, problem }
}

/// What a descriptor or a header says of the data that follows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    pub encoding: i32,
    pub ccsid: i32,
    pub format: Text<8>,
}

impl Form {
    pub fn of(headers: &Headers) -> Self {
        let is_text = headers.body_kind == BodyKind::TEXT;
        let label = headers.charset.as_deref();
        let by_number = label.and_then(|label| label.strip_prefix("CCSID ")?.parse().ok());
        let by_name = label.filter(|_| by_number.is_none()).and_then(|label| label.parse().ok());
        let labelled =
            label.map(|_| by_number.or(by_name.map(Charset::ccsid)).unwrap_or(MQCCSI_EMBEDDED));
        let encoding = match by_name {
            Some(Charset::UTF_16_BE) => MQENC_NORMAL,
            Some(Charset::UTF_16_LE) => MQENC_REVERSED,
            _ => MQENC_NATIVE,
        };
        Self {
            encoding: number(headers, ENCODING).unwrap_or(encoding),
            ccsid: labelled.or(number(headers, CHARACTER_SET)).unwrap_or(UTF_8),
            format: Text::of_any(headers.format.as_deref().or(is_text.then_some(STRING))),
        }
    }

    /// For a header of this format, as xmitq writes it.
    pub fn native(format: &str) -> Self {
        Self { encoding: MQENC_NATIVE, ccsid: UTF_8, format: Text::of(format) }
    }

    pub fn is_text(&self) -> bool {
        self.format.get() == STRING
    }

    /// The byte order of UTF-16 is that of integers.
    pub fn charset(&self) -> Option<Charset> {
        match Charset::of_ccsid(self.ccsid)? {
            Charset::UTF_16_BE if self.encoding & MQENC_INTEGER_MASK == MQENC_INTEGER_REVERSED => {
                Some(Charset::UTF_16_LE)
            }
            charset => Some(charset),
        }
    }

    pub fn apply(self, headers: &mut Headers) {
        let is_default = [MQCCSI_Q_MGR, MQCCSI_INHERIT, UTF_8].contains(&self.ccsid);
        let (ccsid, is_text) = ((!is_default).then_some(self.ccsid), self.is_text());
        // A set that has several numbers keeps the one that it was put with.
        let label = |ccsid| match self.charset().filter(|charset| charset.ccsid() == ccsid) {
            Some(charset) => charset.to_string(),
            None => format!("CCSID {ccsid}"),
        };
        // A label would have the exit `convert` take other data for text.
        headers.charset = ccsid.filter(|_| is_text).map(label);
        set_number(headers, CHARACTER_SET, ccsid.filter(|_| !is_text));
        set_number(headers, ENCODING, Some(self.encoding).filter(|&it| it != MQENC_NATIVE));
        headers.format = self.format.unless_blank().filter(|_| !is_text);
        if is_text || headers.body_kind == BodyKind::TEXT {
            headers.body_kind = if is_text { BodyKind::TEXT } else { BodyKind::BYTES };
        }
    }
}

impl MQMD {
    pub fn form(&self) -> Form {
        Form { encoding: self.Encoding, ccsid: self.CodedCharSetId, format: self.Format }
    }

    pub fn set_form(&mut self, form: Form) {
        (self.Encoding, self.CodedCharSetId, self.Format) =
            (form.encoding, form.ccsid, form.format);
    }

    /// Gives the fields of version 2 their initial values.
    pub fn clear_extension(&mut self) {
        (self.GroupId, self.MsgSeqNumber, self.Offset) = ([0; 24], 1, 0);
        (self.MsgFlags, self.OriginalLength) = (0, MQOL_UNDEFINED);
    }

    pub fn set_context(&mut self, context: &Context) {
        let token = context.accounting_token.as_deref().unwrap_or_default();
        self.AccountingToken = std::array::from_fn(|at| token.get(at).copied().unwrap_or(0));
        self.UserIdentifier = Text::of_any(context.user.as_ref());
        self.ApplIdentityData = Text::of_any(context.identity_data.as_ref());
        self.PutApplType = context.application_type.as_ref().map_or(MQAT_NO_CONTEXT, |word| {
            let known = APPLICATION_TYPES.iter().find(|(known, _)| known == word);
            known.map(|known| known.1).or(word.parse().ok()).unwrap_or(MQAT_UNKNOWN)
        });
        self.PutApplName = Text::of_any(context.application.as_ref());
        (self.PutDate, self.PutTime) = date_and_time(context.put_time);
        self.ApplOriginData = Text::of_any(context.origin_data.as_ref());
    }
}

/// `now` is in milliseconds since 1970.
pub fn describe(envelope: &Envelope, headers: &Headers, ids: &mut Ids, now: u64) -> MQMD {
    let mut md = MQMD::from_prefix(b"MD  ");
    (md.Version, md.Report, md.MsgType) = (2, headers.report.cast_signed(), message_type(headers));
    md.Expiry = envelope
        .expiry
        .map_or(MQEI_UNLIMITED, |end| clamped(end.saturating_sub(now).div_ceil(100).max(1)));
    md.Feedback = reasons::feedback_of(headers);
    md.set_form(Form::of(headers));
    (md.Priority, md.Persistence) = (headers.priority.index() as i32, headers.persistent.into());
    md.MsgId = ids.show(headers.id.as_ref());
    md.CorrelId = ids.show(headers.correlation_id.as_ref());
    md.BackoutCount = clamped(envelope.deliveries);
    md.ReplyToQ = Text::of_any(headers.reply_to.as_ref().map(|to| &to.queue));
    md.ReplyToQMgr = Text::of_any(headers.reply_to.as_ref().and_then(|to| to.manager.as_ref()));
    md.set_context(&headers.context);
    md.clear_extension();
    md.MsgSeqNumber = headers.sequence.map_or(1, clamped);
    if headers.group.is_some() {
        md.GroupId = ids.show(headers.group.as_ref());
        md.MsgFlags =
            MQMF_MSG_IN_GROUP | (i32::from(headers.last_in_group) * MQMF_LAST_MSG_IN_GROUP);
    }
    md
}

/// Takes back all that `is` has changed since `was`, but the expiry, which [`lifetime`] reads.
pub fn apply(was: &MQMD, is: &MQMD, headers: &mut Headers, ids: &Ids) -> Result<(), BadField> {
    take(was.Report, is.Report, &mut headers.report, i32::cast_unsigned);
    take(was.Feedback, is.Feedback, &mut headers.feedback, i32::cast_unsigned);
    take(was.MsgId, is.MsgId, &mut headers.id, |id| ids.read(&id));
    take(was.CorrelId, is.CorrelId, &mut headers.correlation_id, |id| ids.read(&id));
    if was.form() != is.form() {
        is.form().apply(headers);
    }
    let priority = u64::try_from(is.Priority).ok().and_then(|it| it.try_into().ok());
    headers.priority = priority.ok_or(bad(MQRC_PRIORITY_ERROR, "Priority is not from 0 to 9"))?;
    headers.persistent = match is.Persistence {
        MQPER_NOT_PERSISTENT => false,
        MQPER_PERSISTENT => true,
        _ => return Err(bad(MQRC_PERSISTENCE_ERROR, "Persistence is not valid")),
    };
    if (was.ReplyToQ, was.ReplyToQMgr) != (is.ReplyToQ, is.ReplyToQMgr) {
        let wrong = bad(MQRC_MD_ERROR, "ReplyToQ or ReplyToQMgr is not a valid name");
        headers.reply_to = address(&is.ReplyToQ, &is.ReplyToQMgr).ok_or(wrong)?;
    }
    if message_type(headers) != is.MsgType {
        set_number(headers, MESSAGE_TYPE, None);
        let differs = message_type(headers) != is.MsgType;
        set_number(headers, MESSAGE_TYPE, differs.then_some(is.MsgType));
    }
    apply_group(was, is, headers, ids)?;
    apply_context(was, is, &mut headers.context)
}

/// In milliseconds. None if it has no end.
pub fn lifetime(md: &MQMD) -> Result<Option<u64>, BadField> {
    match md.Expiry {
        MQEI_UNLIMITED => Ok(None),
        tenths @ 1.. => Ok(Some(u64::from(tenths.cast_unsigned()) * 100)),
        _ => Err(bad(MQRC_EXPIRY_ERROR, "Expiry is neither above zero nor MQEI_UNLIMITED")),
    }
}

/// None if a name is not valid, and Some(None) if the queue's is blank.
pub fn address(queue: &Text<48>, manager: &Text<48>) -> Option<Option<Address>> {
    let (queue, manager) = (queue.parse().ok()?, manager.parse().ok()?);
    Some(queue.map(|queue| Address { queue, manager }))
}

pub fn clamped(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// In UTC, to a hundredth of a second.
pub fn date_and_time(ms: Option<u64>) -> (Text<8>, Text<8>) {
    let mut digits = ms.map(timestamp).unwrap_or_default();
    digits.retain(|c| c.is_ascii_digit());
    (Text::of(&digits), Text::of_any(digits.get(8..)))
}

fn put_time(md: &MQMD) -> Option<u64> {
    let (date, time) = (md.PutDate.get(), md.PutTime.get());
    let (year, month, day) = (date.get(..4)?, date.get(4..6)?, date.get(6..)?);
    let (hour, minute, second) = (time.get(..2)?, time.get(2..4)?, time.get(4..6)?);
    let text = format!("{year}-{month}-{day}T{hour}:{minute}:{second}.{}0Z", time.get(6..)?);
    let since = humantime::parse_rfc3339(&text).ok()?.duration_since(UNIX_EPOCH).ok()?;
    since.as_millis().try_into().ok()
}

fn take<F: PartialEq, T>(was: F, is: F, into: &mut T, read: impl FnOnce(F) -> T) {
    if was != is {
        *into = read(is);
    }
}

fn apply_group(was: &MQMD, is: &MQMD, headers: &mut Headers, ids: &Ids) -> Result<(), BadField> {
    const IN_GROUP: i32 = MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP;
    // Segmentation is only allowed by its flag, and is never needed.
    if is.MsgFlags & !(IN_GROUP | MQMF_SEGMENTATION_ALLOWED) != 0 {
        return Err(bad(MQRC_MSG_FLAGS_ERROR, "MsgFlags asks for a segment, or is not valid"));
    }
    if is.Offset != 0 {
        return Err(bad(MQRC_OFFSET_ERROR, "Offset is not zero, and there are no segments"));
    }
    let group = |md: &MQMD| (md.MsgFlags & IN_GROUP != 0).then_some(md.GroupId);
    take(group(was), group(is), &mut headers.group, |id| ids.read(&id?));
    take(was.MsgFlags, is.MsgFlags, &mut headers.last_in_group, |it| {
        it & MQMF_LAST_MSG_IN_GROUP != 0
    });
    if was.MsgSeqNumber != is.MsgSeqNumber || (group(was).is_none() && group(is).is_some()) {
        let sequence = u64::try_from(is.MsgSeqNumber).ok().filter(|&number| number > 0);
        let wrong = bad(MQRC_MSG_SEQ_NUMBER_ERROR, "MsgSeqNumber is below 1");
        headers.sequence = Some(sequence.ok_or(wrong)?);
    }
    Ok(())
}

fn apply_context(was: &MQMD, is: &MQMD, context: &mut Context) -> Result<(), BadField> {
    take(was.UserIdentifier, is.UserIdentifier, &mut context.user, |it| it.unless_blank());
    take(was.AccountingToken, is.AccountingToken, &mut context.accounting_token, |token| {
        (token != [0; 32]).then(|| token.to_vec().into())
    });
    take(was.ApplIdentityData, is.ApplIdentityData, &mut context.identity_data, |it| {
        it.unless_blank()
    });
    take(was.PutApplType, is.PutApplType, &mut context.application_type, |number| {
        let known = APPLICATION_TYPES.iter().find(|known| known.1 == number);
        (number != MQAT_NO_CONTEXT).then(|| known.map_or(number.to_string(), |it| it.0.into()))
    });
    take(was.PutApplName, is.PutApplName, &mut context.application, |it| it.unless_blank());
    take(was.ApplOriginData, is.ApplOriginData, &mut context.origin_data, |it| it.unless_blank());
    if (was.PutDate, was.PutTime) != (is.PutDate, is.PutTime) {
        context.put_time = put_time(is);
        if context.put_time.is_none() && !(is.PutDate.is_blank() && is.PutTime.is_blank()) {
            return Err(bad(MQRC_MD_ERROR, "PutDate and PutTime are not YYYYMMDD and HHMMSSTH"));
        }
    }
    Ok(())
}

pub fn message_type(headers: &Headers) -> i32 {
    number(headers, MESSAGE_TYPE).unwrap_or(
        match (headers.message_type.as_deref(), &headers.reply_to) {
            (Some("report"), _) => MQMT_REPORT,
            (_, Some(_)) => MQMT_REQUEST,
            (_, None) => MQMT_DATAGRAM,
        },
    )
}

pub fn set_message_type(headers: &mut Headers, number: Option<i32>) {
    set_number(headers, MESSAGE_TYPE, number);
}

fn number(headers: &Headers, name: &str) -> Option<i32> {
    match *headers.property(name)? {
        Value::I32(number) => Some(number),
        Value::I64(number) => number.try_into().ok(),
        _ => None,
    }
}

fn set_number(headers: &mut Headers, name: &str, number: Option<i32>) {
    match number {
        Some(number) => headers.set_property(name.into(), number.into()),
        None => headers.properties.retain(|(known, _)| known != name),
    }
}
