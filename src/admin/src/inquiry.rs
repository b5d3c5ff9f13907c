//! Answering what a program asks about queues, topics and the agent. The MQI needs these facts.

use xmitq_core::config::{Permission, QueueDef, QueueKind};
use xmitq_core::message::{Address, DynamicQueueKind, Name, Reason, Topic, TopicPattern};
use xmitq_core::routing::Target;
use xmitq_core::wire::inquiry::{AgentInfo, Inquiry, InquiryResponse, QueueInfo, QueueType};
use xmitq_manager::{Checked, ClientRequest, OperatorRequest};
use xmitq_platform::wall_clock;
use xmitq_runtime::Agent;
use xmitq_session::Principal;

pub(crate) async fn answer(
    agent: &Agent,
    principal: &Principal,
    inquiry: Inquiry,
) -> Checked<InquiryResponse> {
    agent.authorize(principal, Permission::UseAgent)?;
    match inquiry {
        Inquiry::Agent => Ok(InquiryResponse::Agent(agent_facts(agent, principal))),
        Inquiry::Queue { address, puts, browses } => {
            // Opening a model creates a temporary queue, for which no permission is needed.
            let is_model = agent.config().ibm.is_model(&address, &agent.name);
            if puts && !is_model {
                agent.authorize(principal, Permission::Put(&address))?;
            }
            if browses && !is_model {
                agent.authorize(principal, Permission::to_browse(&address))?;
            }
            queue_facts(agent, &address, puts).await.map(InquiryResponse::Queue)
        }
        Inquiry::Room { to, messages, body } => {
            agent.authorize(principal, Permission::Put(&to))?;
            agent.store.ask(|reply| ClientRequest::CheckPut { to, messages, body, reply }).await?;
            Ok(InquiryResponse::Yes)
        }
        Inquiry::Context => {
            agent.authorize(principal, Permission::Context)?;
            Ok(InquiryResponse::Yes)
        }
        Inquiry::Topic { object, text, publishes } => {
            let full_topic = full_topic(agent, object, text)?;
            if publishes && let Ok(topic) = full_topic.parse::<Topic>() {
                agent.authorize(principal, Permission::Publish(&TopicPattern::from(topic)))?;
            }
            Ok(InquiryResponse::Topic(full_topic))
        }
        Inquiry::Subscription(name) => {
            let user = principal.user().into();
            let request = |reply| ClientRequest::FindSubscription { name, user, reply };
            agent.store.ask(request).await.map(InquiryResponse::Subscription)
        }
    }
}

fn agent_facts(agent: &Agent, principal: &Principal) -> AgentInfo {
    let queues = &agent.config().queues;
    let context = principal.context(wall_clock());
    AgentInfo {
        name: agent.name.clone(),
        dead_letter_queue: queues.dead_letter.clone(),
        default_transmission_queue: queues.default_transmission.clone(),
        user: principal.user().into(),
        accounting_token: context.accounting_token.map(Vec::from),
        application_type: context.application_type,
    }
}

/// Joins the topic of an `[[ibm.topic]]` object, if one is named, and the text below it.
fn full_topic(agent: &Agent, object: Option<Name>, text: String) -> Checked<String> {
    let Some(object) = object else { return Ok(text) };
    agent.config().ibm.resolve_topic(&object, &text).ok_or_else(|| {
        Reason::UnknownQueue
            .because(format!("agent {} has no [[ibm.topic]] named {object}", agent.name))
    })
}

async fn queue_facts(agent: &Agent, address: &Address, puts: bool) -> Checked<QueueInfo> {
    let config = agent.config();
    let name = &address.queue;
    let is_here = address.manager.as_ref().is_none_or(|manager| *manager == agent.name);
    let unlimited = QueueDef::without_limits();
    let def = config.queues.by_name.get(name).filter(|_| is_here).unwrap_or(&unlimited);
    let mut info = QueueInfo {
        queue_type: QueueType::Model,
        is_spread: false,
        resolved: address.or_manager(&agent.name),
        status: Default::default(),
        max_message_size: def.max_message_size(),
        max_deliveries: def.max_deliveries,
    };
    if config.ibm.is_model(address, &agent.name) {
        return Ok(info);
    }
    if def.kind == QueueKind::Transmission && !puts {
        info.queue_type = QueueType::Transmission;
    } else {
        let targets = config.queues.resolve(address)?;
        let first = targets.first().ok_or_else(|| {
            Reason::UnknownQueue.because(format!(
                "the address {address} does not resolve to any queue; check the definition of that \
                 name in the configuration"
            ))
        })?;
        info.queue_type = queue_type(name, def, first);
        info.is_spread = targets.iter().any(Target::needs_host);
        if first.needs_host() && !config.queues.by_name.contains_key(&first.queue) {
            info.resolved = first.destination();
        } else if targets.len() == 1 {
            info.resolved = first.destination().or_manager(&agent.name);
        }
        if config.queues.cluster.is_some() {
            // Only the queue manager knows whether the cluster has that name.
            let to = address.clone();
            agent.store.ask(|reply| OperatorRequest::Trace { to, from: None, reply }).await?;
        }
    }
    if is_here || info.resolved.manager.as_ref() == Some(&agent.name) {
        let queue = name.clone();
        info.status =
            agent.store.ask(|reply| OperatorRequest::QueueStatus { queue, reply }).await?;
    }
    Ok(info)
}

fn queue_type(name: &Name, def: &QueueDef, first_target: &Target) -> QueueType {
    if let QueueKind::Alias(targets) = &def.kind {
        QueueType::Alias(targets.first().map_or(name, |target| &target.queue).clone())
    } else if first_target.onward.is_some() {
        QueueType::Remote(first_target.queue.clone())
    } else if name.dynamic_kind() == Some(DynamicQueueKind::Temporary) {
        QueueType::Temporary
    } else {
        QueueType::Local
    }
}
