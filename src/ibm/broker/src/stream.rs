//! The commands that are put to a stream: `Publish` and `DeletePub`.

use super::command::{Fault, STREAM, Verb};
use super::desk::{Obeyed, Order};
use super::intake::lifetime;
use super::registration::Identity;
use super::{Broker, publication};
use xmitq_core::config::Permission;
use xmitq_core::message::Name;
use xmitq_core::wire::command::PutOptions;
use xmitq_ibm_structures::*;
use xmitq_manager::ClientRequest;

pub async fn obey(broker: &Broker, stream: &Name, order: Order<'_>) -> Obeyed {
    if let Some(other) = order.command.stream.as_ref().filter(|named| *named != stream) {
        let fault = Fault::new(MQRCCF_INCORRECT_STREAM, format!("it has been put to {stream}"));
        return Err(fault.at(STREAM, other.as_str()).into());
    }
    let globs = order.permitted_topics(broker, stream, |topics| Permission::Publish(topics))?;
    if order.command.verb == Verb::DeletePub {
        for topic in publication::retained(broker, stream, &globs, |topic, _| (topic, 0)).await? {
            broker
                .agent
                .store
                .ask(|reply| ClientRequest::DeleteRetained { topics: topic.into(), reply })
                .await?;
        }
        return Ok(Vec::new());
    }
    let shuns_itself = order.command.has("OtherSubsOnly");
    let publisher = shuns_itself.then(|| Identity::of(broker, &order, stream)).transpose()?;
    let mut puts = Vec::new();
    for topic in globs.iter().filter_map(|glob| glob.topic()) {
        let content = publication::unwrap(&order, stream, &topic)?;
        let options = PutOptions {
            topic: Some(topic),
            retain: order.command.has("RetainPub"),
            expiry: lifetime(order.expiry),
            publisher: publisher.iter().map(Identity::name).collect(),
            ..PutOptions::default()
        };
        puts.push((options, vec![content.into()]));
    }
    Ok(puts)
}
