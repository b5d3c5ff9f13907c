//! Implements MQINQ.

use crate::connection::Connection;
use crate::failure::{Outcome, failed, require, unexpected_reply, warning};
use crate::object::{MAX_OBJECTS, Target};
use xmitq_core::message::{Address, MAX_BODY, Name};
use xmitq_core::wire::command::MAX_LEASES;
use xmitq_core::wire::inquiry::{AgentInfo, Inquiry, InquiryResponse, QueueInfo, QueueType};
use xmitq_ibm_structures::descriptor::{UTF_8, clamped};
use xmitq_ibm_structures::*;

/// The highest depth that IBM MQ allows, which is reported for a queue with no limit.
const UNLIMITED: i32 = 999_999_999;

/// The value of an attribute. `None` means that it does not apply to this type of queue.
enum Attribute {
    Number(Option<i32>),
    /// The `usize` is the length of the attribute's field, to which the text is padded.
    Text(usize, Option<String>),
}

fn name_attribute(name: Option<&Name>) -> Attribute {
    Attribute::Text(48, Some(name.map(Name::to_string).unwrap_or_default()))
}

impl Connection {
    /// Returns the integer attributes, the character attributes, and a warning if some do not
    /// apply.
    pub fn inquire(
        &mut self,
        handle: i32,
        selectors: &[i32],
    ) -> Outcome<(Vec<i32>, Vec<u8>, Outcome)> {
        let object = self.objects.get(handle)?;
        require(
            object.has_option(MQOO_INQUIRE),
            MQRC_NOT_OPEN_FOR_INQUIRE,
            "cannot read the object's attributes, because the object was not opened with \
             MQOO_INQUIRE",
        )?;
        let queue = match object.target.clone() {
            Target::Queue { address, .. } => Some((self.queue_info(&address, 0)?, address)),
            _ => None,
        };
        let InquiryResponse::Agent(agent) = self.blocking.inquire(Inquiry::Agent)? else {
            return Err(unexpected_reply());
        };
        let mut numbers = Vec::new();
        let mut characters = Vec::new();
        let mut all_apply = true;
        for &selector in selectors {
            let attribute = match &queue {
                Some((info, address)) => queue_attribute(selector, address, info, &agent),
                None => manager_attribute(selector, &agent),
            };
            let unknown = || {
                failed(
                    MQRC_SELECTOR_ERROR,
                    format!("the selector {selector} is not supported for this object"),
                )
            };
            match attribute.ok_or_else(unknown)? {
                Attribute::Number(number) => {
                    all_apply &= number.is_some();
                    numbers.push(number.unwrap_or(MQIAV_NOT_APPLICABLE));
                }
                Attribute::Text(len, text) => {
                    all_apply &= text.is_some();
                    characters.extend(
                        text.map_or("*".repeat(len), |text| format!("{text:len$}")).bytes(),
                    );
                }
            }
        }
        let outcome = if all_apply {
            Ok(())
        } else {
            Err(warning(
                MQRC_SELECTOR_NOT_FOR_TYPE,
                "at least one of the requested attributes does not apply to this type of queue",
            ))
        };
        Ok((numbers, characters, outcome))
    }
}

fn manager_attribute(selector: i32, agent: &AgentInfo) -> Option<Attribute> {
    let number = match selector {
        MQCA_Q_MGR_NAME => return Some(name_attribute(Some(&agent.name))),
        MQCA_DEAD_LETTER_Q_NAME => return Some(name_attribute(agent.dead_letter_queue.as_ref())),
        MQCA_DEF_XMIT_Q_NAME => {
            return Some(name_attribute(agent.default_transmission_queue.as_ref()));
        }
        MQCA_Q_MGR_DESC => return Some(Attribute::Text(64, Some(String::new()))),
        MQIA_CODED_CHAR_SET_ID => UTF_8,
        MQIA_MAX_MSG_LENGTH => clamped(MAX_BODY),
        MQIA_MAX_PRIORITY => 9,
        MQIA_MAX_HANDLES => clamped(MAX_OBJECTS),
        MQIA_MAX_UNCOMMITTED_MSGS => clamped(MAX_LEASES),
        MQIA_SYNCPOINT => MQSP_AVAILABLE,
        MQIA_DIST_LISTS => MQDL_NOT_SUPPORTED,
        _ => return None,
    };
    Some(Attribute::Number(Some(number)))
}

