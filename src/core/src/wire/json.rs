//! Messages and property values as JSON. Scripts depend on these names.

use super::command::Delivery;
use crate::message::amqp::{ENCODED, Item, code, read_value};
pub use crate::message::json::line;
use crate::message::json::{context, shown};
use crate::message::text::timestamp;
use crate::message::{Body, BodyKind, Content, Envelope, Headers, MAX_VALUES, Retention, Value};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

pub fn message(Delivery { message, in_doubt, .. }: &Delivery) -> Json {
    let (headers, envelope, body) =
        (message.content.headers(), &message.envelope, message.content.body());
    let mut object = json!({ "id": shown(&headers.id) });
    match str::from_utf8(body) {
        Ok(text) => object["body"] = text.into(),
        Err(_) => object["body_base64"] = BASE64_STANDARD.encode(body).into(),
    }
    object["priority"] = u64::from(headers.priority).into();
    object["persistent"] = headers.persistent.into();
    object["correlation_id"] = shown(&headers.correlation_id);
    object["reply_to"] = shown(&headers.reply_to);
    object["properties"] = Json::Object(
        headers.properties.iter().map(|(key, property)| (key.clone(), value(property))).collect(),
    );
    object["delivery_count"] = envelope.deliveries.into();
    object["redelivered"] = (envelope.deliveries > 0).into();
    object["received_from"] = shown(&envelope.received_from);
    object["hops"] = envelope.hops.into();
    object["context"] = context(&headers.context);
    let labels = [
        ("property_types", property_types(&headers)),
        ("body_kind", body_kind(headers.body_kind)),
        ("values", values(&message.content, &headers)),
        ("topic", shown(&headers.topic)),
        ("retained", flag(envelope.retention == Retention::Retained)),
        ("reply_topic", shown(&headers.reply_topic)),
        ("type", shown(&headers.message_type)),
        ("content_type", shown(&headers.content_type)),
        ("format", shown(&headers.format)),
        ("charset", shown(&headers.charset)),
        ("group", shown(&headers.group)),
        ("sequence", headers.sequence.into()),
        ("last_in_group", flag(headers.last_in_group)),
        ("feedback", Some(headers.feedback).filter(|&feedback| feedback != 0).into()),
        ("expiry", envelope.expiry.map(timestamp).into()),
        ("delivery_time", envelope.delivery_time.map(timestamp).into()),
        ("created", headers.created.map(timestamp).into()),
    ];
    labels
        .into_iter()
        .filter(|(_, label)| !label.is_null())
        .for_each(|(key, label)| object[key] = label);
    if let Some(in_doubt) = in_doubt {
        object["destination"] = shown(&envelope.destination);
        object["in_doubt"] = (*in_doubt).into();
    }
    if let Some(dead_letter) = dead_letter(envelope) {
        object["dead_letter"] = dead_letter;
    }
    object
}

fn flag(is_set: bool) -> Json {
    is_set.then_some(true).into()
}

fn body_kind(BodyKind(kind): BodyKind) -> Json {
    let words = ["bytes", "text", "empty", "map", "stream", "object", "value"];
    words.get(kind as usize).map_or(kind.into(), |&word| word.into())
}

/// Each takes a hundred times more memory as JSON than it may in a body.
const MAX_NODES: usize = 3 * MAX_VALUES;

/// Counts those inside others too.
fn has_few_values(mut body: &[u8]) -> bool {
    fn spend(item: Item, left: usize) -> Option<usize> {
        item.items().try_fold(left.checked_sub(1)?, |left, inner| spend(inner, left))
    }
    let mut all = std::iter::from_fn(|| Item::take_checked(&mut body).ok());
    all.try_fold(MAX_NODES, |left, item| spend(item, left)).is_some()
}

fn values(content: &Content, headers: &Headers) -> Json {
    let has_values =
        matches!(headers.body_kind, BodyKind::VALUE | BodyKind::MAP | BodyKind::STREAM);
    if !has_values || !has_few_values(content.body()) {
        return Json::Null;
    }
    if headers.body_kind == BodyKind::VALUE {
        return Item::only(content.body()).map_or(Json::Null, encoded);
    }
    match Body::of(content, headers) {
        Body::Map(items) => items.into_iter().map(|(name, item)| (name, value(&item))).collect(),
        Body::Stream(items) => items.iter().map(value).collect(),
        _ => Json::Null,
    }
}

