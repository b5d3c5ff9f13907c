//! MQSUB.

use super::connection::garbled;
use super::failure::{Failure, Outcome, check_options, failed, require};
use super::open::{Object, Target, selector};
use super::{Connection, Strings};
use xmitq_client::inbox::Inbox;
use xmitq_core::config::check_subscription_name;
use xmitq_core::message::{Address, TopicPattern};
use xmitq_core::wire::command::{ReadFrom, Subscribe};
use xmitq_core::wire::inquiry::{Facts, Inquiry};
use xmitq_ibm_structures::*;

const ACTIONS: i32 = MQSO_CREATE | MQSO_RESUME | MQSO_ALTER;
const CHOICES: i32 = MQSO_DURABLE | MQSO_MANAGED | MQSO_NEW_PUBLICATIONS_ONLY;
/// Each asks for what is so in any case.
const GRANTED: i32 = MQSO_FAIL_IF_QUIESCING
    | MQSO_FIXED_USERID
    | MQSO_WILDCARD_TOPIC
    | MQSO_NO_MULTICAST
    | MQSO_NO_READ_AHEAD;

impl Connection {
    /// `queue` is where publications go. It is set if they are managed. Returns the subscription's handle.
    pub fn subscribe(
        &mut self,
        sd: &mut MQSD,
        strings: &mut Strings,
        queue: &mut i32,
    ) -> Outcome<i32> {
        check_descriptor(sd)?;
        self.objects.check_room(2)?;
        let asked = match (self.known(sd, strings)?, sd.Options & ACTIONS) {
            (None, actions) if actions & MQSO_CREATE != 0 => self.asked(sd, strings, *queue)?,
            (None, _) => return Err(failed(MQRC_NO_SUBSCRIPTION, "no subscription has that name")),
            (Some(_), MQSO_CREATE) => {
                return Err(failed(MQRC_SUB_ALREADY_EXISTS, "a subscription has that name"));
            }
            (Some(known), actions) if actions & MQSO_ALTER != 0 => {
                check_same(known, &self.asked(sd, strings, *queue)?)?
            }
            (Some(known), _) => self.check_resumed(known, sd, *queue)?,
        };
        strings.resolved = Some(asked.topic.to_string());
        let (is_managed, durable_name) =
            (asked.queue.is_none(), asked.name.clone().filter(|_| asked.durable));
        let reader = self
            .line
            .wait(Inbox::open(&self.line.client.link, ReadFrom::Topic(asked)))
            .map_err(|why| {
                Failure::from(why)
                    .or(MQRC_OBJECT_IN_USE, MQRC_SUBSCRIPTION_IN_USE)
                    .or(MQRC_Q_TYPE_ERROR, MQRC_INVALID_DESTINATION)
            });
        let (mut reader, mut temporary) = (Some(reader?), None);
        if is_managed {
            let managed = Object::new(MQOO_INPUT_SHARED | MQOO_SAVE_ALL_CONTEXT, Target::Managed);
            *queue = self.objects.add(Object { reader: reader.take(), ..managed });
        } else if let Ok(object) = self.objects.get(*queue) {
            temporary.clone_from(&object.temporary);
        }
        // Every publication matches this, whatever its own correlation id is.
        sd.SubCorrelId = [0; 24];
        let target = Target::Subscription { durable_name, managed: is_managed.then_some(*queue) };
        Ok(self.objects.add(Object { reader, temporary, ..Object::new(0, target) }))
    }

    fn known(
        &self,
        sd: &MQSD,
        Strings { subscription, .. }: &Strings,
    ) -> Outcome<Option<Subscribe>> {
        if subscription.is_empty()
            && sd.Options & MQSO_DURABLE == 0
            && sd.Options & MQSO_CREATE != 0
        {
            return Ok(None);
        }
        check_subscription_name(subscription).map_err(|why| failed(MQRC_SUB_NAME_ERROR, why))?;
        match self.line.inquire(Inquiry::Subscription(subscription.clone())) {
            Ok(Facts::Subscription(known)) => Ok(Some(known)),
            Ok(_) => Err(garbled()),
            Err(failure) if failure.reason == MQRC_NO_SUBSCRIPTION => Ok(None),
            Err(failure) => Err(failure
                .or(MQRC_NOT_AUTHORIZED, MQRC_IDENTITY_MISMATCH)
                .or(MQRC_Q_TYPE_ERROR, MQRC_SUB_NAME_ERROR)),
        }
    }

