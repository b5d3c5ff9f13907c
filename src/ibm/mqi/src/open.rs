//! Implements MQOPEN and MQCLOSE.

use crate::connection::Connection;
use crate::failure::{Failure, Outcome, check_options, failed, require, unexpected_reply};
use crate::object::{Object, Target, VariableStrings};
use std::sync::Arc;
use xmitq_client::inbox::Inbox;
use xmitq_core::message::{Address, Filter, Name, Selector, Topic};
use xmitq_core::wire::command::ReadFrom;
use xmitq_core::wire::inquiry::{Inquiry, InquiryResponse, QueueInfo, QueueType};
use xmitq_ibm_structures::*;

pub const INPUT: i32 = MQOO_INPUT_AS_Q_DEF | MQOO_INPUT_SHARED | MQOO_INPUT_EXCLUSIVE;
pub const CONTEXTS: i32 = MQOO_PASS_IDENTITY_CONTEXT
    | MQOO_PASS_ALL_CONTEXT
    | MQOO_SET_IDENTITY_CONTEXT
    | MQOO_SET_ALL_CONTEXT;
const ACCESS_MODES: i32 = INPUT | MQOO_BROWSE | MQOO_OUTPUT | MQOO_INQUIRE;
/// A name that resolves to a single queue satisfies each of these binding options.
const BINDINGS: i32 = MQOO_BIND_ON_OPEN | MQOO_BIND_NOT_FIXED | MQOO_BIND_ON_GROUP;
/// These options ask for what xmitq does anyway.
const ALWAYS_SATISFIED: i32 = MQOO_FAIL_IF_QUIESCING | MQOO_NO_READ_AHEAD | MQOO_NO_MULTICAST;

pub fn selector(strings: &VariableStrings) -> Outcome<Option<Selector>> {
    let text = Some(strings.selection.trim()).filter(|text| !text.is_empty());
    text.map(str::parse::<Selector>)
        .transpose()
        .map_err(|why| failed(MQRC_SELECTOR_SYNTAX_ERROR, why.to_string()))
}

fn parse_name(field: &Text<48>, reason: i32) -> Outcome<Option<Name>> {
    field.parse::<Name>().map_err(|why| failed(reason, why.to_string()))
}

impl Connection {
    pub fn open(
        &mut self,
        od: &mut MQOD,
        strings: &mut VariableStrings,
        options: i32,
    ) -> Outcome<i32> {
        self.objects.check_room(1)?;
        let object = self.resolve_object(od, strings, options)?;
        Ok(self.objects.add(object))
    }

