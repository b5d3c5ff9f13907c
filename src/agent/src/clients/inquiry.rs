//! Answering a program's inquiries.

use super::Caller;
use crate::Shared;
use crate::storage::out_of_turn;
use xmitq_core::config::{Permission, QueueDef, QueueKind, Target};
use xmitq_core::message::{Address, DynamicQueueKind, Name, Reason, Topic, TopicPattern};
use xmitq_core::wire::inquiry::{AgentFacts, Facts, Inquiry, QueueFacts, Shape};
use xmitq_manager::{Checked, Event, Request};

pub async fn answer(shared: &Shared, caller: &Caller, inquiry: Inquiry) -> Checked<Facts> {
    match inquiry {
        Inquiry::Agent => Ok(Facts::Agent(agent(shared, caller))),
        Inquiry::Queue { address, puts, browses } => {
            let rights = [
                puts.then_some(Permission::Put(&address)),
                browses.then(|| Permission::to_browse(&address)),
            ];
            if !shared.current().config.ibm.is_model(&address, &shared.name) {
                rights.into_iter().flatten().try_for_each(|right| caller.check(shared, right))?;
            }
            queue(shared, &address, puts).await.map(Facts::Queue)
        }
        Inquiry::Room { to, messages, body } => {
            caller.check(shared, Permission::Put(&to))?;
            shared.storage.ask(Request::Vet { to, messages, body }).await.map(|_| Facts::Yes)
        }
        Inquiry::Context => caller.check(shared, Permission::Context).map(|()| Facts::Yes),
        Inquiry::Topic { object, text, publishes } => {
            let whole = topic(shared, object, text)?;
            if publishes && let Ok(topic) = whole.parse::<Topic>() {
                caller.check(shared, Permission::Publish(&TopicPattern::from(topic)))?;
            }
            Ok(Facts::Topic(whole))
        }
        Inquiry::Subscription(name) => {
            let user = caller.user.clone();
            match shared.storage.ask(Request::FindSubscription { name, user }).await? {
                Event::Subscription(found) => Ok(Facts::Subscription(*found)),
                _ => Err(out_of_turn()),
            }
        }
    }
}

fn agent(shared: &Shared, caller: &Caller) -> AgentFacts {
    let (queues, context) = (&shared.current().config.queues, caller.own_context());
    AgentFacts {
        name: shared.name.clone(),
        dead_letter_queue: queues.dead_letter.clone(),
        default_transmission_queue: queues.default_transmission.clone(),
        user: caller.user.clone(),
        accounting_token: context.accounting_token.map(Vec::from),
        application_type: context.application_type,
    }
}

fn topic(shared: &Shared, object: Option<Name>, text: String) -> Checked<String> {
    let Some(object) = object else { return Ok(text) };
    let ibm = &shared.current().config.ibm;
    let unknown =
        || Reason::UnknownQueue.because(format!("{} has no [[ibm.topic]] {object}", shared.name));
    ibm.under(&object, &text).ok_or_else(unknown)
}

async fn queue(shared: &Shared, address: &Address, puts: bool) -> Checked<QueueFacts> {
    let config = &shared.current().config;
    let (is_here, name) = (address.manager.iter().all(|it| *it == shared.name), &address.queue);
    let unlimited = QueueDef::without_limits();
    let own = config.queues.by_name.get(name).filter(|_| is_here).unwrap_or(&unlimited);
    let mut facts = QueueFacts {
        shape: Shape::Model,
        is_spread: false,
        resolved: address.on(&shared.name),
        status: Default::default(),
        max_message_size: own.max_message_size(),
        max_deliveries: own.max_deliveries,
    };
    if config.ibm.is_model(address, &shared.name) {
        return Ok(facts);
    }
    facts.shape = Shape::Transmission;
    if own.kind != QueueKind::Transmission || puts {
        let targets = config.queues.resolve(address)?;
        let first = targets.first().ok_or_else(out_of_turn)?;
        facts.shape = match (&own.kind, &first.onward) {
            (QueueKind::Alias(all), _) => {
                Shape::Alias(all.first().map_or(name, |it| &it.queue).clone())
            }
            (_, Some(_)) => Shape::Remote(first.queue.clone()),
            _ if name.dynamic_kind() == Some(DynamicQueueKind::Temporary) => Shape::Temporary,
            _ => Shape::Local,
        };
        facts.is_spread = targets.iter().any(Target::is_open);
        if first.is_open() && !config.queues.by_name.contains_key(&first.queue) {
            facts.resolved = first.destination();
        } else if targets.len() == 1 {
            facts.resolved = first.destination().on(&shared.name);
        }
        if config.queues.cluster.is_some() {
            // Only the queue manager knows whether the cluster has that name.
            shared.storage.ask(Request::Trace { to: address.clone(), from: None }).await?;
        }
    }
    if is_here || facts.resolved.manager.as_ref() == Some(&shared.name) {
        let Event::Row(status) = shared.storage.ask(Request::Row(name.clone())).await? else {
            return Err(out_of_turn());
        };
        facts.status = *status;
    }
    Ok(facts)
}
