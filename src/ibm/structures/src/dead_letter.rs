//! Builds the MQDLH header that IBM's programs expect before a dead letter's body.

use crate::constants::*;
use crate::descriptor::{DataFormat, date_and_time};
use crate::structures::MQDLH;
use crate::{Text, reasons};
use xmitq_core::message::{Envelope, Name};

pub const FORMAT: &str = "MQDEAD";

/// Returns the header if the message is a dead letter. `form` describes its body, and `manager` is
/// the agent that holds it.
pub fn header(envelope: &Envelope, form: DataFormat, manager: &Name) -> Option<MQDLH> {
    let dead = envelope.dead_letter.as_ref()?;
    let to = envelope.destination.as_ref();
    let (date, time) = date_and_time(dead.time);
    Some(MQDLH {
        StrucId: Text::of("DLH"),
        Version: 1,
        Reason: reasons::of_refusal(&dead.why),
        DestQName: Text::of_any(to.map(|to| &to.queue)),
        DestQMgrName: Text::of_any(to.and_then(|to| to.or_manager(manager).manager)),
        Encoding: form.encoding,
        CodedCharSetId: form.ccsid,
        Format: form.format,
        PutApplType: MQAT_QMGR,
        PutApplName: Text::of(manager.as_str()),
        PutDate: date,
        PutTime: time,
    })
}
