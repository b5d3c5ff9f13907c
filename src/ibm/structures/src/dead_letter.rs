//! Builds the MQDLH header that IBM's programs expect before a dead letter's body.

use crate::constants::*;
use crate::descriptor::{DataFormat, date_and_time};
use crate::structures::MQDLH;
use crate::{Text, reasons};
use xmitq_core::message::{Envelope, Name};

pub const FORMAT: &str = "MQDEAD";

/// Returns the header if the message is a dead letter. `data_format` describes the message's body,
/// and `manager` is the agent that holds the message.
pub fn header(envelope: &Envelope, data_format: DataFormat, manager: &Name) -> Option<MQDLH> {
    let dead = envelope.dead_letter.as_ref()?;
    let to = envelope.destination.as_ref();
    let (date, time) = date_and_time(dead.time);
    Some(MQDLH {
        StrucId: Text::new("DLH"),
        Version: 1,
        Reason: reasons::code_for_refusal(&dead.why),
        DestQName: Text::from_option(to.map(|to| &to.queue)),
        DestQMgrName: Text::from_option(to.and_then(|to| to.or_manager(manager).manager)),
        Encoding: data_format.encoding,
        CodedCharSetId: data_format.ccsid,
        Format: data_format.format,
        PutApplType: MQAT_QMGR,
        PutApplName: Text::new(manager.as_str()),
        PutDate: date,
        PutTime: time,
    })
}
