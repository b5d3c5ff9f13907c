//! Implements MQSUB.

use crate::connection::Connection;
use crate::failure::{Failure, Outcome, check_options, failed, require, unexpected_reply};
use crate::object::{Object, Target, VariableStrings};
use crate::open::selector;
use xmitq_client::inbox::Inbox;
use xmitq_core::config::check_subscription_name;
use xmitq_core::message::{Address, TopicPattern};
use xmitq_core::wire::command::{ReadFrom, Subscribe};
use xmitq_core::wire::inquiry::{Inquiry, InquiryResponse};
use xmitq_ibm_structures::*;

const ACTIONS: i32 = MQSO_CREATE | MQSO_RESUME | MQSO_ALTER;
const CHOICES: i32 = MQSO_DURABLE | MQSO_MANAGED | MQSO_NEW_PUBLICATIONS_ONLY;
/// These options ask for what xmitq does anyway.
const ALWAYS_SATISFIED: i32 = MQSO_FAIL_IF_QUIESCING
    | MQSO_FIXED_USERID
    | MQSO_WILDCARD_TOPIC
    | MQSO_NO_MULTICAST
    | MQSO_NO_READ_AHEAD;

impl Connection {
    /// Returns the subscription's handle. `queue` is the handle of the queue that publications go
    /// to. For a managed subscription, this call sets it.
    pub fn subscribe(
        &mut self,
        sd: &mut MQSD,
        strings: &mut VariableStrings,
        queue: &mut i32,
    ) -> Outcome<i32> {
        check_descriptor(sd)?;
        self.objects.check_room(2)?;
        let requested = match (self.find_subscription(sd, strings)?, sd.Options & ACTIONS) {
            (None, actions) if actions & MQSO_CREATE != 0 => {
                self.requested_subscription(sd, strings, *queue)?
            }
            (None, _) => {
                return Err(failed(
                    MQRC_NO_SUBSCRIPTION,
                    "no subscription has the name in SubName; to create the subscription, add \
                     MQSO_CREATE",
                ));
            }
            (Some(_), MQSO_CREATE) => {
                return Err(failed(
                    MQRC_SUB_ALREADY_EXISTS,
                    "a subscription with the name in SubName already exists; to use it, add \
                     MQSO_RESUME",
                ));
            }
            (Some(existing), actions) if actions & MQSO_ALTER != 0 => {
                check_unaltered(existing, &self.requested_subscription(sd, strings, *queue)?)?
            }
            (Some(existing), _) => self.check_resumed(existing, sd, *queue)?,
        };
        strings.resolved = Some(requested.topic.to_string());
        let is_managed = requested.queue.is_none();
        let durable_name = requested.name.clone().filter(|_| requested.durable);
        let reader = self
            .blocking
            .wait(Inbox::open(&self.blocking.client.link, ReadFrom::Topic(requested)))
            .map_err(|why| {
                Failure::from(why)
                    .refine(MQRC_OBJECT_IN_USE, MQRC_SUBSCRIPTION_IN_USE)
                    .refine(MQRC_Q_TYPE_ERROR, MQRC_INVALID_DESTINATION)
            });
        let mut reader = Some(reader?);
        let mut temporary = None;
        if is_managed {
            let managed = Object::new(MQOO_INPUT_SHARED | MQOO_SAVE_ALL_CONTEXT, Target::Managed);
            *queue = self.objects.add(Object { reader: reader.take(), ..managed });
        } else if let Ok(object) = self.objects.get(*queue) {
            temporary.clone_from(&object.temporary);
        }
        // A program passes SubCorrelId to MQGET as the CorrelId. Zeros match every publication,
        // whatever its own correlation id is.
        sd.SubCorrelId = [0; 24];
        let target = Target::Subscription { durable_name, managed: is_managed.then_some(*queue) };
        Ok(self.objects.add(Object { reader, temporary, ..Object::new(0, target) }))
    }