    /// Resolves the descriptor to an object, without giving it a handle.
    pub(crate) fn resolve_object(
        &mut self,
        od: &mut MQOD,
        strings: &mut VariableStrings,
        options: i32,
    ) -> Outcome<Object> {
        check_options(
            options,
            ACCESS_MODES | CONTEXTS | BINDINGS | ALWAYS_SATISFIED | MQOO_SAVE_ALL_CONTEXT,
            &[INPUT, BINDINGS],
        )?;
        let needs =
            |dependent, prerequisites| options & dependent == 0 || options & prerequisites != 0;
        let is_consistent = options & ACCESS_MODES != 0
            && needs(CONTEXTS, MQOO_OUTPUT)
            && needs(MQOO_SAVE_ALL_CONTEXT, INPUT);
        require(
            is_consistent,
            MQRC_OPTIONS_ERROR,
            "an open option is missing; every open needs at least one of MQOO_INPUT_*, \
             MQOO_BROWSE, MQOO_OUTPUT and MQOO_INQUIRE; MQOO_SAVE_ALL_CONTEXT needs MQOO_INPUT_*; \
             the other context options need MQOO_OUTPUT",
        )?;
        require(
            od.RecsPresent == 0,
            MQRC_RECS_PRESENT_ERROR,
            "distribution lists are not supported; define an alias with several targets in the \
             agent's configuration instead",
        )?;
        let allow_only = |uses: i32| {
            require(
                options & ACCESS_MODES & !uses == 0,
                MQRC_OPTION_NOT_VALID_FOR_TYPE,
                "an option is not valid for this type of object; open a queue manager only with \
                 MQOO_INQUIRE, and a topic only with MQOO_OUTPUT",
            )
        };
        if options & CONTEXTS != 0 {
            // The inquiry fails unless the user may choose a message's context.
            self.blocking.inquire(Inquiry::Context)?;
        }
        let object = match od.ObjectType {
            MQOT_Q => self.open_queue(od, strings, options)?,
            MQOT_Q_MGR => {
                let is_this_manager = [od.ObjectName, od.ObjectQMgrName]
                    .iter()
                    .all(|name| name.is_blank() || name.get() == self.manager());
                require(
                    is_this_manager,
                    MQRC_UNKNOWN_OBJECT_Q_MGR,
                    "cannot open another queue manager; a program can open only the queue manager \
                     that it is connected to",
                )?;
                allow_only(MQOO_INQUIRE)?;
                Object::new(options, Target::Manager)
            }
            MQOT_TOPIC => {
                allow_only(MQOO_OUTPUT)?;
                let topic = self.resolve_topic(&od.ObjectName, strings, true)?.parse::<Topic>();
                let topic =
                    topic.map_err(|why| failed(MQRC_TOPIC_STRING_ERROR, why.to_string()))?;
                Object::new(options, Target::Topic(topic))
            }
            _ => {
                return Err(failed(
                    MQRC_OBJECT_TYPE_ERROR,
                    "ObjectType must be MQOT_Q, MQOT_TOPIC or MQOT_Q_MGR",
                ));
            }
        };
        (od.ResolvedQName, od.ResolvedQMgrName) = object.resolved_names();
        od.ResolvedType = od.ObjectType;
        od.KnownDestCount =
            i32::from(od.ObjectType == MQOT_Q && od.ResolvedQMgrName.get() == self.manager());
        od.UnknownDestCount = i32::from(od.ObjectType == MQOT_Q) - od.KnownDestCount;
        Ok(object)
    }

    /// Resolves a topic object and a topic string to the full topic, which is also stored in
    /// `strings`.
    pub(crate) fn resolve_topic(
        &self,
        object: &Text<48>,
        strings: &mut VariableStrings,
        publishes: bool,
    ) -> Outcome<String> {
        let object = parse_name(object, MQRC_UNKNOWN_OBJECT_NAME)?;
        let text = strings.object.clone();
        let InquiryResponse::Topic(full_topic) =
            self.blocking.inquire(Inquiry::Topic { object, text, publishes })?
        else {
            return Err(unexpected_reply());
        };
        Ok(strings.resolved.insert(full_topic).clone())
    }

    pub(crate) fn queue_info(&self, address: &Address, options: i32) -> Outcome<QueueInfo> {
        let puts = options & MQOO_OUTPUT != 0;
        let browses = options & MQOO_BROWSE != 0;
        match self.blocking.inquire(Inquiry::Queue { address: address.clone(), puts, browses }) {
            Ok(InquiryResponse::Queue(info)) => Ok(info),
            Ok(_) => Err(unexpected_reply()),
            Err(failure) => Err(failure.refine(MQRC_Q_TYPE_ERROR, MQRC_OPTION_NOT_VALID_FOR_TYPE)),
        }
    }