fn property_types(headers: &Headers) -> Json {
    let types = headers.properties.iter().map(|(name, value)| (name.as_str(), type_of(value)));
    if headers.properties.is_empty() { Json::Null } else { types.collect() }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::I8(_) => "byte",
        Value::I16(_) => "short",
        Value::I32(_) => "int",
        Value::I64(_) => "long",
        Value::U8(_) => "ubyte",
        Value::U16(_) => "ushort",
        Value::U32(_) => "uint",
        Value::U64(_) => "ulong",
        Value::F32(_) => "float",
        Value::F64(_) => "double",
        Value::String(_) => "string",
        Value::Uuid(_) => "uuid",
        Value::Timestamp(_) => "timestamp",
        Value::Other(ENCODED, _) => "amqp",
        Value::Bytes(_) | Value::Other(..) => "bytes",
    }
}

fn dead_letter(envelope: &Envelope) -> Option<Json> {
    let (dead, destination) = (envelope.dead_letter.as_ref()?, envelope.destination.as_ref());
    Some(json!({
        "reason": dead.why.reason.as_str(),
        "detail": dead.why.detail,
        "queue": shown(&destination.map(|address| &address.queue)),
        "manager": shown(&destination.and_then(|address| address.manager.as_ref())),
        "channel": shown(&dead.channel),
        "time": dead.time.map(timestamp),
        "exits": dead.exits,
    }))
}

fn value(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(v) => json!(v),
        Value::I8(v) => json!(v),
        Value::I16(v) => json!(v),
        Value::I32(v) => json!(v),
        Value::I64(v) => json!(v),
        Value::U8(v) => json!(v),
        Value::U16(v) => json!(v),
        Value::U32(v) => json!(v),
        Value::U64(v) => json!(v),
        Value::F32(v) => json!(v),
        Value::F64(v) => json!(v),
        Value::String(v) => json!(v),
        Value::Uuid(v) => json!(v.to_string()),
        Value::Timestamp(v) => u64::try_from(*v).map_or(json!(v), |ms| json!(timestamp(ms))),
        Value::Other(ENCODED, v) => Item::only(v).map_or_else(|| base64(v), encoded),
        Value::Bytes(v) | Value::Other(_, v) => base64(v),
    }
}

fn base64(bytes: &[u8]) -> Json {
    json!({ "base64": BASE64_STANDARD.encode(bytes) })
}

/// A map with a key that is not text is a list of pairs, and a descriptor is left out.
fn encoded(item: Item) -> Json {
    let character = || char::from_u32(u32::from_be_bytes(item.data.try_into().ok()?));
    match item.code {
        code::DESCRIBED => item.items().last().map_or(Json::Null, encoded),
        code::CHAR => character().map(String::from).into(),
        _ if item.is(code::LIST) || item.is(code::ARRAY) => item.items().map(encoded).collect(),
        _ if item.is(code::MAP) && item.pairs().all(|(key, _)| key.text().is_some()) => {
            item.pairs().filter_map(|(key, inner)| Some((key.text()?, encoded(inner)))).collect()
        }
        _ if item.is(code::MAP) => {
            item.pairs().map(|(key, inner)| json!([encoded(key), encoded(inner)])).collect()
        }
        _ => match read_value(item) {
            Value::Other(..) => base64(item.data),
            known => value(&known),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_of_too_many_values_is_not_unfolded() {
        let list = |count: usize, items: &[u8]| {
            let sizes = [items.len() + 4, count].map(|n| (n as u32).to_be_bytes());
            [&[code::LIST | code::LONG], sizes.as_flattened(), items].concat()
        };
        for body_kind in [BodyKind::VALUE, BodyKind::STREAM] {
            let headers = Headers { body_kind, ..Headers::default() };
            let nested = |nulls| {
                let body = list(1, &list(nulls, &vec![code::NULL; nulls]));
                values(&Content::new(&headers, &body).unwrap(), &headers)
            };
            assert_eq!(nested(2), json!([[null, null]]));
            assert!(nested(MAX_NODES).is_null());
        }
    }
}
