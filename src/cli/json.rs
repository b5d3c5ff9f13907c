//! Messages and property values as JSON. Scripts depend on these names.

pub use crate::message::json::line;
use crate::message::json::{context, shown};
use crate::message::text::timestamp;
use crate::message::{Envelope, Value};
use crate::wire::command::Delivery;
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
    object["received_from"] = shown(&envelope.received_from);
    object["hops"] = envelope.hops.into();
    object["context"] = context(&headers.context);
    let labels = [
        ("type", shown(&headers.message_type)),
        ("content_type", shown(&headers.content_type)),
        ("format", shown(&headers.format)),
        ("charset", shown(&headers.charset)),
        ("group", shown(&headers.group)),
        ("sequence", headers.sequence.into()),
        ("feedback", Some(headers.feedback).filter(|&feedback| feedback != 0).into()),
        ("expiry", envelope.expiry.map(timestamp).into()),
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
        Value::Bytes(v) | Value::Other(_, v) => json!({ "base64": BASE64_STANDARD.encode(v) }),
    }
}

pub fn parse_value(text: &str) -> Result<Value, String> {
    let whole = !text.contains(['.', 'e', 'E']);
    match serde_json::from_str(text)
        .map_err(|error| format!("it is not JSON ({error}); for text, write KEY=TEXT"))?
    {
        Json::Null => Ok(Value::Null),
        Json::Bool(flag) => Ok(Value::Bool(flag)),
        Json::String(text) => Ok(Value::String(text)),
        Json::Number(n) => (n.as_i64().map(Value::I64))
            .or(n.as_u64().map(Value::U64))
            .or(n.as_f64().filter(|_| !whole).map(Value::F64))
            .ok_or("the number does not fit 64 bits; write it as text, KEY=TEXT".into()),
        Json::Array(_) | Json::Object(_) => {
            Err("a property is one value, not a list or an object; write it as text, KEY=TEXT"
                .into())
        }
    }
}
