//! Converts a message's headers to an MQMD, and applies changes in an MQMD to the headers.
//!
//! An MQMD holds less than a message does. Only the fields that were changed are therefore read
//! back, so that a long id or name survives a program or exit that leaves its field alone.

use crate::constants::*;
use crate::structures::{MQMD, Structure};
use crate::{Ids, Text, reasons};
use std::time::UNIX_EPOCH;
use xmitq_core::message::text::timestamp;
use xmitq_core::message::{Address, BodyKind, Charset, Context, Envelope, Headers, Value};

/// The CCSID of UTF-8.
pub const UTF_8: i32 = 1208;
/// The Format of a body that is text.
pub const STRING: &str = "MQSTR";

/// Fields that only an MQMD has are stored as properties, under the names that IBM's JMS gives
/// them.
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

/// A field of an MQMD has a value that no message can have.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct BadField {
    pub reason: i32,
    pub problem: &'static str,
}

fn bad_field(reason: i32, problem: &'static str) -> BadField {
    BadField { reason, problem }
}

/// The Encoding, CodedCharSetId and Format with which a descriptor or header describes the data
/// after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DataFormat {
    pub encoding: i32,
    pub ccsid: i32,
    pub format: Text<8>,
}

impl DataFormat {
    pub fn from_headers(headers: &Headers) -> Self {
        let is_text = headers.body_kind == BodyKind::TEXT;
        let label = headers.charset.as_deref();
        let by_number = label.and_then(|label| label.strip_prefix("CCSID ")?.parse().ok());
        let by_name = label.filter(|_| by_number.is_none()).and_then(|label| label.parse().ok());
        let label_ccsid =
            label.map(|_| by_number.or(by_name.map(Charset::ccsid)).unwrap_or(MQCCSI_EMBEDDED));
        let encoding = match by_name {
            Some(Charset::UTF_16_BE) => MQENC_NORMAL,
            Some(Charset::UTF_16_LE) => MQENC_REVERSED,
            _ => MQENC_NATIVE,
        };
        Self {
            encoding: number_property(headers, ENCODING).unwrap_or(encoding),
            ccsid: label_ccsid.or(number_property(headers, CHARACTER_SET)).unwrap_or(UTF_8),
            format: Text::from_option(headers.format.as_deref().or(is_text.then_some(STRING))),
        }
    }

    /// Describes a header of this format that xmitq itself writes.
    pub fn native(format: &str) -> Self {
        Self { encoding: MQENC_NATIVE, ccsid: UTF_8, format: Text::new(format) }
    }

    pub fn is_text(&self) -> bool {
        self.format.get() == STRING
    }

    /// Returns the character set, if it is known. UTF-16 takes its byte order from the integer
    /// encoding.
    pub fn charset(&self) -> Option<Charset> {
        match Charset::from_ccsid(self.ccsid)? {
            Charset::UTF_16_BE if self.encoding & MQENC_INTEGER_MASK == MQENC_INTEGER_REVERSED => {
                Some(Charset::UTF_16_LE)
            }
            charset => Some(charset),
        }
    }

    /// Stores the three fields in a message's headers.
    pub fn apply(self, headers: &mut Headers) {
        let is_default = [MQCCSI_Q_MGR, MQCCSI_INHERIT, UTF_8].contains(&self.ccsid);
        let ccsid = (!is_default).then_some(self.ccsid);
        let is_text = self.is_text();
        // Several CCSIDs may mean the same character set. The label is the set's name only if that
        // name maps back to this CCSID, so the message keeps the CCSID that it was put with.
        let label = |ccsid| match self.charset().filter(|charset| charset.ccsid() == ccsid) {
            Some(charset) => charset.to_string(),
            None => format!("CCSID {ccsid}"),
        };
        // Only text gets a label, because the exit `convert` treats any labelled body as text.
        headers.charset = ccsid.filter(|_| is_text).map(label);
        set_number_property(headers, CHARACTER_SET, ccsid.filter(|_| !is_text));
        set_number_property(
            headers,
            ENCODING,
            Some(self.encoding).filter(|&encoding| encoding != MQENC_NATIVE),
        );
        headers.format = self.format.unless_blank().filter(|_| !is_text);
        if is_text {
            headers.body_kind = BodyKind::TEXT;
        } else if headers.body_kind == BodyKind::TEXT {
            headers.body_kind = BodyKind::BYTES;
        }
    }
}

