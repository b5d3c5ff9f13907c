//! A publication as every client has it, and with the MQRFH that the broker's clients have.

use super::Broker;
use super::command::{self, Fault};
use super::desk::Order;
use super::glob::{self, Glob};
use super::intake::{Put, put_to};
use super::registration::{Interest, Registration};
use xmitq_core::config::Permission;
use xmitq_core::message::{
    Content, Headers, Id, MAX_BODY, Message, Name, Reason, Refusal, Topic, Value,
};
use xmitq_core::wire::command::{Among, BATCH_BYTES, Cursor, Delivery, MAX_BATCH};
use xmitq_ibm_structures::descriptor::{self, Form};
use xmitq_ibm_structures::rfh;
use xmitq_manager::{Checked, ClientRequest};
use xmitq_store::Limit;

/// The property with the names and values that a publisher sends on.
const CARRIED: &str = "MQRFH";

/// What a `Publish` gives to one of its topics.
pub fn unwrap(order: &Order, stream: &Name, topic: &Topic) -> Result<Content, Fault> {
    let (topic, (form, data)) = (Some(topic.clone()), order.data);
    let mut headers =
        Headers { topic, report: 0, reply_to: None, addressed_to: None, ..order.headers.clone() };
    descriptor::set_message_type(&mut headers, None);
    form.apply(&mut headers);
    headers.set_property(command::STREAM.into(), stream.as_str().into());
    if !order.command.carried.is_empty() {
        headers.set_property(CARRIED.into(), rfh::text(&order.command.carried).into());
    }
    Ok(Content::new(&headers, data).map_err(Refusal::from)?)
}

/// Its topic, if it belongs to this stream. What other clients publish belongs to all.
pub fn topic_in<'a>(headers: &'a Headers, stream: &Name) -> Option<&'a Topic> {
    let is_others = |value: &Value| *value != stream.as_str().into();
    headers.topic.as_ref().filter(|_| !headers.property(command::STREAM).is_some_and(is_others))
}

/// The copy for a subscriber. `is_retained` if it was published before it was asked for.
pub fn wrap(
    broker: &Broker,
    (registration, interest): (&Registration, &Interest),
    Message { envelope, content }: &Message,
    is_retained: bool,
) -> Checked<Put> {
    let (published, identity) = (content.headers(), &registration.identity);
    let topic = published
        .topic
        .clone()
        .ok_or_else(|| Reason::BadRequest.because("the message is no publication"))?;
    // A reload may have taken the authority away.
    registration.author.check(&broker.agent, Permission::Subscribe(&topic.clone().into()))?;
    registration.author.check_sending_to(&broker.agent, &identity.queue)?;
    let shown =
        topic.as_str().strip_prefix(&broker.prefix(&identity.stream)).unwrap_or(topic.as_str());
    let pairs = [
        Some((command::COMMAND, "Publish".into())),
        (is_retained && interest.is_told_if_retained)
            .then(|| (command::PUBLICATION_OPTIONS, "IsRetainedPub".into())),
        interest.is_told_stream.then(|| (command::STREAM, identity.stream.to_string())),
        Some((command::TOPIC, glob::escaped(shown))),
    ];
    let pairs = pairs.into_iter().flatten().map(|(name, value)| (name.into(), value));
    let header = rfh::Header {
        pairs: pairs.chain(carried(&published)).collect(),
        form: Form::of(&published),
    };
    let mut headers = Headers {
        id: Some(Id::Uuid(uuid::Uuid::new_v4())),
        correlation_id: identity.correlation_id().or(published.id),
        priority: published.priority,
        persistent: interest.persistent.unwrap_or(published.persistent),
        addressed_to: Some(identity.queue.clone()),
        properties: published.properties,
        context: broker.context(registration.author.user.clone()),
        ..Headers::default()
    };
    headers.properties.retain(|(name, _)| name != CARRIED);
    descriptor::set_message_type(&mut headers, None);
    Form::native(rfh::FORMAT).apply(&mut headers);
    Ok(put_to(
        &identity.queue,
        Content::new(&headers, &header.write(content.body()))?,
        envelope.expiry,
    ))
}

/// Any client can set the property, so it may say no more than a publisher may.
fn carried(headers: &Headers) -> impl Iterator<Item = (String, String)> {
    let text = if let Some(Value::String(text)) = headers.property(CARRIED) { text } else { "" };
    rfh::parse(text).unwrap_or_default().into_iter().filter(|(name, _)| command::is_carried(name))
}

/// What `keep` makes of each retained publication of a stream that a glob matches, the oldest first.
pub async fn retained<T>(
    broker: &Broker,
    stream: &Name,
    globs: &[Glob],
    keep: impl Fn(Topic, Delivery) -> (T, usize),
) -> Checked<Vec<T>> {
    let (mut cursor, mut kept, mut bytes) = (Cursor::default(), Vec::new(), 0);
    loop {
        let (queue, limit) =
            (Name::retained().into(), Limit { messages: MAX_BATCH, bytes: BATCH_BYTES });
        let browse = |reply| ClientRequest::Browse {
            queue,
            limit,
            cursor: cursor.clone(),
            among: Among::All,
            reply,
        };
        let page = broker.agent.store.ask(browse).await?;
        if page.is_empty() {
            kept.sort_by_key(|(n, _)| *n);
            return Ok(kept.into_iter().map(|(_, it)| it).collect());
        }
        for delivery in page {
            tokio::task::yield_now().await;
            let (n, headers) = (delivery.n, delivery.message.content.headers());
            cursor[delivery.lane.index()] = n;
            let topic =
                topic_in(&headers, stream).filter(|it| globs.iter().any(|glob| glob.matches(it)));
            if let Some((it, size)) = topic.map(|topic| keep(topic.clone(), delivery)) {
                kept.push((n, it));
                bytes += size;
            }
        }
        if bytes > MAX_BODY {
            return Err(Reason::TooBig
                .because("the retained publications take over 100 MiB; narrow the topic"));
        }
    }
}