fn queue_attribute(
    selector: i32,
    address: &Address,
    info: &QueueInfo,
    agent: &AgentInfo,
) -> Option<Attribute> {
    let QueueInfo { queue_type, resolved, status, max_message_size, max_deliveries, .. } = info;
    let (base, xmit_queue) = match queue_type {
        QueueType::Alias(base) => (Some(base), None),
        QueueType::Remote(xmit_queue) => (None, Some(xmit_queue)),
        _ => (None, None),
    };
    let is_local = base.or(xmit_queue).is_none();
    let is_remote = xmit_queue.is_some();
    let local = |number: i32| Attribute::Number(is_local.then_some(number));
    let only_if =
        |applies, value| if applies { name_attribute(value) } else { Attribute::Text(48, None) };
    Some(match selector {
        MQCA_Q_NAME => name_attribute(Some(&address.queue)),
        MQCA_Q_DESC => Attribute::Text(64, Some(String::new())),
        MQCA_BASE_Q_NAME => only_if(base.is_some(), base),
        MQCA_REMOTE_Q_NAME => only_if(is_remote, Some(&resolved.queue)),
        MQCA_REMOTE_Q_MGR_NAME => only_if(is_remote, resolved.manager.as_ref()),
        MQCA_XMIT_Q_NAME => only_if(is_remote, xmit_queue),
        MQCA_BACKOUT_REQ_Q_NAME => {
            only_if(is_local, max_deliveries.and(agent.dead_letter_queue.as_ref()))
        }
        MQIA_Q_TYPE if is_local => local(MQQT_LOCAL),
        MQIA_Q_TYPE => Attribute::Number(Some(if is_remote { MQQT_REMOTE } else { MQQT_ALIAS })),
        MQIA_INHIBIT_PUT => Attribute::Number(Some(status.put_inhibited.into())),
        MQIA_INHIBIT_GET => Attribute::Number((!is_remote).then_some(status.get_inhibited.into())),
        MQIA_DEF_PERSISTENCE => Attribute::Number(Some(MQPER_PERSISTENT)),
        MQIA_DEF_PRIORITY => Attribute::Number(Some(0)),
        MQIA_CURRENT_Q_DEPTH => local(clamped(status.depth)),
        MQIA_MAX_Q_DEPTH => local(status.max_depth.map_or(UNLIMITED, clamped)),
        MQIA_MAX_MSG_LENGTH => local(clamped(*max_message_size)),
        MQIA_OPEN_INPUT_COUNT => local(clamped(status.consumers)),
        MQIA_BACKOUT_THRESHOLD => local(max_deliveries.map_or(0, clamped)),
        MQIA_USAGE => local(if *queue_type == QueueType::Transmission {
            MQUS_TRANSMISSION
        } else {
            MQUS_NORMAL
        }),
        MQIA_DEFINITION_TYPE if *queue_type == QueueType::Temporary => {
            local(MQQDT_TEMPORARY_DYNAMIC)
        }
        MQIA_DEFINITION_TYPE => local(MQQDT_PREDEFINED),
        MQIA_SHAREABILITY => local(MQQA_SHAREABLE),
        MQIA_DEF_INPUT_OPEN_OPTION => local(MQOO_INPUT_SHARED),
        MQIA_MSG_DELIVERY_SEQUENCE => local(MQMDS_PRIORITY),
        MQIA_TRIGGER_CONTROL => local(MQTC_OFF),
        _ => return None,
    })
}