impl MQMD {
    pub fn data_format(&self) -> DataFormat {
        DataFormat { encoding: self.Encoding, ccsid: self.CodedCharSetId, format: self.Format }
    }

    pub fn set_data_format(&mut self, data_format: DataFormat) {
        self.Encoding = data_format.encoding;
        self.CodedCharSetId = data_format.ccsid;
        self.Format = data_format.format;
    }

    /// Gives the fields of version 2 their initial values.
    pub fn clear_extension(&mut self) {
        self.GroupId = [0; 24];
        self.MsgSeqNumber = 1;
        self.Offset = 0;
        self.MsgFlags = 0;
        self.OriginalLength = MQOL_UNDEFINED;
    }

    pub fn set_context(&mut self, context: &Context) {
        let token = context.accounting_token.as_deref().unwrap_or_default();
        self.AccountingToken = std::array::from_fn(|at| token.get(at).copied().unwrap_or(0));
        self.UserIdentifier = Text::from_option(context.user.as_ref());
        self.ApplIdentityData = Text::from_option(context.identity_data.as_ref());
        self.PutApplType = context.application_type.as_ref().map_or(MQAT_NO_CONTEXT, |word| {
            let known = APPLICATION_TYPES.iter().find(|(known, _)| known == word);
            known.map(|(_, number)| *number).or(word.parse().ok()).unwrap_or(MQAT_UNKNOWN)
        });
        self.PutApplName = Text::from_option(context.application.as_ref());
        (self.PutDate, self.PutTime) = date_and_time(context.put_time);
        self.ApplOriginData = Text::from_option(context.origin_data.as_ref());
    }
}

/// Builds the MQMD of a message. `now` is in milliseconds since 1970.
pub fn describe(envelope: &Envelope, headers: &Headers, ids: &mut Ids, now: u64) -> MQMD {
    let mut md = MQMD::from_prefix(b"MD  ");
    md.Version = 2;
    md.Report = headers.report.cast_signed();
    md.MsgType = message_type(headers);
    md.Expiry = envelope
        .expiry
        .map_or(MQEI_UNLIMITED, |end| clamped(end.saturating_sub(now).div_ceil(100).max(1)));
    md.Feedback = reasons::feedback_of(headers);
    md.set_data_format(DataFormat::from_headers(headers));
    md.Priority = headers.priority.index() as i32;
    md.Persistence = headers.persistent.into();
    md.MsgId = ids.encode(headers.id.as_ref());
    md.CorrelId = ids.encode(headers.correlation_id.as_ref());
    md.BackoutCount = clamped(envelope.deliveries);
    md.ReplyToQ = Text::from_option(headers.reply_to.as_ref().map(|to| &to.queue));
    md.ReplyToQMgr =
        Text::from_option(headers.reply_to.as_ref().and_then(|to| to.manager.as_ref()));
    md.set_context(&headers.context);
    md.clear_extension();
    md.MsgSeqNumber = headers.sequence.map_or(1, clamped);
    if headers.group.is_some() {
        md.GroupId = ids.encode(headers.group.as_ref());
        md.MsgFlags =
            MQMF_MSG_IN_GROUP | (i32::from(headers.last_in_group) * MQMF_LAST_MSG_IN_GROUP);
    }
    md
}

