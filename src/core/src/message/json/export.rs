//! The lines that `queue export` writes and `queue import` reads.
//!
//! A line has the usual fields of a message, so that people can read and edit it. A few more fields
//! hold what those leave out, so that nothing is lost.

use super::MessageJson;
use super::message::BODY_KINDS;
use super::values::{type_name, value_from_json, value_to_json};
use crate::message::fields;
use crate::message::text::{as_timestamp, joined};
use crate::message::{
    Address, BodyKind, Content, Context, Headers, Id, Message, Priority, Topic, Value,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use std::collections::BTreeMap;

/// A message as it is exported.
#[derive(Serialize)]
pub struct ExportedMessage<'a> {
    #[serde(flatten)]
    fields: MessageJson<'a>,
    /// The types of `id`, `correlation_id` and `group`, where they are not strings.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    id_types: BTreeMap<&'static str, &'static str>,
    /// The stored form of each property that JSON cannot hold exactly, such as an infinite number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    properties_base64: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    addressed_to: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<u32>,
    /// The stored form of the headers that have no field here.
    #[serde(skip_serializing_if = "Option::is_none")]
    other_headers_base64: Option<String>,
    /// An import stores a line with the same key only once.
    import_key: String,
}

impl<'a> ExportedMessage<'a> {
    pub fn new(message: &'a Message, in_doubt: Option<bool>, import_key: String) -> Self {
        let headers = message.content.headers();
        let ids = [
            ("id", &headers.id),
            ("correlation_id", &headers.correlation_id),
            ("group", &headers.group),
        ];
        let id_types = ids
            .into_iter()
            .filter_map(|(field, id)| Some((field, type_name(&id.clone()?.into()))))
            .filter(|(_, id_type)| *id_type != "string");
        let is_inexact = |value: &Value| {
            value_from_json(&value_to_json(value), Some(type_name(value))).as_ref() != Ok(value)
        };
        let inexact = headers.properties.iter().filter(|(_, value)| is_inexact(value));
        let other_headers = headers.encode_opaque();
        Self {
            fields: MessageJson::new(message, in_doubt),
            id_types: id_types.collect(),
            properties_base64: inexact.map(|(name, value)| (name.clone(), encode(value))).collect(),
            addressed_to: headers.addressed_to.clone(),
            report: (headers.report != 0).then_some(headers.report),
            other_headers_base64: (!other_headers.is_empty())
                .then(|| BASE64_STANDARD.encode(other_headers)),
            import_key,
        }
    }
}

fn encode(value: &Value) -> String {
    let mut field = Vec::new();
    value.write(0, &mut field);
    BASE64_STANDARD.encode(field)
}

/// A message that has been read from a line.
pub struct ImportedMessage {
    pub content: Content,
    /// This and `delivery_time` are in milliseconds since 1970.
    pub expiry: Option<u64>,
    pub delivery_time: Option<u64>,
    pub import_key: Option<String>,
}

impl ImportedMessage {
    /// The error says what is wrong with the line.
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        let line = str::from_utf8(line).map_err(|_| "it is not UTF-8; save the file as UTF-8")?;
        // Files that have been joined have a byte order mark at the start of each.
        let line = line.trim_start_matches('\u{feff}');
        if !line.starts_with('{') || !line.ends_with('}') {
            return Err("each line must be one whole JSON object".into());
        }
        let mut json = serde_json::Deserializer::from_str(line);
        let parsed: Line = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            format!(
                "in `{:.100}`, {}",
                error.path().to_string(),
                describe_json_error(error.into_inner())
            )
        })?;
        json.end().map_err(describe_json_error)?;
        parsed.check_type_names()?;
        parsed.into_message()
    }
}

fn describe_json_error(error: serde_json::Error) -> String {
    let text = error.to_string();
    // The caller knows the line's number, and the list of all fields would bury the cause.
    let cause = text.split(", expected one of").next().unwrap_or_default();
    let cause = cause.rsplit_once(" at line ").map_or(cause, |(cause, _)| cause);
    format!("{cause:.200}, at column {}", error.column())
}