    fn destination(&mut self, queue: i32) -> Option<Address> {
        let Target::Queue { address, resolved } = &self.objects.get(queue).ok()?.target else {
            return None;
        };
        let is_temporary = address.queue.dynamic_kind().is_some()
            && resolved.manager.as_ref() == Some(&self.agent.name);
        Some(if is_temporary { address.queue.clone().into() } else { address.clone() })
    }

    /// The program need not say where it delivers to, but may not expect another place.
    fn check_resumed(&mut self, known: Subscribe, sd: &MQSD, queue: i32) -> Outcome<Subscribe> {
        let is_same = match sd.Options & MQSO_MANAGED {
            0 => {
                known.queue.is_none()
                    || self.destination(queue).is_none_or(|to| known.queue == Some(to))
            }
            _ => known.queue.is_none(),
        };
        require(is_same, MQRC_INVALID_DESTINATION, "the subscription delivers to another queue")
            .map(|()| known)
    }

    fn asked(&mut self, sd: &MQSD, strings: &mut Strings, queue: i32) -> Outcome<Subscribe> {
        let topic = self.topic(&sd.ObjectName, strings, false)?.parse::<TopicPattern>();
        let topic = topic.map_err(|why| failed(MQRC_TOPIC_STRING_ERROR, why.to_string()))?;
        let lacking =
            || failed(MQRC_HOBJ_ERROR, "without MQSO_MANAGED, Hobj must be an open queue");
        let queue = (sd.Options & MQSO_MANAGED == 0)
            .then(|| self.destination(queue).ok_or_else(lacking))
            .transpose()?;
        Ok(Subscribe {
            name: Some(strings.subscription.clone()).filter(|name| !name.is_empty()),
            selector: selector(strings)?,
            durable: sd.Options & MQSO_DURABLE != 0,
            new_only: sd.Options & MQSO_NEW_PUBLICATIONS_ONLY != 0,
            queue,
            ..topic.into()
        })
    }
}

fn check_descriptor(sd: &MQSD) -> Outcome {
    check_options(sd.Options, ACTIONS | CHOICES | GRANTED, &[MQSO_RESUME | MQSO_ALTER])?;
    require(
        sd.Options & ACTIONS != 0,
        MQRC_OPTIONS_ERROR,
        "it needs MQSO_CREATE, MQSO_RESUME or MQSO_ALTER",
    )?;
    require(sd.SubExpiry == MQEI_UNLIMITED, MQRC_EXPIRY_ERROR, "SubExpiry is not supported")?;
    require(
        sd.SubUserData.VSLength == 0,
        MQRC_SUB_USER_DATA_ERROR,
        "SubUserData is not supported",
    )?;
    let is_as_published =
        [MQPRI_PRIORITY_AS_PUBLISHED, MQPRI_PRIORITY_AS_Q_DEF].contains(&sd.PubPriority);
    require(is_as_published, MQRC_PRIORITY_ERROR, "a publication keeps its priority")?;
    require([0, 1].contains(&sd.SubLevel), MQRC_SD_ERROR, "SubLevel is not supported")
}

/// MQSO_ALTER is taken only if it changes nothing.
fn check_same(known: Subscribe, asked: &Subscribe) -> Outcome<Subscribe> {
    let detail = "a subscription cannot be changed; remove it, and make it again";
    require(known.topic == asked.topic, MQRC_TOPIC_NOT_ALTERABLE, detail)?;
    require(known.selector == asked.selector, MQRC_SELECTOR_NOT_ALTERABLE, detail)?;
    require(known.durable == asked.durable, MQRC_DURABILITY_NOT_ALTERABLE, detail)?;
    require(known.queue == asked.queue, MQRC_INVALID_DESTINATION, detail).map(|()| known)
}
