//! Converts the values in a message's headers, properties and body to JSON, and back.

use crate::message::amqp::{ENCODED, Item, code, read_value};
use crate::message::text::{as_timestamp, timestamp};
use crate::message::{Body, BodyKind, Content, Headers, MAX_VALUES, Value};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

/// The most values that a body may hold and still be shown as `values`. A value can take a hundred
/// times more memory as JSON than it does in the body.
const MAX_NODES: usize = 3 * MAX_VALUES;

/// Returns the text of an optional value. `None` is serialized as null.
pub fn to_text(value: &Option<impl ToString>) -> Option<String> {
    value.as_ref().map(ToString::to_string)
}

/// Returns whether the body holds at most [`MAX_NODES`] values, nested ones included.
fn is_within_node_limit(mut body: &[u8]) -> bool {
    fn count_down(item: Item, left: usize) -> Option<usize> {
        item.items().try_fold(left.checked_sub(1)?, |left, inner| count_down(inner, left))
    }
    let mut items = std::iter::from_fn(|| Item::take_checked(&mut body).ok());
    items.try_fold(MAX_NODES, |left, item| count_down(item, left)).is_some()
}

/// Decodes a map, stream or value body. Returns null for any other body, and for one with too many
/// values.
pub fn body_values(content: &Content, headers: &Headers) -> Json {
    let has_values =
        matches!(headers.body_kind, BodyKind::VALUE | BodyKind::MAP | BodyKind::STREAM);
    if !has_values || !is_within_node_limit(content.body()) {
        return Json::Null;
    }
    if headers.body_kind == BodyKind::VALUE {
        return Item::only(content.body()).map_or(Json::Null, amqp_to_json);
    }
    match Body::from_content(content, headers) {
        Body::Map(items) => {
            items.into_iter().map(|(name, item)| (name, value_to_json(&item))).collect()
        }
        Body::Stream(items) => items.iter().map(value_to_json).collect(),
        _ => Json::Null,
    }
}

pub fn type_name(value: &Value) -> &'static str {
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

pub fn value_to_json(value: &Value) -> Json {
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
        Value::Other(ENCODED, v) => Item::only(v).map_or_else(|| bytes_to_json(v), amqp_to_json),
        Value::Bytes(v) | Value::Other(_, v) => bytes_to_json(v),
    }
}

/// Reverses [`value_to_json`]. With no name of a type, the JSON decides the type. The error is the
/// end of a sentence about the value.
pub fn value_from_json(json: &Json, value_type: Option<&str>) -> Result<Value, String> {
    fn parse<T: DeserializeOwned>(json: &Json) -> Option<T> {
        T::deserialize(json).ok()
    }
    let value_type = value_type.unwrap_or(match json {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(number) if number.is_f64() => "double",
        Json::Number(_) => "long",
        Json::String(_) => "string",
        Json::Object(_) if json["base64"].is_string() => "bytes",
        _ => return Err("must be text, a number, true, false or null".into()),
    });
    let time = || as_timestamp::deserialize(json).ok()?.try_into().ok();
    let bytes = || BASE64_STANDARD.decode(json["base64"].as_str()?).ok();
    let value = match value_type {
        "null" => json.as_null().map(|()| Value::Null),
        "boolean" => parse(json).map(Value::Bool),
        "byte" => parse(json).map(Value::I8),
        "short" => parse(json).map(Value::I16),
        "int" => parse(json).map(Value::I32),
        "long" => parse(json).map(Value::I64),
        "ubyte" => parse(json).map(Value::U8),
        "ushort" => parse(json).map(Value::U16),
        "uint" => parse(json).map(Value::U32),
        "ulong" => parse(json).map(Value::U64),
        "float" => parse(json).map(Value::F32),
        "double" => parse(json).map(Value::F64),
        "string" => parse(json).map(Value::String),
        "uuid" => json.as_str().and_then(|text| text.parse().ok()).map(Value::Uuid),
        "timestamp" => parse(json).or_else(time).map(Value::Timestamp),
        "bytes" => bytes().map(Value::from),
        _ => None,
    };
    value.ok_or_else(|| format!("does not have the type `{value_type:.20}`"))
}

fn bytes_to_json(bytes: &[u8]) -> Json {
    json!({ "base64": BASE64_STANDARD.encode(bytes) })
}

/// Converts an encoded AMQP value. A map that has a key other than text becomes a list of pairs,
/// and a descriptor is omitted.
fn amqp_to_json(item: Item) -> Json {
    let character = || char::from_u32(u32::from_be_bytes(item.data.try_into().ok()?));
    match item.code {
        code::DESCRIBED => item.items().last().map_or(Json::Null, amqp_to_json),
        code::CHAR => character().map(String::from).into(),
        _ if item.is(code::LIST) || item.is(code::ARRAY) => {
            item.items().map(amqp_to_json).collect()
        }
        _ if item.is(code::MAP) && item.pairs().all(|(key, _)| key.text().is_some()) => item
            .pairs()
            .filter_map(|(key, inner)| Some((key.text()?, amqp_to_json(inner))))
            .collect(),
        _ if item.is(code::MAP) => item
            .pairs()
            .map(|(key, inner)| json!([amqp_to_json(key), amqp_to_json(inner)]))
            .collect(),
        _ => match read_value(item) {
            Value::Other(..) => bytes_to_json(item.data),
            known => value_to_json(&known),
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
                body_values(&Content::new(&headers, &body).unwrap(), &headers)
            };
            assert_eq!(nested(2), json!([[null, null]]));
            assert!(nested(MAX_NODES).is_null());
        }
    }
}
