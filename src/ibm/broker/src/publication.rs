//! Converting between an ordinary publication and one with the MQRFH that the broker's clients use.

use crate::broker::Broker;
use crate::command::{COMMAND, PUBLICATION_OPTIONS, STREAM_NAME, TOPIC, is_publisher_pair_name};
use crate::error::CommandError;
use crate::glob;
use crate::registration::{Interest, Registration};
use crate::request::Request;
use crate::unit_of_work::{Put, new_put};
use xmitq_core::config::Permission;
use xmitq_core::message::{Content, Headers, Id, Message, Name, Reason, Refusal, Topic, Value};
use xmitq_ibm_structures::descriptor::{self, DataFormat};
use xmitq_ibm_structures::rfh::{self, Pairs};
use xmitq_manager::Checked;

/// This property holds the names and values that a publisher sends on to its subscribers.
const PUBLISHER_PAIRS_PROPERTY: &str = "MQRFH";

/// Returns the publication that a `Publish` makes for one of its topics. It has no MQRFH, so that
/// any client can read it.
pub fn from_request(
    request: &Request,
    stream: &Name,
    topic: &Topic,
) -> Result<Content, CommandError> {
    let mut headers = Headers {
        topic: Some(topic.clone()),
        report: 0,
        reply_to: None,
        addressed_to: None,
        ..request.headers.clone()
    };
    descriptor::set_message_type(&mut headers, None);
    request.data_format.apply(&mut headers);
    headers.set_property(STREAM_NAME.into(), stream.as_str().into());
    let pairs = &request.command.publisher_pairs;
    if !pairs.is_empty() {
        headers.set_property(PUBLISHER_PAIRS_PROPERTY.into(), rfh::text(pairs).into());
    }
    Ok(Content::new(&headers, request.data).map_err(Refusal::from)?)
}

/// Returns a publication's topic, unless the publication belongs to another stream. A publication
/// that did not come through the broker names no stream, and belongs to every stream.
pub fn topic_in_stream<'a>(headers: &'a Headers, stream: &Name) -> Option<&'a Topic> {
    match headers.property(STREAM_NAME) {
        Some(named) if *named != stream.as_str().into() => None,
        _ => headers.topic.as_ref(),
    }
}

/// Returns the put of a subscriber's copy. `is_retained` says that the message was published before
/// the subscriber asked for it.
pub fn put_for_subscriber(
    broker: &Broker,
    registration: &Registration,
    interest: &Interest,
    message: &Message,
    is_retained: bool,
) -> Checked<Put> {
    let Registration { identity, author, .. } = registration;
    let published = message.content.headers();
    let Some(topic) = &published.topic else {
        return Err(Reason::BadRequest.because(
            "the message has no topic, so it cannot be sent to a subscriber as a publication",
        ));
    };
    // A reload may have taken these permissions away since the registration.
    author.check(&broker.agent, Permission::Subscribe(&topic.clone().into()))?;
    author.check_destination(&broker.agent, &identity.queue)?;

    let mut pairs: Pairs = vec![(COMMAND.into(), "Publish".into())];
    if is_retained && interest.informs_if_retained {
        pairs.push((PUBLICATION_OPTIONS.into(), "IsRetainedPub".into()));
    }
    if interest.includes_stream_name {
        pairs.push((STREAM_NAME.into(), identity.stream.to_string()));
    }
    let prefix = broker.topic_prefix(&identity.stream);
    let unprefixed_topic = topic.as_str().strip_prefix(&prefix).unwrap_or(topic.as_str());
    pairs.push((TOPIC.into(), glob::escape(unprefixed_topic)));
    pairs.extend(publisher_pairs(&published));
    let header = rfh::Header { pairs, data_format: DataFormat::from_headers(&published) };

    let mut headers = Headers {
        id: Some(Id::Uuid(uuid::Uuid::new_v4())),
        correlation_id: identity.correlation_id().or(published.id),
        priority: published.priority,
        persistent: interest.persistent.unwrap_or(published.persistent),
        addressed_to: Some(identity.queue.clone()),
        properties: published.properties,
        context: broker.context(author.user.clone()),
        ..Headers::default()
    };
    headers.properties.retain(|(name, _)| name != PUBLISHER_PAIRS_PROPERTY);
    descriptor::set_message_type(&mut headers, None);
    DataFormat::native(rfh::FORMAT).apply(&mut headers);
    let content = Content::new(&headers, &header.write(message.content.body()))?;
    Ok(new_put(&identity.queue, content, message.envelope.expiry))
}

/// Returns the names and values that the publisher sent on. Any client can set the property that
/// holds them, so names that a publisher may not send are omitted.
fn publisher_pairs(headers: &Headers) -> Pairs {
    let Some(Value::String(text)) = headers.property(PUBLISHER_PAIRS_PROPERTY) else {
        return Pairs::new();
    };
    let mut pairs = rfh::parse(text).unwrap_or_default();
    pairs.retain(|(name, _)| is_publisher_pair_name(name));
    pairs
}
