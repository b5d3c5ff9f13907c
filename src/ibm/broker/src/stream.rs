//! Handling the commands that are put to a stream, which are `Publish` and `DeletePub`.

use crate::broker::Broker;
use crate::command::{STREAM_NAME, Verb};
use crate::error::{CommandError, HandlerError};
use crate::glob::Glob;
use crate::registration::Identity;
use crate::request::Request;
use crate::unit_of_work::{Put, time_until};
use crate::{publication, retained};
use xmitq_core::config::Permission;
use xmitq_core::message::Name;
use xmitq_core::wire::command::PutOptions;
use xmitq_ibm_structures::MQRCCF_INCORRECT_STREAM;
use xmitq_manager::{Checked, ClientRequest};

/// Returns what must be put in the commit that removes the command.
pub async fn handle(
    broker: &Broker,
    stream: &Name,
    request: &Request<'_>,
) -> Result<Vec<Put>, HandlerError> {
    if let Some(named) = &request.command.stream
        && named != stream
    {
        let error = CommandError::new(
            MQRCCF_INCORRECT_STREAM,
            format!(
                "the command was put to the stream {stream}, but MQPSStreamName names a different \
                 stream"
            ),
        );
        return Err(error.with_parameter(STREAM_NAME, named.as_str()).into());
    }
    let globs = request.authorized_topics(broker, stream, |topics| Permission::Publish(topics))?;
    if request.command.verb == Verb::DeletePub {
        delete_retained(broker, stream, &globs).await?;
        return Ok(Vec::new());
    }
    Ok(publish(broker, stream, request, &globs)?)
}

async fn delete_retained(broker: &Broker, stream: &Name, globs: &[Glob]) -> Checked {
    // Only the topics are kept, so no publication counts towards the limit on size.
    for topic in retained::collect(broker, stream, globs, |topic, _| (topic, 0)).await? {
        let topics = topic.into();
        broker.agent.store.ask(|reply| ClientRequest::DeleteRetained { topics, reply }).await?;
    }
    Ok(())
}

/// Returns one publication for each topic.
fn publish(
    broker: &Broker,
    stream: &Name,
    request: &Request,
    globs: &[Glob],
) -> Result<Vec<Put>, CommandError> {
    // A subscription is not given the publications that have its own name as their publisher.
    let mut publisher = Vec::new();
    if request.command.has_option("OtherSubsOnly") {
        publisher.push(Identity::from_request(broker, request, stream)?.subscription_name());
    }
    let mut puts = Vec::new();
    for topic in globs.iter().filter_map(Glob::exact_topic) {
        let content = publication::from_request(request, stream, &topic)?;
        let options = PutOptions {
            topic: Some(topic),
            retain: request.command.has_option("RetainPub"),
            expiry: request.expiry.map(time_until),
            publisher: publisher.clone(),
            ..PutOptions::default()
        };
        puts.push((options, vec![content.into()]));
    }
    Ok(puts)
}