/// Applies the differences between two descriptors to the headers. The expiry is not a header, so
/// read it with [`lifetime_ms`].
pub fn apply(
    before: &MQMD,
    after: &MQMD,
    headers: &mut Headers,
    ids: &Ids,
) -> Result<(), BadField> {
    apply_if_changed(before.Report, after.Report, &mut headers.report, i32::cast_unsigned);
    apply_if_changed(before.Feedback, after.Feedback, &mut headers.feedback, i32::cast_unsigned);
    apply_if_changed(before.MsgId, after.MsgId, &mut headers.id, |id| ids.decode(&id));
    apply_if_changed(before.CorrelId, after.CorrelId, &mut headers.correlation_id, |id| {
        ids.decode(&id)
    });
    if before.data_format() != after.data_format() {
        after.data_format().apply(headers);
    }
    let priority = u64::try_from(after.Priority).ok().and_then(|number| number.try_into().ok());
    headers.priority =
        priority.ok_or(bad_field(MQRC_PRIORITY_ERROR, "Priority must be from 0 to 9"))?;
    headers.persistent = match after.Persistence {
        MQPER_NOT_PERSISTENT => false,
        MQPER_PERSISTENT => true,
        _ => {
            return Err(bad_field(
                MQRC_PERSISTENCE_ERROR,
                "Persistence is not a valid MQPER_* value",
            ));
        }
    };
    if (before.ReplyToQ, before.ReplyToQMgr) != (after.ReplyToQ, after.ReplyToQMgr) {
        let invalid = bad_field(MQRC_MD_ERROR, "ReplyToQ or ReplyToQMgr is not a valid name");
        headers.reply_to = address(&after.ReplyToQ, &after.ReplyToQMgr).ok_or(invalid)?;
    }
    if message_type(headers) != after.MsgType {
        set_number_property(headers, MESSAGE_TYPE, None);
        let differs = message_type(headers) != after.MsgType;
        set_number_property(headers, MESSAGE_TYPE, differs.then_some(after.MsgType));
    }
    apply_group(before, after, headers, ids)?;
    apply_context(before, after, &mut headers.context)
}

/// Returns the Expiry in milliseconds, or `None` if it is unlimited.
pub fn lifetime_ms(md: &MQMD) -> Result<Option<u64>, BadField> {
    match md.Expiry {
        MQEI_UNLIMITED => Ok(None),
        tenths @ 1.. => Ok(Some(u64::from(tenths.cast_unsigned()) * 100)),
        _ => Err(bad_field(MQRC_EXPIRY_ERROR, "Expiry must be greater than 0, or MQEI_UNLIMITED")),
    }
}

/// Returns `None` if a name is not valid, and `Some(None)` if the queue's name is blank.
pub(crate) fn address(queue: &Text<48>, manager: &Text<48>) -> Option<Option<Address>> {
    let queue = queue.parse().ok()?;
    let manager = manager.parse().ok()?;
    Some(queue.map(|queue| Address { queue, manager }))
}

