//! Gives headers and properties a form in JSON that keeps their exact types.
//!
//! Text, booleans and null are themselves. Any other value is `[TYPE, TEXT]`, because the numbers
//! of JSON cannot tell a short from a long, and JavaScript would round the long.

use crate::draft::Draft;
use bytes::Bytes;
use serde::{Serialize, Serializer};
pub use serde_json::Value as JsonValue;
use std::collections::BTreeSet;
use xmitq_core::message::{Message, Value};
use xmitq_core::wire::Chunks;
use xmitq_exit::abi;
use xmitq_exit_base::helper::frames;

/// The name of each header, with its number in `xmitq_exit.h`.
const HEADERS: [(&str, u32); 26] = [
    ("destination", abi::DESTINATION),
    ("id", abi::ID),
    ("correlation_id", abi::CORRELATION_ID),
    ("priority", abi::PRIORITY),
    ("persistent", abi::PERSISTENT),
    ("hops", abi::HOPS),
    ("type", abi::TYPE),
    ("reply_to", abi::REPLY_TO),
    ("addressed_to", abi::ADDRESSED_TO),
    ("group", abi::GROUP),
    ("sequence", abi::SEQUENCE),
    ("last_in_group", abi::LAST_IN_GROUP),
    ("report", abi::REPORT),
    ("feedback", abi::FEEDBACK),
    ("body_kind", abi::BODY_KIND),
    ("content_type", abi::CONTENT_TYPE),
    ("format", abi::FORMAT),
    ("charset", abi::CHARSET),
    ("user", abi::USER),
    ("accounting_token", abi::ACCOUNTING_TOKEN),
    ("identity_data", abi::IDENTITY_DATA),
    ("application_type", abi::APPLICATION_TYPE),
    ("application", abi::APPLICATION),
    ("put_time", abi::PUT_TIME),
    ("origin_data", abi::ORIGIN_DATA),
    ("topic", abi::TOPIC),
];

/// The lowest number of a type that has no variant in [`Value`].
const FIRST_OTHER_TYPE: u8 = 16;

pub fn header_number(name: &str) -> Option<u32> {
    HEADERS.iter().find(|(known, _)| *known == name).map(|&(_, number)| number)
}

/// Appends the two frames of a message. The body has its own frame, so that a host need not parse
/// anything for an exit that reads only the body.
pub fn pack_message(message: &Message, out: &mut Chunks) {
    let draft = Draft::new(message.clone());
    let json = MessageJson { headers: HeadersJson(&draft), properties: PropertiesJson(&draft) };
    out.frame(frames::HEADERS, |out| {
        serde_json::to_writer(out, &json).expect("all keys are text, and a vector takes any bytes");
    });
    pack_data(message.content.body(), out);
}

pub fn pack_data(data: &[u8], out: &mut Chunks) {
    out.frame(frames::ITEM, |out| out.extend_from_slice(data));
}

#[derive(Serialize)]
struct MessageJson<'a> {
    headers: HeadersJson<'a>,
    properties: PropertiesJson<'a>,
}

struct HeadersJson<'a>(&'a Draft);

impl Serialize for HeadersJson<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let present = |&(name, number)| Some((name, Typed(self.0.get(number)?)));
        to.collect_map(HEADERS.iter().filter_map(present))
    }
}

struct PropertiesJson<'a>(&'a Draft);

impl Serialize for PropertiesJson<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        // If a partner repeats a name, selectors see the first value, so an exit must see that too.
        let mut seen = BTreeSet::new();
        let first = self.0.headers().properties.iter().filter(|(name, _)| seen.insert(name));
        to.collect_map(first.map(|(name, value)| (name, Typed(value.clone()))))
    }
}

/// A value in its form for JSON.
pub struct Typed(pub Value);

impl Serialize for Typed {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        // Every language reads "Infinity", and only some read Rust's "inf".
        let real = |text: String| text.replace("inf", "Infinity");
        let pair = match &self.0 {
            Value::Null => return to.serialize_none(),
            Value::Bool(flag) => return to.serialize_bool(*flag),
            Value::String(text) => return to.serialize_str(text),
            Value::I8(number) => ("i8", number.to_string()),
            Value::I16(number) => ("i16", number.to_string()),
            Value::I32(number) => ("i32", number.to_string()),
            Value::I64(number) => ("i64", number.to_string()),
            Value::U8(number) => ("u8", number.to_string()),
            Value::U16(number) => ("u16", number.to_string()),
            Value::U32(number) => ("u32", number.to_string()),
            Value::U64(number) => ("u64", number.to_string()),
            Value::F32(number) => ("f32", real(format!("{number:?}"))),
            Value::F64(number) => ("f64", real(format!("{number:?}"))),
            Value::Bytes(bytes) => ("bytes", hex::encode(bytes)),
            Value::Uuid(uuid) => ("uuid", uuid.to_string()),
            Value::Timestamp(milliseconds) => ("timestamp", milliseconds.to_string()),
            Value::Other(kind, bytes) => ("other", format!("{kind:02x}{}", hex::encode(bytes))),
        };
        pair.serialize(to)
    }
}

/// Reads a value. Returns `None` if it has no valid form, or is out of range for its type.
pub fn parse(json: &JsonValue) -> Option<Value> {
    match json {
        JsonValue::Null => Some(Value::Null),
        JsonValue::Bool(flag) => Some(Value::Bool(*flag)),
        JsonValue::String(text) => Some(Value::String(text.clone())),
        JsonValue::Array(pair) => match &pair[..] {
            [JsonValue::String(kind), JsonValue::String(text)] => parse_pair(kind, text),
            _ => None,
        },
        JsonValue::Number(_) | JsonValue::Object(_) => None,
    }
}

fn parse_pair(kind: &str, text: &str) -> Option<Value> {
    Some(match kind {
        "i8" => Value::I8(text.parse().ok()?),
        "i16" => Value::I16(text.parse().ok()?),
        "i32" => Value::I32(text.parse().ok()?),
        "i64" => Value::I64(text.parse().ok()?),
        "u8" => Value::U8(text.parse().ok()?),
        "u16" => Value::U16(text.parse().ok()?),
        "u32" => Value::U32(text.parse().ok()?),
        "u64" => Value::U64(text.parse().ok()?),
        "f32" => Value::F32(text.parse().ok()?),
        "f64" => Value::F64(text.parse().ok()?),
        "bytes" => Value::Bytes(hex::decode(text).ok()?.into()),
        "uuid" => Value::Uuid(text.parse().ok()?),
        "timestamp" => Value::Timestamp(text.parse().ok()?),
        "other" => {
            let bytes = Bytes::from(hex::decode(text).ok()?);
            // Under the number of a known type, invalid data would make the message unreadable.
            let kind = *bytes.first().filter(|&&kind| kind >= FIRST_OTHER_TYPE)?;
            Value::Other(kind, bytes.slice(1..))
        }
        _ => return None,
    })
}