#[derive(Deserialize)]
struct Time(#[serde(with = "as_timestamp")] u64);

/// An unknown field is refused, so that a misspelled one is not lost without a word.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a JSON object")]
struct Line {
    id: Option<String>,
    correlation_id: Option<String>,
    group: Option<String>,
    id_types: BTreeMap<String, String>,
    body: Option<String>,
    body_base64: Option<String>,
    body_kind: Option<Json>,
    priority: Option<u64>,
    persistent: Option<bool>,
    reply_to: Option<Address>,
    addressed_to: Option<Address>,
    topic: Option<Topic>,
    reply_topic: Option<Topic>,
    properties: Map<String, Json>,
    property_types: BTreeMap<String, String>,
    properties_base64: BTreeMap<String, String>,
    context: ContextFields,
    #[serde(rename = "type")]
    message_type: Option<String>,
    content_type: Option<String>,
    format: Option<String>,
    charset: Option<String>,
    sequence: Option<u64>,
    last_in_group: bool,
    report: u32,
    feedback: u32,
    expiry: Option<Time>,
    delivery_time: Option<Time>,
    created: Option<Time>,
    other_headers_base64: Option<String>,
    import_key: Option<String>,
    /// This marks a body that the HTTP API has cut short.
    truncated: bool,

    // These describe the message on its former queue, or repeat the body.
    #[serde(rename = "delivery_count")]
    _delivery_count: IgnoredAny,
    #[serde(rename = "redelivered")]
    _redelivered: IgnoredAny,
    #[serde(rename = "received_from")]
    _received_from: IgnoredAny,
    #[serde(rename = "hops")]
    _hops: IgnoredAny,
    #[serde(rename = "retained")]
    _retained: IgnoredAny,
    #[serde(rename = "destination")]
    _destination: IgnoredAny,
    #[serde(rename = "in_doubt")]
    _in_doubt: IgnoredAny,
    #[serde(rename = "dead_letter")]
    _dead_letter: IgnoredAny,
    #[serde(rename = "values")]
    _values: IgnoredAny,
    #[serde(rename = "size")]
    _size: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a JSON object")]
struct ContextFields {
    user: Option<String>,
    accounting_token: Option<String>,
    identity_data: Option<String>,
    put_application_type: Option<String>,
    put_application: Option<String>,
    put_time: Option<Time>,
    origin_data: Option<String>,
}

impl Line {
    /// A misspelled name would leave an id or a property with another type than was meant.
    fn check_type_names(&self) -> Result<(), String> {
        const IDS: [&str; 3] = ["id", "correlation_id", "group"];
        if let Some(name) = self.id_types.keys().find(|name| !IDS.contains(&name.as_str())) {
            return Err(format!("`id_types` has `{name:.100}`; use {}", joined(IDS, ", ")));
        }
        let mut typed = self.property_types.keys().chain(self.properties_base64.keys());
        match typed.find(|name| !self.properties.contains_key(*name)) {
            Some(name) => Err(format!(
                "`properties` has no `{name:.100}`; correct or remove that name in \
                 `property_types` and `properties_base64`"
            )),
            None => Ok(()),
        }
    }

    fn into_message(self) -> Result<ImportedMessage, String> {
        let mut headers = Headers {
            id: self.typed_id("id", &self.id)?,
            correlation_id: self.typed_id("correlation_id", &self.correlation_id)?,
            group: self.typed_id("group", &self.group)?,
            properties: self.typed_properties()?,
            body_kind: self.body_kind()?,
            priority: match self.priority {
                Some(number) => number.try_into().map_err(|()| "`priority` must be from 0 to 9")?,
                None => Priority::default(),
            },
            persistent: self.persistent.unwrap_or(true),
            message_type: self.message_type,
            reply_to: self.reply_to,
            addressed_to: self.addressed_to,
            topic: self.topic,
            reply_topic: self.reply_topic,
            sequence: self.sequence,
            last_in_group: self.last_in_group,
            report: self.report,
            feedback: self.feedback,
            content_type: self.content_type,
            format: self.format,
            charset: self.charset,
            context: self.context.into_context()?,
            created: self.created.map(|time| time.0),
            ..Headers::default()
        };
        if let Some(text) = &self.other_headers_base64 {
            let encoded = decode_base64("other_headers_base64", text)?;
            headers
                .read_opaque(&encoded)
                .map_err(|why| format!("in `other_headers_base64`, {why}"))?;
        }
        let body = match (self.body, &self.body_base64) {
            _ if self.truncated => return Err("the body has been truncated".into()),
            (Some(text), None) => text.into(),
            (None, Some(text)) => decode_base64("body_base64", text)?,
            _ => return Err("a message needs exactly one of `body` and `body_base64`".into()),
        };
        Ok(ImportedMessage {
            content: Content::new(&headers, &body).map_err(|oversized| oversized.to_string())?,
            expiry: self.expiry.map(|time| time.0),
            delivery_time: self.delivery_time.map(|time| time.0),
            import_key: self.import_key,
        })
    }

    fn typed_id(&self, field: &str, text: &Option<String>) -> Result<Option<Id>, String> {
        let Some(text) = text else { return Ok(None) };
        let id_type = self.id_types.get(field).map_or("string", String::as_str);
        let id = match id_type {
            "string" => Some(text.as_str().into()),
            "bytes" => hex::decode(text).ok().map(Id::from),
            "uuid" => text.parse().ok().map(Id::Uuid),
            "ulong" => text.parse().ok().map(Id::U64),
            _ => None,
        };
        let mismatch =
            || format!("`{field}` does not have the type `{id_type:.20}` that `id_types` gives");
        id.map(Some).ok_or_else(mismatch)
    }

    fn typed_properties(&self) -> Result<Vec<(String, Value)>, String> {
        let typed = |(name, json): (&String, &Json)| {
            let value_type = self.property_types.get(name).map(String::as_str);
            let exact =
                self.properties_base64.get(name).map(|text| decode_value(text)).transpose()?;
            // An edit of the readable value takes precedence over the stored form.
            let value = match exact.filter(|exact| is_shown_as(exact, json)) {
                Some(exact) => exact,
                None => value_from_json(json, value_type)
                    .map_err(|why| format!("the property `{name:.100}` {why}"))?,
            };
            Ok((name.clone(), value))
        };
        self.properties.iter().map(typed).collect()
    }

    fn body_kind(&self) -> Result<BodyKind, String> {
        let number = match &self.body_kind {
            None => return Ok(if self.body.is_some() { BodyKind::TEXT } else { BodyKind::BYTES }),
            Some(Json::String(name)) => {
                BODY_KINDS.iter().position(|kind| kind == name).map(|index| index as u64)
            }
            Some(other) => other.as_u64(),
        };
        let unknown = || format!("`body_kind` must be one of {}", joined(BODY_KINDS, ", "));
        number.and_then(|number| number.try_into().ok()).map(BodyKind).ok_or_else(unknown)
    }
}

impl ContextFields {
    fn into_context(self) -> Result<Context, String> {
        let token = self.accounting_token.map(hex::decode).transpose();
        let token = token.map_err(|_| "`accounting_token` must be hexadecimal")?;
        Ok(Context {
            user: self.user,
            accounting_token: token.map(Bytes::from),
            identity_data: self.identity_data,
            application_type: self.put_application_type,
            application: self.put_application,
            put_time: self.put_time.map(|time| time.0),
            origin_data: self.origin_data,
        })
    }
}

fn is_shown_as(value: &Value, json: &Json) -> bool {
    value_to_json(value) == *json
}

fn decode_base64(field: &str, text: &str) -> Result<Bytes, String> {
    let bytes =
        BASE64_STANDARD.decode(text).map_err(|_| format!("`{field}` is not valid base64"))?;
    Ok(bytes.into())
}

fn decode_value(text: &str) -> Result<Value, String> {
    let encoded = decode_base64("properties_base64", text)?;
    let value = fields::read(&encoded).flatten().next().and_then(|field| Value::read(&field).ok());
    value.ok_or_else(|| "`properties_base64` does not hold a property's value".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Envelope;
    use crate::message::fields::WriteFields;
    use crate::message::json::line;

    fn round_trip(headers: &Headers, body: &[u8]) -> Content {
        let content = Content::new(headers, body).unwrap();
        let message = Message { envelope: Envelope::default(), content };
        let exported = line(&ExportedMessage::new(&message, None, "key".into()));
        let imported = ImportedMessage::parse(exported.as_bytes()).expect(&exported).content;
        assert_eq!(imported.encoded(), message.content.encoded(), "{exported}");
        imported
    }

    #[test]
    fn every_header_and_every_type_of_property_comes_back_byte_for_byte() {
        let mut random = fastrand::Rng::with_seed(30);
        let mut values = vec![
            Value::Null,
            true.into(),
            i8::MIN.into(),
            i16::MIN.into(),
            i32::MIN.into(),
            i64::MIN.into(),
            Value::U8(u8::MAX),
            Value::U16(u16::MAX),
            Value::U32(u32::MAX),
            Value::U64(u64::MAX),
            0.1f32.into(),
            (-0.0f64).into(),
            f32::NAN.into(),
            f64::INFINITY.into(),
            "12".into(),
            vec![0, 255].into(),
            Value::Uuid(uuid::Uuid::max()),
            Value::Timestamp(-1),
            Value::Timestamp(1_700_000_000_123),
            Value::Timestamp(i64::MAX),
            Value::Other(16, vec![0x73, 0, 0, 0, 0x41].into()),
            Value::Other(99, vec![1].into()),
        ];
        values.extend((0..400).map(|_| Value::F64(f64::from_bits(random.u64(..)))));
        values.extend((0..400).map(|_| Value::F32(f32::from_bits(random.u32(..)))));
        let mut headers = Headers {
            id: Some(Id::Bytes(vec![1, 2].into())),
            correlation_id: Some(Id::U64(7)),
            group: Some(Id::Uuid(uuid::Uuid::max())),
            priority: Priority::HIGHEST,
            message_type: Some("order".into()),
            reply_to: "REPLY@A".parse().ok(),
            addressed_to: "IN@B".parse().ok(),
            topic: "a/b".parse().ok(),
            reply_topic: "c".parse().ok(),
            sequence: Some(3),
            last_in_group: true,
            report: 256,
            feedback: 259,
            properties: values
                .into_iter()
                .enumerate()
                .map(|(n, v)| (format!("p{}", 999 - n), v))
                .collect(),
            body_kind: BodyKind(40),
            content_type: Some("text/plain".into()),
            format: Some("MQSTR".into()),
            charset: Some("IBM037".into()),
            context: Context {
                user: Some("ann".into()),
                accounting_token: Some(vec![9].into()),
                identity_data: Some("i".into()),
                application_type: Some("unix".into()),
                application: Some("till".into()),
                put_time: Some(5),
                origin_data: Some("o".into()),
            },
            created: Some(6),
            amqp: Some(vec![4].into()),
            ..Headers::default()
        };
        let mut later_header = Vec::new();
        later_header.field(90, "from a later version");
        headers.read_opaque(&later_header.into()).unwrap();
        round_trip(&headers, b"\xff\x00");
        round_trip(&Headers::default(), "text\u{2028}\n".as_bytes());
    }

    #[test]
    fn a_line_needs_only_a_body() {
        let line = br#"{"body":"hi","properties":{"shop":12,"total":1.5,"name":"x"}}"#;
        let headers = ImportedMessage::parse(line).unwrap().content.headers();
        assert!(headers.persistent);
        assert_eq!(headers.body_kind, BodyKind::TEXT);
        let values: Vec<_> = headers.properties.into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, [12i64.into(), 1.5f64.into(), "x".into()]);
    }

    #[test]
    fn a_bad_line_is_refused_with_its_cause() {
        for (line, cause) in [
            (r#"{"body":"a""#, "each line must be one whole JSON object"),
            (r#"{"body":"a","priorty":1}"#, "unknown field `priorty`, at column 21"),
            (r#"{"body":"a","priority":10}"#, "`priority` must be from 0 to 9"),
            ("{}", "exactly one of `body` and `body_base64`"),
            (r#"{"body":"a","expiry":"10m"}"#, "in `expiry`, expected a time in UTC"),
            (r#"{"body":7}"#, "in `body`, invalid type"),
            (r#"{"body_base64":"%"}"#, "not valid base64"),
            (r#"{"body":"a","truncated":true}"#, "truncated"),
            (r#"{"body":"a","id":"x","id_types":{"id":"uuid"}}"#, "does not have the type `uuid`"),
            (
                r#"{"body":"a","properties":{"n":300},"property_types":{"n":"byte"}}"#,
                "the property `n` does not have the type `byte`",
            ),
        ] {
            let error = ImportedMessage::parse(line.as_bytes()).err().unwrap();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