/// Converts a count to an MQLONG, saturating at `i32::MAX`.
pub fn clamped(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// Formats milliseconds since 1970 as PutDate and PutTime: in UTC, to a hundredth of a second.
pub(crate) fn date_and_time(ms: Option<u64>) -> (Text<8>, Text<8>) {
    let mut digits = ms.map(timestamp).unwrap_or_default();
    digits.retain(|c| c.is_ascii_digit());
    (Text::new(&digits), Text::from_option(digits.get(8..)))
}

fn put_time(md: &MQMD) -> Option<u64> {
    let date = md.PutDate.get();
    let time = md.PutTime.get();
    let year = date.get(..4)?;
    let month = date.get(4..6)?;
    let day = date.get(6..)?;
    let hour = time.get(..2)?;
    let minute = time.get(2..4)?;
    let second = time.get(4..6)?;
    let text = format!("{year}-{month}-{day}T{hour}:{minute}:{second}.{}0Z", time.get(6..)?);
    let since = humantime::parse_rfc3339(&text).ok()?.duration_since(UNIX_EPOCH).ok()?;
    since.as_millis().try_into().ok()
}

fn apply_if_changed<F: PartialEq, T>(before: F, after: F, into: &mut T, read: impl FnOnce(F) -> T) {
    if before != after {
        *into = read(after);
    }
}

fn apply_group(
    before: &MQMD,
    after: &MQMD,
    headers: &mut Headers,
    ids: &Ids,
) -> Result<(), BadField> {
    const IN_GROUP: i32 = MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP;
    // MQMF_SEGMENTATION_ALLOWED only permits segments and never requires them, so it is ignored.
    if after.MsgFlags & !(IN_GROUP | MQMF_SEGMENTATION_ALLOWED) != 0 {
        return Err(bad_field(
            MQRC_MSG_FLAGS_ERROR,
            "MsgFlags has a flag that is not supported: either an unknown flag, or a flag that \
             marks the message as a segment",
        ));
    }
    if after.Offset != 0 {
        return Err(bad_field(
            MQRC_OFFSET_ERROR,
            "Offset must be 0, because segmented messages are not supported",
        ));
    }
    let group = |md: &MQMD| (md.MsgFlags & IN_GROUP != 0).then_some(md.GroupId);
    apply_if_changed(group(before), group(after), &mut headers.group, |id| ids.decode(&id?));
    apply_if_changed(before.MsgFlags, after.MsgFlags, &mut headers.last_in_group, |flags| {
        flags & MQMF_LAST_MSG_IN_GROUP != 0
    });
    if before.MsgSeqNumber != after.MsgSeqNumber
        || (group(before).is_none() && group(after).is_some())
    {
        let sequence = u64::try_from(after.MsgSeqNumber).ok().filter(|&number| number > 0);
        let invalid = bad_field(MQRC_MSG_SEQ_NUMBER_ERROR, "MsgSeqNumber must be at least 1");
        headers.sequence = Some(sequence.ok_or(invalid)?);
    }
    Ok(())
}

fn apply_context(before: &MQMD, after: &MQMD, context: &mut Context) -> Result<(), BadField> {
    apply_if_changed(before.UserIdentifier, after.UserIdentifier, &mut context.user, |field| {
        field.unless_blank()
    });
    apply_if_changed(
        before.AccountingToken,
        after.AccountingToken,
        &mut context.accounting_token,
        |token| (token != [0; 32]).then(|| token.to_vec().into()),
    );
    apply_if_changed(
        before.ApplIdentityData,
        after.ApplIdentityData,
        &mut context.identity_data,
        |field| field.unless_blank(),
    );
    apply_if_changed(
        before.PutApplType,
        after.PutApplType,
        &mut context.application_type,
        |number| {
            let known = APPLICATION_TYPES.iter().find(|(_, known)| *known == number);
            let name = known.map_or(number.to_string(), |(name, _)| name.to_string());
            (number != MQAT_NO_CONTEXT).then_some(name)
        },
    );
    apply_if_changed(before.PutApplName, after.PutApplName, &mut context.application, |field| {
        field.unless_blank()
    });
    apply_if_changed(
        before.ApplOriginData,
        after.ApplOriginData,
        &mut context.origin_data,
        |field| field.unless_blank(),
    );
    if (before.PutDate, before.PutTime) != (after.PutDate, after.PutTime) {
        context.put_time = put_time(after);
        if context.put_time.is_none() && !(after.PutDate.is_blank() && after.PutTime.is_blank()) {
            return Err(bad_field(
                MQRC_MD_ERROR,
                "PutDate or PutTime is not valid; use the form YYYYMMDD for PutDate, and HHMMSSTH \
                 for PutTime",
            ));
        }
    }
    Ok(())
}

/// Returns the MsgType that is stored in the headers, or else the one that they imply.
pub fn message_type(headers: &Headers) -> i32 {
    number_property(headers, MESSAGE_TYPE).unwrap_or(
        match (headers.message_type.as_deref(), &headers.reply_to) {
            (Some("report"), _) => MQMT_REPORT,
            (_, Some(_)) => MQMT_REQUEST,
            (_, None) => MQMT_DATAGRAM,
        },
    )
}

pub fn set_message_type(headers: &mut Headers, number: Option<i32>) {
    set_number_property(headers, MESSAGE_TYPE, number);
}

fn number_property(headers: &Headers, name: &str) -> Option<i32> {
    match *headers.property(name)? {
        Value::I32(number) => Some(number),
        Value::I64(number) => number.try_into().ok(),
        _ => None,
    }
}

fn set_number_property(headers: &mut Headers, name: &str, number: Option<i32>) {
    match number {
        Some(number) => headers.set_property(name.into(), number.into()),
        None => headers.properties.retain(|(known, _)| known != name),
    }
}