    fn find_subscription(
        &self,
        sd: &MQSD,
        VariableStrings { subscription, .. }: &VariableStrings,
    ) -> Outcome<Option<Subscribe>> {
        if subscription.is_empty()
            && sd.Options & MQSO_DURABLE == 0
            && sd.Options & MQSO_CREATE != 0
        {
            return Ok(None);
        }
        check_subscription_name(subscription).map_err(|why| failed(MQRC_SUB_NAME_ERROR, why))?;
        match self.blocking.inquire(Inquiry::Subscription(subscription.clone())) {
            Ok(InquiryResponse::Subscription(existing)) => Ok(Some(existing)),
            Ok(_) => Err(unexpected_reply()),
            Err(failure) if failure.reason == MQRC_NO_SUBSCRIPTION => Ok(None),
            Err(failure) => Err(failure
                .refine(MQRC_NOT_AUTHORIZED, MQRC_IDENTITY_MISMATCH)
                .refine(MQRC_Q_TYPE_ERROR, MQRC_SUB_NAME_ERROR)),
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

    /// A program that resumes need not name the destination, but it may not name a different one.
    fn check_resumed(&mut self, existing: Subscribe, sd: &MQSD, queue: i32) -> Outcome<Subscribe> {
        let is_same = match sd.Options & MQSO_MANAGED {
            0 => {
                existing.queue.is_none()
                    || self.destination(queue).is_none_or(|to| existing.queue == Some(to))
            }
            _ => existing.queue.is_none(),
        };
        require(
            is_same,
            MQRC_INVALID_DESTINATION,
            "the existing subscription delivers to a different queue from the one that this call \
             asks for",
        )?;
        Ok(existing)
    }

    fn requested_subscription(
        &mut self,
        sd: &MQSD,
        strings: &mut VariableStrings,
        queue: i32,
    ) -> Outcome<Subscribe> {
        let topic = self.resolve_topic(&sd.ObjectName, strings, false)?.parse::<TopicPattern>();
        let topic = topic.map_err(|why| failed(MQRC_TOPIC_STRING_ERROR, why.to_string()))?;
        let missing = || {
            failed(
                MQRC_HOBJ_ERROR,
                "Hobj is not the handle of an open queue; pass the handle of the queue that should \
                 receive the publications, or use MQSO_MANAGED",
            )
        };
        let queue = if sd.Options & MQSO_MANAGED == 0 {
            Some(self.destination(queue).ok_or_else(missing)?)
        } else {
            None
        };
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
    check_options(sd.Options, ACTIONS | CHOICES | ALWAYS_SATISFIED, &[MQSO_RESUME | MQSO_ALTER])?;
    require(
        sd.Options & ACTIONS != 0,
        MQRC_OPTIONS_ERROR,
        "the options must include MQSO_CREATE, MQSO_RESUME or MQSO_ALTER",
    )?;
    require(
        sd.SubExpiry == MQEI_UNLIMITED,
        MQRC_EXPIRY_ERROR,
        "subscription expiry is not supported; leave SubExpiry as MQEI_UNLIMITED",
    )?;
    require(
        sd.SubUserData.VSLength == 0,
        MQRC_SUB_USER_DATA_ERROR,
        "SubUserData is not supported; leave it empty",
    )?;
    let is_as_published =
        [MQPRI_PRIORITY_AS_PUBLISHED, MQPRI_PRIORITY_AS_Q_DEF].contains(&sd.PubPriority);
    require(
        is_as_published,
        MQRC_PRIORITY_ERROR,
        "a subscription cannot change the priority of publications; leave PubPriority as \
         MQPRI_PRIORITY_AS_PUBLISHED",
    )?;
    require(
        [0, 1].contains(&sd.SubLevel),
        MQRC_SD_ERROR,
        "subscription levels are not supported; leave SubLevel at its default of 1",
    )
}

/// MQSO_ALTER is accepted only if it changes nothing.
fn check_unaltered(existing: Subscribe, requested: &Subscribe) -> Outcome<Subscribe> {
    let detail = "an existing subscription cannot be changed; remove it, and create it again";
    require(existing.topic == requested.topic, MQRC_TOPIC_NOT_ALTERABLE, detail)?;
    require(existing.selector == requested.selector, MQRC_SELECTOR_NOT_ALTERABLE, detail)?;
    require(existing.durable == requested.durable, MQRC_DURABILITY_NOT_ALTERABLE, detail)?;
    require(existing.queue == requested.queue, MQRC_INVALID_DESTINATION, detail)?;
    Ok(existing)
}