    fn open_queue(
        &mut self,
        od: &mut MQOD,
        strings: &VariableStrings,
        options: i32,
    ) -> Outcome<Object> {
        let queue = parse_name(&od.ObjectName, MQRC_UNKNOWN_OBJECT_NAME)?;
        let queue = queue.ok_or_else(|| failed(MQRC_UNKNOWN_OBJECT_NAME, "ObjectName is blank"))?;
        let mut address =
            Address { queue, manager: parse_name(&od.ObjectQMgrName, MQRC_UNKNOWN_REMOTE_Q_MGR)? };
        let QueueInfo { queue_type, mut resolved, is_spread, .. } =
            self.queue_info(&address, options)?;
        let is_bound = options & MQOO_OUTPUT != 0 && options & MQOO_BIND_ON_OPEN != 0;
        let detail = "MQOO_BIND_ON_OPEN is not supported for a clustered queue, because xmitq \
                      chooses a cluster member for each message or message group; to send every \
                      message to one member, name that member in ObjectQMgrName";
        require(!(is_spread && is_bound), MQRC_OPTION_NOT_VALID_FOR_TYPE, detail)?;
        let mut temporary = None;
        if queue_type == QueueType::Model {
            let detail = "DynamicQName must end in *, because the agent chooses the name of a \
                          dynamic queue";
            require(od.DynamicQName.get().ends_with('*'), MQRC_DYNAMIC_Q_NAME_ERROR, detail)?;
            let created = temporary
                .insert(Arc::new(self.blocking.wait(self.blocking.client.temporary_queue())?));
            address.queue = created.name().parse().map_err(|_| unexpected_reply())?;
            resolved = address.or_manager(&self.agent.name);
            od.ObjectName = Text::new(created.name());
            od.ObjectQMgrName = Text::new(self.manager());
        }
        let is_local = resolved.manager.as_ref() == Some(&self.agent.name);
        let detail = "a remote queue cannot be opened for input or browsing; connect to the agent \
                      that hosts the queue";
        require(
            is_local || options & (INPUT | MQOO_BROWSE) == 0,
            MQRC_OPTION_NOT_VALID_FOR_TYPE,
            detail,
        )?;
        let selector = selector(strings)?;
        let mut reader = None;
        if options & INPUT != 0 {
            reader = Some(self.open_reader(&address, &resolved, &selector, options)?);
        }
        let target = Target::Queue { address, resolved };
        Ok(Object { reader, selector, temporary, ..Object::new(options, target) })
    }

    fn open_reader(
        &self,
        address: &Address,
        resolved: &Address,
        selector: &Option<Selector>,
        options: i32,
    ) -> Outcome<Inbox> {
        let has_claimed = |object: &Object| {
            object.has_option(MQOO_INPUT_EXCLUSIVE)
                && matches!(&object.target, Target::Queue { resolved: own, .. } if own == resolved)
        };
        require(
            !self.objects.all().any(has_claimed),
            MQRC_OBJECT_IN_USE,
            "another handle on this connection has opened the queue with MQOO_INPUT_EXCLUSIVE",
        )?;
        let filter = Filter { selector: selector.clone(), ..Filter::default() };
        let reader = self.blocking.wait(Inbox::open(
            &self.blocking.client.link,
            ReadFrom::Queue { address: address.clone(), filter },
        ));
        let reader = reader.map_err(|why| {
            Failure::from(why).refine(MQRC_Q_TYPE_ERROR, MQRC_OPTION_NOT_VALID_FOR_TYPE)
        })?;
        if options & MQOO_INPUT_EXCLUSIVE != 0 {
            self.blocking.wait(reader.claim())?;
        }
        Ok(reader)
    }

    pub fn close(&mut self, handle: i32, options: i32) -> Outcome {
        let all = MQCO_DELETE | MQCO_DELETE_PURGE | MQCO_KEEP_SUB | MQCO_REMOVE_SUB;
        // MQCO_QUIESCE is accepted because nothing is read ahead, so there is nothing to wait for.
        check_options(options, all | MQCO_QUIESCE, &[all])?;
        let object = self.objects.get(handle)?;
        let valid_options = match &object.target {
            Target::Queue { .. } if object.temporary.is_some() => MQCO_DELETE | MQCO_DELETE_PURGE,
            Target::Subscription { durable_name: Some(_), .. } => MQCO_KEEP_SUB | MQCO_REMOVE_SUB,
            Target::Subscription { .. } => MQCO_REMOVE_SUB,
            _ => 0,
        };
        require(
            options & all & !valid_options == 0,
            MQRC_OPTION_NOT_VALID_FOR_TYPE,
            "the option passed to MQCLOSE is not valid for this type of object; use MQCO_NONE",
        )?;
        let target = self.objects.remove(handle).map(|object| object.target);
        if let Some(Target::Subscription { durable_name, managed }) = target {
            if let Some(Ok(queue)) = managed.map(|handle| self.objects.get(handle)) {
                queue.reader = None;
            }
            if let Some(name) = durable_name.filter(|_| options & MQCO_REMOVE_SUB != 0) {
                self.blocking.wait(self.blocking.client.unsubscribe(&name))?;
            }
        }
        self.blocking.catch_up()
    }
}
