//! MQINQ.

use super::Connection;
use super::connection::{MAX_OBJECTS, garbled};
use super::failure::{Outcome, failed, require, warning};
use super::open::Target;
use xmitq_core::message::{Address, MAX_BODY, Name};
use xmitq_core::wire::command::MAX_LEASES;
use xmitq_core::wire::inquiry::{AgentFacts, Facts, Inquiry, QueueFacts, Shape};
use xmitq_ibm_structures::descriptor::{UTF_8, clamped};
use xmitq_ibm_structures::*;

/// IBM's highest depth, for a queue with no limit.
const ENDLESS: i32 = 999_999_999;

enum Attribute {
    Number(Option<i32>),
    /// With the length of its field. None, here too, for a queue of a type that lacks it.
    Text(usize, Option<String>),
}

fn name(name: Option<&Name>) -> Attribute {
    Attribute::Text(48, Some(name.map(Name::to_string).unwrap_or_default()))
}

impl Connection {
    /// Returns the numbers and the characters, and a warning if some do not apply.
    pub fn inquire(
        &mut self,
        handle: i32,
        selectors: &[i32],
    ) -> Outcome<(Vec<i32>, Vec<u8>, Outcome)> {
        let object = self.objects.get(handle)?;
        require(
            object.has(MQOO_INQUIRE),
            MQRC_NOT_OPEN_FOR_INQUIRE,
            "it is not open for inquiries",
        )?;
        let queue = if let Target::Queue { address, .. } = &object.target {
            Some(address.clone())
        } else {
            None
        };
        let queue = queue
            .map(|address| Ok::<_, super::Failure>((self.queue_facts(&address, 0)?, address)))
            .transpose()?;
        let Facts::Agent(agent) = self.line.inquire(Inquiry::Agent)? else { return Err(garbled()) };
        let (mut numbers, mut characters, mut all_apply) = (Vec::new(), Vec::new(), true);
        for &selector in selectors {
            let attribute = match &queue {
                Some((facts, address)) => of_queue(selector, address, facts, &agent),
                None => of_manager(selector, &agent),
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
        let lacking =
            || warning(MQRC_SELECTOR_NOT_FOR_TYPE, "a queue of this type lacks an attribute");
        Ok((numbers, characters, all_apply.then_some(()).ok_or_else(lacking)))
    }
}

fn of_manager(selector: i32, agent: &AgentFacts) -> Option<Attribute> {
    Some(Attribute::Number(Some(match selector {
        MQCA_Q_MGR_NAME => return Some(name(Some(&agent.name))),
        MQCA_DEAD_LETTER_Q_NAME => return Some(name(agent.dead_letter_queue.as_ref())),
        MQCA_DEF_XMIT_Q_NAME => return Some(name(agent.default_transmission_queue.as_ref())),
        MQCA_Q_MGR_DESC => return Some(Attribute::Text(64, Some(String::new()))),
        MQIA_CODED_CHAR_SET_ID => UTF_8,
        MQIA_MAX_MSG_LENGTH => clamped(MAX_BODY),
        MQIA_MAX_PRIORITY => 9,
        MQIA_MAX_HANDLES => clamped(MAX_OBJECTS),
        MQIA_MAX_UNCOMMITTED_MSGS => clamped(MAX_LEASES),
        MQIA_SYNCPOINT => MQSP_AVAILABLE,
        MQIA_DIST_LISTS => MQDL_NOT_SUPPORTED,
        _ => return None,
    })))
}

fn of_queue(
    selector: i32,
    address: &Address,
    facts: &QueueFacts,
    agent: &AgentFacts,
) -> Option<Attribute> {
    let QueueFacts { shape, resolved, status, max_message_size, max_deliveries, .. } = facts;
    let (base, through) = match shape {
        Shape::Alias(base) => (Some(base), None),
        Shape::Remote(through) => (None, Some(through)),
        _ => (None, None),
    };
    let (is_local, is_remote) = (base.or(through).is_none(), through.is_some());
    let local = |number: i32| Attribute::Number(is_local.then_some(number));
    let only_if = |applies, it| if applies { name(it) } else { Attribute::Text(48, None) };
    Some(match selector {
        MQCA_Q_NAME => name(Some(&address.queue)),
        MQCA_Q_DESC => Attribute::Text(64, Some(String::new())),
        MQCA_BASE_Q_NAME => only_if(base.is_some(), base),
        MQCA_REMOTE_Q_NAME => only_if(is_remote, Some(&resolved.queue)),
        MQCA_REMOTE_Q_MGR_NAME => only_if(is_remote, resolved.manager.as_ref()),
        MQCA_XMIT_Q_NAME => only_if(is_remote, through),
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
        MQIA_MAX_Q_DEPTH => local(status.max_depth.map_or(ENDLESS, clamped)),
        MQIA_MAX_MSG_LENGTH => local(clamped(*max_message_size)),
        MQIA_OPEN_INPUT_COUNT => local(clamped(status.consumers)),
        MQIA_BACKOUT_THRESHOLD => local(max_deliveries.map_or(0, clamped)),
        MQIA_USAGE => {
            local(if *shape == Shape::Transmission { MQUS_TRANSMISSION } else { MQUS_NORMAL })
        }
        MQIA_DEFINITION_TYPE if *shape == Shape::Temporary => local(MQQDT_TEMPORARY_DYNAMIC),
        MQIA_DEFINITION_TYPE => local(MQQDT_PREDEFINED),
        MQIA_SHAREABILITY => local(MQQA_SHAREABLE),
        MQIA_DEF_INPUT_OPEN_OPTION => local(MQOO_INPUT_SHARED),
        MQIA_MSG_DELIVERY_SEQUENCE => local(MQMDS_PRIORITY),
        MQIA_TRIGGER_CONTROL => local(MQTC_OFF),
        _ => return None,
    })
}
