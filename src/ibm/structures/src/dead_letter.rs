//! The header that IBM's programs expect before a dead letter's body.

use super::descriptor::{Form, date_and_time};
use super::*;
use xmitq_core::message::{Envelope, Name};

pub const FORMAT: &str = "MQDEAD";

/// None unless it is a dead letter. `form` is that of its body, and `manager` has it.
pub fn header(envelope: &Envelope, form: Form, manager: &Name) -> Option<MQDLH> {
    let (dead, to) = (envelope.dead_letter.as_ref()?, envelope.destination.as_ref());
    let (date, time) = date_and_time(dead.time);
    Some(MQDLH {
        StrucId: Text::of("DLH"),
        Version: 1,
        Reason: reasons::of_refusal(&dead.why),
        DestQName: Text::of_any(to.map(|to| &to.queue)),
        DestQMgrName: Text::of_any(to.and_then(|to| to.on(manager).manager)),
        Encoding: form.encoding,
        CodedCharSetId: form.ccsid,
        Format: form.format,
        PutApplType: MQAT_QMGR,
        PutApplName: Text::of(manager.as_str()),
        PutDate: date,
        PutTime: time,
    })
}
